//! Series that users' own panels read. No alert of the stack depends on them.

use serde_json::{Value, json};

use super::alerts::manager_runs;
use crate::plan::promql::{self, CLIENTS, LOCAL_ERRORS, STATEMENTS, UNAVAILABLE, quantile, total};

/// The value of the label `by`, and what it keeps.
const LEVELS: [(&str, &str); 3] = [
    ("cluster", "cluster"),
    ("dc", "cluster, dc"),
    ("instance", NODE),
];
const NODE: &str = "cluster, dc, instance";
const QUANTILES: [(&str, f64); 3] = [("a", 0.5), ("p95", 0.95), ("p99", 0.99)];

fn record(name: &str, expr: &str) -> Value {
    json!({"record": name, "expr": expr})
}

/// `rlatencyp95` and its kin, for each level.
fn quantiles(suffix: &str, source: &str, labels: &str, matchers: &str) -> Vec<Value> {
    let mut rules = Vec::new();
    for (letter, operation) in [("r", "read"), ("w", "write")] {
        for (name, rank) in QUANTILES {
            rules.extend(LEVELS.map(|(level, by)| {
                let expr =
                    quantile(&format!("{by}, {labels}"), rank, &format!("{source}_{operation}_latency"), matchers);
                json!({"record": format!("{letter}latency{name}{suffix}"), "expr": expr, "labels": {"by": level}})
            }));
        }
    }
    rules
}

pub fn latencies() -> Vec<Value> {
    quantiles(
        "",
        "storage_proxy_coordinator",
        "scheduling_group_name",
        CLIENTS,
    )
}

pub fn tables() -> Vec<Value> {
    quantiles("ks", "column_family", "ks, cf", "")
}

pub fn cql_usage() -> Vec<Value> {
    let share = |name, part: String, whole: &[&str]| {
        record(name, &format!("{part} / ({} > 0)", total("cluster", whole)))
    };
    let uses = |level| {
        format!(
            "{} > bool 0",
            total(
                "cluster",
                &[&format!(
                    r#"query_processor_queries{{consistency_level="{level}"}}"#
                )]
            )
        )
    };
    vec![
        record(
            "cql:all_shardrate1m",
            &total("cluster, dc, instance, shard", &STATEMENTS),
        ),
        record("cql:all_rate1m", &total(NODE, &STATEMENTS)),
        record(
            "cql:non_system_prepared1m",
            &promql::unprepared("cluster, dc, instance, shard"),
        ),
        record("cql:non_paged_no_system1m", &promql::unpaged(NODE)),
        share(
            "cql:non_prepared",
            promql::unprepared("cluster"),
            &STATEMENTS,
        ),
        share("cql:non_paged", promql::unpaged("cluster"), &["cql_reads"]),
        share(
            "cql:non_token_aware",
            promql::not_token_aware("cluster"),
            &["cql_reads"],
        ),
        share(
            "cql:allow_filtering",
            total("cluster", &["cql_filtered_read_requests"]),
            &["cql_reads"],
        ),
        share(
            "cql:reverse_queries",
            total("cluster", &["cql_reverse_queries"]),
            &["cql_reads"],
        ),
        record("cql:any_queries", &uses("ANY")),
        record("cql:all_queries", &uses("ALL")),
        record("errors:operation_unavailable", &total(NODE, &UNAVAILABLE)),
        record("errors:local_failed", &total(NODE, &LOCAL_ERRORS)),
        record(
            "errors:nodes_total",
            &total(NODE, &[&UNAVAILABLE[..], &LOCAL_ERRORS].concat()),
        ),
    ]
}

pub fn of_manager() -> Vec<Value> {
    let mut rules = Vec::new();
    for task in ["backup", "repair"] {
        let done =
            format!(r#"max by (cluster) (scylla_manager_scheduler_last_success{{type="{task}"}})"#);
        // Manager does not say when a run failed, so the series carries its own last value on.
        let failed = format!("manager:{task}_fail_ts");
        let expr = format!(
            "0 * {} + time() or max by (cluster) ({failed}{{}})",
            manager_runs(task, "ERROR")
        );
        rules.extend([
            record(&format!("manager:{task}_done_ts"), &done),
            record(&failed, &expr),
        ]);
    }
    let bytes = |kind| format!("sum by (cluster) (scylla_manager_backup_files_{kind}_bytes{{}})");
    let handled = ["uploaded", "skipped", "failed"].map(bytes).join(" + ");
    rules.push(record(
        "manager:backup_progress",
        &format!("({handled}) / ({} > 0)", bytes("size")),
    ));
    rules.push(record(
        "manager:repair_progress",
        "max by (cluster) (scylla_manager_repair_progress{}) / 100",
    ));
    rules
}
