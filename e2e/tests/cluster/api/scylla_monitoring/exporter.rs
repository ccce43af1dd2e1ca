//! A stand-in for the exporters of ScyllaDB, its node exporter and Manager. It is an HTTP proxy that
//! answers for any address, so no target is ever dialled.

use std::{fmt::Write, net::SocketAddr, time::Instant};

use anyhow::Result;
use axum::{Router, http::Uri};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// Nodes in here have just started, and have served no request.
pub const FRESH_NETWORK: &str = "198.51.100.";

/// A line has a type, labels and names. The types are gauge, counter and histogram, with `?` if the
/// series is absent until it first counts. `*` among the labels is one series for each shard.
const SCYLLA: &str = r#"
g version="2026.1.2-0.20260301" scylla_scylladb_current_version
g * scylla_reactor_utilization scylla_memory_total_memory scylla_memory_free_memory scylla_lsa_total_space_bytes
g * scylla_transport_current_connections scylla_transport_requests_serving scylla_cache_bytes_used scylla_cache_bytes_total
g * scylla_database_requests_blocked_memory_current scylla_database_view_update_backlog scylla_memtables_pending_flushes
g * scylla_commitlog_pending_allocations scylla_commitlog_disk_total_bytes scylla_sstables_bloom_filter_memory_size
g * scylla_compaction_manager_compactions scylla_compaction_manager_pending_compactions scylla_compaction_manager_backlog
g * scylla_tablets_count scylla_rpc_client_pending scylla_rpc_client_wait_reply
g shard="0" scylla_node_operation_mode scylla_gossip_live scylla_gossip_unreachable
g *,ops="repair" scylla_node_ops_finished_percentage
g *,group="compaction" scylla_scheduler_shares
g *,class="user" scylla_database_active_reads scylla_database_queued_reads
g *,scheduling_group_name="sl:default" scylla_storage_proxy_coordinator_foreground_writes scylla_storage_proxy_coordinator_background_writes
g ks="shop",cf="orders" scylla_column_family_live_disk_space scylla_column_family_live_sstable
g? *,scheduling_group_name="sl:default",quantile="0.990000" scylla_storage_proxy_coordinator_read_latency_summary scylla_storage_proxy_coordinator_write_latency_summary
c shard="0" scylla_gossip_heart_beat
c * scylla_reactor_aio_reads scylla_reactor_aio_writes scylla_reactor_aio_errors scylla_reactor_aio_retries
c * scylla_stall_detector_reported scylla_transport_requests_served scylla_transport_requests_shed
c * scylla_cql_prepared_cache_evictions scylla_query_processor_statements_prepared scylla_cache_row_hits scylla_cache_row_misses
c * scylla_database_total_writes scylla_database_total_writes_failed scylla_database_total_writes_timedout
c * scylla_database_total_view_updates_pushed_local scylla_database_total_view_updates_pushed_remote scylla_database_dropped_view_updates
c * scylla_compaction_manager_failed_compactions scylla_hints_manager_written scylla_hints_manager_dropped scylla_commitlog_bytes_written
c * scylla_database_total_view_updates_failed_local scylla_database_total_view_updates_failed_remote scylla_hints_manager_errors
c * scylla_sstables_tombstone_writes scylla_sstables_capped_tombstone_deletion_time scylla_sstables_row_tombstone_reads
c * scylla_sstables_range_tombstone_reads scylla_streaming_total_incoming_bytes scylla_streaming_total_outgoing_bytes
c * scylla_rpc_client_sent_messages scylla_rpc_client_timeout
c *,group="compaction" scylla_scheduler_runtime_ms scylla_scheduler_starvetime_ms
c *,class="query",mountpoint="/var/lib/scylla" scylla_io_queue_total_operations scylla_io_queue_total_bytes scylla_io_queue_total_delay_sec
c *,class="user" scylla_database_total_reads scylla_database_total_reads_failed
c? *,consistency_level="ALL" scylla_query_processor_queries
c? * scylla_cql_reads scylla_cql_unpaged_select_queries scylla_cql_filtered_read_requests scylla_cql_rows_read scylla_cql_reverse_queries
c? *,conditional="no" scylla_cql_inserts scylla_cql_updates scylla_cql_deletes scylla_cql_batches
c? shard="0",ks="system" scylla_cql_reads_per_ks scylla_cql_unpaged_select_queries_per_ks
c? shard="0",ks="other" scylla_cql_inserts_per_ks scylla_cql_updates_per_ks scylla_cql_deletes_per_ks
c? *,type="read_timeout" scylla_transport_cql_errors_total
c? *,kind="EXECUTE",scheduling_group_name="sl:default" scylla_transport_cql_requests_count
c? *,op="GetItem" scylla_alternator_operation
c? *,scheduling_group_name="sl:default" scylla_storage_proxy_coordinator_reads_coordinator_outside_replica_set
c? *,scheduling_group_name="sl:default" scylla_storage_proxy_coordinator_read_timeouts scylla_storage_proxy_coordinator_write_timeouts scylla_storage_proxy_coordinator_range_timeouts
c? *,scheduling_group_name="sl:default" scylla_storage_proxy_coordinator_read_unavailable scylla_storage_proxy_coordinator_write_unavailable scylla_storage_proxy_coordinator_range_unavailable
c? *,scheduling_group_name="sl:default" scylla_storage_proxy_coordinator_cas_read_timeouts scylla_storage_proxy_coordinator_cas_write_timeouts
c? *,scheduling_group_name="sl:default" scylla_storage_proxy_coordinator_cas_read_unavailable scylla_storage_proxy_coordinator_cas_write_unavailable
c? *,scheduling_group_name="sl:default",op_type="data" scylla_storage_proxy_coordinator_read_errors_local_node scylla_storage_proxy_coordinator_write_errors_local_node
h? scheduling_group_name="sl:default" scylla_storage_proxy_coordinator_read_latency scylla_storage_proxy_coordinator_write_latency
h? scheduling_group_name="sl:default" scylla_storage_proxy_coordinator_cas_read_latency scylla_storage_proxy_coordinator_cas_write_latency
h? ks="shop",cf="orders" scylla_column_family_read_latency scylla_column_family_write_latency
h? op="GetItem" scylla_alternator_op_latency
"#;

const NODE: &str = r#"
g mountpoint="/var/lib/scylla" node_filesystem_avail_bytes node_filesystem_size_bytes node_filesystem_files node_filesystem_files_free
g , node_memory_MemAvailable_bytes
c , node_vmstat_oom_kill
c cpu="0",mode="idle" node_cpu_seconds_total
c device="nvme0n1" node_disk_reads_completed_total node_disk_writes_completed_total node_disk_read_bytes_total node_disk_written_bytes_total
c device="eth0" node_network_receive_bytes_total node_network_transmit_bytes_total node_network_receive_drop_total node_network_transmit_drop_total
"#;

const MANAGER: &str = r#"
g cluster="8f2c",host="192.0.2.1" scylla_manager_healthcheck_cql_status scylla_manager_healthcheck_rest_status
g cluster="8f2c" scylla_manager_repair_progress scylla_manager_restore_progress scylla_manager_backup_files_size_bytes
g cluster="8f2c" scylla_manager_backup_files_uploaded_bytes scylla_manager_backup_files_skipped_bytes scylla_manager_backup_files_failed_bytes
g cluster="8f2c",type="backup" scylla_manager_scheduler_last_success
g cluster="8f2c",type="repair" scylla_manager_scheduler_last_success
c cluster="8f2c",type="backup",status="DONE" scylla_manager_scheduler_run_total
c cluster="8f2c",type="backup",status="ERROR" scylla_manager_scheduler_run_total
c cluster="8f2c",type="repair",status="ERROR" scylla_manager_scheduler_run_total
"#;

pub fn names() -> impl Iterator<Item = &'static str> {
    [SCYLLA, NODE, MANAGER]
        .into_iter()
        .flat_map(str::lines)
        .flat_map(|line| line.split(' ').skip(2))
}

pub async fn start() -> Result<(SocketAddr, AbortOnDropHandle<std::io::Result<()>>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let started = Instant::now();
    let address = listener.local_addr()?;
    let router = Router::new().fallback(move |target: Uri| {
        std::future::ready(page(&target, started.elapsed().as_millis()))
    });
    Ok((
        address,
        AbortOnDropHandle::new(tokio::spawn(async { axum::serve(listener, router).await })),
    ))
}

/// What `target` reports, `count` milliseconds after it started.
pub fn page(target: &Uri, count: u128) -> String {
    let host = target.host().unwrap_or_default();
    let table = match (host, target.port_u16()) {
        ("scylla-manager.scylla-manager.svc", Some(5090)) => MANAGER,
        (_, Some(9180)) => SCYLLA,
        (_, Some(9100)) => NODE,
        _ => "",
    };
    let mut page = String::new();
    for line in table.lines() {
        let [kind, labels, names @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        if kind.ends_with('?') && host.starts_with(FRESH_NETWORK) {
            continue;
        }
        let shards = if labels.contains('*') { 0..2 } else { 0..1 };
        for shard in shards {
            let labels = labels.replace('*', &format!("shard=\"{shard}\""));
            let labels = labels.trim_matches(',');
            for name in names {
                let _ = match &kind[..1] {
                    // Everything is positive, and what is free is less than the whole.
                    "g" if name.ends_with("version") => writeln!(page, "{name}{{{labels}}} 0"),
                    "g" => writeln!(
                        page,
                        "{name}{{{labels}}} {}",
                        if name.ends_with("size_bytes") { 4 } else { 1 }
                    ),
                    "c" => {
                        writeln!(
                            page,
                            "{name}{{{labels}}} {}",
                            if name.contains("cpu") {
                                count / 2000
                            } else {
                                count
                            }
                        )
                    }
                    _ => writeln!(
                        page,
                        "{name}_bucket{{{labels},le=\"640\"}} {count}\n{name}_bucket{{{labels},le=\"+Inf\"}} {count}\n{name}_count{{{labels}}} {count}"
                    ),
                };
            }
        }
    }
    page
}
