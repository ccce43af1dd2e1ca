//! The overview dashboard.

use quintet::Key;
use serde_json::{Value, json};

use super::rules::scope;

/// Title, unit and query. `$nodes` stands for the matchers of the nodes on show.
const PANELS: [(&str, &str, &str); 4] = [
    ("Nodes up", "short", r#"sum by (dc) (up{$nodes,endpoint="prometheus"})"#),
    ("CQL requests", "reqps", "sum by (dc) (rate(scylla_transport_requests_served{$nodes}[$__rate_interval]))"),
    ("CPU load", "percent", "avg by (dc) (scylla_reactor_utilization{$nodes})"),
    ("Free data space", "bytes", r#"sum by (dc) (node_filesystem_avail_bytes{$nodes,mountpoint="/var/lib/scylla"})"#),
];

pub fn overview(stack: &Key) -> Value {
    let scope = scope(stack);
    let panels = PANELS.iter().zip(0..).map(|((title, unit, query), number): (_, u32)| {
        let expr = query.replace("$nodes", &format!(r#"{scope},cluster="$cluster""#));
        json!({
            "id": number + 1,
            "type": "timeseries",
            "title": title,
            "gridPos": {"x": number % 2 * 12, "y": number / 2 * 8, "w": 12, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
            "targets": [{"refId": "A", "expr": expr, "legendFormat": "{{dc}}"}],
        })
    });
    let clusters = format!("label_values(up{{{scope}}}, cluster)");
    json!({
        "uid": "scylladb-overview",
        "title": "ScyllaDB overview",
        "schemaVersion": 39,
        "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": [{"name": "cluster", "type": "query", "query": clusters, "refresh": 2}]},
        "panels": panels.collect::<Vec<_>>(),
    })
}
