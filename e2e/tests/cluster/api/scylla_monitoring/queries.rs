//! The dashboards and rules, against a real Prometheus that finds and scrapes the stand-in exporter.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use e2e::{
    Api, Daemon, ensure_eq, eventually, loopback,
    scenarios::scylla_monitoring::{MAIN, children},
    text,
};
use quintet::meta::kinds::{ENDPOINTS, POD, SERVICE};
use serde_json::{Value, json};

use super::{Rig, SERVICE_MONITOR, exporter};

/// Cluster, datacenter and address.
const NODES: [(&str, &str, &str); 3] = [
    ("shop", "east", "192.0.2.1"),
    ("shop", "west", "192.0.2.2"),
    ("fresh", "east", "198.51.100.1"),
];

/// Builds a stack over two clusters, whose Services are as scylla-operator makes them.
pub async fn monitor_two_clusters(rig: &Rig) -> Result<()> {
    let api = &rig.api;
    // The node exporter is scraped on 9100, whatever the Service says.
    let ports = json!([{"name": "prometheus", "port": 9180}, {"name": "node-exporter", "port": 1}, {"name": "alternator", "port": 8000}]);
    for (cluster, dc, ip) in NODES {
        let name = format!("{cluster}-{dc}");
        let pod = json!({"metadata": {"labels": {"scylla/datacenter": dc}}, "spec": e2e::Node::pod_spec(&[])});
        api.put(POD, &format!("db/{name}"), pod).await?;
        api.patch_status(
            POD,
            &format!("db/{name}"),
            json!({"podIP": ip, "phase": "Running"}),
        )
        .await?;
        for kind in ["member", "identity"] {
            let labels = json!({
                "app.kubernetes.io/name": "scylla", "scylla/cluster": cluster,
                "scylla-operator.scylladb.com/scylla-service-type": kind,
            });
            let key = format!("db/{name}-{kind}");
            let target = json!({"kind": "Pod", "namespace": "db", "name": name});
            api.put(
                SERVICE,
                &key,
                json!({"metadata": {"labels": labels}, "spec": {"ports": ports}}),
            )
            .await?;
            api.put(
                ENDPOINTS,
                &key,
                json!({"subsets": [{"addresses": [{"ip": ip, "targetRef": target}], "ports": ports}]}),
            )
            .await?;
        }
    }
    rig.build(json!({"prometheus": {"scrapeInterval": "1s", "manager": {}}}))
        .await?;
    rig.until_condition("ServicesMatched", "AsExpected", "matches 6")
        .await
        .map(drop)
}

pub async fn dashboards(api: &Api) -> Result<Vec<Value>> {
    let mut dashboards = Vec::new();
    for child in children(api, MAIN)
        .await?
        .iter()
        .filter(|child| text(&child["metadata"]["name"]).contains("-dashboards-"))
    {
        for file in child["data"].as_object().context("no data")?.values() {
            dashboards.push(serde_json::from_str(text(file))?);
        }
    }
    ensure_eq!(dashboards.len(), 8);
    Ok(dashboards)
}

pub async fn rule_groups(api: &Api) -> Result<Value> {
    let rules = api
        .list("/apis/monitoring.coreos.com/v1/namespaces/db/prometheusrules")
        .await?;
    Ok(
        json!({"groups": rules.iter().flat_map(|rule| items(&rule["spec"]["groups"])).collect::<Vec<_>>()}),
    )
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub async fn every_query_has_data() -> Result<()> {
    let rig = Rig::start(json!({})).await?;
    monitor_two_clusters(&rig).await?;
    let monitor = rig.api.get(SERVICE_MONITOR, "db/main-scylladb").await?;
    let jobs = items(&monitor["spec"]["endpoints"])
        .zip(0..)
        .map(|(endpoint, number)| scrape_job(endpoint, number));
    check_queries(&rig, jobs.collect(), &rule_groups(&rig.api).await?).await
}

/// Stands in for Prometheus Operator, which puts its own relabelling ahead of the ServiceMonitor's.
fn scrape_job(endpoint: &Value, number: u32) -> Value {
    let copy = |from: &str, to: &str| json!({"source_labels": [format!("__meta_kubernetes_{from}")], "target_label": to});
    let theirs = [
        json!({"action": "keep", "source_labels": ["__meta_kubernetes_endpoint_port_name"], "regex": endpoint["port"]}),
        copy("namespace", "namespace"),
        copy("service_name", "service"),
        copy("pod_name", "pod"),
        copy("service_label_scylla_cluster", "job"),
        json!({"target_label": "endpoint", "replacement": endpoint["port"]}),
    ];
    let translated = |rules: &Value| {
        let text = rules
            .to_string()
            .replace("sourceLabels", "source_labels")
            .replace("targetLabel", "target_label");
        serde_json::from_str::<Vec<Value>>(&text).unwrap_or_default()
    };
    json!({
        "job_name": format!("job-{number}"), "scrape_interval": endpoint["interval"],
        "kubernetes_sd_configs": [{"role": "endpoints", "namespaces": {"names": ["db"]}}],
        "relabel_configs": ([theirs.into(), translated(&endpoint["relabelings"])].concat()),
        "metric_relabel_configs": translated(&endpoint["metricRelabelings"]),
    })
}

/// Runs a Prometheus with these scrape jobs and rules, under the stack's own ServiceAccount.
pub async fn check_queries(rig: &Rig, mut jobs: Vec<Value>, rules: &Value) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (proxy, _exporter) = exporter::start().await?;
    for job in &mut jobs {
        job["proxy_url"] = format!("http://{proxy}").into();
        job["kubernetes_sd_configs"][0]["kubeconfig_file"] =
            json!(folder.path().join("kubeconfig"));
    }
    let token = rig
        .api
        .kubectl("-n db create token main-prometheus")
        .await?;
    let config = json!({"global": {"evaluation_interval": "2s"}, "rule_files": ["rules.yml"], "scrape_configs": jobs});
    for (name, content) in [
        (
            "kubeconfig",
            rig.plane.kubeconfig(rig.plane.address, token.trim()),
        ),
        ("rules.yml", rules.to_string()),
        ("prometheus.yml", config.to_string()),
    ] {
        std::fs::write(folder.path().join(name), content)?;
    }
    let server = Prometheus(format!("{}:29090", loopback()));
    let mut command = Command::new("prometheus");
    let process = Daemon::start(
        command
            .args(["--web.listen-address", &server.0])
            .env("SHARD", "0")
            .current_dir(&folder),
    )?;
    let scraped = async || {
        ensure_eq!(
            server
                .values("count(count_over_time(up[1m]) > 3 and up == 1)")
                .await?,
            [7.0]
        );
        Ok(())
    };
    eventually(
        "each node is scraped on two ports, and Manager once",
        scraped,
    )
    .await
    .with_context(|| process.log_tail())?;
    for (query, count) in [
        (
            r#"up{job="shop",cluster="shop",dc="west",instance="192.0.2.2",scylladb_monitoring="main"}"#,
            1,
        ),
        (r#"up{job="node_exporter",cluster="shop"}"#, 2),
        (
            r#"scylla_scylladb_current_version{svr="2026.1.2",CPU="cpu",Errors="errors"}"#,
            3,
        ),
    ] {
        ensure_eq!((query, server.values(query).await?.len()), (query, count));
    }
    let evaluated = async || {
        server
            .values("cql:all_rate1m")
            .await?
            .pop()
            .context("nothing is recorded")
    };
    eventually("the rules are evaluated", evaluated).await?;
    for dashboard in dashboards(&rig.api).await? {
        server
            .check_dashboard(&dashboard)
            .await
            .with_context(|| dashboard["title"].to_string())?;
    }
    // A fallback would hide a misspelt name.
    let names = regex::Regex::new(r"\b((?:scylla|node)_\w+?)(?:_bucket|_count)?\{")?;
    for rule in items(&rules["groups"]).flat_map(|group| items(&group["rules"])) {
        for name in names.captures_iter(text(&rule["expr"])) {
            ensure!(
                exporter::names().any(|known| *known == name[1]),
                "nothing exports {}",
                &name[1]
            );
        }
        if let Some(record) = rule["record"].as_str() {
            let recorded = async || {
                server
                    .values(record)
                    .await?
                    .pop()
                    .context("it has no series")
            };
            eventually(&format!("{record} is recorded"), recorded).await?;
        }
    }
    let (_, health) = e2e::fetch(&format!("http://{}/api/v1/rules", server.0)).await?;
    ensure!(!health.contains("lastError"), "a rule fails: {health}");
    Ok(())
}

/// A dashboard's `query` as Grafana would send it, for all nodes of `cluster`.
pub fn fill_variables(query: &str, window: &str, cluster: &str, by: &str) -> String {
    let values = [
        ("$__rate_interval", window),
        ("$namespace", "db|elsewhere"),
        ("$cluster", cluster),
        ("$dc", ".*"),
        ("$node", ".*"),
        ("$by", by),
    ];
    values
        .into_iter()
        .fold(query.to_owned(), |query, (name, value)| {
            query.replace(name, value)
        })
}

struct Prometheus(String);

impl Prometheus {
    async fn values(&self, query: &str) -> Result<Vec<f64>> {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let (status, answer) =
            e2e::fetch(&format!("http://{}/api/v1/query?query={query}", self.0)).await?;
        ensure!(status == 200, "{answer}");
        let answer: Value = serde_json::from_str(&answer)?;
        items(&answer["data"]["result"])
            .map(|series| Ok(text(&series["value"][1]).parse()?))
            .collect()
    }

    /// On the busy cluster each query must find more than its fallback, and on the fresh one only what has no
    /// value without requests may be empty.
    async fn check_dashboard(&self, dashboard: &Value) -> Result<()> {
        const RIGHTLY_ZERO: [&str; 4] = [
            "Unreachable",
            "Databases down",
            "Agents down",
            "Alerts firing",
        ];
        const NEED_REQUESTS: [&str; 4] = [
            "_latency_bucket",
            "_latency_summary",
            "family_read_",
            "family_write_",
        ];
        let fill = |query: &str, cluster: &str, by: &str| fill_variables(query, "20s", cluster, by);
        let mut groupings = vec![String::new()];
        for variable in items(&dashboard["templating"]["list"]) {
            let query = text(&variable["query"]);
            if let Some((series, label)) = query
                .strip_prefix("label_values(")
                .and_then(|arguments| arguments.strip_suffix(')')?.rsplit_once(", "))
            {
                let query = fill(
                    &format!("count by ({label}) ({series}) unless on ({label}) vector(0)"),
                    "shop",
                    "",
                );
                ensure!(
                    !self.values(&query).await?.is_empty(),
                    "{query} offers no choice"
                );
            } else if variable["name"] == "by" {
                groupings = query
                    .replace(r"\,", "+")
                    .split(',')
                    .map(|by| by.replace('+', ","))
                    .collect();
            }
        }
        for panel in items(&dashboard["panels"]) {
            for (target, by) in items(&panel["targets"])
                .flat_map(|target| groupings.iter().map(move |by| (target, by)))
            {
                let [busy, fresh] =
                    ["shop", "fresh"].map(|cluster| fill(text(&target["expr"]), cluster, by));
                let may_be_zero = RIGHTLY_ZERO.contains(&text(&panel["title"]));
                let values = self.values(&busy).await?;
                ensure!(
                    values.iter().any(|&value| value > 0.0 || may_be_zero),
                    "{busy} gives {values:?}"
                );
                let values = self.values(&fresh).await?;
                let needs_requests = NEED_REQUESTS.iter().any(|metric| fresh.contains(metric));
                ensure!(!values.is_empty() || needs_requests, "{fresh} is empty");
                ensure!(
                    values.iter().all(|value| value.is_finite()),
                    "{fresh} gives {values:?}"
                );
            }
        }
        Ok(())
    }
}
