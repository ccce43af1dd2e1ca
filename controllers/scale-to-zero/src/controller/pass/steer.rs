//! Plans, and carries the plan out: wake first, then route, and only then sleep.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{
    meta::{MetaWithManagedFields, kinds},
    outcome::{Done, Error, Next, Result},
};
use serde_json::json;
use tokio::time::Instant;

use super::{Objects, Pass, observe::PodReport, route::Decision};
use crate::{
    api::{Spec, Warning, names::NAME},
    controller::{
        context::Context,
        ownership::relinquish,
        selector::{self, SelectorResets},
    },
    model::{
        service::Service,
        workload::{Withholding, Workload},
    },
    plan::{
        inputs::{Intent, Observed, PodState, Settings, SiblingState, TriggerState},
        lifecycle::{Autoscaling, Scaling, plan},
        slices::PublishedSlices,
    },
};

const HAND_BACK_RETRY: Duration = Duration::from_mins(1);

/// How a pass has steered.
pub struct Steered {
    pub done: Done,
    /// Why the workload does not start, if it never will.
    pub failure: Option<Error>,
}

impl Pass<'_> {
    pub(super) async fn steer(
        &mut self,
        scene: &Objects,
        intent: Intent,
        trigger_state: TriggerState,
    ) -> Result<Steered> {
        let context = self.context;
        let key = self.owner.key.clone();
        let now = Timestamp::now();
        // Taken out until the writes have worked: a wait must not run on through a failed pass.
        let settling = self.memory.transition.take();
        self.memory.is_ready_to_sleep = false;

        let published = PublishedSlices::by(&context.slices.of(&self.owner)?);
        let mut resolvers = context
            .resolvers
            .status(&key, &scene.routes, &published, now)?;
        if self.memory.policy_obstacle.is_some() {
            resolvers.rule_out();
        }
        let (trigger_state, siblings) = self.consult_siblings(scene, trigger_state, now)?;
        self.notice_scaling(
            scene,
            &published,
            resolvers.demand.busy,
            siblings.is_some(),
            now,
        );
        let settings = self.settings(scene, intent);
        let diverted = published.is_active || scene.kubeelasti_slice.is_some();
        let checks_listening = diverted && settings.withholding == Withholding::Always;
        let pods = self
            .look_at_pods(scene, &resolvers, checks_listening)
            .await?;
        let observed = Observed {
            now,
            created: self.meta.creation_timestamp,
            last_active: self.status.last_scaled_up_time.max(self.memory.last_active),
            replicas: scene.workload.as_ref().map(Workload::replicas),
            pods: pods.pods,
            diverted,
            withheld: scene.service.as_ref().is_some_and(Service::is_withheld),
            published: if diverted {
                self.is_published(scene, settings.withholding, pods.pods)
                    .await?
            } else {
                None
            },
            bypassed: !scene.frozen.is_empty() || published.to_pods,
            siblings: siblings.unwrap_or(SiblingState::ReadyToSleep),
            demand: resolvers.demand,
            trigger_state,
            settling: settling.map(|(transition, since)| (transition, since.elapsed())),
        };
        let plan = plan(&settings, &observed);

        let decision = Decision {
            plan: &plan,
            observed: &observed,
            in_path: settings.in_path,
            published: &published,
            resolvers: &resolvers,
        };
        let (rerouted, done) = self.carry_out(scene, &decision).await?;
        if plan.poll_triggers {
            context.triggers.poll_again(&key);
        }
        let going_on =
            settling.filter(|(transition, _)| Some(*transition) == plan.transition && !rerouted);
        self.memory.transition = going_on.or(plan
            .transition
            .map(|transition| (transition, Instant::now())));
        self.memory.is_ready_to_sleep = plan.is_ready_to_sleep && !rerouted;
        Ok(self.explain_start(done, pods))
    }

    /// Keeps up with what others have done to the replicas, also while no controller ran.
    fn notice_scaling(
        &mut self,
        scene: &Objects,
        published: &PublishedSlices,
        busy: bool,
        has_siblings: bool,
        now: Timestamp,
    ) {
        let Some(workload) = &scene.workload else {
            return;
        };
        let memory = &mut self.memory;
        let replicas = workload.replicas();
        if self.status.mode.as_deref() == Some("proxy") {
            memory.scale_conflict.assume_asleep();
        }
        let unnamed = if has_siblings { NAME } else { "another writer" };
        if memory
            .scale_conflict
            .observe(replicas, workload.scaled_by().unwrap_or(unnamed), busy)
        {
            // Whoever woke it wants it awake for a cooldown at least.
            memory.last_active = Some(now);
        }
        self.status
            .warnings
            .splice(..0, memory.scale_conflict.warning());
        memory.awake_replicas = match self.spec {
            Some(spec) if spec.min_target_replicas.is_some() => None,
            _ if replicas > 0 => Some(replicas),
            _ => published.awake_replicas.or(memory.awake_replicas),
        };
    }

    fn settings(&self, scene: &Objects, intent: Intent) -> Settings {
        let in_path = intent != Intent::Release && scene.routes.iter().any(|route| route.in_path);
        let withholding = match scene.service.as_ref().zip(scene.workload.as_ref()) {
            Some((service, _)) if service.selector().is_none() => Withholding::Never,
            Some((service, _)) if service.publishes_unready_pods() => Withholding::Always,
            Some((_, workload)) => workload.withholding(),
            None => Withholding::Never,
        };
        let min_replicas = scene.binding.awake_replicas;
        Settings {
            intent,
            in_path,
            withholding,
            min_replicas,
            wake_replicas: min_replicas.max(self.memory.awake_replicas.unwrap_or_default()),
            cooldown: self.spec.map(Spec::cooldown).unwrap_or_default(),
            settle: self.context.settle,
        }
    }

    /// Says whether the Service leads anywhere else now, which starts the settle time again.
    async fn carry_out(
        &mut self,
        scene: &Objects,
        decision: &Decision<'_>,
    ) -> Result<(bool, Done)> {
        let &Decision { plan, observed, .. } = decision;
        let keda = &self.context.keda;
        let key = self.owner.key.clone();
        let autoscaler = self.spec.and_then(Spec::scaled_object);
        let is_sleep = plan.autoscaling == Autoscaling::PausedAtZero;
        // A paused KEDA would undo the wake, but failing to resume it must not prevent one.
        let resumed = if is_sleep {
            Ok(())
        } else {
            keda.steer(&key, autoscaler, plan.autoscaling).await
        };
        let is_pinned = autoscaler.is_some_and(|name| keda.is_pinned(&key.sibling(name)));
        if let Some(scaling) = plan.scale.filter(|_| !is_sleep && !is_pinned) {
            self.scale(scene, scaling).await?;
        }
        self.memory.last_active = plan.last_active;
        self.status.last_scaled_up_time = plan.last_active;

        // The Service gains its new endpoints before it loses the old ones.
        let publishes_pods = observed.withheld && !plan.withhold;
        if publishes_pods {
            self.withhold(scene, false).await?;
        }
        let (mut rerouted, mut done) = self.route(scene, decision).await?;
        self.record_mode(plan.divert, observed.replicas == Some(0), observed.now);
        let withholds_pods = plan.withhold && self.keep_pods_out(scene).await?;
        rerouted |= publishes_pods || withholds_pods;

        match plan.scale {
            Some(_) if is_sleep && rerouted => done = done.requeue_after(Duration::ZERO),
            Some(scaling) if is_sleep => {
                keda.steer(&key, autoscaler, plan.autoscaling).await?;
                self.scale(scene, scaling).await?;
            }
            _ => {}
        }
        if let Err(error) = self.hand_back_fields(scene).await {
            done = done.requeue_after(if error.next == Next::Requeue {
                Duration::ZERO
            } else {
                HAND_BACK_RETRY
            });
            self.warn_of_kept_fields(&error);
        }
        resumed.and(Ok((rerouted, done)))
    }

    /// Says whether the selector changed. A selector that keeps being reset is left alone, and only the label is set.
    async fn keep_pods_out(&mut self, scene: &Objects) -> Result<bool> {
        let Some(service) = &scene.service else {
            return Ok(false);
        };
        let is_contested = self
            .memory
            .resets
            .check(&scene.binding.service, Instant::now())
            .is_err();
        let adds_key = !is_contested && !service.has_withheld_key();
        if adds_key {
            self.withhold(scene, true).await?;
        } else if !service.has_withheld_label() {
            selector::set_label(&self.context.cluster, &service.metadata.meta.key(), true).await?;
        }
        Ok(adds_key)
    }

    pub(super) async fn withhold(&mut self, scene: &Objects, withheld: bool) -> Result<()> {
        let service = self.owner.key.sibling(&scene.binding.service);
        // A write that fails may still have landed, and is then not someone else's.
        self.memory.resets.record_own_write(false);
        selector::set_withheld(&self.context.cluster, &service, withheld).await?;
        self.memory.resets.record_own_write(withheld);
        Ok(())
    }

    pub(super) async fn scale(
        &mut self,
        scene: &Objects,
        Scaling { replicas, why }: Scaling,
    ) -> Result<()> {
        let Context {
            cluster,
            events,
            metrics,
            ..
        } = self.context;
        let owner = &self.owner;
        let target = &scene.binding.workload;
        let Some(workload) = &scene.workload else {
            return Ok(());
        };
        // Even a wake-up, if it arrives late, could take away replicas that an autoscaler has added.
        let patch = quintet::meta::json::on_version(
            workload.version(),
            json!({"spec": {"replicas": replicas}}),
        );
        let written = cluster
            .merge_subresource::<quintet::meta::MetaOnly>(
                target.kind(),
                &owner.key.sibling(&target.name),
                quintet::client::Subresource::Scale,
                &patch,
            )
            .await
            .map(|written| written.metadata);
        if replicas > 0 {
            metrics.wake(&owner.key, &scene.binding, &written);
        }
        written.map_err(|error| Error {
            reason: "FailedToScale".into(),
            ..error
        })?;

        tracing::info!("scaled {target} to {replicas}: {why}");
        events.normal(
            owner,
            "SuccessToScale",
            &format!("scaled {target} to {replicas}"),
        );
        if replicas == 0 {
            events.normal(owner, "Slept", why);
            self.status
                .warnings
                .iter()
                .for_each(|warning| events.warning(owner, warning.reason, &warning.message));
            self.memory.slept = Some(Instant::now());
            self.memory.resets = SelectorResets::default();
        } else if workload.replicas() == 0 {
            events.normal(owner, "Woke", why);
        }
        self.memory.scale_conflict.record_own_scaling(replicas);
        Ok(())
    }

    async fn hand_back_fields(&self, scene: &Objects) -> Result<()> {
        let service = scene
            .service
            .as_ref()
            .map(|service| (kinds::SERVICE, &service.metadata));
        let workload = scene
            .workload
            .as_ref()
            .map(|workload| (scene.binding.workload.kind(), &workload.metadata));
        for (
            kind,
            MetaWithManagedFields {
                managed_fields,
                meta,
            },
        ) in service.into_iter().chain(workload)
        {
            if managed_fields.has_manager(NAME) {
                relinquish(&self.context.cluster, kind, &meta.key()).await?;
            }
        }
        Ok(())
    }

    /// An admission policy may refuse any update of the workload. That must not stop a sleep halfway.
    fn warn_of_kept_fields(&mut self, error: &Error) {
        if error.next != Next::Requeue {
            let message = format!(
                "a server-side apply may meet a conflict, as we still own a field: {error}"
            );
            self.status.warnings.push(Warning {
                reason: "FieldNotHandedBack",
                message,
            });
        }
    }

    fn record_mode(&mut self, proxy: bool, asleep: bool, now: Timestamp) {
        let mode = if proxy { "proxy" } else { "serve" };
        if self.status.mode.as_deref() != Some(mode) {
            self.status.mode = Some(mode.into());
            self.status.last_reconciled_time = Some(now);
            self.context.metrics.mode_change(&self.owner.key, mode);
        }
        self.context.metrics.state(&self.owner.key, proxy, asleep);
    }

    /// Adds the pods' own reason for not starting.
    fn explain_start(&mut self, mut done: Done, report: PodReport) -> Steered {
        if let Some(delay) = report.requeue_after {
            done = done.requeue_after(delay);
        }
        let trouble = report
            .trouble
            .filter(|_| done.reason == "Waking")
            .map(|trouble| trouble.message);
        let was_troubled = std::mem::replace(&mut self.memory.is_troubled, trouble.is_some());
        let Some(trouble) = trouble else {
            return Steered {
                done,
                failure: None,
            };
        };
        if report.pods == PodState::Failed {
            let failure = Error::wait(
                "StartFailed",
                format!("requests get 503, as no pod starts: {trouble}"),
            );
            return Steered {
                done,
                failure: Some(failure),
            };
        }
        if !was_troubled {
            self.context
                .events
                .warning(&self.owner, "StartDelayed", &trouble);
        }
        done.message = format!("{}; {trouble}", done.message);
        Steered {
            done,
            failure: None,
        }
    }
}
