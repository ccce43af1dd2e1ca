use serde_json::json;

use super::{CALLER, World, yaml};
use crate::{api::Reason, model::proxy::EnvoyFilter};

#[test]
fn a_service_with_no_pods_or_no_annotation_is_never_a_caller() {
    let world = (World::new().namespace("bank", "annotations: {lazy-xds: 'TRUE'}"))
        .service(
            "bank/alias",
            "{type: ExternalName, externalName: a.example}",
        )
        .service("bank/manual", "selector: {}")
        .service("bank/out", "{}")
        .annotate("bank/out", "lazy-xds", "false");
    assert_eq!(
        world.index().callers.into_keys().collect::<Vec<_>>(),
        ["bank/pay".into(), CALLER.into()]
    );
}

#[test]
fn switches_are_read_as_people_type_them() {
    World::new().annotate(CALLER, "lazy-xds", "yes").adds(&[]);
    let index = World::new()
        .annotate(CALLER, "quintet.dev/paused", "ture")
        .index();
    let caller = &index.callers[&CALLER.into()];
    assert!(caller.candidate.paused);
    assert!(caller.warnings[&Reason::InvalidAnnotation].contains("quintet.dev/paused"));
}

#[test]
fn services_that_share_pods_get_the_same_imports() {
    let world = (World::new().namespace("shop", "annotations: {lazy-xds: 'true'}"))
        .service("shop/canary", "selector: {app: front, track: canary}")
        .service("shop/metrics", "selector: {scrape: 'yes'}")
        .calls("shop/metrics", "bank/pay");
    world.adds(&[]);
    let world = world.pod(
        "shop/front-1",
        "{app: front, scrape: 'yes', security.istio.io/tlsMode: istio}",
    );
    world.adds(&["*/pay.bank.svc.test"]);
    assert_eq!(
        world.imports_of("shop/canary"),
        world.imports_of("shop/metrics")
    );
    world
        .clone()
        .annotate("shop/canary", "quintet.dev/dependencies", "data/*")
        .adds(&["*/pay.bank.svc.test", "data/*"]);
    for mode in ["false", "observe"] {
        world
            .clone()
            .annotate("shop/metrics", "lazy-xds", mode)
            .is_observed_for("shares pods with Service shop/metrics");
    }
}

#[test]
fn a_caller_is_only_observed_where_restricting_it_could_break_a_call() {
    let world = World::new;
    World::observing().is_observed_for("--first-call");
    world()
        .annotate(CALLER, "lazy-xds", "observe")
        .is_observed_for("\"observe\"");
    world()
        .annotate(CALLER, "lazy-xds", "maybe")
        .is_observed_for("must be");
    for policy in [
        "outboundTrafficPolicy: {mode: REGISTRY_ONLY}",
        "outboundTrafficPolicy: {}",
    ] {
        world()
            .config(policy)
            .is_observed_for("the mesh has the outbound policy REGISTRY_ONLY");
        world()
            .with("Sidecar", "root/default", policy)
            .is_observed_for("Sidecar root/default has");
        world()
            .config(policy)
            .with(
                "Sidecar",
                "shop/default",
                "outboundTrafficPolicy: {mode: ALLOW_ANY}",
            )
            .adds(&[]);
        world()
            .config_map("root/istio-canary", policy)
            .is_observed_for("REGISTRY_ONLY");
    }
    world()
        .object("ConfigMap", "root/istio", json!({"data": {"mesh": "]"}}))
        .is_observed_for("root/istio cannot be read");
    world()
        .config("rootNamespace: config")
        .is_observed_for("rootNamespace is config");
    world()
        .with("PeerAuthentication", "root/all", "mtls: {mode: DISABLE}")
        .is_observed_for("mesh-wide PeerAuthentication");
    world()
        .config("enableAutoMtls: false")
        .is_observed_for("enableAutoMtls");
    world()
        .with("DestinationRule", "shop/all", "host: '*'")
        .is_observed_for("would override");
    world()
        .with(
            "EnvoyFilter",
            "root/egress",
            "configPatches: [{match: {routeConfiguration: {vhost: {name: allow_any}}}}]",
        )
        .is_observed_for("patches allow_any");
    for diversion in [
        "egress: [{captureMode: NONE, hosts: ['*/*']}]",
        "egress: [{bind: 127.0.0.1, hosts: ['*/*']}]",
        "outboundTrafficPolicy: {mode: ALLOW_ANY, egressProxy: {host: a}}",
    ] {
        world()
            .with("Sidecar", "shop/all", diversion)
            .is_observed_for("diverts");
    }
    for namespace in ["shop", "us"] {
        world()
            .hiding_legacy()
            .namespace(namespace, "labels: {legacy: 'yes'}")
            .is_observed_for("discoverySelectors");
    }
}

#[test]
fn a_users_workload_sidecar_comes_first() {
    let select = |labels: &str| {
        World::new().with(
            "Sidecar",
            "shop/mine",
            &format!("workloadSelector: {{labels: {{{labels}}}}}"),
        )
    };
    select("app: front").is_observed_for("Sidecar shop/mine selects");
    select("app: front, version: v2").is_observed_for("Sidecar shop/mine selects");
    select("team: a").adds(&[]);
    select("team: a, tier: b")
        .pod(
            "shop/front-1",
            "{app: front, team: a, security.istio.io/tlsMode: istio}",
        )
        .pod("shop/other", "tier: b")
        .adds(&[]);
    select("team: a")
        .pod(
            "shop/front-1",
            "{app: front, team: a, security.istio.io/tlsMode: istio}",
        )
        .is_observed_for("Sidecar shop/mine selects");
    let namesake = World::new().with(
        "Sidecar",
        "shop/lazyxds-front",
        "workloadSelector: {labels: {a: b}}",
    );
    namesake.is_observed_for("belongs to someone else");
}

#[test]
fn a_shadowed_sidecar_keeps_its_settings_and_its_limits() {
    let theirs = "
        outboundTrafficPolicy: {mode: ALLOW_ANY}
        inboundConnectionPool: {tcp: {maxConnections: 7}}
        ingress: [{port: {number: 1}}]
        egress: [{port: {number: 9}, hosts: [data/*]}, {hosts: [./*, '*/*.bank.svc.test', ~bank/vault.bank.svc.test]}]";
    let world = (World::new()
        .service("other/web", "{}")
        .calls(CALLER, "other/web")
        .calls(CALLER, "bank/pay"))
    .with("Sidecar", "root/default", "egress: [{hosts: ['~/*']}]");
    assert_eq!(
        world.sidecar()["egress"],
        yaml("[{hosts: ['*/logs.us.svc.test']}]")
    );

    let mut expected = yaml(theirs);
    expected["workloadSelector"] = yaml("labels: {app: front}");
    expected["egress"][1]["hosts"] =
        yaml("['*/*.bank.svc.test', '*/logs.us.svc.test', shop/*, ~bank/vault.bank.svc.test]");
    assert_eq!(
        world.with("Sidecar", "shop/default", theirs).sidecar(),
        expected
    );
}

#[test]
fn the_oldest_sidecar_of_a_namespace_is_the_one_that_is_inherited() {
    let made = |year: u16| json!({"metadata": {"creationTimestamp": format!("{year}-01-01T00:00:00Z")}, "spec": {"ingress": [year]}});
    let world = World::new().object("Sidecar", "shop/a", made(2021)).object(
        "Sidecar",
        "shop/b",
        made(2020),
    );
    assert_eq!(
        world.object("Sidecar", "shop/c", made(2022)).sidecar()["ingress"],
        json!([2020])
    );
}

#[test]
fn the_providers_of_every_revision_count() {
    let canary = json!({"data": {"mesh": "extensionProviders: [{name: t, zipkin: {service: zipkin.example}}]"}});
    let world = World::new().annotate("shop/front-pod", "istio.io/rev", "default");
    world
        .object("ConfigMap", "root/istio-canary", canary)
        .adds(&["*/zipkin.example"]);
}

#[test]
fn a_neighbour_reaches_nothing_that_its_sidecar_leaves_out() {
    let neighbour = |spec: &str| {
        World::new().with(
            "Sidecar",
            "shop/other",
            &format!("{{workloadSelector: {{labels: {{app: other}}}}, {spec}}}"),
        )
    };
    neighbour("egress: [{hosts: [./*, us/*]}]")
        .is_observed_for("what Sidecar shop/other leaves out");
    neighbour("outboundTrafficPolicy: {mode: REGISTRY_ONLY}")
        .is_observed_for("would open the REGISTRY_ONLY");
    neighbour("egress: [{hosts: [./*, '*/logs.us.svc.test']}]").adds(&[]);
    neighbour("egress: [{hosts: ['*/*']}]").adds(&[]);
}

#[test]
fn lazyxds_objects_are_known_by_their_field_manager_too() {
    let filter = |name: &str| {
        let metadata =
            json!({"name": name, "uid": "1", "managedFields": [{"manager": "lazyxds-manager"}]});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    };
    assert!(matches!(
        filter("lazyxds-front"),
        EnvoyFilter::Lazyxds { .. }
    ));
    assert!(matches!(
        filter("lazyxds-egress-als"),
        EnvoyFilter::Users { .. }
    ));
}
