//! Carries out a plan: wake first, then route, and only then sleep.

use std::time::{Duration, Instant};

use quintet::{
    client::Subresource,
    meta::{json::encode, kinds},
    outcome::{Done, Next, Result},
};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    context::{Context, State},
    front, keda, managed_fields, migrate, pods,
    read::Inputs,
    selector, sleeps, status,
};
use crate::{
    api::{Reason, names::NAME},
    model::{objects::Objects, service::Service, warning::Warning},
    plan::{
        inputs::SiblingState,
        lifecycle::{Autoscaling, Plan, Scaling},
        routing::{SliceInput, plan_slices},
        selector::{SelectorResets, is_kept_out_by_label},
        slices::WantedSlice,
    },
};

/// When to try again after an object's managed fields could not be changed.
const HAND_BACK_RETRY: Duration = Duration::from_mins(1);

/// Makes the writes that `plan` calls for.
pub async fn apply(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
    inputs: &Inputs,
    plan: &Plan,
) -> Result<Done> {
    let is_sleep = plan.autoscaling == Autoscaling::PausedAtZero;

    // Wake. A paused KEDA would undo the wake-up, but a failure to resume KEDA must not prevent it.
    let mut resumed = Ok(());
    if !is_sleep {
        let mut replicas = inputs.observed.replicas;
        resumed = keda::set_autoscaling(context, state, plan.autoscaling).await;
        if let Some(scaling) = plan.scale
            && !keda::is_pinned(context, state)
        {
            scale(context, state, objects, scaling).await?;
            replicas = Some(scaling.replicas);
        }
        sleeps::record(context, state, objects, inputs, replicas);
    }
    state.set_last_active(plan.last_active);
    state
        .memory
        .start
        .observe(plan, inputs.observed.pods, inputs.observed.now);

    // Route. The Service gains its new endpoints before it loses the old ones.
    let mut done = plan.done.clone();
    let mut rerouted = false;
    if inputs.observed.withheld && !plan.withhold {
        set_withheld(context, state, objects, false).await?;
        rerouted = true;
        // Resets during a wake-up say nothing about the next sleep.
        if inputs.progress.as_sibling() == SiblingState::Awake {
            state.memory.selector_resets = SelectorResets::default();
        }
    }
    rerouted |= route(context, state, objects, inputs, plan, &mut done).await?;
    status::record_mode(context, state, plan, &inputs.observed);
    if plan.withhold
        && let Some(service) = &objects.service
        && !is_kept_out_by_label(service, plan.phase, &inputs.observed)
    {
        rerouted |= withhold_pods(context, state, objects, service).await?;
    }

    // Sleep, unless the nodes have yet to hear of a change.
    if is_sleep && let Some(scaling) = plan.scale {
        if rerouted {
            done = done.requeue_after(Duration::ZERO);
        } else {
            keda::set_autoscaling(context, state, plan.autoscaling).await?;
            scale(context, state, objects, scaling).await?;
            sleeps::record(context, state, objects, inputs, Some(0));
        }
    }

    if let Some(delay) = hand_back_fields(context, state, objects).await {
        done = done.requeue_after(delay);
    }
    resumed?;
    if plan.poll_triggers {
        context.triggers.poll_again(&state.owner.key);
    }
    state.memory.progress = inputs.progress.after(plan, rerouted, Instant::now());
    Ok(done)
}

/// Brings the Service's slices in line with `plan`, and adds their timers to `done`. Returns
/// whether a slice was written.
async fn route(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
    inputs: &Inputs,
    plan: &Plan,
    done: &mut Done,
) -> Result<bool> {
    // It is put back once the writes have worked.
    let timer = std::mem::take(&mut state.memory.routing);
    let page = objects
        .routes
        .first()
        .and_then(|route| route.waiting_page.as_ref());
    let input = SliceInput {
        plan,
        settings: &inputs.settings,
        observed: &inputs.observed,
        objects,
        published: &inputs.published,
        resolvers: &inputs.resolvers,
        private_slices: &pods::private_slices(context, state, objects)?,
        has_policy_obstacle: state.memory.policy_obstacle.is_some(),
        awake_replicas: state.memory.awake_replicas,
        progress: page.and_then(|page| state.memory.start.progress(page, &inputs.pods)),
    };
    let slice_plan = plan_slices(&input, timer, Instant::now());
    let is_written = write_slices(context, state, &slice_plan.slices).await?;
    state.memory.routing = timer.after(&slice_plan, Instant::now());

    if slice_plan.delete_stale {
        migrate::delete(context, &objects.frozen_endpoints).await?;
        migrate::delete(context, objects.kubeelasti_slice.as_slice()).await?;
    }
    if slice_plan.restarts_cooldown {
        state.set_last_active(Some(inputs.observed.now));
    }
    if let Some(delay) = slice_plan.requeue_after {
        *done = done.clone().requeue_after(delay);
    }
    Ok(is_written)
}

/// Applies the `wanted` slices and deletes the others. Returns whether a slice was applied.
async fn write_slices(
    context: &Context,
    state: &State<'_>,
    wanted: &[WantedSlice],
) -> Result<bool> {
    let slices = &context.watches.slices;
    let owner = &state.owner;
    let mut is_written = false;
    let mut contested = Ok(());
    for slice in wanted {
        match slices
            .apply(
                owner,
                owner.key.sibling(&slice.name),
                encode(&slice.object)?,
            )
            .await
        {
            Err(error) if error.is_contested() => contested = Err(error),
            result => is_written |= result?,
        }
    }
    // While one slice is contested, the others are kept current, but nothing is deleted or put to
    // sleep.
    contested?;
    slices
        .retain(owner, |live| {
            wanted.iter().any(|slice| slice.name == live.name)
        })
        .await?;
    Ok(is_written)
}

/// Takes the pods out of the Service, and returns whether that changed the selector. A selector
/// that keeps being reset is left alone, and only the label is set.
async fn withhold_pods(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
    service: &Service,
) -> Result<bool> {
    let is_contested = state
        .memory
        .selector_resets
        .check(&objects.binding.service, Instant::now())
        .is_err();
    if !is_contested && !service.has_withheld_key() {
        set_withheld(context, state, objects, true).await?;
        return Ok(true);
    }
    if !service.has_withheld_label() {
        selector::set_label(&context.cluster, &service.metadata.meta.key(), true).await?;
    }
    Ok(false)
}

/// Takes the pods out of the Service, or puts them back.
pub async fn set_withheld(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
    withheld: bool,
) -> Result<()> {
    let service = state.owner.key.sibling(&objects.binding.service);
    // A write that fails may still have landed, and must not then count as someone else's.
    state.memory.selector_resets.record_own_write(false);
    selector::set_withheld(&context.cluster, &service, withheld).await?;
    state.memory.selector_resets.record_own_write(withheld);
    if !objects.front_addresses.is_empty() {
        front::apply(context, &state.owner, objects, withheld).await?;
    }
    Ok(())
}

/// Sets the workload's replicas, and records that in Events and metrics.
pub async fn scale(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
    Scaling { replicas, why }: Scaling,
) -> Result<()> {
    let Some(workload) = &objects.workload else {
        return Ok(());
    };
    let Context {
        cluster,
        events,
        metrics,
        ..
    } = context;
    let owner = &state.owner;
    let target = &objects.binding.workload;
    // The patch is conditional. Even a wake-up, if it arrived late, could take away replicas that
    // an autoscaler has added.
    let version = workload.metadata.meta.version();
    let patch = json!({"spec": {"replicas": replicas}});
    let written: Result<IgnoredAny> = cluster
        .patch_subresource(target.kind(), &version, Subresource::Scale, patch)
        .await;
    if replicas > 0 {
        metrics.record_wake(&owner.key, &objects.binding, &written);
    }
    written.map_err(|error| error.with_reason(Reason::FailedToScale))?;

    tracing::info!("scaled {target} to {replicas}: {why}");
    events.normal(
        owner,
        Reason::SuccessToScale,
        &format!("scaled {target} to {replicas}"),
    );
    if replicas == 0 {
        events.normal(owner, Reason::Slept, why);
        for warning in &state.warnings {
            events.warning(owner, warning.reason, &warning.message);
        }
        state.memory.pods.record_stop(Instant::now());
        state
            .memory
            .sleeping_workload
            .record_scale_down(Instant::now());
    } else if workload.replicas() == 0 {
        events.normal(owner, Reason::Woke, why);
    }
    state.memory.scale_conflict.record_own_scaling(replicas);
    Ok(())
}

/// Takes the controller out of the managed fields of the Service and the workload. If that fails,
/// returns when to try again. It is only a warning, since an admission policy may refuse any update
/// of the workload, and that must not stop a sleep halfway.
async fn hand_back_fields(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
) -> Option<Duration> {
    let service = objects
        .service
        .as_ref()
        .map(|service| (kinds::SERVICE, &service.metadata));
    let workload = objects
        .workload
        .as_ref()
        .map(|workload| (objects.binding.workload.kind(), &workload.metadata));
    for (kind, metadata) in service.into_iter().chain(workload) {
        if !metadata.managed_fields.has_manager(NAME) {
            continue;
        }
        match managed_fields::hand_back(&context.cluster, kind, &metadata.meta.key()).await {
            Ok(()) => {}
            Err(error) if error.next == Next::Requeue => return Some(Duration::ZERO),
            Err(error) => {
                let message = format!(
                    "a server-side apply may meet a conflict, as the controller still owns a field: {error}"
                );
                state.warnings.push(Warning {
                    reason: Reason::FieldNotHandedBack,
                    message,
                });
                return Some(HAND_BACK_RETRY);
            }
        }
    }
    None
}
