//! Each controller's core job. The demo and the tests run the same steps.

pub mod cstor_replica;
pub mod deployment_splitter;
pub mod scale_to_zero;
pub mod scylla_monitoring;
pub mod virtualservice;

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use serde_json::json;

use crate::{Node, ThirdParty};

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
    pub const ALL: [Self; 5] =
        [Self::ScaleToZero, Self::DeploymentSplitter, Self::VirtualService, Self::ScyllaMonitoring, Self::CstorReplica];

    pub fn name(self) -> &'static str {
        match self {
            Self::ScaleToZero => "scale-to-zero",
            Self::DeploymentSplitter => "deployment-splitter",
            Self::VirtualService => "virtualservice",
            Self::ScyllaMonitoring => "scylla-monitoring",
            Self::CstorReplica => "cstor-replica",
        }
    }

    /// Installs the third-party CRDs that the controller works with, and then its chart.
    pub async fn install(self, node: &Node) -> Result<()> {
        let (crds, values) = match self {
            Self::ScaleToZero => (None, json!({"pollingInterval": "1s"})),
            Self::DeploymentSplitter => (None, json!({})),
            Self::VirtualService => {
                virtualservice::configure_mesh(&node.api, json!({})).await?;
                (Some(ThirdParty::ISTIO), virtualservice::values())
            }
            Self::ScyllaMonitoring => (Some(ThirdParty::PROMETHEUS_OPERATOR), scylla_monitoring::values()),
            Self::CstorReplica => (Some(ThirdParty::CSTOR), cstor_replica::values(&node.name)),
        };
        if let Some(crds) = crds {
            crds.install(&node.api).await?;
        }
        node.install(self.name(), &values).await?;
        step(&format!("helm install {0} charts/{0}", self.name()));
        Ok(())
    }

    pub async fn prove(self, node: &Node) -> Result<()> {
        match self {
            Self::ScaleToZero => scale_to_zero::on_node(node).await,
            Self::DeploymentSplitter => deployment_splitter::on_node(node).await,
            Self::VirtualService => virtualservice::on_node(node).await,
            Self::ScyllaMonitoring => scylla_monitoring::core_job(&node.api).await,
            Self::CstorReplica => cstor_replica::on_node(node).await,
        }
    }
}
