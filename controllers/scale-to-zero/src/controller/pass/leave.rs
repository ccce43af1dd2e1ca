//! Lets go of a Service, and leaves it awake and reachable.
//!
//! ```text
//! give it a selector -> wake -> a pod is ready -> settle -> the resolvers' clients leave -> remove our slices -> retire its ports
//! ```

use std::time::Duration;

use quintet::{
    meta::kinds,
    outcome::{Done, Outcome, Result},
};
use serde_json::json;
use tokio::time::Instant;

use super::{Objects, Pass, pod_labels};
use crate::{
    api::Spec,
    controller::{context::Context, ownership::relinquish},
    plan::{
        inputs::{Intent, TriggerState},
        lifecycle::Autoscaling,
    },
};

/// How long a woken pod and the resolvers' clients are waited for. Requests that are still held then wait on the Service itself.
const PATIENCE: Duration = Duration::from_mins(2);

impl Pass<'_> {
    pub(super) async fn leave(&mut self, scene: Objects) -> Outcome {
        let Context {
            slices,
            leftovers,
            routes,
            private_services,
            keda,
            cluster,
            releasing,
            ..
        } = self.context;
        self.restore_selector(&scene).await?;
        let had_slices = self.has_slices(&scene)?;
        let done = self
            .steer(&scene, Intent::Release, TriggerState::Unknown)
            .await?
            .done;
        let patience = PATIENCE.saturating_sub(
            self.memory
                .leaving
                .get_or_insert_with(Instant::now)
                .elapsed(),
        );
        let pods_are_coming =
            scene.service.is_some() && (scene.workload.is_some() || self.pods_ready(&scene)?);
        // A Service that we never held needs no waiting for.
        let is_ours =
            had_slices || !scene.routes.is_empty() || self.status.last_scaled_up_time.is_some();
        if pods_are_coming && is_ours && !patience.is_zero() && !releasing.is_overdue() {
            if !done.ready {
                return Ok(done.requeue_after(patience));
            }
            if self.memory.terminating.is_some() {
                let moving = Done::pending("Releasing", "moving traffic off the resolver");
                return Ok(Done {
                    requeue_after: done.requeue_after,
                    ..moving
                }
                .requeue_after(patience));
            }
        }

        let key = self.owner.key.clone();
        self.withhold(&scene, false).await?;
        relinquish(
            cluster,
            kinds::SERVICE,
            &key.sibling(&scene.binding.service),
        )
        .await?;
        keda.steer(
            &key,
            self.spec.and_then(Spec::scaled_object),
            Autoscaling::Released,
        )
        .await?;
        slices.prune(&self.owner, &[]).await?;
        self.context
            .isolation
            .children
            .prune(&self.owner, &[])
            .await?;
        leftovers.delete(&scene.kubeelasti_slice).await?;
        routes.assign(&self.owner, Vec::new()).await?;
        private_services
            .remove(&self.owner, &key.sibling(scene.binding.private_service()))
            .await?;
        self.memory.leaving = None;
        Ok(Done::ready(
            "Released",
            "the workload is awake, and no longer ours to put to sleep",
        ))
    }

    /// A Service whose endpoints we published would have none after us.
    async fn restore_selector(&mut self, scene: &Objects) -> Result<()> {
        let Some(service) = scene
            .service
            .as_ref()
            .filter(|service| service.selector().is_none())
        else {
            return Ok(());
        };
        let Context {
            slices,
            private_services,
            ..
        } = self.context;
        let selector = match scene.routes.first() {
            Some(route) => route.in_path.then_some(&route.selector),
            // The routes go with our namespace, if that is deleted first.
            None if slices.of(&self.owner)?.is_empty()
                && private_services.of(&self.owner)?.is_empty() =>
            {
                None
            }
            None => self
                .spec
                .filter(|spec| Spec::measures_traffic(spec))
                .and_then(|_| pod_labels(scene).ok()),
        };
        if let Some(selector) = selector {
            let patch = quintet::meta::json::on_version(
                &service.metadata.meta.resource_version,
                json!({"spec": {"selector": selector}}),
            );
            self.context
                .cluster
                .merge(kinds::SERVICE, &service.metadata.meta.key(), &patch)
                .await?;
            let message = format!(
                "gave Service {} a selector, so that it works without us",
                service.metadata.meta.name
            );
            self.context
                .events
                .normal(&self.owner, "SelectorRestored", &message);
            self.memory.transition = None;
        }
        Ok(())
    }
}
