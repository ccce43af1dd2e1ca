use super::{CALLER, PAY, World, overlaid, yaml};
use crate::{api::Reason, plan::imports};

const TO_PAY: &str = "route: [{destination: {host: pay.bank.svc.test}}]";

#[test]
fn a_sidecar_holds_its_callees_however_large_the_mesh() {
    let world = World::new()
        .calls(CALLER, "bank/pay")
        .calls(CALLER, "bank/gone");
    let world = (0..200).fold(world, |world, n| {
        world.service(&format!("other/s{n}"), "{}")
    });
    let hosts = "['*/logs.us.svc.test', '*/pay.bank.svc.test', us/http.mtls.logs.us.quintet.invalid, us/ports.logs.us.quintet.invalid]";
    let expected =
        format!("{{workloadSelector: {{labels: {{app: front}}}}, egress: [{{hosts: {hosts}}}]}}");
    assert_eq!(world.sidecar(), yaml(&expected));
    let imports = world.imports_of(CALLER);
    assert_eq!(
        imports::count_hosts(&world.index(), "shop", &imports.keys()),
        1
    );
}

#[test]
fn a_routed_host_is_imported_from_wherever_its_rules_are() {
    let world = World::new();
    let route = |spec: &str| world.clone().with("VirtualService", "rules/pay", spec);
    for kind in ["http", "tcp", "tls"] {
        route(&format!(
            "{{hosts: [pay.bank.svc.test], {kind}: [{{{TO_PAY}}}]}}"
        ))
        .adds(&[PAY]);
    }
    route("hosts: [short, pay.bank, '*.example']").adds(&[
        "*/short.rules.svc.test",
        "*/pay.bank",
        "*/*.example",
    ]);
    route("hosts: [192.0.2.1]").adds(&["rules/*"]);
    route("{hosts: [a.example], gateways: [edge, mesh], exportTo: [shop]}").adds(&["*/a.example"]);
    world
        .clone()
        .with(
            "VirtualService",
            "shop/own",
            "{hosts: [a.example], exportTo: [.]}",
        )
        .adds(&["*/a.example"]);
    for unseen in [
        "gateways: [edge]",
        "exportTo: [.]",
        "exportTo: [bank]",
        "http: [{match: [{gateways: [edge]}]}]",
    ] {
        route(&format!("{{hosts: [a.example], {unseen}}}")).adds(&[]);
    }
    route("hosts: [a.example]")
        .config("defaultVirtualServiceExportTo: [.]")
        .adds(&[]);
    route("{hosts: [a.example], gateways: [edge, mesh], http: [{match: [{gateways: [mesh]}]}]}")
        .adds(&["*/a.example"]);
    World::new()
        .with("VirtualService", "edge/lazyxds-egress", "hosts: ['*']")
        .adds(&[]);
}

#[test]
fn a_listener_that_captures_a_port_costs_only_those_who_have_it() {
    let listener = "egress: [{port: {number: 80}, hosts: [./*]}, {hosts: ['*/*']}]";
    World::new()
        .with("Sidecar", "other/default", listener)
        .adds(&[]);
    World::new()
        .with("Sidecar", "shop/default", listener)
        .adds(&[PAY, "*/front.shop.svc.test"]);
    let entry = "{hosts: [a.example], exportTo: [.], ports: [{number: 80, protocol: TCP}]}";
    World::new()
        .with("ServiceEntry", "other/a", entry)
        .adds(&[]);
}

#[test]
fn a_destination_is_mapped_back_to_the_host_that_was_called() {
    let world = [
        "v2", "shadow", "copy", "direct", "canary", "cart", "raw", "sni",
    ];
    let world = world.into_iter().fold(World::new(), |world, name| {
        world.service(&format!("bank/{name}"), "{}")
    });
    let root = "{hosts: [pay], tcp: [{route: [{destination: {host: raw}}]}], tls: [{route: [{destination: {host: sni}}]}], http: [
        {route: [{destination: {host: v2}}], mirror: {host: shadow}, mirrors: [{destination: {host: copy}}]},
        {delegate: {name: shared, namespace: team}}, {delegate: {name: private, namespace: team}}]}";
    let index = (world
        .with("VirtualService", "bank/pay", root)
        .service("team/part", "{}")
        .service("team/own", "{}"))
    .with(
        "VirtualService",
        "team/shared",
        "http: [{route: [{destination: {host: part}}]}]",
    )
    .with(
        "VirtualService",
        "team/private",
        "{exportTo: [.], http: [{route: [{destination: {host: own}}]}]}",
    )
    .with(
        "HTTPRoute",
        "bank/cart",
        "{parentRefs: [{kind: Service, name: cart}], rules: [{backendRefs: [{name: canary}]}]}",
    )
    .with(
        "VirtualService",
        "bank/hidden",
        "{hosts: [cart], exportTo: [.], http: [{route: [{destination: {host: direct}}]}]}",
    )
    .index();
    for (destination, called) in [
        ("v2.bank.svc.test", "bank/pay"),
        ("shadow.bank.svc.test", "bank/pay"),
        ("copy.bank.svc.test", "bank/pay"),
        ("raw.bank.svc.test", "bank/pay"),
        ("sni.bank.svc.test", "bank/pay"),
        ("part.team.svc.test", "bank/pay"),
        ("own.team.svc.test", "team/own"),
        ("canary.bank.svc.test", "bank/cart"),
        ("direct.bank:80", "bank/direct"),
    ] {
        assert_eq!(
            index.callees_of_metric(destination, "shop"),
            [called.to_owned().into()],
            "{destination}"
        );
    }
    assert_eq!(index.callees_of_metric("unknown", "shop"), []);
}

#[test]
fn gateway_api_routes_count_if_they_are_for_the_mesh_and_for_this_caller() {
    let route =
        |key, parent: &str| World::new().with("HTTPRoute", key, &format!("parentRefs: [{parent}]"));
    route("bank/producer", "{kind: Service, name: pay}").adds(&[PAY]);
    route(
        "shop/consumer",
        "{kind: Service, name: pay, namespace: bank}",
    )
    .adds(&[PAY]);
    route(
        "other/consumer",
        "{kind: Service, name: pay, namespace: bank}",
    )
    .adds(&[]);
    let lazy = route("bank/api", "{kind: ServiceEntry, name: api}").with(
        "ServiceEntry",
        "bank/api",
        "hosts: [a.example]",
    );
    lazy.annotate("bank/api", "lazy-xds", "true")
        .adds(&["*/a.example"]);
    route("bank/ingress", "{name: pay}").adds(&[]);
}

#[test]
fn services_that_a_first_call_cannot_reach_are_imported() {
    let service = |spec| World::new().service("data/db", spec);
    let db = "*/db.data.svc.test";
    service("clusterIPs: [None]").adds(&[db]);
    service("clusterIPs: [None]")
        .annotate("data/db", "networking.istio.io/exportTo", ".")
        .adds(&[]);
    service("{type: ExternalName, externalName: db.example., clusterIPs: []}")
        .adds(&[db, "*/db.example"]);
    service("ports: [{name: mysql, port: 80}]").adds(&[db]);
    service("ports: [{name: http, appProtocol: tcp, port: 80}]").adds(&[db]);
    service("ports: [{name: tcp, protocol: UDP, port: 80}]")
        .without("Pod", "data/db-pod")
        .adds(&[]);
}

#[test]
fn an_entry_is_lazy_only_if_it_asks_and_a_miss_is_safe() {
    let entry = |more: &str| {
        let spec = overlaid(
            yaml("{hosts: [api.example], ports: [{number: 80, protocol: HTTP}]}"),
            &format!("{{{more}}}"),
        );
        World::new().with("ServiceEntry", "out/api", &spec.to_string())
    };
    let lazy = |more| entry(more).annotate("out/api", "lazy-xds", "true");
    let api = ["*/api.example"];
    entry("").adds(&api);
    entry("exportTo: [.]").adds(&[]);
    lazy("").adds(&[]);
    lazy("").calls(CALLER, "api.example").adds(&api);
    for hazard in [
        "endpoints: [{address: 192.0.2.1}]",
        "addresses: [192.0.2.1]",
        "location: MESH_INTERNAL",
        "workloadSelector: {}",
        "ports: [{number: 443, protocol: TLS}]",
        "ports: [{number: 80, protocol: HTTP, targetPort: 443}]",
    ] {
        lazy(hazard).adds(&api);
    }
    lazy("hosts: ['*.example']").adds(&["*/*.example"]);
    lazy("exportTo: [.]").calls(CALLER, "api.example").adds(&[]);
    lazy("")
        .with(
            "DestinationRule",
            "out/tls",
            "{host: '*.example', trafficPolicy: {tls: {mode: SIMPLE}}}",
        )
        .adds(&[api[0], "out/*.example"]);
}

#[test]
fn nothing_is_imported_from_namespaces_that_istiod_does_not_see() {
    let world = World::new()
        .service("legacy/db", "clusterIPs: [None]")
        .service("legacy/web", "{}");
    let world = world.calls(CALLER, "legacy/web").with(
        "VirtualService",
        "legacy/rules",
        "hosts: [pay.bank.svc.test]",
    );
    world.adds(&["*/db.legacy.svc.test", "*/web.legacy.svc.test", PAY]);
    let world = world.with("ServiceEntry", "legacy/api", "hosts: [a.example]");
    world.hiding_legacy().adds(&[]);
}

#[test]
fn what_the_proxy_itself_calls_is_imported() {
    let providers = "extensionProviders: [{name: t, opentelemetry: {service: obs/otel.obs.svc.test}}, {name: f, envoyFileAccessLog: {}},
        {name: lazyxds, envoyTcpAls: {service: logs.us.svc.test}}]";
    World::new()
        .config(providers)
        .adds(&["*/otel.obs.svc.test"]);
    let filter =
        "configPatches: [{patch: {value: {cluster_name: 'outbound|8081||limits.obs.svc.test'}}}]";
    World::new()
        .with("EnvoyFilter", "root/limits", filter)
        .adds(&["*/limits.obs.svc.test"]);
    World::new()
        .with("EnvoyFilter", "bank/limits", filter)
        .adds(&[]);
}

#[test]
fn dependencies_can_be_declared_and_a_bad_one_costs_only_itself() {
    let world = World::new().namespace("shop", "annotations: {quintet.dev/dependencies: data/*}");
    let world = world.annotate(CALLER, "quintet.dev/dependencies", "bank/pay, what?");
    world.adds(&[PAY, "data/*"]);
    assert!(
        world.index().callers[&CALLER.into()].warnings[&Reason::InvalidDependency]
            .contains("what?")
    );
}

#[test]
fn a_change_affects_only_the_callers_that_depend_on_it() {
    let world = World::new()
        .service("shop/back", "{}")
        .annotate("shop/back", "lazy-xds", "true");
    let affected = |changed: World| {
        let callers_of = |callee: &quintet::meta::Key| {
            if callee.name == "new" {
                vec![CALLER.into()]
            } else {
                vec![]
            }
        };
        changed
            .index()
            .affected(&world.index(), callers_of)
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        affected(
            world
                .clone()
                .service("bank/other", "{}")
                .pod("bank/pay-1", "{app: pay, security.istio.io/tlsMode: istio}")
        ),
        [""; 0]
    );
    assert_eq!(affected(world.clone().service("bank/new", "{}")), [CALLER]);
    assert_eq!(
        affected(world.clone().annotate("shop/back", "lazy-xds", "false")),
        ["shop/back"]
    );
    assert_eq!(
        affected(
            world
                .clone()
                .with("VirtualService", "bank/pay", "hosts: [pay]")
        ),
        ["shop/back", CALLER]
    );
    let lazy = world
        .clone()
        .with("ServiceEntry", "out/api", "hosts: [a.example]")
        .annotate("out/api", "lazy-xds", "true");
    assert_eq!(affected(lazy), ["shop/back", CALLER]);
}

#[test]
fn dependencies_can_be_selected_by_label() {
    let labelled = |world: World, key: &str, labels: &str| {
        let mut world = world.service(key, "{}");
        world.objects.last_mut().unwrap().2["metadata"]["labels"] = yaml(labels);
        world
    };
    let world = labelled(World::new(), "data/db", "{tier: data, env: live}");
    let world = labelled(world, "data/copy", "{tier: data, env: test}");
    let world = labelled(world, "data/own", "{tier: data}").annotate(
        "data/own",
        "networking.istio.io/exportTo",
        ".",
    );
    let world = labelled(world, "bank/pay", "team: pay");
    let selecting = |text| {
        world
            .clone()
            .annotate(CALLER, "quintet.dev/dependency-selector", text)
    };
    selecting("tier=data, env notin (test)\r\nteam=pay\n").adds(&["*/db.data.svc.test", PAY]);
    world
        .clone()
        .namespace(
            "shop",
            "annotations: {quintet.dev/dependency-selector: team}",
        )
        .adds(&[PAY]);

    let mistyped = selecting("tier: data; team=pay");
    mistyped.adds(&[PAY]);
    let warning = &mistyped.index().callers[&CALLER.into()].warnings[&Reason::InvalidDependency];
    assert!(
        warning.contains("Service shop/front has \"tier: data\""),
        "{warning}"
    );
}

#[test]
fn a_host_is_left_out_if_its_whole_namespace_is_imported() {
    let world = World::new().with(
        "Sidecar",
        "shop/default",
        "egress: [{hosts: [bank/*, bank/pay.bank.svc.test]}]",
    );
    assert_eq!(
        world.sidecar()["egress"],
        yaml("[{hosts: ['*/logs.us.svc.test', bank/*]}]")
    );
}
