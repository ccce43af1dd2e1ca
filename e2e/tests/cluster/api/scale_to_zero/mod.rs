//! The controller, a resolver and a Prometheus as processes. No pod runs at this level, so requests
//! are held but never answered; `scale_to_zero_on_node` covers the rest.

mod bad_input;
mod lifecycle;
mod network_policy;
mod owners;
mod reach;
mod takeover;
mod targets;

use anyhow::Result;
pub use bad_input::*;
pub use e2e::beside::{publish_resolvers, start_prometheus, start_resolver};
use e2e::{
    Api, ControlPlane, Daemon, Release, Replica, ensure_eq, fetch,
    proxy::{Proxy, Tap},
    scenarios::scale_to_zero::Web,
};
pub use lifecycle::*;
pub use network_policy::*;
pub use owners::*;
use quintet::meta::{Kind, kinds::ENDPOINT_SLICE};
pub use reach::*;
use serde_json::{Value, json};
pub use takeover::*;
pub use targets::*;
use tempfile::TempDir;

pub const SCALED_OBJECT: Kind = Kind::new("keda.sh/v1alpha1", "ScaledObject", "scaledobjects");
pub const PAUSED: &str = "autoscaling.keda.sh/paused";
pub const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";

/// A trigger that is idle below 1.
pub fn query(text: &str) -> Value {
    json!({"type": "prometheus", "metadata": {"query": text, "threshold": 1}})
}

pub fn idle() -> Value {
    query("vector(0)")
}

pub struct Rig {
    pub controller: Replica,
    pub resolver: Replica,
    release: Release,
    plane: ControlPlane,
    pub api: Api,
    _prometheus: (Daemon, TempDir),
}

impl Rig {
    pub async fn start(values: Value) -> Result<Self> {
        Self::start_on(ControlPlane::with_crds_for("scale-to-zero").await?, values).await
    }

    async fn start_on(plane: ControlPlane, mut values: Value) -> Result<Self> {
        let (address, prometheus) = start_prometheus()?;
        if values["prometheusAddress"].is_null() {
            values["prometheusAddress"] = address.into();
        }
        (values["pollingInterval"], values["settleTime"]) = ("300ms".into(), "300ms".into());
        if values["resolver"]["holdTimeout"].is_null() {
            values["resolver"]["holdTimeout"] = "1s".into();
        }
        let release = Release::install(&plane, "scale-to-zero", values).await?;
        let (controller, resolver) = tokio::try_join!(
            start_controller(&plane, &release),
            start_resolver(&plane, &release, "a")
        )?;
        let rig = Self {
            controller,
            resolver,
            release,
            api: plane.api.clone(),
            plane,
            _prometheus: prometheus,
        };
        publish_resolvers(&rig.api, &[("a", "192.0.2.1")]).await?;
        Ok(rig)
    }

    /// Starts a controller, after the last has ended, whose calls pass `tap` for as long as the result is kept.
    async fn start_controller_behind(&mut self, tap: &Tap) -> Result<Proxy> {
        let proxy = Proxy::to(&self.plane, "own", tap).await?;
        self.controller = self
            .release
            .start(&self.plane, "controller", proxy.address, |_, _| {})
            .await?;
        Ok(proxy)
    }

    async fn until_replicas(&self, web: &Web, replicas: i32) -> Result<()> {
        let what = format!("has {replicas} replicas");
        self.api
            .until(web.kind, &web.key.to_string(), &what, |it| {
                it["spec"]["replicas"] == replicas
            })
            .await
            .map(drop)
    }

    pub async fn slice(&self, web: &Web) -> Result<Value> {
        self.api
            .until(
                ENDPOINT_SLICE,
                &format!("{}-quintet-resolver", web.key),
                "leads somewhere",
                |it| it["endpoints"][0].is_object(),
            )
            .await
    }

    /// One request, which is held until it times out.
    async fn knock(&self, web: &Web) -> Result<()> {
        let url = format!(
            "http://{}:{}/",
            self.resolver.ip,
            self.slice(web).await?["ports"][0]["port"]
        );
        let started = std::time::Instant::now();
        ensure_eq!(
            fetch(&url).await?,
            (504, "no pod became ready in time".to_owned())
        );
        anyhow::ensure!(started.elapsed().as_secs() >= 1, "it was not held");
        Ok(())
    }

    /// What a workload's controller would report.
    async fn set_ready(&self, web: &Web) -> Result<()> {
        self.api
            .patch_status(
                web.kind,
                &web.key.to_string(),
                json!({"replicas": 1, "readyReplicas": 1}),
            )
            .await
    }

    async fn until_woken_once(&self, web: &Web) -> Result<()> {
        let labels = format!("service_name=\"{}\"", web.key.name);
        self.controller
            .until_metric("elasti_operator_scale_counter", &labels, |wakes| wakes > 0)
            .await
    }
}

async fn start_controller(plane: &ControlPlane, release: &Release) -> Result<Replica> {
    let controller = release.start(plane, "controller", plane.address, |command, _| {
        command.env("PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER", "Bearer default");
    });
    controller.await?.ready().await
}
