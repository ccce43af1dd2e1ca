//! Alerts and recording rules, each confined to the series of one resource.

mod alerts;
mod missing;
mod recorded;

use serde_json::{Value, json};

use crate::{promql, stack::Stack};

/// Put on every target, so that stacks which share a Prometheus do not repeat each other's rules.
pub const SCOPE_LABEL: &str = "scylladb_monitoring";

/// The last part of each PrometheusRule's name, and its spec.
pub fn all(stack: &Stack) -> [(&'static str, Value); 3] {
    let alerts = alerts::of_scylla().into_iter().chain(
        stack
            .manager()
            .into_iter()
            .flat_map(|_| alerts::of_manager()),
    );
    let alerts = alerts.filter(|alert| {
        !stack
            .disabled_alerts()
            .iter()
            .any(|name| name == alert.name)
    });
    let manager = stack
        .manager()
        .into_iter()
        .flat_map(|_| recorded::of_manager());
    let latency = recorded::latencies()
        .into_iter()
        .chain(recorded::habits())
        .chain(manager);
    [
        ("alerts", alerts.map(|alert| alert.rule()).collect()),
        ("latency", latency.collect()),
        ("table", recorded::tables()),
    ]
    .map(|(part, rules)| (part, group(stack, part, rules)))
}

pub fn is_alert(name: &str) -> bool {
    alerts::of_scylla()
        .iter()
        .chain(&alerts::of_manager())
        .any(|alert| alert.name == name)
}

fn group(stack: &Stack, part: &str, mut rules: Vec<Value>) -> Value {
    // Kubernetes' names need no escaping.
    let namespace = &stack.key.namespace;
    let name = &stack.key.name;
    let scope = format!(r#"namespace="{namespace}",{SCOPE_LABEL}="{name}""#);
    // A rate needs two samples, and should survive a missed scrape.
    let [window, recently] =
        [60, 180].map(|least| format!("{}s", (4 * stack.scrape_seconds).max(least)));
    for rule in &mut rules {
        let expr = promql::scoped(rule["expr"].as_str().unwrap_or_default(), &scope);
        rule["expr"] = expr
            .replace(promql::WINDOW, &window)
            .replace(alerts::RECENTLY, &recently)
            .into();
        rule["labels"]["namespace"] = json!(namespace);
        rule["labels"][SCOPE_LABEL] = json!(name);
    }
    json!({"groups": [{"name": format!("scylladb-{part}"), "rules": rules}]})
}
