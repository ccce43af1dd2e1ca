//! Each controller's core job. The demo and the tests run the same steps.

pub mod cstor_objects;
pub mod cstor_replica;
pub mod deployment_splitter;
pub mod scale_to_zero;
pub mod scylla_monitoring;
pub mod virtualservice;

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Api, Node, ThirdParty};

static NARRATING: AtomicBool = AtomicBool::new(false);

/// Makes the scenarios print their steps, and what they read back.
pub fn narrate() {
    NARRATING.store(true, Ordering::Relaxed);
}

fn step(what: &str) {
    if NARRATING.load(Ordering::Relaxed) {
        println!("  > {what}");
    }
}

fn show(read_back: &str) {
    if NARRATING.load(Ordering::Relaxed) {
        read_back.lines().for_each(|line| println!("      {line}"));
    }
}

#[derive(Clone, Copy)]
pub enum Chart {
    ScaleToZero,
    DeploymentSplitter,
    VirtualService,
    ScyllaMonitoring,
    CstorReplica,
}

impl Chart {
    pub const ALL: [Self; 5] = [
        Self::ScaleToZero,
        Self::DeploymentSplitter,
        Self::VirtualService,
        Self::ScyllaMonitoring,
        Self::CstorReplica,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ScaleToZero => "scale-to-zero",
            Self::DeploymentSplitter => "deployment-splitter",
            Self::VirtualService => "virtualservice",
            Self::ScyllaMonitoring => "scylla-monitoring",
            Self::CstorReplica => "cstor-replica",
        }
    }

    /// What it is installed with, on the node of that name.
    pub fn values(self, node: &str) -> Value {
        match self {
            Self::ScaleToZero => json!({"pollingInterval": "1s"}),
            Self::DeploymentSplitter => json!({}),
            Self::VirtualService => virtualservice::values(),
            Self::ScyllaMonitoring => scylla_monitoring::values(),
            Self::CstorReplica => cstor_replica::values(node),
        }
    }

    /// Installs what the controller works with.
    pub async fn prepare(self, api: &Api) -> Result<()> {
        match self {
            Self::ScaleToZero | Self::DeploymentSplitter => Ok(()),
            Self::VirtualService => {
                virtualservice::configure_mesh(api, json!({})).await?;
                ThirdParty::ISTIO.install(api).await
            }
            Self::ScyllaMonitoring => ThirdParty::PROMETHEUS_OPERATOR.install(api).await,
            Self::CstorReplica => ThirdParty::CSTOR.install(api).await,
        }
    }

    pub async fn install(self, node: &Node) -> Result<()> {
        self.prepare(&node.api).await?;
        node.install(self.name(), &self.values(&node.name)).await
    }

    /// Installs the chart with all that [`Self::demonstrate`] needs.
    pub async fn install_for_demo(self, node: &Node) -> Result<()> {
        self.prepare(&node.api).await?;
        let mut values = self.values(&node.name);
        let mut command = format!("helm install {0} charts/{0}", self.name());
        if matches!(self, Self::ScaleToZero) {
            values["observer"] = json!({"enabled": true});
            command += " --set observer.enabled=true";
        }
        node.install(self.name(), &values).await?;
        step(&command);
        Ok(())
    }

    /// The core job, and for scale-to-zero first the same by one annotation.
    pub async fn demonstrate(self, node: &Node) -> Result<()> {
        if matches!(self, Self::ScaleToZero) {
            scale_to_zero::by_one_annotation(node).await?;
        }
        self.run_core_job(node).await
    }

    pub async fn run_core_job(self, node: &Node) -> Result<()> {
        match self {
            Self::ScaleToZero => scale_to_zero::on_node(node).await,
            Self::DeploymentSplitter => deployment_splitter::on_node(node).await.map(drop),
            Self::VirtualService => virtualservice::on_node(node).await,
            Self::ScyllaMonitoring => scylla_monitoring::core_job(&node.api).await,
            Self::CstorReplica => cstor_replica::on_node(node).await,
        }
    }
}
