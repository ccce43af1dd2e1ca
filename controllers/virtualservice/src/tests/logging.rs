use super::{CALLER, World};
use crate::plan;

/// Each rule of the caller's Telemetry, in short.
fn rules(world: &World, misses_only: bool) -> Vec<String> {
    let telemetry = plan::telemetry(&world.survey().callers[&CALLER.into()], misses_only).unwrap_or_default();
    let rules = telemetry["spec"]["accessLogging"].as_array().into_iter().flatten();
    let words = |rule: &serde_json::Value| {
        let parts = [&rule["match"]["mode"], &rule["providers"][0]["name"], &rule["filter"]["expression"]];
        let words = parts.into_iter().filter_map(|part| part.as_str());
        words.chain((rule["disabled"] == true).then_some("off")).collect::<Vec<_>>().join(" ")
    };
    rules.map(words).collect()
}

#[test]
fn the_users_log_providers_are_kept_as_they_were() {
    let world = World::passthrough();
    assert_eq!(rules(&world, false), ["CLIENT lazyxds"]);
    assert_eq!(rules(&world.clone().config("accessLogFile: /dev/stdout"), false), ["CLIENT envoy", "CLIENT lazyxds"]);
    let world = world.config("defaultProviders: {accessLogging: [otel]}");
    assert_eq!(rules(&world, false), ["SERVER otel", "CLIENT otel", "CLIENT lazyxds"]);
    let world =
        world.with("Telemetry", "root/all", "accessLogging: [{providers: [{name: file}], filter: {expression: slow}}]");
    assert_eq!(rules(&world, false), ["SERVER file slow", "CLIENT file slow", "CLIENT lazyxds"]);
    let off = world.clone().with("Telemetry", "shop/all", "accessLogging: [{match: {mode: CLIENT}, disabled: true}]");
    assert_eq!(rules(&off, false), ["SERVER file slow", "CLIENT file off", "CLIENT lazyxds"]);
    let other =
        world.with("Telemetry", "shop/all", "accessLogging: [{match: {mode: SERVER}, providers: [{name: audit}]}]");
    assert_eq!(rules(&other, false), ["SERVER audit", "CLIENT file slow", "CLIENT lazyxds"]);
}

#[test]
fn no_telemetry_is_written_where_it_would_cost_a_log() {
    let theirs = |providers: &str| {
        let spec =
            format!("{{selector: {{matchLabels: {{app: front}}}}, accessLogging: [{{providers: [{providers}]}}]}}");
        World::passthrough().with("Telemetry", "shop/mine", &spec)
    };
    let mine = |labels: &str, more: &str| {
        let rule = format!("{{providers: [{{name: lazyxds}}], {more}}}");
        let spec = format!("{{selector: {{matchLabels: {{{labels}}}}}, accessLogging: [{rule}]}}");
        World::passthrough().with("Telemetry", "shop/mine", &spec)
    };
    for (world, reason) in [
        (World::passthrough().config("accessLogFile: /var/log/a"), "accessLogFile"),
        (World::passthrough().config("enableEnvoyAccessLogService: true"), "enableEnvoyAccessLogService"),
        (theirs("{name: envoy}"), "add the provider lazyxds"),
        (mine("app: front, version: v2", ""), "have it select them all"),
        (mine("app: front", "match: {mode: SERVER}"), "Telemetry shop/mine"),
        (mine("app: front", "disabled: true"), "Telemetry shop/mine"),
        (mine("app: front", "filter: {expression: slow}"), "with no filter"),
    ] {
        world.is_observed_for(reason);
        assert_eq!(rules(&world, false), [""; 0]);
    }
    for irrelevant in [
        "selector: {matchLabels: {app: front}}",
        "{targetRefs: [{name: edge}], accessLogging: [{providers: [{name: a}]}]}",
    ] {
        assert_eq!(rules(&World::passthrough().with("Telemetry", "shop/mine", irrelevant), false), ["CLIENT lazyxds"]);
    }
    mine("app: front", "match: {mode: CLIENT_AND_SERVER}").adds(&[]);
    let feeding = theirs("{name: envoy}, {name: lazyxds}");
    feeding.adds(&[]);
    assert_eq!(rules(&feeding, false), [""; 0]);
}

#[test]
fn the_provider_is_found_by_its_host_and_its_absence_is_a_warning() {
    let renamed = World::passthrough().config(
        "extensionProviders: [{name: theirs, envoyHttpAls: {service: a.example}},
            {name: calls, envoyHttpAls: {service: us/logs.us.svc.test}}]",
    );
    assert_eq!(rules(&renamed, false), ["CLIENT calls"]);
    let warns = |world: World| world.survey().callers[&CALLER.into()].warnings.contains_key("NoLogProvider");
    assert!(!warns(renamed));
    let lacking = World::passthrough().config("extensionProviders: []");
    lacking.is_observed_for("no log provider");
    assert!(warns(lacking));
    let unknown = World::passthrough().object("ConfigMap", "root/istio", serde_json::json!({}));
    unknown.adds(&[]);
    assert!(warns(unknown));
}

#[test]
fn a_sidecar_that_keeps_the_log_from_us_is_named() {
    let warning = |world: World, spec: &str| {
        world.with("Sidecar", "shop/mine", spec).survey().callers[&CALLER.into()].warnings.get("LogsCutOff").cloned()
    };
    let expected = Some("nothing is learned until Sidecar shop/mine imports */logs.us.svc.test".into());
    assert_eq!(warning(World::new(None), "egress: [{hosts: [./*]}]"), expected);
    assert_eq!(
        warning(World::passthrough(), "{workloadSelector: {labels: {app: front}}, egress: [{hosts: [./*]}]}"),
        expected
    );
    assert_eq!(warning(World::new(None), "egress: [{hosts: [./*, us/*]}]"), None);
    assert_eq!(warning(World::passthrough(), "egress: [{hosts: [./*]}]"), None);
}

#[test]
fn only_a_restricted_caller_has_misses_to_log() {
    assert!(rules(&World::passthrough(), true)[0].contains("PassthroughCluster"));
    assert_eq!(rules(&World::new(None), true), ["CLIENT lazyxds"]);
}

#[test]
fn a_mesh_wide_tls_rule_is_kept_off_the_log_service() {
    assert_eq!(World::new(None).survey().common, Some(Vec::new()));
    let world = World::new(None).with(
        "DestinationRule",
        "root/all",
        "{host: '*.test', trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}",
    );
    let rule = world.survey().common.unwrap().remove(0).spec;
    assert_eq!((&rule["host"], &rule["trafficPolicy"]["tls"]["mode"]), (&"logs.us.svc.test".into(), &"DISABLE".into()));
}
