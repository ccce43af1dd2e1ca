//! Writes the slices that lead the Service to the resolvers, or to its pods.

use quintet::outcome::{Done, Result};
use tokio::time::Instant;

use super::{Objects, Pass};
use crate::{
    controller::context::Context,
    model::endpoints::Phase,
    plan::{
        inputs::{Observed, PodState},
        lifecycle::Plan,
        resolver_status::ResolverStatus,
        slices::{PublishedSlices, ResolverSlices, ResolverUse, Routing, RoutingInput, pod_slices},
    },
};

/// A plan, and what it was made from.
pub struct Decision<'a> {
    pub plan: &'a Plan,
    pub observed: &'a Observed,
    pub in_path: bool,
    pub published: &'a PublishedSlices,
    pub resolvers: &'a ResolverStatus,
}

impl Pass<'_> {
    /// Says whether a slice was written, which starts the settle time again.
    pub(super) async fn route(
        &mut self,
        scene: &Objects,
        decision: &Decision<'_>,
    ) -> Result<(bool, Done)> {
        let &Decision {
            plan,
            observed,
            in_path,
            published,
            resolvers,
        } = decision;
        let Context {
            slices,
            pods,
            leftovers,
            settle,
            ..
        } = self.context;
        let can_hold = observed.demand.can_hold;
        let routed = self
            .memory
            .routed
            .take()
            .filter(|&(could_hold, _)| could_hold == can_hold);
        let unsettled = routed.map_or(*settle, |(_, since)| settle.saturating_sub(since.elapsed()));
        let terminating_since = self.memory.terminating.take();
        let lag = terminating_since.map_or(*settle, |since| settle.saturating_sub(since.elapsed()));
        let resolvers_in_use =
            !published.resolvers.is_empty() && (resolvers.connected || !lag.is_zero());
        let mut routing = Routing::decide(RoutingInput {
            divert: plan.divert,
            in_path,
            can_hold,
            pods_published: published.to_pods,
            resolvers_in_use,
            unsettled,
        });
        if self.memory.policy_obstacle.is_some() && !plan.divert {
            // Even with a `traffic` trigger, the resolver's ports must stop leading to the pods.
            routing.resolvers = resolvers_in_use.then_some(ResolverUse::Terminating);
        }

        let owner = &self.owner;
        let mut wanted = Vec::new();
        if routing.to_pods {
            let private = pods.find(
                &owner
                    .key
                    .sibling(scene.binding.private_service())
                    .to_string(),
            )?;
            wanted.extend(pod_slices(&scene.routes, &private));
        }
        if let Some(resolver_use) = routing.resolvers {
            wanted.extend(self.resolver_slices(scene, decision, resolver_use));
        }
        let mut rerouted = false;
        let mut scale_conflict = Ok(());
        for (name, slice) in &wanted {
            match slices
                .apply(owner, owner.key.sibling(name), slice.clone())
                .await
            {
                Err(error) if error.is_contested() => scale_conflict = Err(error),
                written => rerouted |= written?,
            }
        }
        // The other slices are kept current, but nothing is removed or put to sleep.
        scale_conflict?;
        slices
            .retain(owner, |slice| {
                wanted.iter().any(|(name, _)| *name == slice.name)
            })
            .await?;

        let mut done = plan.done.clone();
        if routing.resolvers == Some(ResolverUse::Terminating) && !wanted.is_empty() {
            self.memory.terminating = Some(terminating_since.unwrap_or_else(Instant::now));
            if !lag.is_zero() {
                done = done.requeue_after(lag);
            }
        } else if !wanted.is_empty() {
            self.memory.routed = Some(routed.unwrap_or((can_hold, Instant::now())));
        }
        let left: Vec<_> = scene.frozen.iter().chain(&scene.kubeelasti_slice).collect();
        if routing.delete_stale {
            leftovers.delete(left.clone()).await?;
        }
        if (published.to_pods && !routing.to_pods)
            || (routing.delete_stale && !scene.frozen.is_empty())
        {
            // Until now, traffic went unmeasured.
            self.memory.last_active = Some(observed.now);
            self.status.last_scaled_up_time = Some(observed.now);
            done = done.requeue_after(*settle);
        } else if !unsettled.is_zero() && (published.to_pods || !left.is_empty()) {
            done = done.requeue_after(unsettled);
        }
        Ok((rerouted, done))
    }

    fn resolver_slices(
        &self,
        scene: &Objects,
        decision: &Decision,
        resolver_use: ResolverUse,
    ) -> Vec<(String, serde_json::Value)> {
        let &Decision {
            plan,
            observed,
            published,
            resolvers,
            ..
        } = decision;
        let is_leaving = resolver_use == ResolverUse::Terminating;
        let (mut ready, mut terminating) =
            resolvers.ready_and_terminating(published, observed.pods == PodState::Ready);
        if is_leaving {
            terminating.splice(..0, ready.drain(..));
        }
        let slices = ResolverSlices {
            routes: &resolvers.routes,
            ready: &ready,
            terminating: &terminating,
            phase: if is_leaving {
                Phase::Leaving
            } else {
                plan.phase
            },
            awake_replicas: if plan.divert {
                self.memory.awake_replicas
            } else {
                None
            },
            ingress_port: scene.ingress_port.as_deref(),
        };
        slices.build()
    }
}
