//! Plans, and carries the plan out: wake first, then route, and only then sleep.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{Done, Outcome, Result};
use serde_json::json;
use tokio::time::Instant;

use super::{Pass, Scene};
use crate::{
    api::Spec,
    controller::{
        plan::{Mandate, Observed, Plan, Policy, Scaling, Verdict, plan},
        resolvers::Survey,
        sleeper::{Memory, Sleeper},
        slices::{Routing, Situation, pod_slices, publishes_pods, resolver_slices},
        workload::Workload,
    },
};

impl Pass<'_> {
    pub(super) async fn steer(&mut self, scene: &Scene, mandate: Mandate, verdict: Verdict) -> Outcome {
        let (sleeper, key, now) = (self.sleeper, self.owner.key.clone(), Timestamp::now());
        let in_path = mandate != Mandate::Release && scene.routes.iter().any(|route| route.in_path);
        let resolvers = sleeper.resolvers.survey(&key, &scene.routes, now)?;
        let demand = resolvers.demand;
        let contest = &mut self.memory.contest;
        if scene.workload.as_ref().is_some_and(|it| contest.observe(it.replicas(), it.scaled_by(), demand.busy)) {
            // Whoever woke it wants it awake for a cooldown at least.
            self.status.last_scaled_up_time = Some(now);
        }
        self.status.warnings.splice(..0, contest.warning());
        let (verdict, needed_by_sibling) = self.consult_siblings(scene, verdict, now)?;
        // Taken out until the writes have worked: a wait must not run on through a failed pass.
        let settling = self.memory.goal.take();
        let seen = Observed {
            now,
            created: self.meta.creation_timestamp,
            last_active: self.status.last_scaled_up_time,
            replicas: scene.workload.as_ref().map(Workload::replicas),
            pods_ready: self.pods_ready(scene)?,
            diverted: self.is_diverted(scene)?,
            bypassed: !scene.frozen.is_empty() || self.publishes_pods(scene)?,
            needed_by_sibling,
            demand,
            verdict,
            settling: settling.map(|(goal, since)| (goal, since.elapsed())),
        };
        let (awake_replicas, cooldown) =
            (scene.binding.awake_replicas, self.spec.map(Spec::cooldown).unwrap_or_default());
        let plan = plan(&Policy { mandate, in_path, awake_replicas, cooldown, settle: sleeper.settle }, &seen);

        // A paused KEDA would undo the wake, but failing to resume it must not prevent one.
        let autoscaler = self.spec.and_then(Spec::scaled_object);
        let resumed = sleeper.keda.steer(&key, autoscaler, plan.pause_autoscaler.filter(|pause| !pause)).await;
        let is_pinned = autoscaler.is_some_and(|name| sleeper.keda.is_pinned(&key.sibling(name)));
        if let Some(scaling) = plan.scale.filter(|scaling| scaling.replicas > 0 && !is_pinned) {
            self.scale(scene, scaling).await?;
        }
        self.status.last_scaled_up_time = plan.last_active;
        let (rerouted, mut done) = self.route(scene, &seen, &plan, in_path, &resolvers).await?;
        self.record_mode(plan.divert, seen.replicas == Some(0), now);
        if let Some(scaling) = plan.scale.filter(|scaling| scaling.replicas == 0) {
            if rerouted {
                done = done.again_after(Duration::ZERO);
            } else {
                sleeper.keda.steer(&key, autoscaler, plan.pause_autoscaler).await?;
                self.scale(scene, scaling).await?;
            }
        }
        if plan.ask_triggers {
            sleeper.triggers.ask_again(&key);
        }
        let going_on = settling.filter(|(goal, _)| Some(*goal) == plan.goal && !rerouted);
        self.memory.goal = going_on.or(plan.goal.map(|goal| (goal, Instant::now())));
        resumed.and(Ok(done))
    }

    /// Says whether a slice was written, which starts the settle time again.
    async fn route(
        &mut self,
        scene: &Scene,
        seen: &Observed,
        plan: &Plan,
        in_path: bool,
        resolvers: &Survey,
    ) -> Result<(bool, Done)> {
        let (Sleeper { slices, pods, leftovers, settle, .. }, owner) = (self.sleeper, &self.owner);
        let can_hold = seen.demand.can_hold;
        let routed = self.memory.routed.take().filter(|&(could_hold, _)| could_hold == can_hold);
        let unsettled = routed.map_or(*settle, |(_, since)| settle.saturating_sub(since.elapsed()));
        let pods_published = self.publishes_pods(scene)?;
        let routing = Routing::decide(Situation { divert: plan.divert, in_path, can_hold, pods_published, unsettled });

        let mut wanted = Vec::new();
        if routing.to_pods {
            let private = pods.find(&owner.key.sibling(scene.binding.private_service()).to_string())?;
            wanted.extend(pod_slices(&scene.routes, &private));
        }
        if routing.to_resolvers {
            let is_last_resort = !can_hold && !seen.pods_ready;
            let endpoints = [&resolvers.listening[..], if is_last_resort { &resolvers.draining } else { &[] }].concat();
            wanted.extend(resolver_slices(&resolvers.routes, &endpoints));
        }
        let mut rerouted = false;
        for (name, slice) in &wanted {
            rerouted |= slices.apply(owner, owner.key.sibling(name), slice.clone()).await?;
        }
        slices.retain(owner, |slice| wanted.iter().any(|(name, _)| *name == slice.name)).await?;
        if !wanted.is_empty() {
            self.memory.routed = Some(routed.unwrap_or((can_hold, Instant::now())));
        }

        let left: Vec<_> = scene.frozen.iter().chain(&scene.kubeelasti_slice).collect();
        let mut done = plan.done.clone();
        if routing.sweep {
            leftovers.delete(left.clone()).await?;
        }
        if (pods_published && !routing.to_pods) || (routing.sweep && !scene.frozen.is_empty()) {
            // Until now, traffic went unmeasured.
            self.status.last_scaled_up_time = Some(seen.now);
            done = done.again_after(*settle);
        } else if !unsettled.is_zero() && (pods_published || !left.is_empty()) {
            done = done.again_after(unsettled);
        }
        Ok((rerouted, done))
    }

    pub(super) async fn scale(&mut self, scene: &Scene, Scaling { replicas, why }: Scaling) -> Result<()> {
        let (Sleeper { cluster, events, metrics, .. }, owner, target) =
            (self.sleeper, &self.owner, &scene.binding.workload);
        let Some(workload) = &scene.workload else { return Ok(()) };
        // Even a wake-up, if it arrives late, could take away replicas that an autoscaler has added.
        let patch = quintet::json::on_version(workload.version(), json!({"spec": {"replicas": replicas}}));
        let written = cluster.merge_subresource(target.kind(), &owner.key.sibling(&target.name), "scale", &patch).await;
        if replicas > 0 {
            metrics.wake(&owner.key, &scene.binding, &written);
        }
        written.map_err(|error| quintet::Error { reason: "FailedToScale", ..error })?;

        tracing::info!("scaled {target} to {replicas}: {why}");
        events.normal(owner, "SuccessToScale", &format!("scaled {target} to {replicas}"));
        if replicas == 0 {
            events.normal(owner, "Slept", why);
            self.status.warnings.iter().for_each(|warning| events.warning(owner, warning.reason, &warning.message));
        } else if workload.replicas() == 0 {
            events.normal(owner, "Woke", why);
        }
        self.memory.contest.we_scaled(replicas);
        Ok(())
    }

    fn record_mode(&mut self, proxy: bool, asleep: bool, now: Timestamp) {
        let mode = if proxy { "proxy" } else { "serve" };
        if self.status.mode.as_deref() != Some(mode) {
            (self.status.mode, self.status.last_reconciled_time) = (Some(mode.into()), Some(now));
            self.sleeper.metrics.mode_change(&self.owner.key, mode);
        }
        self.sleeper.metrics.state(&self.owner.key, proxy, asleep);
    }

    /// Goes by endpoints, and by the workload only while the private Service has no slices at all.
    pub(super) fn pods_ready(&self, scene: &Scene) -> Result<bool> {
        let slices = self.sleeper.pods.find(&self.owner.key.sibling(scene.binding.private_service()).to_string())?;
        Ok(match slices.as_slice() {
            [] => scene.workload.as_ref().is_some_and(Workload::has_ready_pods),
            slices => slices.iter().any(|(_, slice)| !slice.ready.is_empty()),
        })
    }

    fn publishes_pods(&self, scene: &Scene) -> Result<bool> {
        let slices = self.sleeper.slices.of(&self.owner)?;
        Ok(slices.iter().any(|slice| publishes_pods(&slice.meta.name, &scene.binding.service)))
    }

    /// A workload with several Services sleeps once each is diverted and settled. An ElastiService
    /// with no triggers follows the others. Returns the verdict, and whether a sibling is not ready.
    fn consult_siblings(&self, scene: &Scene, verdict: Verdict, now: Timestamp) -> Result<(Verdict, bool)> {
        let Sleeper { objects, memories, settle, .. } = self.sleeper;
        let (mut is_led, mut is_needed) = (false, false);
        for (key, sibling) in objects.find(&scene.binding.workload.reference(&self.owner.key))? {
            let Some(spec) = sibling.spec.as_ref().ok().filter(|spec| spec.service != scene.binding.service) else {
                continue;
            };
            let drowsy_since = memories.lock().get(&key).and_then(Memory::drowsy_since);
            is_led |= drowsy_since.is_some() && !spec.triggers().is_empty();
            is_needed |= drowsy_since.is_none_or(|since| since.elapsed() < *settle);
        }
        let follows = is_led && self.spec.is_some_and(|spec| spec.triggers().is_empty());
        Ok((if follows { Verdict::Idle(now) } else { verdict }, is_needed))
    }
}
