//! What is imported because a first call to it would fail, go astray, or stay unencrypted.

use serde_json::json;

use super::{CALLER, PAY, World, yaml};

#[test]
fn a_connection_that_is_not_http_never_starts_without_mtls() {
    for port in ["redis", "tcp-db", "https", "unnamed"] {
        World::passthrough()
            .service(
                "bank/pay",
                &format!("ports: [{{name: {port}, port: 6379}}]"),
            )
            .adds(&[PAY]);
    }
    World::passthrough()
        .service(
            "default/kubernetes",
            "{selector: {}, ports: [{name: https, port: 443}]}",
        )
        .adds(&[]);
}

#[test]
fn each_http_port_has_a_listener_so_that_only_one_request_is_passed_through() {
    let grpc = "ports: [{name: grpc, port: 9000}]";
    let world = World::passthrough()
        .service("bank/a", grpc)
        .service("data/b", grpc)
        .service("data/c", grpc);
    world.adds(&["*/a.bank.svc.test"]);
    world.clone().service("root/d", grpc).adds(&[]);
    world
        .clone()
        .annotate("bank/a", "networking.istio.io/exportTo", ".")
        .adds(&["*/b.data.svc.test"]);
    let narrowed = world.with("Sidecar", "shop/default", "egress: [{hosts: [data/*]}]");
    assert!(
        narrowed
            .sidecar()
            .to_string()
            .contains("data/b.data.svc.test")
    );
}

#[test]
fn a_service_entrys_host_without_a_dot_is_imported_with_its_namespace() {
    // istiod keeps it as written, and its webhook refuses a Sidecar that names it.
    let world = World::passthrough().with("ServiceEntry", "data/orders", "hosts: [ordersdb]");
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
    let world = World::passthrough()
        .hiding_legacy()
        .service("legacy/web", "{}");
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
    for world in World::both_modes() {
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
        World::passthrough()
            .with(kind, "shop/extension", spec)
            .adds(&[PAY]);
        World::passthrough()
            .with(kind, "root/extension", spec)
            .adds(&[PAY]);
        World::passthrough()
            .with(kind, "bank/extension", spec)
            .adds(&[]);
    }
    World::passthrough()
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
        World::passthrough()
            .with("EnvoyFilter", "shop/patch", &spec)
            .adds(&[PAY]);
    }
}

#[test]
fn a_first_call_never_skips_a_rule_that_says_who_answers_or_how_it_is_spoken_to() {
    for world in World::both_modes() {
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
        let sticky = json!({"metadata": {"labels": {"istio.io/persistent-session": "cookie"}}, "spec": spec});
        world.object("Service", "bank/pay", sticky).adds(&[PAY]);
    }
}

#[test]
fn a_service_that_was_called_in_another_cluster_is_imported() {
    World::passthrough()
        .calls(CALLER, "far.away.svc.test")
        .adds(&["*/far.away.svc.test"]);
    World::passthrough().calls(CALLER, "gone.example").adds(&[]);
}

#[test]
fn a_host_that_is_imported_from_its_namespace_keeps_its_aliases() {
    let alias = |target| format!("{{type: ExternalName, externalName: {target}, clusterIPs: []}}");
    let world = (World::passthrough().with("ServiceEntry", "out/api", "hosts: [a.example]"))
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
fn a_host_that_is_defined_twice_is_not_trusted_to_bring_a_listener() {
    let entry = |port: &str| format!("{{hosts: [pay.example], ports: [{{{port}}}]}}");
    let world = World::passthrough().service("bank/a", "ports: [{name: grpc, port: 9000}]");
    let world = world.with(
        "ServiceEntry",
        "out/pay",
        &entry("number: 9000, protocol: HTTP"),
    );
    world.adds(&["*/pay.example"]);
    let shadowed = world.with(
        "ServiceEntry",
        "shop/pay",
        &entry("number: 443, protocol: TLS"),
    );
    shadowed.adds(&["*/pay.example", "*/a.bank.svc.test"]);
}

#[test]
fn a_callee_with_a_backend_tls_policy_is_imported() {
    for world in World::both_modes() {
        world
            .with(
                "BackendTLSPolicy",
                "bank/pay",
                "targetRefs: [{kind: Service, name: pay}]",
            )
            .adds(&[super::PAY]);
    }
}

#[test]
fn a_plugin_may_name_its_callee_in_a_key_or_build_the_name_of_its_cluster() {
    for config in [
        "{'outbound|80||pay.bank.svc.test': {}}",
        "{cluster: 'outbound|%d||pay.bank.svc.test'}",
    ] {
        World::passthrough()
            .with(
                "WasmPlugin",
                "shop/plugin",
                &format!("pluginConfig: {config}"),
            )
            .adds(&[super::PAY]);
    }
}
