//! Whether a caller's proxies can report what they call.

use serde_json::json;

use super::{CALLER, World, yaml};

const NO_PROVIDER: &str = "extensionProviders: []";

impl World {
    fn injected_by(self, revision: &str) -> Self {
        self.annotate("shop/front-pod", "istio.io/rev", revision)
    }

    /// Has the default revision's istiod merge the ConfigMap `name` into its own.
    fn sharing(self, name: &str) -> Self {
        let containers = json!([{"env": [{"name": "SHARED_MESH_CONFIG", "value": name}]}]);
        let metadata = yaml("labels: {app: istiod, istio.io/rev: default}");
        let istiod = json!({"metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}});
        self.object("Istiod", "root/istiod", istiod)
    }
}

#[test]
fn no_caller_is_restricted_without_a_mesh_configuration() {
    let world = World::new().without("ConfigMap", "root/istio");
    world.is_observed_for("no mesh configuration");
    assert_eq!(world.log_rules(false), [""; 0]);
}

#[test]
fn a_callers_own_revision_must_log_to_the_controller() {
    let world = World::new()
        .config(NO_PROVIDER)
        .config_map("root/istio-canary", "{}");
    world.is_observed_for("revision default has no log provider");
    world
        .clone()
        .injected_by("default")
        .is_observed_for("revision default has no log provider");
    world
        .clone()
        .injected_by("other")
        .is_observed_for("no mesh configuration of revision other");
    let canary = world.injected_by("canary");
    canary.adds(&[]);
    let mixed =
        canary
            .pod("shop/old", "app: front")
            .annotate("shop/old", "istio.io/rev", "default");
    mixed.is_observed_for("revision default has no log provider");
}

#[test]
fn a_shared_mesh_configuration_counts_whatever_its_name() {
    let locked = "outboundTrafficPolicy: {mode: REGISTRY_ONLY}";
    let world = World::new().config_map("root/platform", locked);
    world.is_observed_for("REGISTRY_ONLY");
    world
        .clone()
        .sharing("platform")
        .is_observed_for("REGISTRY_ONLY");
    world
        .sharing("platform")
        .config("outboundTrafficPolicy: {mode: ALLOW_ANY}")
        .adds(&[]);
    World::new()
        .config(NO_PROVIDER)
        .config_map("root/istio-shared", "{}")
        .sharing("istio-shared")
        .adds(&[]);
}

#[test]
fn each_revision_keeps_its_own_access_log() {
    let canary = |settings| World::new().config_map("root/istio-canary", settings);
    let stdout = canary("accessLogFile: /dev/stdout");
    assert_eq!(
        stdout.clone().injected_by("canary").log_rules(false),
        ["CLIENT envoy", "CLIENT lazyxds"]
    );
    assert_eq!(
        stdout.clone().injected_by("default").log_rules(false),
        ["CLIENT lazyxds"]
    );
    assert_eq!(stdout.log_rules(false), ["CLIENT envoy", "CLIENT lazyxds"]);
    canary("accessLogFile: /var/log/a")
        .injected_by("canary")
        .is_observed_for("accessLogFile");

    let audited = canary("defaultProviders: {accessLogging: [audit]}");
    let rules = audited.clone().injected_by("canary").log_rules(false);
    assert_eq!(rules, ["SERVER audit", "CLIENT audit", "CLIENT lazyxds"]);
    audited
        .config("accessLogFile: /dev/stdout")
        .is_observed_for("log differently");
}

#[test]
fn revisions_must_agree_on_who_sees_what() {
    World::new()
        .config_map("root/istio-canary", "defaultServiceExportTo: [.]")
        .is_observed_for("disagree");
    World::new()
        .config_map("root/istio-old", "rootNamespace: other")
        .config_map("root/istio-new", "{}")
        .is_observed_for("disagree");
    let selectors = "discoverySelectors: [{matchLabels: {a: b}}]";
    World::new()
        .config_map("root/istio-canary", selectors)
        .is_observed_for("discoverySelectors");
}

#[test]
fn a_workload_that_can_never_learn_is_only_observed() {
    let pod = |name, value| World::new().annotate("shop/front-pod", name, value);
    World::new()
        .with("WorkloadEntry", "shop/vm", "labels: {app: front}")
        .is_observed_for("WorkloadEntry");
    pod("inject.istio.io/templates", "grpc-agent").is_observed_for("proxyless gRPC");
    pod("inject.istio.io/templates", "gateway").is_observed_for("gateway");
    pod("sidecar.istio.io/interceptionMode", "NONE").is_observed_for("interceptionMode");
    let ambient = pod("ambient.istio.io/redirection", "enabled");
    ambient.is_observed_for("ambient");
    ambient
        .pod("shop/old", "{app: front, security.istio.io/tlsMode: istio}")
        .adds(&["*/front.shop.svc.test"]);
}

#[test]
fn a_rule_that_puts_tls_on_the_log_stream_ends_the_restriction() {
    let rule = "{host: logs.us.svc.test, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}";
    World::new()
        .with("DestinationRule", "shop/tls", rule)
        .is_observed_for("DestinationRule shop/tls");
}

#[test]
fn pods_are_known_by_the_workload_that_istios_metrics_name() {
    for (kind, owner, labels, expected) in [
        ("ReplicaSet", "web-5d", "pod-template-hash: 5d", "web"),
        (
            "ReplicaSet",
            "web-5d",
            "rollouts-pod-template-hash: 5d",
            "web",
        ),
        (
            "ReplicationController",
            "web-3",
            "deploymentconfig: web",
            "web",
        ),
        ("Job", "report-29000000", "{}", "report"),
        ("Job", "migrate-2", "{}", "migrate-2"),
    ] {
        let owner = json!({"apiVersion": "v1", "kind": kind, "name": owner, "uid": "1", "controller": true});
        let labels = super::overlaid(yaml("app: front"), labels);
        let pod = json!({"metadata": {"labels": labels, "ownerReferences": [owner]}});
        let index = World::new().object("Pod", "shop/owned", pod).index();
        assert_eq!(
            index.callers[&CALLER.into()].workloads,
            ["front-pod".into(), expected.into()].into()
        );
    }
}
