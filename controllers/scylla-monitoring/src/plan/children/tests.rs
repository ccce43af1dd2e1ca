use serde_json::{Value, json};

use super::*;
use crate::model::{Component, NamespaceState, Settings, stack::tests::stack};

fn children(components: &Value) -> Vec<Wanted> {
    let settings = Settings {
        grafana_image: "grafana:chosen".into(),
        prometheus_version: "v3.0.0".into(),
        prometheus_image: None,
    };
    let stack = stack("main", components).unwrap();
    let namespace = NamespaceState::default();
    let mut children = for_grafana(&stack, &settings, &namespace, &Mounted::default()).unwrap();
    children.extend(for_prometheus(&stack, &settings, &namespace));
    children
}

fn child<'a>(children: &'a [Wanted], kind: &str, name: &str) -> &'a Value {
    &children
        .iter()
        .find(|child| child.kind.name == kind && child.name == name)
        .unwrap()
        .object
}

fn ini(children: &[Wanted]) -> &str {
    child(children, "ConfigMap", "main-grafana-configs")["data"]["grafana.ini"]
        .as_str()
        .unwrap()
}

fn datasource(children: &[Wanted]) -> Value {
    let file =
        child(children, "ConfigMap", "main-grafana-provisioning")["data"]["datasources.yaml"]
            .as_str()
            .unwrap();
    serde_yaml::from_str::<Value>(file).unwrap()["datasources"][0].take()
}

fn grafana_pod(children: &[Wanted]) -> &Value {
    &child(children, "Deployment", "main-grafana")["spec"]["template"]["spec"]
}

#[test]
fn anonymous_access_is_off_unless_asked_for() {
    assert!(ini(&children(&json!({}))).contains("[auth.anonymous]\nenabled = false\n"));
    let open = json!({"grafana": {"authentication": {"insecureEnableAnonymousAccess": true}}});
    assert!(ini(&children(&open)).contains("[auth.anonymous]\nenabled = true\n"));
}

#[test]
fn the_datasource_verifies_its_server_unless_told_not_to() {
    let managed = json!({"timeInterval": "30s", "tlsSkipVerify": false, "tlsAuthWithCACert": true, "tlsAuth": true});
    assert_eq!(datasource(&children(&json!({})))["jsonData"], managed);

    let auth = json!({"type": "BearerToken", "bearerTokenOptions": {"secretRef": {"name": "token", "key": "jwt"}}});
    let options = json!({"tls": {"insecureSkipVerify": true}, "auth": auth});
    let source = json!({"url": "https://far.example", "prometheusOptions": options});
    let external = children(
        &json!({"prometheus": {"mode": "External"}, "grafana": {"datasources": [source]}}),
    );
    let expected =
        json!({"timeInterval": "30s", "tlsSkipVerify": true, "httpHeaderName1": "Authorization"});
    assert_eq!(datasource(&external)["jsonData"], expected);
}

#[test]
fn every_file_that_grafana_is_told_of_is_mounted() {
    let children = children(&json!({}));
    let mounts = grafana_pod(&children)["containers"][0]["volumeMounts"]
        .as_array()
        .unwrap();
    let settings = format!("{}{}", ini(&children), datasource(&children));
    let paths: Vec<_> = settings
        .match_indices("/var/run/")
        .map(|(start, _)| &settings[start..])
        .collect();
    assert_eq!(paths.len(), 9);
    for path in paths {
        assert!(
            mounts
                .iter()
                .any(|mount| path.starts_with(mount["mountPath"].as_str().unwrap())),
            "{path:.80}"
        );
    }
}

#[test]
fn ports_agree_from_the_ingress_to_the_container() {
    let ingress =
        json!({"dnsDomains": ["a.example"], "ingressClassName": "edge", "annotations": {"a": "b"}});
    let exposed = json!({"exposeOptions": {"webInterface": {"ingress": ingress}}});
    let children = children(&json!({"grafana": exposed, "prometheus": exposed}));
    let port_of = |name| &child(&children, "Service", name)["spec"]["ports"][0];
    for name in ["main-grafana", "main-prometheus"] {
        let ingress = child(&children, "Ingress", name);
        let backend = &ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"];
        assert_eq!(
            backend,
            &json!({"name": name, "port": {"number": port_of(name)["port"]}})
        );
        assert_eq!(ingress["spec"]["ingressClassName"], "edge");
        assert_eq!(ingress["metadata"]["annotations"], json!({"a": "b"}));
    }
    assert_eq!(
        port_of("main-grafana")["targetPort"],
        grafana_pod(&children)["containers"][0]["ports"][0]["name"]
    );
    assert_eq!(
        datasource(&children)["url"],
        format!(
            "https://main-prometheus:{}",
            port_of("main-prometheus")["port"]
        )
    );
}

#[test]
fn placement_resources_and_the_image_reach_the_pods() {
    let nodes =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": []}});
    let tolerations = json!([{"key": "spot"}]);
    let resources = json!({"limits": {"cpu": "2"}});
    let component = json!({"placement": {"nodeAffinity": nodes, "tolerations": tolerations}, "resources": resources});
    let children = children(&json!({"grafana": component, "prometheus": component}));
    let grafana = grafana_pod(&children);
    let prometheus = &child(&children, "Prometheus", "main")["spec"];
    for (pod, container) in [
        (grafana, &grafana["containers"][0]),
        (prometheus, prometheus),
    ] {
        assert_eq!(
            (&pod["affinity"]["nodeAffinity"], &pod["tolerations"]),
            (&nodes, &tolerations)
        );
        assert_eq!(container["resources"], resources);
    }
    assert_eq!(grafana["containers"][0]["image"], "grafana:chosen");
}

#[test]
fn fields_are_read_as_people_type_them() {
    let exposed = json!({"webInterface": {"ingress": {"dnsDomains": [" Grafana.Example. "]}}});
    for (given, port) in [
        (json!("9093"), json!(9093)),
        (json!(9093), json!(9093)),
        (json!("http"), json!("http")),
    ] {
        let prometheus =
            json!({"alertmanager": {"name": "alerts", "port": given}, "retention": "8 h"});
        let children =
            children(&json!({"prometheus": prometheus, "grafana": {"exposeOptions": exposed}}));
        let spec = &child(&children, "Prometheus", "main")["spec"];
        assert_eq!(spec["alerting"]["alertmanagers"][0]["port"], port);
        assert_eq!(spec["retention"], "28800s");
        assert_eq!(
            child(&children, "Ingress", "main-grafana")["spec"]["rules"][0]["host"],
            "grafana.example"
        );
    }
}

#[test]
fn a_field_that_cannot_be_read_is_named_and_stops_its_own_component() {
    let source = json!({"url": "not a url", "prometheusOptions": {}});
    for (components, field) in [
        (
            json!({"prometheus": {"alertmanager": {"name": "http://alerts:9093"}}}),
            "prometheus.alertmanager.name",
        ),
        (
            json!({"prometheus": {"alertmanager": {"name": "a", "namespace": "a.b"}}}),
            "prometheus.alertmanager.namespace",
        ),
        (
            json!({"prometheus": {"alertmanager": {"name": "a", "port": "99999"}}}),
            "prometheus.alertmanager.port",
        ),
        (
            json!({"prometheus": {"retention": "15"}}),
            "prometheus.retention",
        ),
        (
            json!({"prometheus": {"mode": "External"}, "grafana": {"datasources": [source]}}),
            "grafana.datasources[0].url",
        ),
    ] {
        let stack = stack("main", &components).unwrap();
        for component in [Component::Prometheus, Component::Grafana] {
            let named = stack
                .check_fields(component)
                .err()
                .map(|error| error.message.contains(field));
            assert_eq!(
                named,
                field.starts_with(component.name()).then_some(true),
                "{field}"
            );
        }
    }
}

/// The `ingress` of each NetworkPolicy.
fn admitted(components: &Value) -> Vec<Value> {
    let children = children(components);
    let policies = children
        .iter()
        .filter(|child| child.kind.name == "NetworkPolicy");
    let ingress = |policy: &Wanted| {
        let spec = &policy.object["spec"];
        let pods = &child(&children, "Service", "main-prometheus")["spec"]["selector"];
        assert_eq!(&spec["podSelector"]["matchLabels"], pods);
        assert_eq!(spec["policyTypes"], json!(["Ingress"]));
        spec["ingress"].clone()
    };
    policies.map(ingress).collect()
}

#[test]
fn prometheus_admits_only_grafana_and_whoever_is_named_or_exposed_to() {
    let from =
        |peer: &Value| json!([{"from": [peer], "ports": [{"port": 9090, "protocol": "TCP"}]}]);
    let deployment = child(&children(&json!({})), "Deployment", "main-grafana").clone();
    let grafana = from(
        &json!({"podSelector": {"matchLabels": deployment["spec"]["template"]["metadata"]["labels"]}}),
    );
    assert_eq!(admitted(&json!({})), std::slice::from_ref(&grafana));
    assert_eq!(
        admitted(&json!({"grafana": {"disabled": true}})),
        [Value::Null]
    );
    assert!(
        admitted(&json!({"prometheus": {"mode": "External"}, "grafana": {"disabled": true}}))
            .is_empty()
    );

    let edge = json!({"namespaceSelector": {"matchLabels": {"team": "edge"}}});
    let mut prometheus =
        json!({"exposeOptions": {"webInterface": {"ingress": {"dnsDomains": ["a.example"]}}}});
    assert!(admitted(&json!({"prometheus": prometheus})).is_empty());
    prometheus["allowedClients"] = json!([edge]);
    assert_eq!(
        admitted(&json!({"prometheus": prometheus})),
        [grafana, from(&edge)]
    );
}

#[test]
fn grafana_serves_no_metrics_and_reports_no_usage() {
    let children = children(&json!({}));
    assert!(ini(&children).contains("[metrics]\nenabled = false\n"));
    assert!(ini(&children).contains("[analytics]\nreporting_enabled = false\n"));
}

#[test]
fn a_token_that_grafana_could_not_send_is_refused() {
    let needs_variable = |token: &str| {
        super::needs_variable(token.as_bytes(), "jwt").map_err(|error| error.reason.name())
    };
    assert_eq!(
        ["a\n", "a$b", "a$b\n"].map(needs_variable),
        [Ok(false), Ok(true), Err("InvalidToken")]
    );
}
