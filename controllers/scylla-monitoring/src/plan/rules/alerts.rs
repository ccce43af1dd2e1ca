//! The alerts. Their names, thresholds and severities are those that users' routes already match.

use super::{
    alert::{Alert, MEMORY, NODE, alert},
    missing,
};
use crate::plan::promql::{
    self, CLIENTS, DATA_VOLUME, LOCAL_ERRORS, MANAGER_UP, NODE_UP, UNAVAILABLE, free_share,
    has_counted, last_free_share, quantile, rate, total,
};

/// Stands for three minutes, or more if scrapes are rare.
pub const RECENTLY: &str = "$recently";

/// The alerts about ScyllaDB.
pub fn of_scylla() -> Vec<Alert> {
    let mut alerts: Vec<Alert> = [membership(), resources(), requests(), cql_usage()]
        .into_iter()
        .flatten()
        .collect();
    alerts.extend(missing::of_scylla(&alerts));
    alerts
}

/// A full disk stays full while nothing reports on it. If its pod goes too, `TargetLost` takes over.
fn known_free_share(mount: &str) -> String {
    let is_a_target = "last_over_time(up{}[10m])";
    format!(
        "({} or ({} and on ({NODE}) {is_a_target}))",
        free_share(mount),
        last_free_share(mount, MEMORY)
    )
}

#[rustfmt::skip]
fn membership() -> Vec<Alert> {
    let up = format!("max by ({NODE}) ({NODE_UP})");
    let mode = format!("max by ({NODE}) (scylla_node_operation_mode{{}})");
    let peers = format!("max by ({NODE}) (scylla_gossip_live{{}})");
    vec![
        alert("InstanceDown", "error", "5m", format!("{up} == 0"),
            "<node> cannot be scraped. Check that its pod runs, and read its log.").because("unreachable"),
        alert("InstanceDown", "error", "5m", format!("{up} == 1 unless on ({NODE}) scylla_transport_requests_served{{}}"),
            "<node> runs but does not serve CQL. Read its log to see what it waits for.").because("no_cql"),
        alert("InstanceDown", "error", "5m", format!("{mode} > 3"),
            "<node> is leaving, drained or in maintenance. If that is not planned, restart its pod.").because("mode"),
        // A pod that is gone or pending is no target, so only its peers can tell.
        alert("InstanceDown", "error", "5m", format!("max by (cluster) (scylla_gossip_unreachable{{}}) > 0 unless on (cluster) {up} == 0"),
            "The nodes of <cluster> miss a peer. Find it with nodetool status, and see why its pod does not run.").because("missed_by_peers"),
        alert("splitBrain", "warn", "10m",
            format!("sum by (cluster) ({peers}) < (count by (cluster) ({mode} == 3) - 1) * count by (cluster) ({peers})"),
            "Some nodes of <cluster> cannot see each other. Compare nodetool status on each, and check the network between them."),
        alert("nodeInJoinMode", "info", "5h", format!("{mode} == 2"),
            "<node> has been joining for five hours. Check with nodetool netstats that streaming goes on."),
        alert("nodeInJoinMode", "warn", "1d", format!("{mode} == 2"),
            "<node> has been joining for a day. If nodetool netstats shows no progress, replace the node."),
        alert("restart", "info", "10s", format!("sum by ({NODE}) (resets(scylla_gossip_heart_beat{{}}[1h])) > 0"),
            "<node> restarted in the last hour. If that was not planned, read the log of its previous container."),
        alert("restart", "info", "10s",
            format!("count by (cluster, dc, pod) (sum by ({NODE}) (count_over_time(scylla_gossip_heart_beat{{}}[1h]))) > 1"),
            "{{ $labels.pod }} of <cluster> was replaced in the last hour. If that was not planned, read its Events.").because("new_pod"),
    ]
}

#[rustfmt::skip]
fn resources() -> Vec<Alert> {
    let sum = |series: &str| format!("sum by ({NODE}) ({series})");
    let files = format!("max by ({NODE}) (node_filesystem_files{{{DATA_VOLUME}}} - node_filesystem_files_free{{{DATA_VOLUME}}})");
    let mut alerts = vec![
        alert("DiskFull", "error", "5m", format!("{} < 0.2", known_free_share(r#"mountpoint="/""#)),
            "<node> has under 20% of its root volume free. Clear logs, core dumps and old images from its host.").because("root_volume"),
        alert("oomKill", "warn", "10s", format!("{} > 0", sum("changes(node_vmstat_oom_kill{}[1h])")),
            "The kernel under <node> killed a process for memory in the last hour. Find it in the host's log, and check the memory limits there."),
        alert("heavyCompaction", "info", "20m", format!(r#"max by ({NODE}) (scylla_scheduler_shares{{group="compaction"}}) >= 1000"#),
            "<node> gives compaction all that it may. Slow down writes, add nodes, or review the compaction strategy."),
        alert("nodeIOErrors", "info", "10s", has_counted(NODE, &["reactor_aio_errors"]),
            "Disk operations fail on <node>. Read its host's kernel log, and replace a failing disk."),
        alert("aioRetries", "warn", "10m",
            format!("{} / {} > 0.05", total(NODE, &["reactor_aio_retries"]), total(NODE, &["reactor_aio_reads", "reactor_aio_writes"])),
            "<node> has to retry over 5% of its disk operations. Check its kernel version and file system."),
        alert("bloomFilterSize", "warn", "10m",
            format!("max by ({NODE}) (scylla_sstables_bloom_filter_memory_size{{}} / scylla_memory_total_memory{{}}) > 0.2"),
            "Bloom filters take over 20% of a shard's memory on <node>. Raise bloom_filter_fp_chance on large tables, or add nodes."),
    ];
    alerts.extend([(35, "warn", "30s"), (25, "error", "5m"), (15, "critical", "30s")].map(|(percent, severity, held)| {
        alert("DiskFull", severity, held, format!("{} < 0.{percent}", known_free_share(DATA_VOLUME)),
            &format!("<node> has under {percent}% of its data volume free. Clear snapshots, grow the volume, or add nodes."))
    }));
    alerts.extend([(20_000, "info", "10s"), (30_000, "warn", "10s"), (40_000, "error", "5m")].map(|(limit, severity, held)| {
        alert("tooManyFiles", severity, held, format!("{files} / count by ({NODE}) (scylla_reactor_utilization{{}}) > {limit}"),
            &format!("<node> has over {limit} files for each shard. Clear snapshots, and check that compaction keeps up."))
    }));
    alerts
}

#[rustfmt::skip]
fn requests() -> Vec<Alert> {
    let mut alerts = vec![
        alert("shedRequests", "info", "5m",
            format!("{} > 0.01 * {}", total(NODE, &["transport_requests_shed"]), total(NODE, &["transport_requests_served"])),
            "<node> turns away over 1% of its requests. Lower the clients' concurrency, or add nodes."),
        alert("nodeLocalErrors", "info", "10s", has_counted(NODE, &LOCAL_ERRORS),
            "Reads or writes fail on the replica of <node>. Read its log."),
        alert("nodeCLErrors", "info", "10s", has_counted(NODE, &UNAVAILABLE),
            "<node> finds too few live replicas for some requests. Bring back the nodes that are down."),
        alert("preparedCacheEviction", "info", "5m", format!("{} > 100", total("cluster", &["cql_prepared_cache_evictions"])),
            "Over 100 prepared statements a second are evicted in <cluster>. Use bind markers, not values, in what is prepared."),
        alert("cappedTombstone", "info", "1m",
            format!("sum by ({NODE}) (changes(scylla_sstables_capped_tombstone_deletion_time{{}}[1h])) > 0"),
            "<node> had to cap the deletion time of tombstones. Look for a TTL or a timestamp that is far in the future."),
    ];
    for operation in ["read", "write"] {
        alerts.extend([("p95", 0.95, 100), ("median", 0.5, 10)].map(|(name, rank, limit)| {
            let latency = quantile(NODE, rank, &format!("storage_proxy_coordinator_{operation}_latency"), CLIENTS);
            alert("HighLatencies", "info", "5m", format!("{latency} > {limit}000"),
                &format!("The {name} {operation} on <node> takes over {limit} ms. Find the cause on the dashboard of nodes and shards."))
            .because(format!("{operation}_{name}"))
        }));
    }
    alerts
}

#[rustfmt::skip]
fn cql_usage() -> Vec<Alert> {
    let at_level = |level| has_counted("cluster", &[&format!(r#"query_processor_queries{{consistency_level="{level}"}}"#)]);
    let updates = format!("sum by ({NODE}, shard) ({})", rate(r#"cql_updates{conditional="no"}"#));
    let deviation = format!("abs({updates} - on (cluster) group_left () avg by (cluster) ({updates}))");
    vec![
        alert("cqlNonPrepared", "info", "10s", format!("{} > 100", promql::unprepared("cluster")),
            "Clients of <cluster> send over 100 unprepared statements a second. Prepare them."),
        alert("cql:non_paged_no_system", "info", "10s", format!("{} > 100", promql::unpaged("cluster")),
            "Clients of <cluster> send over 100 unpaged reads a second. Turn on paging in the driver."),
        alert("cqlNoTokenAware", "info", "10s", format!("{} > 100", promql::not_token_aware("cluster")),
            "Over 100 reads a second go to a node of <cluster> that lacks their data. Use the driver's token-aware policy."),
        alert("cqlAllowFiltering", "info", "10s", has_counted("cluster", &["cql_filtered_read_requests"]),
            "Clients of <cluster> read with ALLOW FILTERING. Give those queries an index or a table of their own."),
        alert("cqlCLAny", "info", "10s", at_level("ANY"),
            "Clients of <cluster> write at consistency ANY, which can lose data. Use ONE or a quorum."),
        alert("cqlCLAll", "info", "10s", at_level("ALL"),
            "Clients of <cluster> use consistency ALL, which fails when one replica is down. Use a quorum."),
        alert("nonBalancedcqlTraffic", "info", "3m",
            format!("{deviation} > on (cluster) group_left () 2 * (stddev by (cluster) ({updates}) + 100)"),
            "Shard {{ $labels.shard }} of <node> gets far from its share of updates. Look for a hot partition, or a driver that is not shard-aware."),
    ]
}

#[rustfmt::skip]
pub fn of_manager() -> Vec<Alert> {
    let mut alerts = vec![
        alert("NoCql", "info", "5m", "scylla_manager_healthcheck_cql_status{} == -1",
            "ScyllaDB Manager cannot reach {{ $labels.host }} of <cluster> over CQL. Check that node, and Manager's credentials."),
        alert("BackupFailed", "warn", "10s", manager_runs("backup", "ERROR"),
            "A backup of <cluster> has failed. See why with sctool progress, and start it again."),
        alert("RepairFailed", "warn", "10s", manager_runs("repair", "ERROR"),
            "A repair of <cluster> has failed. See why with sctool progress, and start it again."),
    ];
    alerts.extend(missing::of_manager(&alerts));
    alerts
}

/// Present for a cluster in which such a run has just ended. The first one makes its counter
/// appear at 1, which is no increase; that counts too, if Manager was being scraped before.
pub fn manager_runs(task: &str, status: &str) -> String {
    let runs = format!(r#"scylla_manager_scheduler_run_total{{type="{task}",status="{status}"}}"#);
    let was_scraped = format!("{MANAGER_UP} offset {RECENTLY} == 1");
    let first = format!("({runs} > 0 unless {runs} offset {RECENTLY}) and on () {was_scraped}");
    format!("sum by (cluster) (increase({runs}[{RECENTLY}]) > 0 or ({first}))")
}
