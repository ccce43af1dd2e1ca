//! The alerts and the dashboard about each controller itself.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use e2e::{scenarios::Chart, text};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{everything, of_kind, render};

/// An alert, and its series: each with promtool's values for when it should fire, and for when it should not.
const CASES: [(&str, &[[&str; 3]]); 19] = [
    (
        "QuintetControllerDown",
        &[[r#"up{component="controller"}"#, "0+0", "1+0"]],
    ),
    (
        "QuintetNoLeader",
        &[[STANDBY, "0+0", "0+0"], [LEADER, "0+0", "1+0"]],
    ),
    (
        "QuintetApiCallsFailing",
        &[
            [
                r#"rest_client_requests_total{code="<error>"}"#,
                "0+60",
                "0+1",
            ],
            [r#"rest_client_requests_total{code="404"}"#, "0+60", "0+60"],
        ],
    ),
    (
        "QuintetPassesFailing",
        &[["controller_runtime_reconcile_errors_total{}", "0+1", "5+0"]],
    ),
    (
        "QuintetPassPanicked",
        &[["controller_runtime_reconcile_panics_total{}", "0+1", "0+0"]],
    ),
    (
        "QuintetFallingBehind",
        &[
            [STANDBY, "0+0", "0+0"],
            [LEADER, "1+0", "1+0"],
            [
                r#"workqueue_depth{instance="leader",priority="0"}"#,
                "50+0",
                "0+0",
            ],
            [
                r#"workqueue_depth{instance="leader",priority="-100"}"#,
                "0+0",
                "900+0",
            ],
            [
                r#"workqueue_depth{instance="standby",priority="0"}"#,
                "0+0",
                "900+0",
            ],
        ],
    ),
    (
        "QuintetResolverDown",
        &[[r#"up{component="resolver"}"#, "0+0", "1+0"]],
    ),
    (
        "QuintetHeldRequestsRefused",
        &[
            [
                r#"elasti_resolver_incoming_requests_count{error="timeout"}"#,
                "0+1",
                "3+0",
            ],
            [
                r#"elasti_resolver_incoming_requests_count{error="client left"}"#,
                "0+0",
                "0+9",
            ],
        ],
    ),
    (
        "QuintetSplitStalled",
        &[["quintet_split_stalled{}", "1+0", "0+0"]],
    ),
    (
        "QuintetSplitShortOfReplicas",
        &[
            ["quintet_split_available_replicas{}", "2+0", "4+0"],
            ["quintet_split_desired_replicas{}", "3+0", "3+0"],
        ],
    ),
    (
        "QuintetSplitBlocked",
        &[["quintet_split_blocked{}", "1+0", "0+0"]],
    ),
    (
        "QuintetSplitMetricsMissing",
        &[["quintet_split_missing_metrics{}", "1+0", "0+0"]],
    ),
    (
        "QuintetMemberNotReady",
        &[["quintet_member_ready{}", "0+0", "1+0"]],
    ),
    (
        "QuintetMemberLacksRights",
        &[["quintet_member_permitted{}", "0+0", "1+0"]],
    ),
    (
        "QuintetMemberCredentialExpiring",
        &[["quintet_member_credential_valid{}", "0+0", "1+0"]],
    ),
    (
        "QuintetCallerSilent",
        &[["virtualservice_caller_silent{}", "1+0", "0+0"]],
    ),
    (
        "QuintetSidecarStale",
        &[["virtualservice_caller_stale{}", "1+0", "0+0"]],
    ),
    (
        "QuintetPoolUnavailable",
        &[["cstor_replica_pool_available{}", "0+0", "1+0"]],
    ),
    (
        "QuintetReplicaNotHealthy",
        &[
            [r#"cstor_replica_phase{phase="Degraded"}"#, "1+0", "0+0"],
            [r#"cstor_replica_phase{phase="Healthy"}"#, "0+0", "1+0"],
        ],
    ),
];
const LEADER: &str = r#"leader_election_master_status{instance="leader"}"#;
const STANDBY: &str = r#"leader_election_master_status{instance="standby"}"#;

struct Monitoring {
    /// The label that the ServiceMonitor gives every series.
    job: String,
    alerts: Vec<Value>,
    panel_queries: Vec<String>,
}

impl Monitoring {
    async fn of(chart: Chart) -> Result<Self> {
        let objects = render(chart, &everything(chart)?).await?;
        let one = |kind| {
            of_kind(&objects, kind)
                .next()
                .with_context(|| format!("there is no {kind}"))
        };
        let file = one("ConfigMap")?["data"]
            .as_object()
            .and_then(|data| data.values().next())
            .context("no file")?;
        let dashboard: Value = serde_json::from_str(text(file))?;
        let mut panels: Vec<Value> = serde_json::from_value(dashboard["panels"].clone())?;
        ensure_side_by_side(&panels)?;
        panels.retain(|panel| panel["type"] != "row");
        ensure!(
            panels
                .iter()
                .all(|panel| panel["targets"][0]["interval"].is_string()),
            "a rate may span too few scrapes"
        );
        Ok(Self {
            job: text(
                &one("ServiceMonitor")?["spec"]["endpoints"][0]["relabelings"][1]["replacement"],
            )
            .into(),
            alerts: serde_json::from_value(
                one("PrometheusRule")?["spec"]["groups"][0]["rules"].clone(),
            )?,
            panel_queries: panels
                .iter()
                .map(|panel| text(&panel["targets"][0]["expr"]).into())
                .collect(),
        })
    }
}

/// Each panel or heading starts where the last ends, or else at the left of the next line.
fn ensure_side_by_side(panels: &[Value]) -> Result<()> {
    let (mut left, mut top) = (0, 0);
    for panel in panels {
        let [x, y, width, height] =
            ["x", "y", "w", "h"].map(|key| panel["gridPos"][key].as_u64().unwrap_or_default());
        ensure!((x, y) == (left, top), "{} is at {x}, {y}", panel["title"]);
        left = (left + width) % 24;
        top += if left == 0 { height } else { 0 };
    }
    Ok(())
}

/// Less `up`, which is Prometheus' own.
pub async fn metrics_queried_by(chart: Chart) -> Result<BTreeSet<String>> {
    let Monitoring {
        alerts,
        panel_queries,
        ..
    } = Monitoring::of(chart).await?;
    let queries = alerts
        .iter()
        .map(|alert| text(&alert["expr"]))
        .chain(panel_queries.iter().map(String::as_str));
    let selectors = queries.flat_map(|query| query.rsplit("{job=").skip(1));
    let names = selectors
        .filter_map(|before| before.rsplit(['(', ' ']).next())
        .filter(|name| *name != "up");
    Ok(names.map(Into::into).collect())
}

pub async fn promtool_sees_each_alert_of_a_stack_fire_and_stay_quiet() -> Result<()> {
    for chart in Chart::ALL {
        let Monitoring {
            job,
            alerts,
            panel_queries,
        } = Monitoring::of(chart).await?;
        let mut tests = Vec::new();
        for name in alerts.iter().map(|alert| text(&alert["alert"])) {
            let (_, series) = CASES
                .iter()
                .find(|case| case.0 == name)
                .with_context(|| format!("{name} has no case"))?;
            let input = |job: &str, course: usize| {
                let one = |row: &[&str; 3]| json!({"series": of_job(row[0], job), "values": format!("{}x70", row[course])});
                series.iter().map(one).collect::<Vec<_>>()
            };
            // Another release always does the opposite.
            for (ours, theirs, expected) in [
                (1, 2, json!([{"labels": "{}", "value": 1}])),
                (2, 1, json!([])),
            ] {
                let expr = format!(r#"group(ALERTS{{alertname="{name}",alertstate="firing"}})"#);
                tests.push(json!({
                    "name": name, "interval": "1m", "input_series": ([input(&job, ours), input("other", theirs)].concat()),
                    "promql_expr_test": [{"expr": expr, "eval_time": "70m", "exp_samples": expected}],
                }));
            }
        }
        tests.push(without_series(&job, &panel_queries));
        // As rules, the dashboard's queries are parsed and evaluated too.
        let panels = panel_queries.iter().enumerate();
        let panels = panels
            .map(|(at, query)| json!({"record": format!("panel{at}"), "expr": query.replace("$__rate_interval", "5m")}));
        let rules =
            json!({"groups": [{"name": "all", "rules": panels.chain(alerts).collect::<Vec<_>>()}]});
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("rules"), rules.to_string())?;
        std::fs::write(
            folder.path().join("tests"),
            json!({"rule_files": ["rules"], "tests": tests}).to_string(),
        )?;
        let output = Command::new("promtool")
            .args(["test", "rules", "tests"])
            .current_dir(&folder)
            .output()
            .await?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&[output.stderr, output.stdout].concat())
        );
    }
    Ok(())
}

/// The series of every case end. Each panel must then show a gap, and an alert fire.
fn without_series(job: &str, panel_queries: &[String]) -> Value {
    let selectors: BTreeSet<&str> = CASES
        .iter()
        .flat_map(|case| case.1)
        .map(|series| series[0])
        .collect();
    let input = selectors
        .iter()
        .map(|selector| json!({"series": of_job(selector, job), "values": "1x9 stale"}));
    let gaps = panel_queries
        .iter()
        .map(|query| query.replace("$__rate_interval", "5m"));
    let alert = r#"absent(ALERTS{alertstate="firing",severity="critical"})"#.to_owned();
    let checks = gaps
        .chain([alert])
        .map(|expr| json!({"expr": expr, "eval_time": "20m", "exp_samples": []}));
    json!({"interval": "1m", "input_series": input.collect::<Vec<_>>(), "promql_expr_test": checks.collect::<Vec<_>>()})
}

fn of_job(selector: &str, job: &str) -> String {
    selector
        .replace('{', &format!("{{job={job:?},"))
        .replace(",}", "}")
}
