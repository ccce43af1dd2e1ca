//! What Prometheus scrapes, and the labels that dashboards and rules rely on.

use serde_json::{Value, json};

use crate::{
    api::names::SERVICE_TYPE_LABEL,
    model::{NamespaceState, Stack},
    plan::rules::SCOPE_LABEL,
};

const HOST_AND_PORT: &str = r"(.*):\d+";

/// A relabeling that gives `label` a fixed value.
fn set(label: &str, value: &str) -> Value {
    json!({"targetLabel": label, "replacement": value})
}

/// A relabeling that makes `label` from the label `source`, if that matches `pattern`.
fn derive(label: &str, source: &str, pattern: &str, value: &str) -> Value {
    json!({"targetLabel": label, "sourceLabels": [source], "regex": pattern, "replacement": value})
}

fn drop_labels(pattern: &str) -> Value {
    json!({"action": "labeldrop", "regex": pattern})
}

/// The spec of the stack's ServiceMonitor.
pub fn service_monitor(stack: &Stack, namespace: &NamespaceState) -> Value {
    let interval = format!("{}s", stack.scrape_seconds);
    let scope = set(SCOPE_LABEL, &stack.key.name);
    let mut node = vec![
        scope.clone(),
        derive("instance", "__address__", HOST_AND_PORT, "$1"),
        derive(
            "cluster",
            "__meta_kubernetes_service_label_scylla_cluster",
            "(.+)",
            "$1",
        ),
        derive(
            "dc",
            "__meta_kubernetes_pod_label_scylla_datacenter",
            "(.+)",
            "$1",
        ),
    ];
    if namespace.finds_nodes_twice {
        let kind = format!(
            "__meta_kubernetes_service_label_{}",
            SERVICE_TYPE_LABEL.replace(['-', '.', '/'], "_")
        );
        node.push(json!({"action": "drop", "sourceLabels": [kind], "regex": "identity"}));
    }
    let host = [
        set("job", "node_exporter"),
        derive("__address__", "__address__", HOST_AND_PORT, "$1:9100"),
    ];

    // Only dashboards that were written for scylla-operator read these labels.
    let links = ["CPU", "CQL", "OS", "IO", "Errors"]
        .map(|label| derive(label, "version", ".+", &label.to_lowercase()));
    let release = derive("svr", "version", r"(\d+\.\d+(\.\d+)?).*", "$1");
    let series: Vec<Value> = links
        .into_iter()
        .chain([release, drop_labels("help|exported_instance")])
        .collect();

    let mut endpoints = vec![
        json!({"port": "prometheus", "interval": interval, "relabelings": node, "metricRelabelings": series}),
        json!({"port": "node-exporter", "interval": interval, "relabelings": ([&node[..], &host].concat())}),
    ];
    // Manager is in another namespace, where Prometheus may not look. So each node is relabelled
    // into Manager's address, and Prometheus keeps one of the identical targets.
    if let Some(address) = stack.manager() {
        let target = [
            ("__address__", address),
            ("job", "scylla_manager"),
            ("endpoint", "manager"),
        ];
        let target = target.into_iter().map(|(label, value)| set(label, value));
        let relabelings: Vec<Value> = target
            .chain([scope, drop_labels("container|node|pod|service")])
            .collect();
        endpoints
            .push(json!({"port": "prometheus", "interval": interval, "relabelings": relabelings}));
    }
    json!({"selector": stack.selector, "jobLabel": "scylla/cluster", "endpoints": endpoints})
}
