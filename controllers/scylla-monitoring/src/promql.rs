//! The PromQL that dashboards and rules are both made of.
//!
//! Every selector is written with braces, even empty ones, so that [`scoped`] can narrow it.

/// The scheduling groups of ScyllaDB's own work, which is no part of a client's latency.
pub const CLIENTS: &str = r#"scheduling_group_name!~"main|streaming|compaction|mem_compaction|memtable|memtable_to_cache|gossip|atexit|background_reclaim""#;
pub const DATA_VOLUME: &str = r#"mountpoint="/var/lib/scylla""#;
/// Grafana's variable. Rules put a duration in its place.
pub const WINDOW: &str = "$__rate_interval";

/// Adds `matchers` to every selector.
pub fn scoped(expr: &str, matchers: &str) -> String {
    expr.replace('{', &format!("{{{matchers},")).replace(",}", "}")
}

/// ScyllaDB's metrics are written without their prefix, and the node exporter's with `os:` for theirs.
pub fn series(metric: &str) -> String {
    let name = metric.strip_prefix("os:").map_or_else(|| format!("scylla_{metric}"), |name| format!("node_{name}"));
    if name.ends_with('}') { name } else { name + "{}" }
}

pub fn rate(metric: &str) -> String {
    format!("rate({}[{WINDOW}])", series(metric))
}

/// The sum of the rates of `counters`. Many are absent until they first count, so each stands on a
/// zero, which is taken from a series that every shard has.
pub fn total(by: &str, counters: &[&str]) -> String {
    let zero = format!("0 * sum by ({by}) (scylla_reactor_utilization{{}})");
    let terms: Vec<_> =
        counters.iter().map(|counter| format!("(sum by ({by}) ({}) or {zero})", rate(counter))).collect();
    if let [only] = &terms[..] { only.clone() } else { format!("({})", terms.join(" + ")) }
}

/// In microseconds. It is absent while there are no requests.
pub fn quantile(by: &str, quantile: f64, histogram: &str, matchers: &str) -> String {
    let buckets = rate(&format!("{histogram}_bucket{{{matchers}}}"));
    format!("(histogram_quantile({quantile}, sum by ({by}, le) ({buckets})) >= 0)")
}

pub const STATEMENTS: [&str; 4] = ["cql_reads", "cql_inserts", "cql_updates", "cql_deletes"];
pub const UNAVAILABLE: [&str; 3] = [
    "storage_proxy_coordinator_read_unavailable",
    "storage_proxy_coordinator_write_unavailable",
    "storage_proxy_coordinator_range_unavailable",
];
pub const LOCAL_ERRORS: [&str; 2] =
    ["storage_proxy_coordinator_read_errors_local_node", "storage_proxy_coordinator_write_errors_local_node"];

/// Statements that were parsed for a client. ScyllaDB's own, on the system keyspace, are taken off.
pub fn unprepared(by: &str) -> String {
    let own = STATEMENTS.map(|kind| format!(r#"{kind}_per_ks{{ks="system"}}"#));
    let own = total(by, &own.each_ref().map(String::as_str));
    format!("clamp_min({} - {own}, 0)", total(by, &["query_processor_statements_prepared"]))
}

pub fn unpaged(by: &str) -> String {
    let own = total(by, &[r#"cql_unpaged_select_queries_per_ks{ks="system"}"#]);
    format!("clamp_min({} - {own}, 0)", total(by, &["cql_unpaged_select_queries"]))
}

pub fn not_token_aware(by: &str) -> String {
    total(by, &["storage_proxy_coordinator_reads_coordinator_outside_replica_set"])
}

/// From 0 to 1, for each node. The same mount can be reported twice.
pub fn free_share(mount: &str) -> String {
    let share = format!("node_filesystem_avail_bytes{{{mount}}} / node_filesystem_size_bytes{{{mount}}}");
    format!("min by (cluster, dc, instance, pod, mountpoint) ({share})")
}
