use serde_json::json;

use super::{CALLER, World, yaml};

#[test]
fn case_01_a_service_with_no_pods_or_no_wish_is_never_a_caller() {
    let world = (World::passthrough().namespace("bank", "annotations: {lazy-xds: 'TRUE'}"))
        .service("bank/alias", "{type: ExternalName, externalName: a.example}")
        .service("bank/manual", "selector: {}")
        .service("bank/out", "{}")
        .annotate("bank/out", "lazy-xds", "false");
    assert_eq!(world.survey().callers.into_keys().collect::<Vec<_>>(), ["bank/pay".into(), CALLER.into()]);
}

#[test]
fn services_that_share_pods_get_the_same_imports() {
    let world = (World::passthrough().namespace("shop", "annotations: {lazy-xds: 'true'}"))
        .service("shop/canary", "selector: {app: front, track: canary}")
        .service("shop/metrics", "selector: {scrape: 'yes'}")
        .calls("shop/metrics", "bank/pay");
    world.adds(&[]);
    let world = world.pod("shop/front-1", "{app: front, scrape: 'yes'}");
    world.adds(&["*/pay.bank.svc.test"]);
    assert_eq!(world.imports_of("shop/canary"), world.imports_of("shop/metrics"));
    for mode in ["false", "observe"] {
        world.clone().annotate("shop/metrics", "lazy-xds", mode).is_observed_for("shares pods with shop/metrics");
    }
}

#[test]
fn a_caller_is_only_observed_where_restricting_it_could_break_a_call() {
    let world = World::passthrough;
    World::new(None).is_observed_for("--first-call");
    world().annotate(CALLER, "lazy-xds", "observe").is_observed_for("\"observe\"");
    world().annotate(CALLER, "lazy-xds", "yes").is_observed_for("must be");
    for policy in ["outboundTrafficPolicy: {mode: REGISTRY_ONLY}", "outboundTrafficPolicy: {}"] {
        world().config(policy).is_observed_for("the mesh has the outbound policy REGISTRY_ONLY");
        world().with("Sidecar", "root/default", policy).is_observed_for("Sidecar root/default has");
        world().config(policy).with("Sidecar", "shop/default", "outboundTrafficPolicy: {mode: ALLOW_ANY}").adds(&[]);
        world()
            .object("ConfigMap", "root/istio-canary", json!({"data": {"mesh": policy}}))
            .is_observed_for("REGISTRY_ONLY");
    }
    world()
        .object("ConfigMap", "root/istio", json!({"data": {"mesh": "]"}}))
        .is_observed_for("root/istio cannot be read");
    world().config("rootNamespace: config").is_observed_for("rootNamespace is config");
    world()
        .with("PeerAuthentication", "root/all", "mtls: {mode: STRICT}")
        .is_observed_for("mesh-wide PeerAuthentication");
    world().with("Sidecar", "shop/all", "egress: [{captureMode: NONE, hosts: ['*/*']}]").is_observed_for("diverts");
    for namespace in ["shop", "us"] {
        world().hiding_legacy().namespace(namespace, "labels: {legacy: 'yes'}").is_observed_for("discoverySelectors");
    }
}

#[test]
fn we_step_aside_for_a_users_workload_sidecar() {
    let select = |labels: &str| {
        World::passthrough().with("Sidecar", "shop/mine", &format!("workloadSelector: {{labels: {{{labels}}}}}"))
    };
    select("app: front").is_observed_for("Sidecar shop/mine selects");
    select("app: front, version: v2").is_observed_for("Sidecar shop/mine selects");
    select("team: a").adds(&[]);
    select("team: a").pod("shop/front-1", "{app: front, team: a}").is_observed_for("Sidecar shop/mine selects");
    let namesake = World::passthrough().with("Sidecar", "shop/lazyxds-front", "workloadSelector: {labels: {a: b}}");
    namesake.is_observed_for("is not ours");
}

#[test]
fn a_shadowed_sidecar_keeps_its_settings_and_its_limits() {
    let theirs = "
        outboundTrafficPolicy: {mode: ALLOW_ANY}
        inboundConnectionPool: {tcp: {maxConnections: 7}}
        ingress: [{port: {number: 1}}]
        egress: [{port: {number: 9}, hosts: [data/*]}, {hosts: [./*, '*/*.bank.svc.test', ~bank/vault.bank.svc.test]}]";
    let world = (World::passthrough().service("other/web", "{}").calls(CALLER, "other/web").calls(CALLER, "bank/pay"))
        .with("Sidecar", "root/default", "egress: [{hosts: ['~/*']}]");
    assert_eq!(world.sidecar()["egress"], yaml("[{hosts: ['*/logs.us.svc.test']}]"));

    let mut expected = yaml(theirs);
    expected["workloadSelector"] = yaml("labels: {app: front}");
    expected["egress"][1]["hosts"] = yaml(
        "['*/logs.us.svc.test', '*/pay.bank.svc.test', root/*.bank.svc.test,
          shop/logs.us.svc.test, shop/pay.bank.svc.test, shop/web.other.svc.test, ~bank/vault.bank.svc.test]",
    );
    assert_eq!(world.with("Sidecar", "shop/default", theirs).sidecar(), expected);
}
