//! The alerts that fire when data is missing. Without its series, any other alert resolves.

use std::collections::BTreeSet;

use super::alert::{Alert, MEMORY, NODE, alert};
use crate::plan::promql::{
    self, DATA_VOLUME, HOST_UP, LAZY_COUNTERS, MANAGER_UP, NODE_SERIES, NODE_UP, metrics_in, series,
};

/// Keeps about one series of each metric on a node, so that looking far back stays cheap.
const SAMPLE: &str = r#"shard=~"|0",le=~"|[+]Inf",mountpoint=~"|/|/var/lib/scylla""#;

/// For the nodes' targets, and for what `alerts` read from them.
#[rustfmt::skip]
pub fn of_scylla(alerts: &[Alert]) -> Vec<Alert> {
    // A panel shows these as zero when they are absent.
    let drawn_as_zero = LAZY_COUNTERS.iter().map(|counter| series(counter)).chain([NODE_SERIES.into()]);
    let queries: Vec<String> = alerts.iter().map(|alert| alert.expr.clone()).chain(drawn_as_zero).collect();
    let by = format!("{NODE}, mountpoint");
    // After a restart, lazy counters and histograms are absent until they count again.
    let is_lazy = |name: &&str| promql::is_lazy(name.trim_start_matches("scylla_")) || name.ends_with("_bucket");
    let (lazy, constant): (BTreeSet<_>, BTreeSet<_>) = metrics("scylla_", &queries).into_iter().partition(is_lazy);
    let restarted = format!("resets(scylla_gossip_heart_beat{{}}[{MEMORY}]) > 0");
    let of_nodes = format!("({} or {} unless on ({NODE}) {restarted})", vanished(&by, constant), vanished(&by, lazy));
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
            format!("{of_nodes} and on ({NODE}) scylla_transport_requests_served{{}}"),
            "<node> has stopped reporting {{ $labels.metric }}. Check its metrics configuration, and Prometheus' relabelling.").because("scylladb"),
        alert("MetricsMissing", "warn", "5m", format!("{} and on ({NODE}) {HOST_UP} == 1", vanished(&by, metrics("node_", &queries))),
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
        alert("MetricsMissing", "warn", "5m", format!("{} and on () {MANAGER_UP} == 1", vanished("cluster", metrics("scylla_manager_", &queries))),
            "ScyllaDB Manager has stopped reporting {{ $labels.metric }} for <cluster>. Run sctool status.").because("manager"),
    ]
}

/// The pods that were targets and no longer are, other than those that left the ring.
fn lost_targets() -> String {
    const POD: &str = "cluster, dc, pod";
    let missed = format!(
        "{} and on (cluster) {NODE_UP}",
        still_active(r#"alertname="TargetLost""#)
    );
    let known = format!("group by ({POD}) (last_over_time({NODE_UP}[{MEMORY}]) or {missed})");
    let last_mode = format!("last_over_time(scylla_node_operation_mode{{}}[{MEMORY}])");
    // 4 is leaving, and 5 decommissioned.
    let has_left = format!("({last_mode} == 4 or {last_mode} == 5)");
    let peers = "max by (cluster) (scylla_gossip_live{} + scylla_gossip_unreachable{})";
    let shrinkage =
        format!("max by (cluster) (max_over_time(scylla_gossip_live{{}}[{MEMORY}])) - {peers}");
    let lost = format!("({known} unless on ({POD}) {NODE_UP})");
    // A dead node that is removed from the ring cannot report that it leaves.
    let all_have_left = format!("count by (cluster) {lost} <= {shrinkage}");
    format!("{lost} unless on ({POD}) {has_left} unless on (cluster) {all_have_left}")
}

/// The metrics that `queries` read, and whose names start with `prefix`.
fn metrics<'a>(prefix: &str, queries: &'a [String]) -> BTreeSet<&'a str> {
    queries
        .iter()
        .flat_map(|query| metrics_in(query))
        .filter(|name| name.starts_with(prefix))
        .collect()
}

/// A series with the label `metric` for each of `names` that is no longer reported.
fn vanished(by: &str, names: BTreeSet<&str>) -> String {
    let names = Vec::from_iter(names).join("|");
    let selector = format!(r#"{{__name__=~"{names}",{SAMPLE}}}"#);
    let reported = |series: &str| {
        format!(
            r#"group by ({by}, metric) (label_replace({series}, "metric", "$1", "__name__", "(.+)"))"#
        )
    };
    let earlier = reported(&format!("last_over_time({selector}[{MEMORY}])"));
    let missed = still_active(&format!(r#"alertname="MetricsMissing",metric=~"{names}""#));
    format!(
        "(({earlier} or group by ({by}, metric) ({missed})) unless {})",
        reported(&selector)
    )
}

/// The alerts with `matchers` that have just been active. Through this, one outlasts [`MEMORY`] of what it misses.
fn still_active(matchers: &str) -> String {
    format!("last_over_time(ALERTS{{{matchers}}}[10m])")
}
