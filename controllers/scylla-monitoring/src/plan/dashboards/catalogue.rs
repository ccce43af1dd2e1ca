//! What is on each dashboard. Metrics are named as [`promql::series`] says.
//!
//! Each dashboard is a table with one panel to a line, so rustfmt skips those functions.

use super::{
    dashboard::{Dashboard, Panel},
    query::{
        BY, Query, each, each_of, each_per_second, grouped, latency, max, of_hosts, per_second,
        requests, single, sum, sum_per_second,
    },
};
use crate::plan::promql::{
    self, CLIENTS, DATA_VOLUME, LOCAL_ERRORS, MANAGER_UP, NODE_UP, UNAVAILABLE, free_share,
    quantile, rate, series, total,
};

// Grafana's units.
const COUNT: &str = "short";
const OPS: &str = "ops";
const MICROSECONDS: &str = "µs";
const SECONDS: &str = "s";
const BYTES: &str = "bytes";
const BYTES_PER_SECOND: &str = "binBps";
const PERCENT: &str = "percent";
const SHARE: &str = "percentunit";

const BY_NODE: &[&str] = &["instance", "dc", "cluster"];
const BY_SHARD: &[&str] = &["instance", "instance,shard", "dc", "cluster"];

fn graph<const N: usize>(title: &'static str, unit: &'static str, queries: [Query; N]) -> Panel {
    Panel {
        kind: "timeseries",
        title,
        unit,
        queries: queries.into(),
        filters: None,
    }
}

fn number(title: &'static str, unit: &'static str, expr: &str) -> Panel {
    Panel {
        kind: "stat",
        title,
        unit,
        queries: vec![single(expr)],
        filters: None,
    }
}

fn dashboard<const N: usize>(
    id: &'static str,
    title: &'static str,
    groupings: &'static [&'static str],
    rows: [(&'static str, Vec<Panel>); N],
) -> Dashboard {
    Dashboard {
        id,
        title,
        filters: 4,
        groupings,
        rows: rows.into(),
    }
}

fn coordinator(metric: &str) -> String {
    format!("storage_proxy_coordinator_{metric}")
}

fn load() -> Panel {
    graph(
        "Load",
        PERCENT,
        [grouped(format!(
            "avg by ({BY}) ({})",
            series("reactor_utilization")
        ))],
    )
}

fn data_volume_used() -> Panel {
    graph(
        "Data volume used",
        SHARE,
        [of_hosts(&format!(
            "max by ({BY}) (1 - {})",
            free_share(DATA_VOLUME)
        ))],
    )
}

#[rustfmt::skip]
pub fn overview() -> Dashboard {
    // No alert is good news only where the stack's rules are evaluated, which a recorded series shows.
    let alerts = r#"count(ALERTS{alertstate="firing"}) or 0 * count(cql:all_rate1m{})"#;
    let timeouts = |operations: [&str; 2]| {
        sum_per_second(&operations.map(|operation| coordinator(&format!("{operation}_timeouts"))).each_ref().map(String::as_str))
    };
    dashboard("overview", "overview", &["dc", "cluster", "instance"], [
        ("Nodes", vec![
            number("Up", COUNT, &format!("sum({NODE_UP})")),
            number("Unreachable", COUNT, &format!("count({NODE_UP} == 0) or max(scylla_gossip_unreachable{{}})")),
            number("Joining or leaving", COUNT, "sum(max by (instance) (scylla_node_operation_mode{}) != bool 3)"),
            number("Versions in use", COUNT, "count(count by (version) (scylla_scylladb_current_version{}))"),
            // An alert about Manager, or about having no targets, names no cluster.
            Panel { filters: Some(1), ..number("Alerts firing", COUNT, alerts) },
            graph("Nodes up", COUNT, [grouped(format!("sum by ({BY}) ({NODE_UP})"))]),
            graph("Peers seen as down", COUNT, [max("gossip_unreachable")]),
            graph("Node operations done", SHARE, [each("ops", "min by (ops) (scylla_node_ops_finished_percentage{})")]),
        ]),
        ("Requests", vec![
            graph("CQL requests", OPS, [per_second("transport_requests_served")]),
            graph("Reads", OPS, [requests("read"), requests("cas_read").named("LWT")]),
            graph("Writes", OPS, [requests("write"), requests("cas_write").named("LWT")]),
            graph("Timeouts", OPS, [
                timeouts(["read", "range"]).named("read"),
                per_second(&coordinator("write_timeouts")).named("write"),
                timeouts(["cas_read", "cas_write"]).named("LWT"),
            ]),
            graph("Read latency", MICROSECONDS, [
                latency("read", 0.5).named("median"), latency("read", 0.99).named("p99"), latency("cas_read", 0.99).named("LWT p99"),
            ]),
            graph("Write latency", MICROSECONDS, [
                latency("write", 0.5).named("median"), latency("write", 0.99).named("p99"), latency("cas_write", 0.99).named("LWT p99"),
            ]),
        ]),
        ("Capacity", vec![
            load(),
            data_volume_used(),
            graph("Data size", BYTES, [sum("column_family_live_disk_space")]),
        ]),
    ])
}

#[rustfmt::skip]
pub fn nodes() -> Dashboard {
    let worst = |operation: &str| max(&coordinator(&format!(r#"{operation}_latency_summary{{{CLIENTS},quantile=~"0[.]990*"}}"#)));
    let [hits, lookups] = [&["cache_row_hits"][..], &["cache_row_hits", "cache_row_misses"]].map(|counters| total(BY, counters));
    dashboard("nodes", "nodes and shards", BY_SHARD, [
        ("Who is slow", vec![
            load(),
            graph("CQL requests", OPS, [per_second("transport_requests_served")]),
            graph("Stalls", OPS, [per_second("stall_detector_reported")]),
            graph("Read latency, p99 of the slowest shard", MICROSECONDS, [worst("read")]),
            graph("Write latency, p99 of the slowest shard", MICROSECONDS, [worst("write")]),
            graph("Failed requests", OPS, [sum_per_second(&UNAVAILABLE).named("unavailable"), sum_per_second(&LOCAL_ERRORS).named("local")]),
        ]),
        ("Replicas", vec![
            graph("Replica requests", OPS, [per_second("database_total_reads").named("reads"), per_second("database_total_writes").named("writes")]),
            graph("Replica failures", OPS, [
                per_second("database_total_reads_failed").named("reads"),
                per_second("database_total_writes_failed").named("writes"),
                per_second("database_total_writes_timedout").named("timed out"),
            ]),
            graph("Reads in progress", COUNT, [sum("database_active_reads").named("active"), sum("database_queued_reads").named("queued")]),
            graph("Writes in progress", COUNT, [
                sum(&coordinator("foreground_writes")).named("foreground"),
                sum(&coordinator("background_writes")).named("background"),
            ]),
            graph("Hints", OPS, [
                per_second("hints_manager_written").named("written"),
                per_second("hints_manager_dropped").named("dropped"),
                per_second("hints_manager_errors").named("failed"),
            ]),
        ]),
        ("Cache and memory", vec![
            graph("Cache hits", SHARE, [grouped(format!("{hits} / ({lookups} > 0)"))]),
            graph("Cache size", BYTES, [sum("cache_bytes_used").named("used"), sum("cache_bytes_total").named("total")]),
            graph("Memory", BYTES, [sum("lsa_total_space_bytes").named("cache and memtables"), sum("memory_free_memory").named("free")]),
            graph("Bloom filters", BYTES, [sum("sstables_bloom_filter_memory_size")]),
            graph("Memtable flushes waiting", COUNT, [sum("memtables_pending_flushes")]),
            graph("Writes waiting for memory", COUNT, [sum("database_requests_blocked_memory_current")]),
        ]),
        ("Compaction and tombstones", vec![
            graph("Compactions", COUNT, [sum("compaction_manager_compactions").named("running"), sum("compaction_manager_pending_compactions").named("waiting")]),
            graph("Compaction backlog", COUNT, [sum("compaction_manager_backlog")]),
            graph("Failed compactions", OPS, [per_second("compaction_manager_failed_compactions")]),
            graph("Tombstones written", OPS, [per_second("sstables_tombstone_writes")]),
            graph("Tombstones read", OPS, [sum_per_second(&["sstables_row_tombstone_reads", "sstables_range_tombstone_reads"])]),
        ]),
        ("Views, transactions and tablets", vec![
            graph("View backlog", BYTES, [max("database_view_update_backlog")]),
            graph("View updates", OPS, [
                sum_per_second(&["database_total_view_updates_pushed_local", "database_total_view_updates_pushed_remote"]).named("pushed"),
                sum_per_second(&["database_total_view_updates_failed_local", "database_total_view_updates_failed_remote"]).named("failed"),
                per_second("database_dropped_view_updates").named("dropped"),
            ]),
            graph("Tablets", COUNT, [sum("tablets_count")]),
            graph("Transactions", OPS, [requests("cas_read").named("reads"), requests("cas_write").named("writes")]),
            graph("Transaction latency, p99", MICROSECONDS, [latency("cas_read", 0.99).named("read"), latency("cas_write", 0.99).named("write")]),
        ]),
    ])
}

#[rustfmt::skip]
pub fn cql() -> Dashboard {
    dashboard("cql", "CQL", BY_SHARD, [
        ("What clients send", vec![
            graph("Reads", OPS, [per_second("cql_reads")]),
            graph("Inserts", OPS, [per_second("cql_inserts")]),
            graph("Updates", OPS, [per_second("cql_updates")]),
            graph("Deletes", OPS, [per_second("cql_deletes")]),
            graph("Batches", OPS, [per_second("cql_batches")]),
            graph("Rows read", OPS, [per_second("cql_rows_read")]),
            graph("Requests by kind", OPS, [each_per_second("kind", "transport_cql_requests_count")]),
            graph("Queries by consistency", OPS, [each_per_second("consistency_level", "query_processor_queries")]),
            graph("Errors by type", OPS, [each_per_second("type", "transport_cql_errors_total")]),
        ]),
        ("Connections", vec![
            graph("Connections", COUNT, [sum("transport_current_connections")]),
            graph("Requests in flight", COUNT, [sum("transport_requests_serving")]),
            graph("Requests shed", OPS, [per_second("transport_requests_shed")]),
        ]),
        ("Bad habits", vec![
            graph("Unprepared statements", OPS, [grouped(promql::unprepared(BY))]),
            graph("Unpaged reads", OPS, [grouped(promql::unpaged(BY))]),
            graph("Reads with filtering", OPS, [per_second("cql_filtered_read_requests")]),
            graph("Reads that are not token-aware", OPS, [grouped(promql::not_token_aware(BY))]),
            graph("Prepared statements evicted", OPS, [per_second("cql_prepared_cache_evictions")]),
        ]),
    ])
}

#[rustfmt::skip]
pub fn tables() -> Dashboard {
    const TABLE: &str = "ks, cf";
    let top = |expr: String| each(TABLE, &format!("topk(10, {expr})"));
    let largest = |gauge| top(format!("sum by ({TABLE}) ({})", series(gauge)));
    let busiest = |kind| top(format!("sum by ({TABLE}) ({})", rate(&format!("column_family_{kind}_latency_count"))));
    let slowest = |kind| top(quantile(TABLE, 0.99, &format!("column_family_{kind}_latency"), ""));
    dashboard("tables", "keyspaces and tables", &[], [
        ("Keyspaces", vec![
            graph("Size", BYTES, [each_of("ks", "sum", "column_family_live_disk_space")]),
            graph("Reads", OPS, [each_per_second("ks", "column_family_read_latency_count")]),
            graph("Writes", OPS, [each_per_second("ks", "column_family_write_latency_count")]),
        ]),
        ("The top ten tables, indexes and views", vec![
            graph("Largest", BYTES, [largest("column_family_live_disk_space")]),
            graph("Most read", OPS, [busiest("read")]),
            graph("Most written", OPS, [busiest("write")]),
            graph("Most SSTables", COUNT, [largest("column_family_live_sstable")]),
            graph("Slowest to read, p99", MICROSECONDS, [slowest("read")]),
            graph("Slowest to write, p99", MICROSECONDS, [slowest("write")]),
        ]),
    ])
}

#[rustfmt::skip]
pub fn io() -> Dashboard {
    let of_class = |counter| format!("sum by (class) ({})", rate(counter));
    // Milliseconds in each second, for the shard that has most.
    let share_of_time = |counter| each("group", &format!("max by (group) ({}) / 1000", rate(counter)));
    dashboard("io", "I/O and scheduling", BY_SHARD, [
        ("I/O classes", vec![
            graph("Operations", OPS, [each_per_second("class", "io_queue_total_operations")]),
            graph("Bandwidth", BYTES_PER_SECOND, [each_per_second("class", "io_queue_total_bytes")]),
            graph("Time in the queue", SECONDS, [each("class", &format!("{} / ({} > 0)", of_class("io_queue_total_delay_sec"), of_class("io_queue_total_operations")))]),
            graph("Disk operations", OPS, [per_second("reactor_aio_reads").named("reads"), per_second("reactor_aio_writes").named("writes")]),
            graph("Disk trouble", OPS, [per_second("reactor_aio_errors").named("errors"), per_second("reactor_aio_retries").named("retries")]),
        ]),
        ("Scheduling groups, on the shard that has most", vec![
            graph("Running", SHARE, [share_of_time("scheduler_runtime_ms")]),
            graph("Starved", SHARE, [share_of_time("scheduler_starvetime_ms")]),
            graph("Shares", COUNT, [each_of("group", "max", "scheduler_shares")]),
        ]),
        ("Commit log", vec![
            graph("Size", BYTES, [sum("commitlog_disk_total_bytes")]),
            graph("Written", BYTES_PER_SECOND, [per_second("commitlog_bytes_written")]),
            graph("Writes waiting", COUNT, [sum("commitlog_pending_allocations")]),
        ]),
        ("Between nodes", vec![
            graph("Calls", OPS, [per_second("rpc_client_sent_messages").named("sent"), per_second("rpc_client_timeout").named("timed out")]),
            graph("Calls waiting", COUNT, [sum("rpc_client_pending").named("to be sent"), sum("rpc_client_wait_reply").named("for a reply")]),
            graph("Streaming", BYTES_PER_SECOND, [per_second("streaming_total_incoming_bytes").named("in"), per_second("streaming_total_outgoing_bytes").named("out")]),
        ]),
    ])
}

#[rustfmt::skip]
pub fn os() -> Dashboard {
    let flow = |counter: &str| of_hosts(&format!("sum by ({BY}) ({})", rate(counter)));
    // An array would count its members' work again.
    let disk = |counter: &str| flow(&format!(r#"os:disk_{counter}_total{{device!~"md.*|dm-.*"}}"#));
    let network = |counter: &str| flow(&format!(r#"os:network_{counter}_total{{device!="lo"}}"#));
    let lowest = |expr: String| of_hosts(&format!("min by ({BY}) ({expr})"));
    let on_data = |gauge: &str| series(&format!("os:filesystem_{gauge}{{{DATA_VOLUME}}}"));
    dashboard("os", "OS", BY_NODE, [
        ("Disk", vec![
            data_volume_used(),
            graph("Data volume free, on the fullest node", BYTES, [lowest(on_data("avail_bytes"))]),
            graph("Inodes free", SHARE, [lowest(format!("{} / {}", on_data("files_free"), on_data("files")))]),
            graph("Operations", OPS, [disk("reads_completed").named("reads"), disk("writes_completed").named("writes")]),
            graph("Bandwidth", BYTES_PER_SECOND, [disk("read_bytes").named("read"), disk("written_bytes").named("written")]),
        ]),
        ("The pod's network", vec![
            graph("Bandwidth", BYTES_PER_SECOND, [network("receive_bytes").named("in"), network("transmit_bytes").named("out")]),
            graph("Packets dropped", OPS, [network("receive_drop").named("in"), network("transmit_drop").named("out")]),
        ]),
        ("The host's CPU and memory", vec![
            graph("CPU busy", SHARE, [of_hosts(&format!("1 - avg by ({BY}) ({})", rate(r#"os:cpu_seconds_total{mode="idle"}"#)))]),
            graph("Memory available", BYTES, [lowest(series("os:memory_MemAvailable_bytes"))]),
            graph("Killed for memory, in the last hour", COUNT, [of_hosts(&format!("sum by ({BY}) (changes({0}[1h]) and {0})", series("os:vmstat_oom_kill")))]),
        ]),
    ])
}

#[rustfmt::skip]
pub fn alternator() -> Dashboard {
    let latency = |rank| each("op", &quantile("op", rank, "alternator_op_latency", ""));
    dashboard("alternator", "Alternator", BY_SHARD, [
        ("DynamoDB API", vec![
            graph("Calls", OPS, [per_second("alternator_operation")]),
            graph("Calls by operation", OPS, [each_per_second("op", "alternator_operation")]),
            graph("Latency, median", MICROSECONDS, [latency(0.5)]),
            graph("Latency, p99", MICROSECONDS, [latency(0.99)]),
        ]),
    ])
}

/// Manager knows clusters by UUID, so only the namespace filter applies.
#[rustfmt::skip]
pub fn manager() -> Dashboard {
    // A check gives 1 if it passes, and less than 0 if not. The REST check goes through the node's agent.
    let checks = |check, outcome| format!("sum(scylla_manager_healthcheck_{check}_status{{}} {outcome})");
    let runs = |status| each("type, cluster", &format!(r#"sum by (type, cluster) (scylla_manager_scheduler_run_total{{status="{status}"}})"#));
    let backup = |kind| each_of("cluster", "sum", &format!("manager_backup_files_{kind}_bytes")).named(kind);
    let rows = [
        ("Health", vec![
            number("Manager up", COUNT, &format!("max({MANAGER_UP})")),
            number("Nodes well", COUNT, &checks("cql", "> bool 0")),
            number("Databases down", COUNT, &checks("cql", "< bool 0")),
            number("Agents down", COUNT, &checks("rest", "< bool 0")),
        ]),
        ("Runs", vec![
            graph("Since the last success", SECONDS, [each("type, cluster", "time() - max by (type, cluster) (scylla_manager_scheduler_last_success{} > 0)")]),
            graph("Runs done", COUNT, [runs("DONE")]),
            graph("Runs failed", COUNT, [runs("ERROR")]),
        ]),
        ("Progress", vec![
            graph("Backup", BYTES, [backup("size"), backup("uploaded"), backup("skipped"), backup("failed")]),
            graph("Repair", PERCENT, [each_of("cluster", "max", "manager_repair_progress")]),
            graph("Restore", PERCENT, [each_of("cluster", "max", "manager_restore_progress")]),
        ]),
    ];
    Dashboard { filters: 1, ..dashboard("manager", "Manager", &[], rows) }
}
