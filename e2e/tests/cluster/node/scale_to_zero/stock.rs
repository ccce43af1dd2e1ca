//! The chart that `helm create` writes, with nginx as its image, behind a real Traefik.

use anyhow::{Context, Result};
use e2e::{
    Traffic, ensure_eq, eventually,
    scenarios::scale_to_zero::{ELASTI_SERVICE, Web},
};
use quintet::meta::kinds::{DEPLOYMENT, SERVICE};
use serde_json::json;

use super::{
    CHART,
    applications::{App, deploy_traefik},
    with_env,
};
use crate::api::scale_to_zero::idle;

const CYCLES: u32 = 20;
const NAMESPACE: &str = "stock";

/// Health checks never stop, and are answered by `probeResponse` during sleep. Other requests run
/// from each sleep until the pods have taken over again.
pub async fn stock_charts_lose_no_request_behind_traefik_or_by_cluster_ip() -> Result<()> {
    with_env(NAMESPACE, async |env| {
        env.install(&json!({})).await?;
        deploy_traefik(env).await?;

        let stock = App::install(env, "stock", "nginx", json!({})).await?;
        let no_probes = json!({"readinessProbe": null, "livenessProbe": null});
        let unprobed = App::install(env, "unprobed", "late-nginx", no_probes).await?;
        let upgrade_controller = async {
            eventually("some cycles are over", async || {
                let events = env.api.until_events(NAMESPACE, "Woke").await?;
                let wakes: u64 = events
                    .iter()
                    .filter_map(|event| event["count"].as_u64())
                    .sum();
                (wakes >= 4).then_some(()).context("they are not")
            })
            .await?;
            env.node
                .upgrade(CHART, &json!({"commonLabels": {"revision": "second"}}))
                .await
        };
        tokio::try_join!(stock.cycle(), unprobed.cycle(), upgrade_controller).map(drop)
    })
    .await
}

impl App<'_> {
    async fn cycle(&self) -> Result<()> {
        let api = &self.env.api;
        let web: Web = self.env.web(self.name);
        let key = web.key.to_string();
        let selector = api.get(SERVICE, &key).await?["spec"]["selector"].take();
        let health_checks = Traffic::steady(api, NAMESPACE, &self.urls("health"))?;
        let mut spec = web.spec(&idle());
        spec["probeResponse"] =
            json!([{"path": {"value": "/health"}, "response": {"status": 200, "body": "asleep"}}]);
        api.put(ELASTI_SERVICE, &key, json!({"spec": spec})).await?;

        let mut sent = 0;
        let mut revision = "first";
        for cycle in 1..=CYCLES {
            if cycle == 6 {
                api.until(SERVICE, &key, "has its pods withheld", |service| {
                    service["spec"]["selector"] != selector
                })
                .await?;
                self.upgrade(revision).await?;
            }
            web.until_asleep(api).await?;
            api.until_reason(ELASTI_SERVICE, &key, "Asleep").await?;
            ensure_eq!(api.get(DEPLOYMENT, &key).await?["spec"]["replicas"], 0);
            if cycle == 12 {
                revision = "second";
                self.upgrade(revision).await?;
            }
            let requests = Traffic::steady(api, NAMESPACE, &self.urls(""))?;
            if cycle >= 15 {
                // A pod with no probe counts as ready for the three seconds before it listens.
                let env = if cycle == 15 {
                    "replicas"
                } else {
                    "readyReplicas"
                };
                api.until(DEPLOYMENT, &key, "is starting", |deployment| {
                    deployment["status"][env] == 1
                })
                .await?;
                self.upgrade(revision).await?;
            }
            api.until(ELASTI_SERVICE, &key, "serves", |object| {
                object["status"]["mode"] == "serve"
            })
            .await?;
            sent += requests
                .stop()
                .await
                .with_context(|| format!("{key}, cycle {cycle}"))?;
        }
        println!(
            "{key}: {sent} requests and {} health checks",
            health_checks.stop().await.context(key.clone())?
        );
        Ok(())
    }
}
