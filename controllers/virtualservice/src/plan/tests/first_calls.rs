//! What is imported because a first call to it would fail, go astray, or stay unencrypted.

use serde_json::json;

use super::{CALLER, PAY, World, yaml};

#[test]
fn a_service_entrys_host_without_a_dot_is_imported_with_its_namespace() {
    // istiod keeps it as written, and its webhook refuses a Sidecar that names it.
    let world = World::new().with("ServiceEntry", "data/orders", "hosts: [ordersdb]");
    world.adds(&["data/*"]);
    world
        .clone()
        .annotate("data/orders", "lazy-xds", "true")
        .calls(CALLER, "ordersdb")
        .adds(&["data/*"]);
    let route = "parentRefs: [{kind: ServiceEntry, name: orders, namespace: data}]";
    world
        .with("HTTPRoute", "shop/route", route)
        .adds(&["data/*", "shop/*"]);
}

#[test]
fn a_service_entry_may_name_a_service_that_istiod_does_not_discover() {
    let world = World::new().hiding_legacy().service("legacy/web", "{}");
    world
        .with("ServiceEntry", "data/web", "hosts: [web.legacy.svc.test]")
        .adds(&["*/web.legacy.svc.test"]);
}

#[test]
fn a_service_whose_address_may_lead_nowhere_is_imported() {
    let with_conditions = |world: &World, conditions: &str| {
        let metadata = yaml("labels: {app: pay, security.istio.io/tlsMode: istio}");
        let pod = json!({"metadata": metadata, "status": {"conditions": yaml(conditions)}});
        world.clone().object("Pod", "bank/pay-pod", pod)
    };
    let unready_since = |second: u8| {
        format!(
            "[{{type: Initialized, status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z'}},
              {{type: Ready, status: 'False', lastTransitionTime: '2020-01-01T00:00:0{second}Z'}}]"
        )
    };
    let world = World::new();
    world.clone().without("Pod", "bank/pay-pod").adds(&[PAY]);
    world
        .clone()
        .service("bank/pay", "selector: {}")
        .adds(&[PAY]);
    world
        .clone()
        .with("WorkloadEntry", "bank/vm", "labels: {app: pay}")
        .adds(&[PAY]);
    world
        .clone()
        .with("WorkloadEntry", "other/vm", "labels: {app: pay}")
        .adds(&[]);
    with_conditions(&world, "[{type: PodScheduled, status: 'False'}]").adds(&[PAY]);
    with_conditions(&world, &unready_since(0)).adds(&[PAY]);
    with_conditions(&world, "[{type: Ready, status: 'True'}]").adds(&[]);
    // A pod that keeps crashing must not keep rewriting every Sidecar.
    with_conditions(&world, &unready_since(9)).adds(&[]);
}

#[test]
fn what_an_extension_of_the_proxy_calls_is_imported() {
    for (kind, spec) in [
        (
            "WasmPlugin",
            "pluginConfig: {cluster: 'outbound|80||pay.bank.svc.test'}",
        ),
        (
            "WasmPlugin",
            "pluginConfig: {service: pay.bank.svc.test, port: 80}",
        ),
        ("WasmPlugin", "url: http://pay.bank/plugin.wasm"),
        (
            "TrafficExtension",
            r#"lua: {inlineCode: "local c =\n'outbound|80||pay.bank.svc.test'"}"#,
        ),
        (
            "RequestAuthentication",
            "jwtRules: [{jwksUri: 'http://pay.bank.svc.test:80/keys'}]",
        ),
        (
            "EnvoyFilter",
            r#"configPatches: [{patch: {value: {code: "--\noutbound|80||pay.bank.svc.test"}}}]"#,
        ),
    ] {
        World::new().with(kind, "shop/extension", spec).adds(&[PAY]);
        World::new().with(kind, "root/extension", spec).adds(&[PAY]);
        World::new().with(kind, "bank/extension", spec).adds(&[]);
    }
    World::new()
        .with(
            "WasmPlugin",
            "shop/plugin",
            "url: oci://registry.example/plugin:1.0",
        )
        .adds(&[]);
}

#[test]
fn a_first_call_never_skips_a_patch_of_its_cluster_or_its_route() {
    for target in [
        "cluster: {service: pay.bank.svc.test}",
        "routeConfiguration: {vhost: {name: 'pay.bank.svc.test:80'}}",
    ] {
        let spec = format!("configPatches: [{{match: {{{target}}}, patch: {{operation: MERGE}}}}]");
        World::new()
            .with("EnvoyFilter", "shop/patch", &spec)
            .adds(&[PAY]);
    }
}

#[test]
fn a_first_call_never_skips_a_rule_that_says_who_answers_or_how_it_is_spoken_to() {
    let world = World::new();
    let rule = |spec: &str| {
        world.clone().with(
            "DestinationRule",
            "bank/pay",
            &format!("{{host: pay, {spec}}}"),
        )
    };
    for policy in [
        "loadBalancer: {consistentHash: {httpHeaderName: user}}",
        "loadBalancer: {localityLbSetting: {distribute: [{from: a}]}}",
        "proxyProtocol: {}",
        "tunnel: {targetHost: a.example}",
        "connectionPool: {http: {h2UpgradePolicy: UPGRADE}}",
    ] {
        rule(&format!("trafficPolicy: {{{policy}}}")).adds(&[PAY]);
        rule(&format!(
            "trafficPolicy: {{portLevelSettings: [{{{policy}}}]}}"
        ))
        .adds(&[PAY]);
    }
    rule("trafficPolicy: {loadBalancer: {simple: RANDOM}, outlierDetection: {}}").adds(&[]);

    let spec =
        yaml("{selector: {app: pay}, clusterIPs: [10.0.0.1], ports: [{name: http, port: 80}]}");
    let sticky =
        json!({"metadata": {"labels": {"istio.io/persistent-session": "cookie"}}, "spec": spec});
    world.object("Service", "bank/pay", sticky).adds(&[PAY]);
}

#[test]
fn a_service_that_was_called_in_another_cluster_is_imported() {
    World::new()
        .calls(CALLER, "far.away.svc.test")
        .adds(&["*/far.away.svc.test"]);
    World::new().calls(CALLER, "gone.example").adds(&[]);
}

#[test]
fn a_host_that_is_imported_from_its_namespace_keeps_its_aliases() {
    let alias = |target| format!("{{type: ExternalName, externalName: {target}, clusterIPs: []}}");
    let world = (World::new().with("ServiceEntry", "out/api", "hosts: [a.example]"))
        .with(
            "DestinationRule",
            "out/api",
            "{host: '*.example', trafficPolicy: {tls: {mode: SIMPLE}}}",
        )
        .service("bank/near", &alias("a.example"))
        .service("data/far", &alias("near.bank.svc.test"));
    let imports = world.sidecar()["egress"][0]["hosts"].take();
    for host in [
        "out/*.example",
        "out/near.bank.svc.test",
        "out/far.data.svc.test",
    ] {
        assert!(
            imports.as_array().unwrap().contains(&host.into()),
            "{imports} lacks {host}"
        );
    }
}

#[test]
fn a_callee_with_a_backend_tls_policy_is_imported() {
    let world = World::new();
    world
        .with(
            "BackendTLSPolicy",
            "bank/pay",
            "targetRefs: [{kind: Service, name: pay}]",
        )
        .adds(&[super::PAY]);
}

#[test]
fn a_plugin_may_name_its_callee_in_a_key_or_build_the_name_of_its_cluster() {
    for config in [
        "{'outbound|80||pay.bank.svc.test': {}}",
        "{cluster: 'outbound|%d||pay.bank.svc.test'}",
    ] {
        World::new()
            .with(
                "WasmPlugin",
                "shop/plugin",
                &format!("pluginConfig: {config}"),
            )
            .adds(&[super::PAY]);
    }
}

/// `bank/pay` and `data/db` have only this port.
fn sharing(port: &str) -> World {
    let spec = format!("ports: [{port}]");
    World::new()
        .service("bank/pay", &spec)
        .service("data/db", &spec)
}

const DB: &str = "*/db.data.svc.test";
const TCP: &str = "{name: tcp, port: 5432}";
const TCP_ENTRY: &str = "us/5432.mtls.logs.us.quintet.invalid";

#[test]
fn one_entry_stands_for_the_services_of_a_port_that_is_only_tcp() {
    for name in ["tcp-db", "redis", "https"] {
        sharing(&format!("{{name: {name}, port: 5432}}")).adds(&[TCP_ENTRY]);
    }
    sharing(TCP)
        .without("Service", "data/db")
        .adds(&[TCP_ENTRY]);
    sharing("{name: https, port: 443}").adds(&[PAY, DB]);
    sharing("{name: unnamed, port: 5432}").adds(&[PAY, DB]);
    let other = |spec: &str| sharing(TCP).service("other/web", &format!("{{{spec}}}"));
    let web = "*/web.other.svc.test";
    other("ports: [{name: http, port: 5432}]").adds(&[PAY, DB]);
    other("ports: [{name: unnamed, port: 5432}]").adds(&[TCP_ENTRY, web]);
    other(&format!(
        "ports: [{TCP}], clusterIPs: [10.0.0.9, 'fd00::9']"
    ))
    .adds(&[TCP_ENTRY, web]);
    let third = other(&format!("ports: [{TCP}]"));
    third
        .clone()
        .pod("other/web-pod", "app: web")
        .adds(&[TCP_ENTRY, web]);
    third
        .annotate("other/web", "networking.istio.io/exportTo", ".")
        .adds(&[PAY, DB]);
    let entry = "{hosts: [a.example], exportTo: [.], ports: [{number: 5432, protocol: TLS}]}";
    sharing(TCP)
        .with("ServiceEntry", "other/a", entry)
        .adds(&[PAY, DB]);
}

#[test]
fn a_service_with_no_sidecar_is_lazy_where_passing_a_call_through_changes_nothing() {
    let plain = |port: &str| {
        World::new()
            .service("bank/pay", &format!("ports: [{port}]"))
            .pod("bank/pay-pod", "app: pay")
    };
    for port in [TCP, "{name: unnamed, port: 7000}", "{name: http, port: 80}"] {
        plain(port).adds(&[]);
    }
    World::new()
        .service(
            "default/kubernetes",
            "{selector: {}, ports: [{name: https, port: 443}]}",
        )
        .adds(&[]);
    plain("{name: mysql, port: 80}").adds(&[PAY]);
    plain(TCP)
        .with(
            "DestinationRule",
            "root/all",
            "{host: '*.test', trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}",
        )
        .adds(&[PAY]);
    plain(TCP)
        .annotate("bank/pay-pod", "ambient.istio.io/redirection", "enabled")
        .adds(&[PAY]);
    World::new().pod("bank/pay-1", "app: pay").adds(&[PAY]);
}

#[test]
fn a_service_that_would_refuse_the_mtls_of_a_first_call_is_imported() {
    let world = World::new().service("bank/open", "{}").pod(
        "bank/pay-1",
        "{app: pay, tier: vault, security.istio.io/tlsMode: istio}",
    );
    let with = |kind, key, spec| world.clone().with(kind, key, spec);
    with("PeerAuthentication", "root/all", "mtls: {mode: STRICT}").adds(&[]);
    with("PeerAuthentication", "bank/all", "mtls: {mode: DISABLE}").adds(&["bank/*"]);
    let one_port =
        "{selector: {matchLabels: {tier: vault}}, portLevelMtls: {'80': {mode: DISABLE}}}";
    with("PeerAuthentication", "bank/one", one_port).adds(&[PAY]);
    with("PeerAuthentication", "root/one", one_port).adds(&[]);

    let simple = "{host: pay.bank.svc.test, subsets: [{trafficPolicy: {tls: {mode: SIMPLE}}}]}";
    for key in ["bank/tls", "shop/tls", "root/tls"] {
        with("DestinationRule", key, simple).adds(&[PAY]);
    }
    with("DestinationRule", "other/tls", simple).adds(&[]);
    let rule = |spec: &str| {
        world
            .clone()
            .with("DestinationRule", "bank/tls", &format!("{{{spec}}}"))
    };
    rule("host: pay, trafficPolicy: {tls: {mode: DISABLE}}").adds(&[PAY]);
    rule("host: pay, trafficPolicy: {tls: {mode: ISTIO_MUTUAL, subjectAltNames: [a]}}")
        .adds(&[PAY]);
    rule("host: pay, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}").adds(&[]);
    rule("host: pay, exportTo: [.], trafficPolicy: {tls: {mode: SIMPLE}}").adds(&[]);
    rule("host: '*.test', trafficPolicy: {tls: {mode: SIMPLE}}").adds(&["bank/*.test"]);
}

#[test]
fn a_service_is_imported_if_its_name_would_never_reach_the_routes_of_first_calls() {
    World::new()
        .with("ServiceEntry", "out/all", "hosts: ['*.bank']")
        .adds(&[PAY, "*/*.bank"]);
    World::new()
        .service("shop/bank", "clusterIPs: [None]")
        .adds(&[PAY, "*/bank.shop.svc.test"]);
    World::new()
        .service("shop/a", "{}")
        .service("bank/b", "{}")
        .adds(&["*/a.shop.svc.test"]);
    let on_port = |world: World, port| {
        world.service(
            &format!("many/s{port}"),
            &format!("ports: [{{name: http, port: {port}}}]"),
        )
    };
    (1001..=1256)
        .fold(World::new(), on_port)
        .adds(&["*/s1256.many.svc.test"]);
}
