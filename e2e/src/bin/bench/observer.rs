//! On a real node: what the observer needs to watch 100 pods, by its own `/metrics`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::{Node, Traffic, ensure_eq, eventually, scenarios::scale_to_zero::Web, text};
use quintet::meta::kinds::{LEASE, NAMESPACE};
use serde_json::{Value, json};

use crate::{ROUNDS, row::Row};

const PODS: usize = 100;
/// How many of the pods get ten requests a second, each on a new connection.
const BUSY_PODS: usize = 10;
const WINDOW: Duration = Duration::from_mins(1);

pub async fn measure() -> Result<Vec<Row>> {
    let node = Node::connect().await?;
    let api = &node.api;
    node.install("scale-to-zero", &json!({"observer": {"enabled": true}}))
        .await?;
    for number in 0..PODS {
        let mut web = Web::new(&format!("shop/web-{number}"));
        let probe = json!({"httpGet": {"port": "web", "path": "/healthz"}});
        web.container()["readinessProbe"] = probe.clone();
        web.container()["livenessProbe"] = probe;
        web.deploy(api).await?;
    }
    node.run_pod("shop", "client", json!({}), &["standin"])
        .await?;
    api.kubectl("-n shop wait deployments --all --for=condition=Available --timeout=10m")
        .await?;
    api.annotate(NAMESPACE, "shop", "quintet.dev/sleep-after", Some("1h"))
        .await?;

    let observers = api
        .list("/api/v1/namespaces/quintet/pods?labelSelector=app.kubernetes.io/component=observer")
        .await?;
    let observer = text(&observers.first().context("no observer")?["metadata"]["name"]);
    let urls: Vec<String> = (0..BUSY_PODS)
        .map(|number| format!("http://web-{number}/"))
        .collect();
    let traffic = Traffic::steady(api, "shop", &urls)?;
    let until_reported = || {
        eventually(
            "it sees every pod, and only the busy ones in use",
            async || {
                let lease = api.get(LEASE, &format!("quintet/{observer}")).await?;
                let report = text(&lease["metadata"]["annotations"]["quintet.dev/report"]);
                let services = serde_json::from_str::<Value>(report)?["services"].take();
                ensure!(!report.contains("blind"), "{report}");
                ensure_eq!(services.as_object().map(serde_json::Map::len), Some(PODS));
                ensure_eq!(report.matches("\"client\"").count(), BUSY_PODS);
                Ok(())
            },
        )
    };
    until_reported().await?;

    let metric = async |name: &str| -> Result<f64> {
        let metrics = api
            .read(&format!(
                "/api/v1/namespaces/quintet/pods/{observer}:8080/proxy/metrics"
            ))
            .await?;
        let value = metrics.lines().find_map(|line| line.strip_prefix(name));
        Ok(value.context("no such metric")?.trim().parse()?)
    };
    let (mut cpu, mut memory) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let before = metric("process_cpu_seconds_total").await?;
        tokio::time::sleep(WINDOW).await;
        cpu.push(
            (metric("process_cpu_seconds_total").await? - before) / WINDOW.as_secs_f64() * 100.0,
        );
        memory.push(metric("process_resident_memory_bytes").await? / f64::from(1 << 20));
    }
    until_reported().await?;
    traffic.stop().await?;
    Ok(vec![
        Row::new("observer: share of a core for 100 pods", "%", cpu).at_most(1.0),
        Row::new("observer: resident memory for 100 pods", "MiB", memory).at_most(15.0),
    ])
}
