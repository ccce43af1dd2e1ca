//! Alerts and recording rules, each confined to the series of one resource.

mod alert;
mod alerts;
mod missing;
mod recorded;

use serde_json::{Value, json};

use super::promql;
use crate::model::Stack;

/// The label with the stack's name, which every target gets. Stacks that share a Prometheus thus do
/// not repeat each other's rules.
pub const SCOPE_LABEL: &str = "scylladb_monitoring";

/// The last part of each PrometheusRule's name, and its spec.
pub fn all(stack: &Stack) -> [(&'static str, Value); 3] {
    let mut alerts = alerts::of_scylla();
    let mut latency = recorded::latencies();
    latency.extend(recorded::cql_usage());
    if stack.manager().is_some() {
        alerts.extend(alerts::of_manager());
        latency.extend(recorded::of_manager());
    }
    alerts.retain(|alert| {
        !stack
            .disabled_alerts()
            .iter()
            .any(|name| name == alert.name)
    });
    let alerts = alerts.iter().map(alert::Alert::rule).collect();
    [
        ("alerts", alerts),
        ("latency", latency),
        ("table", recorded::tables()),
    ]
    .map(|(part, rules)| (part, group(stack, part, rules)))
}

/// Whether any stack can have an alert called `name`.
pub fn is_alert(name: &str) -> bool {
    alerts::of_scylla()
        .iter()
        .chain(&alerts::of_manager())
        .any(|alert| alert.name == name)
}

/// The spec of a PrometheusRule with `rules`, confined to the series of `stack`.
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
