//! The alerts that fire when data is missing. Without its series, any other alert resolves.

use std::collections::BTreeSet;

use super::alerts::{Alert, MEMORY, NODE, alert};
use crate::promql::{DATA_VOLUME, HOST_UP, LAZY_COUNTERS, MANAGER_UP, NODE_SERIES, NODE_UP, metrics_in, series};

/// Keeps about one series of each metric on a node, so that looking far back stays cheap.
const SAMPLE: &str = r#"shard=~"|0",le=~"|[+]Inf",mountpoint=~"|/|/var/lib/scylla""#;

/// For the nodes' targets, and for what `alerts` read from them.
#[rustfmt::skip]
pub fn of_scylla(alerts: &[Alert]) -> Vec<Alert> {
    // A panel shows these as zero when they are absent.
    let drawn_as_zero = LAZY_COUNTERS.iter().map(|counter| series(counter)).chain([NODE_SERIES.into()]);
    let queries: Vec<String> = alerts.iter().map(|alert| alert.expr.clone()).chain(drawn_as_zero).collect();
    let by = format!("{NODE}, mountpoint");
    // A restart takes the lazy counters away.
    let restarted = format!("resets(scylla_gossip_heart_beat{{}}[{MEMORY}]) > 0");
    vec![
        alert("NoTargets", "error", "5m", format!("absent({NODE_UP})"),
            "Prometheus finds no ScyllaDB node. Check that the pods run, and that endpointsSelector matches their Services."),
        alert("TargetLost", "error", "5m", lost_targets(),
            "{{ $labels.pod }} of <cluster> is no longer scraped, and was not decommissioned. Check that its pod runs, and that endpointsSelector matches its Service."),
        alert("NodeExporterDown", "error", "5m", format!("max by ({NODE}) ({HOST_UP}) == 0 unless on ({NODE}) {NODE_UP} == 0"),
            "The node exporter of <node> cannot be scraped, so its disk could fill unseen. Read the pod's log."),
        alert("MetricsMissing", "error", "5m",
            format!("max by ({NODE}) ({NODE_UP}) == 1 unless on ({NODE}) node_filesystem_avail_bytes{{{DATA_VOLUME}}} unless on ({NODE}) {HOST_UP} == 0"),
            "Nothing reports on the data volume of <node>, so it could fill unseen. Check that its Service has the port node-exporter.").because("data_volume"),
        alert("MetricsMissing", "warn", "5m",
            format!("{} and on ({NODE}) scylla_transport_requests_served{{}} unless on ({NODE}) {restarted}", vanished(&by, "scylla_", &queries)),
            "<node> has stopped reporting {{ $labels.metric }}. Check its metrics configuration, and Prometheus' relabelling.").because("scylladb"),
        alert("MetricsMissing", "warn", "5m", format!("{} and on ({NODE}) {HOST_UP} == 1", vanished(&by, "node_", &queries)),
            "The node exporter of <node> has stopped reporting {{ $labels.metric }}. Read the pod's log.").because("node_exporter"),
    ]
}

/// For Manager's target, and for what `alerts` read from it.
#[rustfmt::skip]
pub fn of_manager(alerts: &[Alert]) -> Vec<Alert> {
    let queries: Vec<String> = alerts.iter().map(|alert| alert.expr.clone()).collect();
    vec![
        alert("ManagerDown", "warn", "5m", format!("absent({MANAGER_UP} == 1)"),
            "ScyllaDB Manager cannot be scraped, so a failed backup or repair would go unseen. Check its pod, and the field manager."),
        alert("MetricsMissing", "warn", "5m", format!("{} and on () {MANAGER_UP} == 1", vanished("cluster", "scylla_manager_", &queries)),
            "ScyllaDB Manager has stopped reporting {{ $labels.metric }} for <cluster>. Run sctool status.").because("manager"),
    ]
}

/// The pods that were targets and no longer are, other than those that left the ring.
fn lost_targets() -> String {
    const POD: &str = "cluster, dc, pod";
    let known = format!("group by ({POD}) (last_over_time({NODE_UP}[{MEMORY}]))");
    let last_mode = format!("last_over_time(scylla_node_operation_mode{{}}[{MEMORY}])");
    // 4 is leaving, and 5 decommissioned.
    let has_left = format!("({last_mode} == 4 or {last_mode} == 5)");
    let peers = "max by (cluster) (scylla_gossip_live{} + scylla_gossip_unreachable{})";
    let ring_has_shrunk = format!("{peers} < max by (cluster) (max_over_time(scylla_gossip_live{{}}[{MEMORY}]))");
    format!("{known} unless on ({POD}) {NODE_UP} unless on ({POD}) {has_left} unless on (cluster) {ring_has_shrunk}")
}

/// A series with the label `metric` for each metric of `queries` that starts with `prefix`, and is no longer reported.
fn vanished(by: &str, prefix: &str, queries: &[String]) -> String {
    let metrics = queries.iter().flat_map(|query| metrics_in(query));
    let names: BTreeSet<&str> = metrics.filter(|name| name.starts_with(prefix)).collect();
    let selector = format!(r#"{{__name__=~"{}",{SAMPLE}}}"#, Vec::from_iter(names).join("|"));
    let reported = |series: &str| {
        format!(r#"group by ({by}, metric) (label_replace({series}, "metric", "$1", "__name__", "(.+)"))"#)
    };
    format!("({} unless {})", reported(&format!("last_over_time({selector}[{MEMORY}])")), reported(&selector))
}
