//! The `release` command: stops a controller, and finalizes its objects without deleting them.

use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::autoscaling::v1::ScaleStatus;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use super::checks::ReleaseChecks;
use crate::{
    client::{Cluster, Subresource},
    meta::{Ignored, Key, PartialObject, kinds},
    outcome::Result,
    parse::parse_duration,
};

const POLL_PERIOD: Duration = Duration::from_millis(200);

// Flatten these after the common flags. They move the admin server off the controller's port.
#[derive(clap::Args)]
#[command(mut_arg("admin_address", |flag| flag.default_value("127.0.0.1:0")))]
pub struct ReleaseFlags {
    /// How long to try
    #[arg(long, env = "QUINTET_RELEASE_TIMEOUT", default_value = "4m", value_parser = parse_duration, value_name = "TIME")]
    #[arg(help_heading = None::<&str>)]
    timeout: Duration,
}

/// One run of the command.
#[derive(Clone, Copy)]
pub struct ReleaseCommand {
    deadline: Instant,
}

impl ReleaseCommand {
    /// Starts the command's time.
    pub fn new(flags: &ReleaseFlags) -> Self {
        Self {
            deadline: Instant::now() + flags.timeout,
        }
    }

    /// Scales the controller's Deployment to zero. Returns whether the controller has a Lease, in
    /// which case only taking that Lease proves that the controller has stopped.
    pub async fn stop_controller(
        self,
        cluster: &Cluster,
        controller: &Key,
    ) -> anyhow::Result<bool> {
        let stop = async {
            if replicas(cluster, controller).await?.is_some() {
                tracing::info!("stopping Deployment {controller}");
                let zero = json!({"spec": {"replicas": 0}});
                cluster
                    .merge_subresource::<IgnoredAny>(
                        kinds::DEPLOYMENT,
                        controller,
                        Subresource::Scale,
                        &zero,
                    )
                    .await?;
            }
            while replicas(cluster, controller).await?.unwrap_or(0) > 0 {
                sleep(POLL_PERIOD).await;
            }
            Ok(cluster.exists(kinds::LEASE, controller).await?)
        };
        timeout_at(self.deadline, stop)
            .await
            .with_context(|| format!("Deployment {controller} did not stop"))?
    }

    /// Waits until nothing remains, and no other replica could put anything back.
    pub(super) async fn wait(
        self,
        cluster: &Cluster,
        checks: &ReleaseChecks,
    ) -> anyhow::Result<()> {
        while let Some(mut remaining) = checks.remaining() {
            if cluster.check_leadership().is_err() {
                remaining.push("the Lease is taken".into());
            }
            if remaining.is_empty() {
                break;
            }
            if Instant::now() > self.deadline {
                bail!("timed out, and can be run again: {}", remaining.join("; "));
            }
            sleep(POLL_PERIOD).await;
        }
        tracing::info!("everything is released");
        Ok(())
    }
}

/// How many pods a Deployment has, or `None` if it does not exist.
async fn replicas(cluster: &Cluster, deployment: &Key) -> Result<Option<i32>> {
    let scale: Option<PartialObject<Ignored, ScaleStatus>> = cluster
        .get_subresource(kinds::DEPLOYMENT, deployment, Subresource::Scale)
        .await?;
    Ok(scale.map(|scale| scale.status.replicas))
}
