//! The `release` command: stops a controller, and finalizes its objects without deleting them.

use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::autoscaling::v1::Scale;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    client::Cluster,
    meta::{Key, kinds},
    parse::parse_duration,
};

const POLL: Duration = Duration::from_millis(200);

// It comes after a controller's own options. Its admin server must not take that controller's port.
#[derive(clap::Args)]
#[command(mut_arg("admin_address", |flag| flag.default_value("127.0.0.1:0")))]
pub struct ReleaseFlags {
    /// How long to try
    #[arg(long, env = "QUINTET_RELEASE_TIMEOUT", default_value = "4m", value_parser = parse_duration, value_name = "TIME")]
    #[arg(help_heading = None::<&str>)]
    timeout: Duration,
}

impl ReleaseFlags {
    pub(crate) fn begin(&self) -> Release {
        Release {
            deadline: Instant::now() + self.timeout,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Release {
    deadline: Instant,
}

impl Release {
    /// Scales the controller's Deployment to zero. Says whether its Lease exists, in which case
    /// only taking that Lease proves that it has stopped.
    pub async fn stop_controller(
        self,
        cluster: &Cluster,
        controller: &Key,
    ) -> anyhow::Result<bool> {
        let stop = async {
            let scale = async || {
                cluster
                    .get_subresource::<Scale>(kinds::DEPLOYMENT, controller, "scale")
                    .await
            };
            if scale().await?.is_some() {
                tracing::info!("stopping Deployment {controller}");
                let zero = json!({"spec": {"replicas": 0}});
                cluster
                    .merge_subresource(kinds::DEPLOYMENT, controller, "scale", &zero)
                    .await?;
            }
            while scale()
                .await?
                .and_then(|scale| scale.status)
                .is_some_and(|status| status.replicas > 0)
            {
                sleep(POLL).await;
            }
            Ok(cluster
                .get::<IgnoredAny>(kinds::LEASE, controller)
                .await?
                .is_some())
        };
        timeout_at(self.deadline, stop)
            .await
            .with_context(|| format!("Deployment {controller} did not stop"))?
    }

    /// Ends when nothing remains, and no other replica could put it back.
    pub async fn finished(
        self,
        cluster: Cluster,
        remaining: impl Fn() -> Option<Vec<String>>,
    ) -> anyhow::Result<()> {
        loop {
            let taken = cluster
                .check_leadership()
                .err()
                .map(|_| "the Lease is taken".to_owned());
            let pending: Vec<String> = remaining()
                .map(|pending| pending.into_iter().chain(taken).collect())
                .unwrap_or_default();
            if pending.is_empty() {
                tracing::info!("everything is released");
                return Ok(());
            }
            if Instant::now() > self.deadline {
                bail!("timed out, and can be run again: {}", pending.join("; "));
            }
            sleep(POLL).await;
        }
    }
}
