use super::{CALLER, PROVIDER, World, yaml};
use crate::api::Reason;

#[test]
fn the_users_log_providers_are_kept_as_they_were() {
    let world = World::new();
    assert_eq!(world.log_rules(false), ["CLIENT lazyxds"]);
    assert_eq!(
        world
            .clone()
            .config("accessLogFile: /dev/stdout")
            .log_rules(false),
        ["CLIENT envoy", "CLIENT lazyxds"]
    );
    let world = world.config("defaultProviders: {accessLogging: [otel]}");
    assert_eq!(
        world.log_rules(false),
        ["SERVER otel", "CLIENT otel", "CLIENT lazyxds"]
    );
    let world = world.with(
        "Telemetry",
        "root/all",
        "accessLogging: [{providers: [{name: file}], filter: {expression: slow}}]",
    );
    assert_eq!(
        world.log_rules(false),
        ["SERVER file slow", "CLIENT file slow", "CLIENT lazyxds"]
    );
    let off = world.clone().with(
        "Telemetry",
        "shop/all",
        "accessLogging: [{match: {mode: CLIENT}, disabled: true}]",
    );
    assert_eq!(
        off.log_rules(false),
        ["SERVER file slow", "CLIENT file off", "CLIENT lazyxds"]
    );
    let other = world.with(
        "Telemetry",
        "shop/all",
        "accessLogging: [{match: {mode: SERVER}, providers: [{name: audit}]}]",
    );
    assert_eq!(
        other.log_rules(false),
        ["SERVER audit", "CLIENT file slow", "CLIENT lazyxds"]
    );
}

#[test]
fn no_telemetry_is_written_where_it_would_cost_a_log() {
    let theirs = |providers: &str| {
        let spec = format!(
            "{{selector: {{matchLabels: {{app: front}}}}, accessLogging: [{{providers: [{providers}]}}]}}"
        );
        World::new().with("Telemetry", "shop/mine", &spec)
    };
    let mine = |labels: &str, more: &str| {
        let rule = format!("{{providers: [{{name: lazyxds}}], {more}}}");
        let spec = format!("{{selector: {{matchLabels: {{{labels}}}}}, accessLogging: [{rule}]}}");
        World::new().with("Telemetry", "shop/mine", &spec)
    };
    for (world, reason) in [
        (
            World::new().config("accessLogFile: /var/log/a"),
            "accessLogFile",
        ),
        (
            World::new().config("enableEnvoyAccessLogService: true"),
            "enableEnvoyAccessLogService",
        ),
        (theirs("{name: envoy}"), "add the provider lazyxds"),
        (
            mine("app: front, version: v2", ""),
            "have it select them all",
        ),
        (
            mine("app: front", "match: {mode: SERVER}"),
            "Telemetry shop/mine",
        ),
        (mine("app: front", "disabled: true"), "Telemetry shop/mine"),
        (
            mine("app: front", "filter: {expression: slow}"),
            "with no filter",
        ),
    ] {
        world.is_observed_for(reason);
        assert_eq!(world.log_rules(false), [""; 0]);
    }
    for irrelevant in [
        "selector: {matchLabels: {app: front}}",
        "{targetRefs: [{name: edge}], accessLogging: [{providers: [{name: a}]}]}",
    ] {
        assert_eq!(
            World::new()
                .with("Telemetry", "shop/mine", irrelevant)
                .log_rules(false),
            ["CLIENT lazyxds"]
        );
    }
    mine("app: front", "match: {mode: CLIENT_AND_SERVER}").adds(&[]);
    let feeding = theirs("{name: envoy}, {name: lazyxds}");
    feeding.adds(&[]);
    assert_eq!(feeding.log_rules(false), [""; 0]);
}

#[test]
fn the_provider_is_found_by_its_host_and_its_absence_is_a_warning() {
    let renamed = World::new().config(
        "extensionProviders: [{name: theirs, envoyTcpAls: {service: a.example}},
            {name: calls, envoyTcpAls: {service: us/logs.us.svc.test}}]",
    );
    assert_eq!(renamed.log_rules(false), ["CLIENT calls"]);
    let warns = |world: World| {
        world.index().callers[&CALLER.into()]
            .warnings
            .contains_key(&Reason::NoLogProvider)
    };
    assert!(!warns(renamed));
    let lacking = World::new().config("extensionProviders: []");
    lacking.is_observed_for("no log provider");
    assert!(warns(lacking));
}

#[test]
fn a_sidecar_that_keeps_the_log_from_the_controller_is_named() {
    let warning = |world: World, spec: &str| {
        world.with("Sidecar", "shop/mine", spec).index().callers[&CALLER.into()]
            .log_cut_off
            .clone()
    };
    let expected =
        Some("nothing is learned until Sidecar shop/mine imports */logs.us.svc.test".into());
    assert_eq!(
        warning(World::observing(), "egress: [{hosts: [./*]}]"),
        expected
    );
    assert_eq!(
        warning(
            World::new(),
            "{workloadSelector: {labels: {app: front}}, egress: [{hosts: [./*]}]}"
        ),
        expected
    );
    assert_eq!(
        warning(World::observing(), "egress: [{hosts: [./*, us/*]}]"),
        None
    );
}

#[test]
fn the_log_can_be_cut_down_to_misses() {
    assert!(World::new().log_rules(true)[0].contains("PassthroughCluster"));
}

#[test]
fn a_mesh_wide_tls_rule_is_kept_off_the_log_service() {
    assert_eq!(World::observing().index().common, Some([].into()));
    let world = World::observing().with(
        "DestinationRule",
        "root/all",
        "{host: '*.test', trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}",
    );
    let rule = world.index().common.unwrap()[0].spec.clone();
    assert_eq!(
        (&rule["host"], &rule["trafficPolicy"]["tls"]["mode"]),
        (&"logs.us.svc.test".into(), &"DISABLE".into())
    );
}

#[test]
fn a_provider_that_would_send_urls_is_never_used() {
    for provider in [
        "envoyHttpAls: {service: logs.us.svc.test}",
        "envoyOtelAls: {service: logs.us.svc.test}",
        "envoyOtelAls: {service: logs.us.svc.test, logFormat: {text: '%REQ(:PATH)%'}}",
    ] {
        let world = World::new().config(&format!(
            "extensionProviders: [{{name: lazyxds, {provider}}}]"
        ));
        assert_eq!(world.log_rules(false), [""; 0], "{provider}");
        world.is_observed_for("would send more than");
    }
}

#[test]
fn the_manuals_provider_is_preferred_unless_it_has_labels() {
    let manual = include_str!("../../../../../examples/virtualservice-mesh.yaml");
    let mut provider = super::yaml(manual)["extensionProviders"][0].take();
    provider["name"] = "manuals".into();
    provider["envoyOtelAls"]["service"] = "logs.us.svc.test".into();
    let rules = |provider: &serde_json::Value| {
        World::new()
            .config(&format!(
                "extensionProviders: [{}, {provider}]",
                super::PROVIDER
            ))
            .log_rules(false)
    };
    assert_eq!(rules(&provider), ["CLIENT manuals"]);
    provider["envoyOtelAls"]["logFormat"]["labels"]["url"] = "%REQ(:PATH)%".into();
    assert_eq!(rules(&provider), ["CLIENT lazyxds"]);
}

#[test]
fn a_provider_is_used_only_if_its_name_leads_to_the_controllers_port() {
    let with = |providers: &str| {
        let world = World::new().service("us/logs", "ports: [{name: grpc, port: 9090}]");
        world.config(&format!("extensionProviders: [{providers}]"))
    };
    let provider = |settings: &str| format!("{{name: lazyxds, envoyTcpAls: {{{settings}}}}}");
    let good = provider("service: us/logs.us.svc.test, port: 9090");
    assert_eq!(with(&good).log_rules(false), ["CLIENT lazyxds"]);
    for (providers, reason) in [
        (
            format!("{good}, {{name: LazyXDS, envoyHttpAls: {{service: logs.us.svc.test}}}}"),
            "has the name of another",
        ),
        (
            provider("service: logs.us.svc.test, port: 4317"),
            "has the port 4317",
        ),
        (
            provider("service: root/logs.us.svc.test"),
            "looks for the controller's Service in root",
        ),
    ] {
        with(&providers).is_observed_for(reason);
        assert_eq!(with(&providers).log_rules(false), [""; 0]);
    }
}

#[test]
fn an_inherited_provider_that_sends_the_controller_urls_is_switched_off() {
    let old = "{name: old, envoyHttpAls: {service: logs.us.svc.test}}";
    let settings = format!(
        "{{extensionProviders: [{old}, {PROVIDER}], defaultProviders: {{accessLogging: [old]}}}}"
    );
    let rules = World::new().config(&settings).log_rules(false);
    assert_eq!(
        rules,
        ["SERVER old off", "CLIENT old off", "CLIENT lazyxds"]
    );
}

#[test]
fn the_mesh_configuration_is_read_as_istiod_reads_it() {
    let world = World::new;
    assert_eq!(
        world()
            .config("access_log_file: /dev/stdout")
            .log_rules(false),
        ["CLIENT envoy", "CLIENT lazyxds"]
    );
    world()
        .config("outbound_traffic_policy: {mode: REGISTRY_ONLY}")
        .is_observed_for("REGISTRY_ONLY");
    world()
        .config("defaultConfig: {interceptionMode: NONE}")
        .is_observed_for("interceptionMode");
    let uncaptured = world().annotate(
        "shop/front-pod",
        "proxy.istio.io/config",
        "interceptionMode: NONE",
    );
    uncaptured.is_observed_for("interceptionMode");
    let redefined = format!(
        "{{accessLogFile: /dev/stdout, extensionProviders: [{PROVIDER}, {{name: envoy}}]}}"
    );
    world().config(&redefined).is_observed_for("accessLogFile");

    let shared = world().config_map(
        "root/common",
        "outboundTrafficPolicy: {mode: REGISTRY_ONLY}",
    );
    for environment in [
        "envFrom: [{}]",
        "env: [{name: SHARED_MESH_CONFIG, valueFrom: {}}]",
    ] {
        let istiod = format!(
            "{{selector: {{}}, template: {{spec: {{containers: [{{name: a, {environment}}}]}}}}}}"
        );
        shared
            .clone()
            .with("Deployment", "root/istiod", &istiod)
            .is_observed_for("REGISTRY_ONLY");
    }
}

#[test]
fn nothing_is_inherited_that_only_another_revision_reads() {
    let labelled = |kind, revision: &str, spec: &str| {
        let object = yaml(&format!(
            "{{metadata: {{labels: {{istio.io/rev: {revision}}}}}, spec: {spec}}}"
        ));
        let pod = World::new().annotate("shop/front-pod", "istio.io/rev", "default");
        pod.config_map("root/istio-canary", "{}")
            .object(kind, "shop/default", object)
    };
    let logging = "{accessLogging: [{providers: [{name: file}]}]}";
    assert_eq!(
        labelled("Telemetry", "canary", logging).log_rules(false),
        ["CLIENT lazyxds"]
    );
    assert_eq!(
        labelled("Telemetry", "default", logging)
            .log_rules(false)
            .len(),
        3
    );
    labelled("Telemetry", "stable", logging).is_observed_for("may be a tag");
    labelled("Sidecar", "canary", "{egress: [{hosts: [./*]}]}")
        .is_observed_for("only for revision canary");
}
