//! Each alert under `promtool test rules`, for a cluster named `shop`.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, ensure};
use e2e::{ensure_eq, text};
use serde_json::{Value, json};

use super::{RULE, Rig, items};

/// An alert with its severity, its `for` and any `cause`, and then its series. A series has one
/// course, or the one that fires the alert and the one that just does not. `=5` is a constant,
/// `+5` grows by that much a second, and anything else is in promtool's notation.
const CASES: &str = r#"
InstanceDown error 5m unreachable; up{endpoint="prometheus"} =0 =1
InstanceDown error 5m no_cql; up{endpoint="prometheus"} =1; scylla_transport_requests_served{} _ +1
InstanceDown error 5m mode; scylla_node_operation_mode{} =4 =3
InstanceDown error 5m missed_by_peers; scylla_gossip_unreachable{} =1; up{endpoint="prometheus"} =1 =0
restart info 10s new_pod; scylla_gossip_heart_beat{} 1,2 _; scylla_gossip_heart_beat{instance="b"} _,_,0+1x60
splitBrain warn 10m; scylla_node_operation_mode{} =3; scylla_node_operation_mode{instance="b"} =3; scylla_gossip_live{} =1; scylla_gossip_live{instance="b"} =0 =1
nodeInJoinMode info 5h; scylla_node_operation_mode{} =2 =3
nodeInJoinMode warn 1d; scylla_node_operation_mode{} =2 =1
restart info 10s; scylla_gossip_heart_beat{} 9,0+1x60 +1
oomKill warn 10s; node_vmstat_oom_kill{} 0,1x60 =1
DiskFull warn 30s; node_filesystem_size_bytes{DATA} =100; node_filesystem_avail_bytes{DATA} =34 =36
DiskFull error 5m; node_filesystem_size_bytes{DATA} =100; node_filesystem_avail_bytes{DATA} =24 =26
DiskFull critical 30s; node_filesystem_size_bytes{DATA} =100; node_filesystem_avail_bytes{DATA} =14 =16
DiskFull error 5m root_volume; node_filesystem_size_bytes{mountpoint="/"} =100; node_filesystem_avail_bytes{mountpoint="/"} =19 =21
tooManyFiles info 10s; node_filesystem_files{DATA} =100000; node_filesystem_files_free{DATA} =59000 =61000
tooManyFiles warn 10s; node_filesystem_files{DATA} =100000; node_filesystem_files_free{DATA} =39000 =41000
tooManyFiles error 5m; node_filesystem_files{DATA} =100000; node_filesystem_files_free{DATA} =19000 =21000
heavyCompaction info 20m; scylla_scheduler_shares{group="compaction"} =1000 =999; scylla_scheduler_shares{group="statement"} =1000
nodeIOErrors info 10s; scylla_reactor_aio_errors{} +1 =5
aioRetries warn 10m; scylla_reactor_aio_reads{} +60; scylla_reactor_aio_writes{} +40; scylla_reactor_aio_retries{} +6 +4
bloomFilterSize warn 10m; scylla_memory_total_memory{} =100; scylla_sstables_bloom_filter_memory_size{} =21 =19
shedRequests info 5m; scylla_transport_requests_served{} +1000; scylla_transport_requests_shed{} +11 +9
nodeLocalErrors info 10s; scylla_storage_proxy_coordinator_write_errors_local_node{} +1 =5
nodeCLErrors info 10s; scylla_storage_proxy_coordinator_cas_write_unavailable{} _x9,5x9 =5
preparedCacheEviction info 5m; scylla_cql_prepared_cache_evictions{} +101 +99
cappedTombstone info 1m; scylla_sstables_capped_tombstone_deletion_time{} 0,1x60 =1
HighLatencies info 5m read_p95; READ{le="90000"} +0 +10; READ{le="200000"} +10; READ{le="+Inf"} +10
HighLatencies info 5m read_median; READ{le="9000"} +0 +10; READ{le="20000"} +10; READ{le="+Inf"} +10
HighLatencies info 5m write_p95; WRITE{le="90000"} +0 +10; WRITE{le="200000"} +10; WRITE{le="+Inf"} +10
HighLatencies info 5m write_median; WRITE{le="9000"} +0 +10; WRITE{le="20000"} +10; WRITE{le="+Inf"} +10; WRITE{le="9000",scheduling_group_name="streaming"} +0; WRITE{le="20000",scheduling_group_name="streaming"} +99; WRITE{le="+Inf",scheduling_group_name="streaming"} +99
cqlNonPrepared info 10s; scylla_query_processor_statements_prepared{} +151 +149; scylla_cql_reads_per_ks{ks="system"} +50
cql:non_paged_no_system info 10s; scylla_cql_unpaged_select_queries{} +151 +149; scylla_cql_unpaged_select_queries_per_ks{ks="system"} +50
cqlNoTokenAware info 10s; scylla_storage_proxy_coordinator_reads_coordinator_outside_replica_set{} +101 +99
cqlAllowFiltering info 10s; scylla_cql_filtered_read_requests{} +1 =5
cqlCLAny info 10s; scylla_query_processor_queries{consistency_level="ANY"} +1 =5; scylla_query_processor_queries{consistency_level="ONE"} +1
cqlCLAll info 10s; scylla_query_processor_queries{consistency_level="ALL"} +1 =5; scylla_query_processor_queries{consistency_level="ONE"} +1
nonBalancedcqlTraffic info 3m; UPDATES{shard="0"} +1000 +900; UPDATES{shard="1"} +0; UPDATES{shard="2"} +0; UPDATES{shard="3"} +0; UPDATES{shard="4"} +0; UPDATES{shard="5"} +0; UPDATES{shard="6"} +0; UPDATES{shard="7"} +0
NoTargets error 5m; up{endpoint="prometheus"} _ =0
TargetLost error 5m; up{endpoint="prometheus"} 1,1,stale =0
NodeExporterDown error 5m; up{endpoint="node-exporter"} =0; up{endpoint="prometheus"} =1 =0
MetricsMissing error 5m data_volume; up{endpoint="prometheus"} =1; node_filesystem_avail_bytes{DATA} _ =1
MetricsMissing warn 5m scylladb; scylla_transport_requests_served{} +1; scylla_cql_reads{} 1,2,stale; scylla_gossip_heart_beat{} +1 9,0+1x60
MetricsMissing warn 5m node_exporter; node_vmstat_oom_kill{} 1,1,stale; up{endpoint="node-exporter"} =1 =0
MetricsMissing warn 5m manager; up{endpoint="manager"} =1; scylla_manager_healthcheck_cql_status{} 1,1,stale =1
ManagerDown warn 5m; up{endpoint="manager"} =0 =1
NoCql info 5m; scylla_manager_healthcheck_cql_status{} =-1 =1
BackupFailed warn 10s; scylla_manager_scheduler_run_total{type="backup",status="ERROR"} 1x8,2x9 =1
RepairFailed warn 10s; up{endpoint="manager"} =1; scylla_manager_scheduler_run_total{type="repair",status="ERROR"} _x9,1x9 =1
"#;
const SHORTHAND: [(&str, &str); 4] = [
    ("DATA", r#"mountpoint="/var/lib/scylla""#),
    (
        "READ",
        "scylla_storage_proxy_coordinator_read_latency_bucket",
    ),
    (
        "WRITE",
        "scylla_storage_proxy_coordinator_write_latency_bucket",
    ),
    ("UPDATES{", r#"scylla_cql_updates{conditional="no","#),
];
const TWO_SHARDS: [&str; 2] = [
    r#"scylla_reactor_utilization{shard="0"} =1"#,
    r#"scylla_reactor_utilization{shard="1"} =1"#,
];

pub async fn promtool_sees_each_alert_fire_and_stay_quiet() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    rig.build(json!({"prometheus": {"manager": {}}})).await?;
    let spec = rig.api.get(RULE, "db/main-alerts").await?["spec"].take();
    let rules: Vec<&Value> = items(&spec["groups"][0]["rules"]).collect();
    let identity = |rule: &Value| {
        let parts = [
            &rule["alert"],
            &rule["labels"]["severity"],
            &rule["for"],
            &rule["labels"]["cause"],
        ];
        parts.map(text).join(" ").trim_end().to_owned()
    };
    let cases = SHORTHAND
        .into_iter()
        .fold(CASES.trim().to_owned(), |cases, (short, long)| {
            cases.replace(short, long)
        });
    let cases: Vec<Vec<&str>> = cases
        .lines()
        .map(|line| line.split("; ").collect())
        .collect();
    ensure_eq!(cases.len(), rules.len());
    ensure_eq!(
        cases
            .iter()
            .map(|case| case[0].into())
            .collect::<BTreeSet<String>>(),
        rules.iter().map(|rule| identity(rule)).collect()
    );

    let folder = tempfile::tempdir()?;
    let mut files = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        let alike: Vec<_> = rules
            .iter()
            .filter(|rule| identity(rule) == case[0])
            .collect();
        ensure!(
            alike
                .iter()
                .all(|rule| text(&rule["annotations"]["summary"]).contains(". ")),
            "{} gives no advice",
            case[0]
        );
        let held =
            quintet::parse::parse_duration(text(&alike[0]["for"])).map_err(anyhow::Error::msg)?;
        let minutes = held.as_secs() / 60 + 10;
        // An alert on absence is about no cluster, and another stack's series cannot quiet it.
        let is_on_absence = text(&alike[0]["expr"]).starts_with("absent(");
        let cluster = if is_on_absence { "" } else { "shop" };
        let other = (usize::from(is_on_absence), "other", is_on_absence);
        let tests = [(0, "main", true), (1, "main", false), other].map(|(course, stack, fires)| {
            let series = case[1..].iter().chain(&TWO_SHARDS).map(|series| input(series, course, stack, minutes));
            let expected = fires.then(|| json!({"labels": "{}", "value": 1}));
            let expr = format!(r#"group(ALERTS{{alertstate="firing",cluster="{cluster}",namespace="db",scylladb_monitoring="main"}})"#);
            let check = json!({"expr": expr, "eval_time": format!("{minutes}m"), "exp_samples": Vec::from_iter(expected)});
            json!({"name": format!("{} in {stack}", case[0]), "interval": "1m", "input_series": series.collect::<Vec<_>>(), "promql_expr_test": [check]})
        });
        let rules_file = format!("rules-{number}.yml");
        let test_file = format!("{number}-{}.yml", text(&alike[0]["alert"]));
        std::fs::write(
            folder.path().join(&rules_file),
            json!({"groups": [{"name": "a", "rules": alike}]}).to_string(),
        )?;
        std::fs::write(
            folder.path().join(&test_file),
            json!({"rule_files": [rules_file], "tests": tests}).to_string(),
        )?;
        files.push(test_file);
    }
    promtool_tests(folder.path(), &files).await
}

/// Runs the test `files` in `folder`.
pub async fn promtool_tests(folder: &Path, files: &[String]) -> Result<()> {
    let mut promtool = tokio::process::Command::new("promtool");
    promtool
        .args(["test", "rules"])
        .args(files)
        .current_dir(folder);
    let output = promtool.output().await?;
    ensure!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stderr),
        String::from_utf8_lossy(&output.stdout)
    );
    Ok(())
}

fn input(series: &str, course: usize, stack: &str, minutes: u64) -> Value {
    let (selector, courses) = series.split_once(' ').unwrap_or_default();
    let course = courses
        .split(' ')
        .take(course + 1)
        .last()
        .unwrap_or_default();
    let values = match course.split_at(1) {
        ("=", value) => format!("{value}+0x{minutes}"),
        ("+", rate) => format!(
            "0+{}x{minutes}",
            rate.parse::<u64>().unwrap_or_default() * 60
        ),
        _ => course.replace(',', " "),
    };
    let instance = if selector.contains("instance=") {
        ""
    } else {
        r#"instance="a","#
    };
    let labels = format!(
        r#"{{namespace="db",scylladb_monitoring="{stack}",job="shop",cluster="shop",dc="east",{instance}"#
    );
    json!({"series": selector.replace('{', &labels).replace(",}", "}"), "values": values})
}
