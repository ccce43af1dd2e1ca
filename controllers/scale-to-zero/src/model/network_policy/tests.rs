//! Each table follows the API's documentation of one field.

use serde_json::{Value, json};

use super::*;

/// A policy of the namespace `shop`.
pub fn policy(name: &str, spec: &Value) -> Policy {
    serde_json::from_value(
        json!({"metadata": {"name": name, "namespace": "shop", "uid": "1"}, "spec": spec}),
    )
    .unwrap()
}

/// Reads `name=value,name=value`.
pub fn labels(text: &str) -> Labels {
    text.split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

pub fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

fn web() -> Destination {
    let spec = json!({
        "containers": [{"name": "app", "ports": [
            {"name": "web", "containerPort": 8080},
            {"name": "dns", "containerPort": 8080, "protocol": "UDP"},
        ]}],
        "initContainers": [
            {"name": "setup", "ports": [{"name": "setup", "containerPort": 8080}]},
            {"name": "sidecar", "restartPolicy": "Always", "ports": [{"name": "admin", "containerPort": 9090}]},
        ],
    });
    Destination::new(
        labels("app=web,tier=front"),
        Some(&serde_json::from_value(spec).unwrap()),
    )
}

/// The clients that `specs` admit to the port `target` of [`web`].
fn admitted(specs: &[Value], target: &Value) -> String {
    let policies: Vec<Policy> = specs.iter().map(|spec| policy("test", spec)).collect();
    let access = Access::to(
        &web(),
        &serde_json::from_value(target.clone()).unwrap(),
        &policies,
    );
    let clients = [
        ("api", "10.0.0.1", Some(("shop", "role=api", "team=a"))),
        ("job", "10.0.1.1", Some(("shop", "", "team=a"))),
        ("far", "fd00::1", Some(("other", "role=api", "team=b"))),
        ("v4", "192.0.2.1", None),
        ("v6", "2001:db8::1", None),
    ];
    let mut names = Vec::new();
    for (name, address, pod) in clients {
        let pod = pod
            .map(|(namespace, own, of_namespace)| (namespace, labels(own), labels(of_namespace)));
        let pod = pod
            .as_ref()
            .map(|(namespace, labels, namespace_labels)| ClientPod {
                namespace,
                labels,
                namespace_labels,
            });
        if access.admits(address.parse().unwrap(), pod.as_ref()) {
            names.push(name);
        }
    }
    names.join(" ")
}

const ALL: &str = "api job far v4 v6";

#[test]
fn a_pod_is_isolated_by_an_ingress_policy_that_selects_it() {
    for (spec, expected) in [
        (json!({}), ""),
        (json!({"podSelector": {}, "ingress": []}), ""),
        (json!({"policyTypes": [], "egress": [{}]}), ""),
        (json!({"policyTypes": ["Egress", "Ingress"]}), ""),
        (
            json!({"policyTypes": ["Egress"], "ingress": [{"from": [{"podSelector": {}}]}]}),
            ALL,
        ),
        (
            json!({"podSelector": {"matchLabels": {"tier": "front"}}}),
            "",
        ),
        (
            json!({"podSelector": {"matchLabels": {"app": "web", "tier": "back"}}}),
            ALL,
        ),
        (
            json!({"podSelector": expression("app", "In", &["db", "web"])}),
            "",
        ),
        (
            json!({"podSelector": expression("app", "NotIn", &["web"])}),
            ALL,
        ),
        (
            json!({"podSelector": expression("open", "DoesNotExist", &[])}),
            "",
        ),
    ] {
        assert_eq!(
            admitted(std::slice::from_ref(&spec), &json!(8080)),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn the_controllers_policies_isolate_nothing_and_none_isolates_the_hosts_network() {
    let ours =
        json!({"metadata": {"labels": {"quintet.dev/managed-by": "scale-to-zero"}}, "spec": {}});
    assert!(
        !serde_json::from_value::<Policy>(ours)
            .unwrap()
            .isolates(&web())
    );
    assert!(!policy("deny", &json!({})).isolates(&Destination {
        host_network: true,
        ..web()
    }));
}

#[test]
fn a_rule_admits_any_of_its_peers() {
    let api = json!({"matchLabels": {"role": "api"}});
    let team_b = json!({"matchLabels": {"team": "b"}});
    for (from, expected) in [
        (Value::Null, ALL),
        (json!([]), ALL),
        (json!([{"podSelector": {}}]), "api job"),
        (json!([{"podSelector": api}]), "api"),
        (json!([{"namespaceSelector": {}}]), "api job far"),
        (json!([{"namespaceSelector": team_b}]), "far"),
        (
            json!([{"namespaceSelector": {}, "podSelector": api}]),
            "api far",
        ),
        (
            json!([{"namespaceSelector": team_b, "podSelector": api}]),
            "far",
        ),
        (
            json!([{"namespaceSelector": team_b}, {"podSelector": api}]),
            "api far",
        ),
        (
            json!([{"podSelector": expression("role", "NotIn", &["api"])}]),
            "job",
        ),
        (
            json!([{"podSelector": expression("role", "Exists", &[])}]),
            "api",
        ),
        (
            json!([{"namespaceSelector": expression("team", "NotIn", &["a"])}]),
            "far",
        ),
        (json!([{"ipBlock": {"cidr": "0.0.0.0/0"}}]), "api job v4"),
        (
            json!([{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.0.1.0/24", "192.0.2.1/32"]}}]),
            "api",
        ),
        (
            json!([{"ipBlock": {"cidr": "::/0", "except": ["fd00::/8"]}}]),
            "v6",
        ),
        (
            json!([{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.0.0.0/24"]}}, {"podSelector": api}]),
            "api job",
        ),
        // The API server has long taken host bits, and leading zeros as decimal.
        (json!([{"ipBlock": {"cidr": "010.000.1.77/24"}}]), "job"),
        (
            json!([{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["unreadable"]}}]),
            "",
        ),
        (json!([{}]), ""),
    ] {
        assert_eq!(
            admitted(&[json!({"ingress": [{"from": from}]})], &json!(8080)),
            expected,
            "{from}"
        );
    }
}

#[test]
fn a_rule_names_the_pods_port_by_number_name_or_range() {
    for (ports, target, is_covered) in [
        (Value::Null, json!(8080), true),
        (json!([]), json!("unknown"), true),
        (json!([{}]), json!(8080), true),
        (json!([{"protocol": "UDP"}]), json!(8080), false),
        (
            json!([{"protocol": "SCTP", "port": 8080}]),
            json!(8080),
            false,
        ),
        (json!([{"port": 80}]), json!(8080), false),
        (
            json!([{"port": 80}, {"protocol": "TCP", "port": 8080}]),
            json!("web"),
            true,
        ),
        (json!([{"port": "web"}]), json!(8080), true),
        (json!([{"port": "web"}]), json!("admin"), false),
        (json!([{"port": "admin"}]), json!(9090), true),
        (
            json!([{"port": "dns"}, {"port": "setup"}]),
            json!(8080),
            false,
        ),
        (json!([{"port": "unknown"}]), json!("unknown"), true),
        (
            json!([{"port": "other"}, {"port": 8080}]),
            json!("unknown"),
            false,
        ),
        (json!([{"port": 8000, "endPort": 8080}]), json!("web"), true),
        (json!([{"port": 8080, "endPort": 9089}]), json!(9090), false),
    ] {
        let expected = if is_covered { ALL } else { "" };
        assert_eq!(
            admitted(&[json!({"ingress": [{"ports": ports}]})], &target),
            expected,
            "{ports} {target}"
        );
    }
}

#[test]
fn policies_add_up_but_a_rules_peers_stay_with_its_ports() {
    let rule = |port: u16, cidr: &str| json!({"ports": [{"port": port}], "from": [{"ipBlock": {"cidr": cidr}}]});
    let specs = [
        json!({}),
        json!({"ingress": [rule(8080, "10.0.0.0/24"), rule(9090, "10.0.1.0/24")]}),
        json!({"ingress": [rule(8080, "192.0.2.0/24")]}),
        json!({"podSelector": {"matchLabels": {"app": "db"}}, "ingress": [{}]}),
    ];
    assert_eq!(admitted(&specs, &json!(8080)), "api v4");
    assert_eq!(admitted(&specs, &json!(9090)), "job");
}
