//! Alerts.

use quintet::Key;
use serde_json::{Value, json};

/// Put on every series, so that stacks which share a Prometheus do not repeat each other's alerts.
pub const SCOPE_LABEL: &str = "scylladb_monitoring";

/// The label matchers of one stack's series. Kubernetes names need no escaping.
pub fn scope(stack: &Key) -> String {
    format!(r#"namespace="{}",{SCOPE_LABEL}="{}""#, stack.namespace, stack.name)
}

pub fn alerts(stack: &Key) -> Value {
    let scope = scope(stack);
    let alert = |name: &str, expr: String, held: &str, severity: &str, summary: &str| json!({"alert": name, "expr": expr, "for": held, "labels": {"severity": severity}, "annotations": {"summary": summary}});
    let down = alert(
        "InstanceDown",
        format!(r#"up{{{scope},endpoint="prometheus"}} == 0"#),
        "5m",
        "error",
        "{{ $labels.instance }} of {{ $labels.cluster }} cannot be scraped. Check the pod {{ $labels.pod }}.",
    );
    let data = format!(r#"{{{scope},mountpoint="/var/lib/scylla"}}"#);
    let disks = [(35, "30s", "warn"), (25, "5m", "error"), (15, "30s", "critical")].map(|(percent, held, severity)| {
        let expr = format!("100 * node_filesystem_avail_bytes{data} / node_filesystem_size_bytes{data} < {percent}");
        let summary =
            format!("{{{{ $labels.instance }}}} has under {percent}% of its data volume free. Grow it or add nodes.");
        alert("DiskFull", expr, held, severity, &summary)
    });
    let rules: Vec<Value> = [down].into_iter().chain(disks).collect();
    json!({"spec": {"groups": [{"name": "scylladb", "rules": rules}]}})
}
