//! The PromQL that dashboards and rules are both made of.
//!
//! Every selector is written with braces, even empty ones, so that [`scoped`] can narrow it.

/// The scheduling groups of ScyllaDB's own work, which is no part of a client's latency.
pub const CLIENTS: &str = r#"scheduling_group_name!~"main|streaming|compaction|mem_compaction|memtable|memtable_to_cache|gossip|atexit|background_reclaim""#;
pub const DATA_VOLUME: &str = r#"mountpoint="/var/lib/scylla""#;
/// Grafana's variable. Rules put a duration in its place.
pub const WINDOW: &str = "$__rate_interval";

/// The `up` of each node's ScyllaDB, of its node exporter, and of Manager.
pub const NODE_UP: &str = r#"up{endpoint="prometheus"}"#;
pub const HOST_UP: &str = r#"up{endpoint="node-exporter"}"#;
pub const MANAGER_UP: &str = r#"up{endpoint="manager"}"#;
/// A series that every node always reports, and one that every shard does.
pub const NODE_SERIES: &str = "scylla_scylladb_current_version{}";
pub const SHARD_SERIES: &str = "scylla_reactor_utilization{}";

/// The counters that ScyllaDB leaves out until they first count. Only their absence means zero.
pub const LAZY_COUNTERS: &[&str] = &[
    "alternator_operation",
    "cql_batches",
    "cql_deletes",
    "cql_deletes_per_ks",
    "cql_filtered_read_requests",
    "cql_inserts",
    "cql_inserts_per_ks",
    "cql_reads",
    "cql_reads_per_ks",
    "cql_reverse_queries",
    "cql_rows_read",
    "cql_unpaged_select_queries",
    "cql_unpaged_select_queries_per_ks",
    "cql_updates",
    "cql_updates_per_ks",
    "query_processor_queries",
    "storage_proxy_coordinator_cas_read_latency_count",
    "storage_proxy_coordinator_cas_read_timeouts",
    "storage_proxy_coordinator_cas_read_unavailable",
    "storage_proxy_coordinator_cas_write_latency_count",
    "storage_proxy_coordinator_cas_write_timeouts",
    "storage_proxy_coordinator_cas_write_unavailable",
    "storage_proxy_coordinator_range_timeouts",
    "storage_proxy_coordinator_range_unavailable",
    "storage_proxy_coordinator_read_errors_local_node",
    "storage_proxy_coordinator_read_latency_count",
    "storage_proxy_coordinator_read_timeouts",
    "storage_proxy_coordinator_read_unavailable",
    "storage_proxy_coordinator_reads_coordinator_outside_replica_set",
    "storage_proxy_coordinator_write_errors_local_node",
    "storage_proxy_coordinator_write_latency_count",
    "storage_proxy_coordinator_write_timeouts",
    "storage_proxy_coordinator_write_unavailable",
    "transport_cql_errors_total",
    "transport_cql_requests_count",
];

/// Whether `counter`, which may have matchers, is one of [`LAZY_COUNTERS`].
pub fn is_lazy(counter: &str) -> bool {
    LAZY_COUNTERS.contains(&counter.split('{').next().unwrap_or_default())
}

/// The names of the metrics that `expr` reads.
pub fn metrics_in(expr: &str) -> impl Iterator<Item = &str> {
    let before_selectors = expr.rsplit('{').skip(1);
    before_selectors.filter_map(|before| before.rsplit(['(', ' ']).next())
}

/// Adds `matchers` to every selector.
pub fn scoped(expr: &str, matchers: &str) -> String {
    expr.replace('{', &format!("{{{matchers},"))
        .replace(",}", "}")
}

/// ScyllaDB's metrics are written without their prefix, and the node exporter's with `os:` for theirs.
pub fn series(metric: &str) -> String {
    let name = metric
        .strip_prefix("os:")
        .map_or_else(|| format!("scylla_{metric}"), |name| format!("node_{name}"));
    if name.ends_with('}') {
        name
    } else {
        name + "{}"
    }
}

/// Prometheus' own `rate` misses the count with which a lazy counter appears. That is added here, if its node was
/// being scraped before.
pub fn rate(counter: &str) -> String {
    let series = series(counter);
    let rate = format!("rate({series}[{WINDOW}])");
    if !is_lazy(counter) {
        return rate;
    }
    let seconds =
        format!("(time() - max by (instance) (timestamp({SHARD_SERIES} offset {WINDOW})))");
    format!(
        "(({series} unless {series} offset {WINDOW}) / on (instance) group_left () {seconds} or {rate})"
    )
}

/// Zero for each group that reports `reference`, and for just as long as a rate could be taken.
pub fn zero(by: &str, reference: &str) -> String {
    format!("0 * sum by ({by}) (rate({reference}[{WINDOW}]))")
}

/// The sum of the rates of `counters`. A lazy one is zero while its shard reports.
pub fn total(by: &str, counters: &[&str]) -> String {
    let term = |counter: &&str| {
        let sum = format!("sum by ({by}) ({})", rate(counter));
        if is_lazy(counter) {
            format!("({sum} or {})", zero(by, SHARD_SERIES))
        } else {
            sum
        }
    };
    let terms: Vec<_> = counters.iter().map(term).collect();
    if let [only] = &terms[..] {
        only.clone()
    } else {
        format!("({})", terms.join(" + "))
    }
}

/// Present for each group in which one of `counters` has just counted.
pub fn has_counted(by: &str, counters: &[&str]) -> String {
    format!("{} > 0", total(by, counters))
}

/// In microseconds. It is absent while there are no requests.
pub fn quantile(by: &str, quantile: f64, histogram: &str, matchers: &str) -> String {
    let buckets = rate(&format!("{histogram}_bucket{{{matchers}}}"));
    format!("(histogram_quantile({quantile}, sum by ({by}, le) ({buckets})) >= 0)")
}

pub const STATEMENTS: [&str; 4] = ["cql_reads", "cql_inserts", "cql_updates", "cql_deletes"];
pub const UNAVAILABLE: [&str; 5] = [
    "storage_proxy_coordinator_read_unavailable",
    "storage_proxy_coordinator_write_unavailable",
    "storage_proxy_coordinator_range_unavailable",
    "storage_proxy_coordinator_cas_read_unavailable",
    "storage_proxy_coordinator_cas_write_unavailable",
];
pub const LOCAL_ERRORS: [&str; 2] = [
    "storage_proxy_coordinator_read_errors_local_node",
    "storage_proxy_coordinator_write_errors_local_node",
];

/// Statements that were parsed for a client. ScyllaDB's own, on the system keyspace, are taken off.
pub fn unprepared(by: &str) -> String {
    let own = STATEMENTS.map(|kind| format!(r#"{kind}_per_ks{{ks="system"}}"#));
    let own = total(by, &own.each_ref().map(String::as_str));
    format!(
        "clamp_min({} - {own}, 0)",
        total(by, &["query_processor_statements_prepared"])
    )
}

pub fn unpaged(by: &str) -> String {
    let own = total(by, &[r#"cql_unpaged_select_queries_per_ks{ks="system"}"#]);
    format!(
        "clamp_min({} - {own}, 0)",
        total(by, &["cql_unpaged_select_queries"])
    )
}

pub fn not_token_aware(by: &str) -> String {
    total(
        by,
        &["storage_proxy_coordinator_reads_coordinator_outside_replica_set"],
    )
}

/// From 0 to 1, for each node. The same mount can be reported twice.
pub fn free_share(mount: &str) -> String {
    share_of(mount, |series| series)
}

/// The last [`free_share`] that was reported within `period`.
pub fn last_free_share(mount: &str, period: &str) -> String {
    share_of(mount, |series| {
        format!("last_over_time({series}[{period}])")
    })
}

fn share_of(mount: &str, read: impl Fn(String) -> String) -> String {
    let [free, size] =
        ["avail", "size"].map(|gauge| read(format!("node_filesystem_{gauge}_bytes{{{mount}}}")));
    format!("min by (cluster, dc, instance, pod, mountpoint) ({free} / {size})")
}
