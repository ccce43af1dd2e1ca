//! The chart that `helm create` writes, with nginx as its image, behind a real Traefik.

use std::path::PathBuf;

use anyhow::{Context, Result};
use e2e::{
    Traffic, ensure_eq, eventually, run,
    scenarios::scale_to_zero::{ELASTI_SERVICE, Web},
};
use quintet::meta::kinds::{DEPLOYMENT, SERVICE};
use serde_json::{Value, json};

use super::{CHART, TestEnv, with_env};
use crate::api::scale_to_zero::idle;

const CYCLES: u32 = 20;
const NAMESPACE: &str = "stock";

/// Health checks never stop, and are answered by `probeResponse` during sleep. Other requests run
/// from each sleep until the pods have taken over again.
pub async fn stock_charts_lose_no_request_behind_traefik_or_by_cluster_ip() -> Result<()> {
    with_env(NAMESPACE, async |env| {
        let folder = tempfile::tempdir()?;
        let chart = folder.path().join("app");
        run(env.api.command("helm").arg("create").arg(&chart), "").await?;
        env.install(&json!({})).await?;
        deploy_traefik(env).await?;

        let stock = App::install(env, &chart, "stock", "nginx", json!({})).await?;
        let no_probes = json!({"readinessProbe": null, "livenessProbe": null});
        let unprobed = App::install(env, &chart, "unprobed", "late-nginx", no_probes).await?;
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
        tokio::try_join!(stock.cycle(), unprobed.cycle(), upgrade_controller)?;
        env.api
            .kubectl("delete clusterrolebinding traefik")
            .await
            .map(drop)
    })
    .await
}

async fn deploy_traefik(env: &TestEnv) -> Result<()> {
    let arguments = [
        "--providers.kubernetesIngress=true",
        "--entryPoints.web.address=:8000",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
    ];
    let mut container =
        json!({"name": "traefik", "image": "localhost/quintet/traefik:dev", "args": arguments});
    // With no share of a busy machine's CPU, it could take longer than the settle time to act on a slice.
    container["resources"] = json!({"requests": {"cpu": "500m"}});
    let mut traefik = env.web("traefik");
    traefik.pod = json!({"containers": [container], "serviceAccountName": "traefik", "terminationGracePeriodSeconds": 1});
    env.api
        .kubectl(&format!("-n {NAMESPACE} create serviceaccount traefik"))
        .await?;
    let binding = format!(
        "clusterrolebinding traefik --clusterrole=cluster-admin --serviceaccount={NAMESPACE}:traefik"
    );
    env.api.kubectl(&format!("create {binding}")).await?;
    traefik.deploy(&env.api).await
}

/// One release of the chart.
struct App<'a> {
    env: &'a TestEnv,
    chart: PathBuf,
    name: &'static str,
    values: Value,
}

impl<'a> App<'a> {
    async fn install(
        env: &'a TestEnv,
        chart: &std::path::Path,
        name: &'static str,
        image: &str,
        mut values: Value,
    ) -> Result<Self> {
        // The name under which the client reaches Traefik is also the Ingress's host.
        let host = format!("{name}-by-traefik");
        let traefik =
            json!({"selector": {"app": "traefik"}, "ports": [{"port": 80, "targetPort": 8000}]});
        env.api
            .put(
                SERVICE,
                &format!("{NAMESPACE}/{host}"),
                json!({"spec": traefik}),
            )
            .await?;
        values["fullnameOverride"] = name.into();
        values["image"] = json!({"repository": format!("localhost/quintet/{image}"), "tag": "dev"});
        values["podLabels"] = json!({"app": name});
        values["ingress"] = json!({"enabled": true, "hosts": [{"host": host, "paths": [{"path": "/", "pathType": "Prefix"}]}]});
        let app = Self {
            env,
            chart: chart.into(),
            name,
            values,
        };
        app.upgrade("first").await?;
        for url in app.urls("") {
            eventually("it answers", async || {
                env.client(&format!("fetch {url}")).await
            })
            .await?;
        }
        Ok(app)
    }

    /// Another `revision` changes the pod template.
    async fn upgrade(&self, revision: &str) -> Result<()> {
        let mut helm = self.env.api.command("helm");
        helm.args(["upgrade", "--install", self.name])
            .arg(&self.chart)
            .args(["--namespace", NAMESPACE, "--values", "-"]);
        run(
            helm.arg(format!("--set=podAnnotations.revision={revision}")),
            &self.values.to_string(),
        )
        .await
        .map(drop)
    }

    fn urls(&self, path: &str) -> [String; 2] {
        [
            format!("http://{}/{path}", self.name),
            format!("http://{}-by-traefik/{path}", self.name),
        ]
    }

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
