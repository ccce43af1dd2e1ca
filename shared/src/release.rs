//! The `release` command: stops a controller, and finalizes its objects without deleting them.

use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::autoscaling::v1::Scale;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{Cache, Cluster, Controller, Fill, Key, Object, kinds, managed::Managed, readiness::Gate};

const POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(crate) struct Release {
    pub deadline: Instant,
}

impl Release {
    /// Scales the controller's Deployment to zero. Says whether its Lease exists, in which case
    /// only taking that Lease proves that it has stopped.
    pub async fn stop_controller(self, cluster: &Cluster, controller: &Key) -> anyhow::Result<bool> {
        let stop = async {
            let scale = async || cluster.get_subresource::<Scale>(kinds::DEPLOYMENT, controller, "scale").await;
            if scale().await?.is_some() {
                tracing::info!("stopping Deployment {controller}");
                let zero = json!({"spec": {"replicas": 0}});
                cluster.merge_subresource(kinds::DEPLOYMENT, controller, "scale", &zero).await?;
            }
            while scale().await?.and_then(|scale| scale.status).is_some_and(|status| status.replicas > 0) {
                sleep(POLL).await;
            }
            Ok(cluster.get::<IgnoredAny>(kinds::LEASE, controller).await?.is_some())
        };
        timeout_at(self.deadline, stop).await.with_context(|| format!("Deployment {controller} did not stop"))?
    }

    /// Ends when no object has `C`'s finalizer, and no other replica could put it back.
    pub async fn finished<C: Controller>(
        self,
        objects: Cache<Object<C::Spec, C::Status>>,
        gate: Gate,
    ) -> anyhow::Result<()> {
        loop {
            let mut pending = gate.problems();
            pending.extend(objects.watch().cluster.check_leadership().err().map(|_| "the Lease is taken".into()));
            let held = objects.list(None).unwrap_or_default().into_iter();
            let held = held.filter(|(_, object)| Managed::<C>::has_finalizer(&object.meta));
            pending.extend(held.map(|(key, _)| format!("{} {key} is not released", objects.kind().name)));
            if pending.is_empty() || objects.fill() == Fill::Absent {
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
