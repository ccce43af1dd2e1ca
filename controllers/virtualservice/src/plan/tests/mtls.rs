use serde_json::{Value, json};

use super::{CALLER, PAY, World, yaml};
use crate::api::FirstCall;

fn common(world: &World, kind: &str, name: &str) -> Value {
    let mut objects = world.index().common.unwrap().into_iter();
    objects
        .find(|object| object.kind.name == kind && object.name == name)
        .map(|object| object.spec)
        .unwrap_or_default()
}

#[test]
fn a_strict_mesh_saves_as_much_as_any() {
    let world = (World::mtls().with("PeerAuthentication", "root/all", "mtls: {mode: STRICT}"))
        .with(
            "AuthorizationPolicy",
            "bank/only",
            "rules: [{from: [{source: {namespaces: [shop]}}]}]",
        )
        .service("us/logs", "ports: [{name: grpc, port: 9090}]")
        .pod("bank/pay-1", "{app: pay, security.istio.io/tlsMode: istio}");
    let hosts = "['*/logs.us.svc.test', root/*, shop/*, us/*.quintet.invalid, us/*.svc.test]";
    assert_eq!(world.sidecar()["egress"][0]["hosts"], yaml(hosts));
    let entry = "{hosts: ['*.svc.test', short-names.quintet.invalid], exportTo: [shop], location: MESH_INTERNAL,
        resolution: NONE, ports: [{number: 80, name: http-80, protocol: HTTP}]}";
    assert_eq!(common(&world, "ServiceEntry", "logs-mtls"), yaml(entry));
    assert_eq!(
        common(&world, "DestinationRule", "logs-mtls")["trafficPolicy"]["tls"]["mode"],
        "ISTIO_MUTUAL"
    );
}

#[test]
fn what_the_wildcard_cannot_carry_is_imported() {
    let world = World::mtls;
    for spec in [
        "ports: [{name: tcp, port: 1}]",
        "ports: [{name: http, port: 80}, {name: web, port: 81}]",
        "selector: {}",
    ] {
        world().service("bank/pay", spec).adds(&[PAY]);
    }
    world()
        .pod("bank/pay-1", "app: pay")
        .pod("bank/pay-2", "{app: pay, security.istio.io/tlsMode: istio}")
        .adds(&[PAY]);
    let crowded = (1..=256).fold(world(), |world, port| {
        world.service(
            &format!("many/s{port}"),
            &format!("ports: [{{name: http, port: {}}}]", 1000 + port),
        )
    });
    crowded.adds(&["*/s256.many.svc.test"]);
    world()
        .with("PeerAuthentication", "bank/all", "mtls: {mode: DISABLE}")
        .adds(&["bank/*"]);
    let rule = |tls: &str| {
        world().with(
            "DestinationRule",
            "bank/tls",
            &format!("{{host: pay, trafficPolicy: {{tls: {tls}}}}}"),
        )
    };
    rule("{mode: DISABLE}").adds(&[PAY]);
    rule("{mode: ISTIO_MUTUAL, subjectAltNames: [a]}").adds(&[PAY]);
    rule("{mode: ISTIO_MUTUAL}").adds(&[]);
    // `*.bank` would also be a rule for this host, and `*.test` for every Service.
    world()
        .with("ServiceEntry", "out/web", "hosts: [first.bank]")
        .adds(&[PAY, "*/first.bank"]);
    world()
        .service("test/web", "{}")
        .adds(&["*/web.test.svc.test"]);
}

#[test]
fn a_caller_is_only_observed_where_the_wildcard_would_not_hold() {
    World::mtls()
        .with("PeerAuthentication", "root/all", "mtls: {mode: DISABLE}")
        .is_observed_for("turns off the mTLS");
    World::mtls()
        .with("DestinationRule", "shop/all", "host: '*.test'")
        .is_observed_for("would override");
    let locked =
        "{workloadSelector: {labels: {app: other}}, outboundTrafficPolicy: {mode: REGISTRY_ONLY}}";
    World::mtls()
        .with("Sidecar", "shop/other", locked)
        .is_observed_for("would open the REGISTRY_ONLY");
    World::passthrough()
        .with("Sidecar", "shop/other", locked)
        .adds(&[]);
    let own = World::mtls()
        .service("us/tool", "{}")
        .annotate("us/tool", "lazy-xds", "true");
    assert!(!own.index().callers[&"us/tool".into()].can_be_restricted());
    assert_eq!(
        common(&own, "ServiceEntry", "logs-mtls")["exportTo"],
        json!(["shop"])
    );
}

#[test]
fn under_a_narrowing_sidecar_there_is_no_first_call_to_carry() {
    let world = World::mtls().with(
        "Sidecar",
        "shop/default",
        "egress: [{hosts: [./*, bank/*]}]",
    );
    assert_eq!(
        world.sidecar()["egress"][0]["hosts"],
        yaml("['*/logs.us.svc.test', bank/*, shop/*]")
    );
    assert_eq!(world.index().common, Some(Vec::new()));
    let wide = World::mtls().with("Sidecar", "shop/default", "egress: [{hosts: [./*, '*/*']}]");
    assert_eq!(wide.sidecar(), World::mtls().sidecar());
}

#[test]
fn the_wildcard_stays_until_no_sidecar_needs_it() {
    let managed = json!({"metadata": {"labels": {"quintet.dev/managed-by": "virtualservice"}}, "spec": World::mtls().sidecar()});
    let off = World::mtls().annotate(CALLER, "lazy-xds", "false");
    assert_eq!(off.index().common, Some(Vec::new()));
    let lagging = off.object("Sidecar", "shop/lazyxds-front", managed);
    assert_eq!(
        common(&lagging, "ServiceEntry", "logs-mtls")["exportTo"],
        json!(["shop"])
    );
    assert_eq!(
        World {
            first_call: Some(FirstCall::Passthrough),
            ..lagging
        }
        .index()
        .common,
        None
    );
}

/// `bank/pay` has an address of each family, and `data/api` has two ports.
fn addressed() -> World {
    let api = "{clusterIPs: [10.0.0.3], ports: [{name: http, port: 80}, {name: grpc, port: 9000}]}";
    World::mtls()
        .service("bank/pay", "clusterIPs: [10.0.0.2, 'fd00::2']")
        .service("data/api", api)
}

fn is_listed(world: &World, address: &str) -> bool {
    common(world, "VirtualService", "logs-addresses-80")["hosts"]
        .as_array()
        .unwrap()
        .contains(&address.into())
}

#[test]
fn a_first_call_to_a_cluster_ip_keeps_mtls_on_the_ports_of_its_service() {
    let world = addressed();
    assert!(
        ["10.0.0.2", "fd00::2", "10.0.0.3"]
            .into_iter()
            .all(|address| is_listed(&world, address))
    );
    let rules = "{hosts: [short-names.quintet.invalid, 10.0.0.3], exportTo: [shop],
        http: [{match: [{port: 9000}], delegate: {name: logs-callers, namespace: us}}]}";
    assert_eq!(
        common(&world, "VirtualService", "logs-addresses-9000"),
        yaml(rules)
    );
}

#[test]
fn only_restricted_callers_get_the_controllers_route_for_a_cluster_ip() {
    let world =
        addressed()
            .service("shop/watched", "{}")
            .annotate("shop/watched", "lazy-xds", "observe");
    let routes = "[{match: [{sourceNamespace: shop, sourceLabels: {app: front}}],
        route: [{destination: {host: '*.svc.test'}}]}]";
    assert_eq!(
        common(&world, "VirtualService", "logs-callers")["http"],
        yaml(routes)
    );
}

#[test]
fn a_cluster_ip_is_left_to_its_service_if_any_caller_has_a_rule_for_that() {
    let sticky = |host| {
        format!(
            "{{host: '{host}', exportTo: [.], trafficPolicy: {{loadBalancer: {{consistentHash: {{}}}}}}}}"
        )
    };
    for world in [
        addressed().with(
            "VirtualService",
            "bank/pay",
            "{hosts: [pay], exportTo: [other]}",
        ),
        addressed().with(
            "VirtualService",
            "other/pay",
            "{hosts: [10.0.0.2], exportTo: [.]}",
        ),
        addressed().with("DestinationRule", "other/pay", &sticky("pay.bank.svc.test")),
        addressed().with("DestinationRule", "other/pay", &sticky("*.bank.svc.test")),
    ] {
        world.adds(&[PAY]);
        assert!(!is_listed(&world, "10.0.0.2") && is_listed(&world, "10.0.0.3"));
    }
    assert!(!is_listed(
        &addressed().annotate("bank/pay", "networking.istio.io/exportTo", "."),
        "10.0.0.2"
    ));
}

#[test]
fn a_service_that_is_called_by_its_address_gets_its_own_route_back() {
    let mut world = addressed().calls("other/client", "bank/pay");
    world.adds(&[]);
    world.learned[0]
        .1
        .callees
        .values_mut()
        .for_each(|call| call.by_address = true);
    world.adds(&[PAY]);
    assert!(!is_listed(&world, "10.0.0.2"));
}
