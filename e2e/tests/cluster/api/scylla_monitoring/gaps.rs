//! Missing data must never look healthy. promtool runs every panel and alert over the stand-in exporter's series,
//! some of which end halfway.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use e2e::text;
use regex::Regex;
use serde_json::{Value, json};

use super::{
    Rig, dashboards, exporter, fill_variables, items, monitor_two_clusters, promtool_tests,
    rule_groups,
};

/// Rules are evaluated at 0, 6, 12 and 18 minutes. Series end at 8, so an alert has five minutes to fire.
const END: u32 = 8;
const NOW: u32 = 18;
/// The alerts that fire now, and were not even pending before the series ended.
const NEW_ALERTS: &str =
    r#"(ALERTS{alertstate="firing"} unless on (alertname, severity, cause) ALERTS offset 12m)"#;
const ENDPOINTS: [&str; 3] = ["prometheus", "node-exporter", "manager"];

/// A series of one target, which has `start` at first and grows by `step` a minute.
#[derive(Clone)]
struct Series {
    endpoint: &'static str,
    name: String,
    labels: String,
    start: f64,
    step: f64,
    /// What it has from [`END`] on, in promtool's notation, if it does not just go on.
    ending: Option<String>,
}

impl Series {
    fn input(&self) -> Value {
        let Self {
            name,
            labels,
            start,
            step,
            ..
        } = self;
        let values = match &self.ending {
            Some(ending) => format!("{start}+{step}x{} {ending}", END - 1),
            None => format!("{start}+{step}x{NOW}"),
        };
        json!({"series": format!("{name}{{{labels}}}"), "values": values})
    }
}

/// What the target `endpoint` of the node `node` reports, `up` included.
fn target(endpoint: &'static str, node: &str) -> Result<Vec<Series>> {
    let stack = format!(r#"namespace="db",scylladb_monitoring="main",endpoint="{endpoint}""#);
    let of_node = format!(r#"{stack},cluster="shop",dc="east",instance="{node}",pod="{node}""#);
    let (address, common) = match endpoint {
        "prometheus" => ("http://node:9180", of_node),
        "node-exporter" => ("http://node:9100", of_node),
        _ => ("http://scylla-manager.scylla-manager.svc:5090", stack),
    };
    let address = address.parse()?;
    let [first, second] = [0, 60_000].map(|millis| exporter::page(&address, millis));
    let mut all = vec![Series {
        endpoint,
        name: "up".into(),
        labels: common.clone(),
        start: 1.0,
        step: 0.0,
        ending: None,
    }];
    for (line, later) in first.lines().zip(second.lines()) {
        let (name, rest) = line.split_once('{').unwrap_or_default();
        let (labels, start) = rest.split_once("} ").unwrap_or_default();
        let start: f64 = start.parse()?;
        let later: f64 = later.rsplit(' ').next().unwrap_or_default().parse()?;
        let labels = format!("{common},{labels}").trim_end_matches(',').into();
        all.push(Series {
            endpoint,
            name: name.into(),
            labels,
            start,
            step: later - start,
            ending: None,
        });
    }
    Ok(all)
}

fn one_node() -> Result<Vec<Series>> {
    Ok(ENDPOINTS
        .iter()
        .map(|endpoint| target(endpoint, "a"))
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// `all`, of which those that `ends` picks go stale. With `is_still_a_target`, their `up` turns 0 instead.
fn ending(all: &[Series], is_still_a_target: bool, ends: impl Fn(&Series) -> bool) -> Vec<Series> {
    let mut all = all.to_vec();
    for series in all.iter_mut().filter(|series| ends(series)) {
        let is_down = series.name == "up" && is_still_a_target;
        series.ending = Some(if is_down {
            format!("0x{NOW}")
        } else {
            "stale".into()
        });
    }
    all
}

/// A test in which each of `empty` must have no result at the end.
fn test(name: &str, series: &[Series], empty: impl IntoIterator<Item = String>) -> Value {
    let check = |expr| json!({"expr": expr, "eval_time": format!("{NOW}m"), "exp_samples": []});
    json!({
        "name": name, "interval": "1m", "input_series": series.iter().map(Series::input).collect::<Vec<_>>(),
        "promql_expr_test": empty.into_iter().map(check).collect::<Vec<_>>(),
    })
}

struct Stack {
    /// Each query, grouped by datacenter, with the title of its panel.
    panels: Vec<(String, String)>,
    rules: Value,
}

impl Stack {
    async fn build() -> Result<Self> {
        let rig = Rig::start(json!({})).await?;
        monitor_two_clusters(&rig).await?;
        rig.build(json!({"prometheus": {"scrapeInterval": "1m", "manager": {}}}))
            .await?;
        let mut panels = Vec::new();
        for panel in dashboards(&rig.api)
            .await?
            .iter()
            .flat_map(|dashboard| items(&dashboard["panels"]))
        {
            let title = text(&panel["title"]);
            for query in items(&panel["targets"]) {
                ensure!(
                    query["interval"] == "60s",
                    "Grafana would take the rates of {title} over too few scrapes"
                );
                ensure!(
                    panel["type"] != "stat" || query["instant"] == true,
                    "{title} would show its last value"
                );
                panels.push((
                    title.into(),
                    fill_variables(text(&query["expr"]), "4m", "shop", "dc"),
                ));
            }
        }
        Ok(Self {
            panels,
            rules: rule_groups(&rig.api).await?,
        })
    }

    fn queries(&self) -> impl Iterator<Item = &String> {
        self.panels.iter().map(|(_, query)| query)
    }

    /// The sum of the lines of the panels with this title.
    fn panel(&self, title: &str) -> String {
        let lines = self.panels.iter().filter(|panel| panel.0 == title).zip(0..);
        let lines = lines.map(|((_, query), line)| {
            format!(r#"label_replace({query}, "line", "{line}", "", "")"#)
        });
        format!("sum({})", lines.collect::<Vec<_>>().join(" or "))
    }

    fn alerts(&self) -> impl Iterator<Item = &Value> {
        let rules = items(&self.rules["groups"]).flat_map(|group| items(&group["rules"]));
        rules.filter(|rule| rule["alert"].is_string())
    }

    /// Each metric that a panel or an alert reads ends alone, while its target stays up.
    fn lost_metrics(&self, all: &[Series]) -> Result<Vec<Value>> {
        let selector = Regex::new(r"\b((?:scylla|node)_\w+)\{")?;
        let metrics = |query: &str| -> BTreeSet<String> {
            selector
                .captures_iter(query)
                .map(|captures| captures[1].into())
                .collect()
        };
        let of_alerts: BTreeSet<String> = self
            .alerts()
            .flat_map(|alert| metrics(text(&alert["expr"])))
            .collect();
        let of_panels: BTreeSet<String> = self.queries().flat_map(|query| metrics(query)).collect();
        let mut tests = Vec::new();
        for metric in of_alerts.union(&of_panels) {
            ensure!(
                all.iter().any(|series| series.name == *metric),
                "nothing exports {metric}"
            );
            let readers = self
                .queries()
                .filter(|query| query.contains(&format!("{metric}{{")));
            let mut empty: Vec<String> = readers
                .map(|query| format!("({query}) unless on () {NEW_ALERTS}"))
                .collect();
            if of_alerts.contains(metric) {
                empty.push(format!("absent({NEW_ALERTS})"));
            }
            tests.push(test(
                metric,
                &ending(all, true, |series| series.name == *metric),
                empty,
            ));
        }
        Ok(tests)
    }

    /// Each target stops answering, and each is no longer found. Then all are gone, and none ever was there.
    fn lost_targets(&self, all: &[Series]) -> Vec<Value> {
        let mut tests = Vec::new();
        for (endpoint, is_still_a_target) in ENDPOINTS
            .into_iter()
            .flat_map(|endpoint| [(endpoint, true), (endpoint, false)])
        {
            let is_its = |series: &Series| series.endpoint == endpoint;
            let names: BTreeSet<_> = all
                .iter()
                .filter(|series| is_its(series) && series.name != "up")
                .map(|series| &series.name)
                .collect();
            let readers = self.queries().filter(|query| {
                names
                    .iter()
                    .any(|name| query.contains(&format!("{name}{{")))
            });
            // It counts the targets that are down.
            let gaps = readers
                .filter(|query| !query.starts_with("count(up{"))
                .cloned();
            let series = ending(all, is_still_a_target, is_its);
            tests.push(test(
                endpoint,
                &series,
                gaps.chain([format!("absent({NEW_ALERTS})")]),
            ));
        }
        for series in [ending(all, false, |_| true), Vec::new()] {
            let gap = |query: &String| {
                if query.contains("ALERTS") {
                    format!("({query}) == 0")
                } else {
                    query.clone()
                }
            };
            let alert = r#"absent(ALERTS{alertstate="firing",severity="error"})"#.into();
            tests.push(test(
                "everything",
                &series,
                self.queries().map(gap).chain([alert]),
            ));
        }
        tests
    }

    /// A disk is 95% full when its exporter dies or is no longer found, beside one that is not.
    fn full_disk(&self, is_still_a_target: bool) -> Result<Value> {
        let mut full = target("node-exporter", "b")?;
        for series in full
            .iter_mut()
            .filter(|series| series.name == "node_filesystem_avail_bytes")
        {
            series.start = 0.2;
        }
        let series = [
            one_node()?,
            target("prometheus", "b")?,
            ending(&full, is_still_a_target, |_| true),
        ]
        .concat();
        let still_fires = r#"absent(ALERTS{alertname="DiskFull",alertstate="firing",severity="critical",pod="b"})"#;
        Ok(test(
            "a full disk",
            &series,
            [self.panel("Data volume used"), still_fires.into()],
        ))
    }

    /// One node of two is no longer found. That is news, unless it had left the ring.
    fn lost_pod() -> Result<Vec<Value>> {
        let mut tests = Vec::new();
        for (mode, wrong) in [
            (3.0, format!("absent({NEW_ALERTS})")),
            (5.0, NEW_ALERTS.into()),
        ] {
            let mut gone = target("prometheus", "b")?;
            for series in gone
                .iter_mut()
                .filter(|series| series.name == "scylla_node_operation_mode")
            {
                series.start = mode;
            }
            let series = [
                one_node()?,
                target("node-exporter", "b")?,
                ending(&gone, false, |_| true),
            ]
            .concat();
            tests.push(test("a lost pod", &series, [wrong]));
        }
        Ok(tests)
    }

    /// A pod and a metric go, and are still missed when their series are long forgotten.
    fn long_loss(all: &[Series]) -> Result<Value> {
        let named = |name| {
            all.iter()
                .filter(move |series| series.name == name && series.endpoint == "prometheus")
        };
        let staying = named("up")
            .chain(named("scylla_transport_requests_served"))
            .cloned();
        let mut series: Vec<Series> = staying
            .map(|series| Series {
                ending: Some("1x440".into()),
                ..series
            })
            .collect();
        let going: Vec<Series> = named("scylla_reactor_aio_errors")
            .chain(&target("prometheus", "b")?[..1])
            .cloned()
            .collect();
        series.extend(ending(&going, false, |_| true));
        let alerts = [
            r#"alertname="TargetLost""#,
            r#"metric="scylla_reactor_aio_errors""#,
        ];
        let mut test = test(
            "a long loss",
            &series,
            alerts.map(|labels| format!(r#"absent(ALERTS{{{labels},alertstate="firing"}})"#)),
        );
        for check in test["promql_expr_test"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            check["eval_time"] = "7h".into();
        }
        Ok(test)
    }

    /// A node leaves the ring, and another is lost.
    fn second_loss() -> Result<Value> {
        let mut series = one_node()?;
        for peers in series
            .iter_mut()
            .filter(|series| series.name == "scylla_gossip_live")
        {
            peers.start = 2.0;
            peers.ending = Some(format!("1x{NOW}"));
        }
        for down in series
            .iter_mut()
            .filter(|series| series.name == "scylla_gossip_unreachable")
        {
            down.start = 0.0;
        }
        for node in ["b", "c"] {
            series.extend(ending(&target("prometheus", node)?, false, |_| true));
        }
        Ok(test(
            "a second loss",
            &series,
            [r#"absent(ALERTS{alertname="TargetLost",pod="c"})"#.into()],
        ))
    }

    /// A metric goes with a restart, a counter appears with its whole count, and Manager stops.
    fn after_changes(&self, all: &[Series]) -> Vec<Value> {
        let mut restarted = ending(all, true, |series| {
            series.name == "scylla_reactor_aio_errors"
        });
        for beat in restarted
            .iter_mut()
            .filter(|series| series.name == "scylla_gossip_heart_beat")
        {
            beat.ending = Some(format!("0+1x{NOW}"));
        }
        let mut burst = ending(all, true, |series| series.name.ends_with("_timeouts"));
        for timeouts in burst
            .iter_mut()
            .filter(|series| series.name.ends_with("cas_write_timeouts"))
        {
            timeouts.ending = Some(format!("stale _x{} 6000x2", NOW - END - 3));
        }
        let alerts = format!(
            r#"{} < count(ALERTS{{alertstate="firing"}})"#,
            self.panel("Alerts firing")
        );
        vec![
            test(
                "a restart",
                &restarted,
                [r#"absent(ALERTS{metric="scylla_reactor_aio_errors"})"#.into()],
            ),
            test(
                "a first burst",
                &burst,
                [format!("absent({} >= 25)", self.panel("Timeouts"))],
            ),
            test(
                "an alert of no cluster",
                &ending(all, true, |series| series.endpoint == "manager"),
                [alerts],
            ),
        ]
    }

    /// Trouble that only one metric shows.
    fn lone_signs(&self, all: &[Series]) -> Vec<Value> {
        let mut tests = Vec::new();
        for (title, kind) in [
            ("Timeouts", "_timeouts"),
            ("Failed requests", "_unavailable"),
        ] {
            for operation in ["cas_read", "cas_write"] {
                let others = ["_timeouts", "_unavailable", "_errors_local_node"];
                let is_another =
                    |series: &Series| others.iter().any(|other| series.name.ends_with(other));
                let mut series = all.to_vec();
                series.retain(|series| {
                    series.name.ends_with(&format!("{operation}{kind}")) || !is_another(series)
                });
                tests.push(test(
                    operation,
                    &series,
                    [format!("absent({} > 0)", self.panel(title))],
                ));
            }
        }
        let mut series = all.to_vec();
        for check in series
            .iter_mut()
            .filter(|series| series.name == "scylla_manager_healthcheck_rest_status")
        {
            check.start = -1.0;
        }
        tests.push(test(
            "an agent is down",
            &series,
            [format!("absent({} == 1)", self.panel("Agents down"))],
        ));
        tests
    }
}

pub async fn promtool_sees_a_gap_or_an_alert_for_whatever_goes_missing() -> Result<()> {
    let stack = Stack::build().await?;
    let all = one_node()?;
    // The others would pass if nothing had data, or if alerts began by themselves.
    let has_data = stack.queries().map(|query| format!("absent({query})"));
    let control = test("nothing ends", &all, has_data.chain([NEW_ALERTS.into()]));
    let tests = [
        vec![
            control,
            stack.full_disk(true)?,
            stack.full_disk(false)?,
            Stack::second_loss()?,
            Stack::long_loss(&all)?,
        ],
        stack.after_changes(&all),
        stack.lost_metrics(&all)?,
        stack.lost_targets(&all),
        Stack::lost_pod()?,
        stack.lone_signs(&all),
    ];
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("rules.yml"), stack.rules.to_string())?;
    let file =
        json!({"rule_files": ["rules.yml"], "evaluation_interval": "6m", "tests": tests.concat()});
    std::fs::write(folder.path().join("tests.yml"), file.to_string())?;
    promtool_tests(folder.path(), &["tests.yml".into()]).await
}
