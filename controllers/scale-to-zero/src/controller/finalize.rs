//! Releases a Service, and leaves it awake and reachable. This happens when the ElastiService is
//! deleted, when it names another Service, and when the Service becomes unsuitable.
//!
//! ```text
//! give the Service a selector -> wake -> a pod is ready -> settle
//!     -> the resolvers' clients leave -> delete the slices -> retire the ports
//! ```

use std::time::{Duration, Instant};

use quintet::{
    meta::kinds,
    outcome::{Done, Outcome, Result},
};
use serde_json::json;

use super::{
    apply,
    context::{Context, State},
    keda, managed_fields, migrate, pods, read, routes, status,
};
use crate::{
    api::Reason,
    model::{objects::Objects, route::Binding, service::Service},
    plan::{
        inputs::{Intent, TriggerState},
        lifecycle::{self, Autoscaling},
        memory::SleepProgress,
        release::{self, ReleaseProgress},
        scale_conflict::ScaleConflict,
    },
};

/// Releases whatever a deleted ElastiService holds.
pub async fn finalize(context: &Context, state: &mut State<'_>) -> Outcome {
    let held = read::held_binding(context, state)?;
    wake_former_workload(context, state, held.as_ref()).await?;
    let claims = match state.spec {
        Some(spec) if read::check_claim(context, &state.owner.key, spec).is_ok() => {
            Some(Binding::of(spec))
        }
        _ => None,
    };
    let Some(binding) = release::binding_to_release(held, claims) else {
        return Ok(Done::ready(
            Reason::Released,
            "the ElastiService held no Service",
        ));
    };
    let objects = read::objects(context, state, binding).await?;
    release_service(context, state, &objects).await
}

/// Releases a Service that the spec no longer names. The next reconcile takes on the new Service.
pub async fn release_former_service(
    context: &Context,
    state: &mut State<'_>,
    former: &Binding,
) -> Outcome {
    let objects = read::objects(context, state, former.clone()).await?;
    let done = release_service(context, state, &objects).await?;
    let message = format!("releasing Service {}: {}", former.service, done.message);
    Ok(Done::pending(Reason::Releasing, message)
        .requeue_after(done.requeue_after.unwrap_or(Duration::ZERO)))
}

/// Releases a Service that the resolver cannot stand in for, if the controller has changed it.
pub async fn release_unsuitable_service(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
) -> Result<()> {
    if !objects.routes.is_empty() || objects.is_withheld() || has_slices(context, state, objects)? {
        let done = release_service(context, state, objects).await?;
        context.schedule(&state.owner, &done);
    }
    Ok(())
}

/// Wakes the `held` workload if the spec stopped naming it while it slept. Nothing else would.
pub async fn wake_former_workload(
    context: &Context,
    state: &mut State<'_>,
    held: Option<&Binding>,
) -> Result<()> {
    let Some(former) =
        release::former_sleeping_workload(&state.owner.key, held, state.spec, state.status)
    else {
        return Ok(());
    };
    let objects = read::objects(context, state, former.clone()).await?;
    let before_sleep = read::published_slices(context, state)?.awake_replicas;
    if let Some(scaling) = release::wake_former(former, objects.replicas(), before_sleep) {
        apply::scale(context, state, &objects, scaling).await?;
    }
    state.memory.scale_conflict = ScaleConflict::default();
    Ok(())
}

/// Takes the next step of a release. The result is ready once the release is complete.
async fn release_service(context: &Context, state: &mut State<'_>, objects: &Objects) -> Outcome {
    restore_selector(context, state, objects).await?;
    let had_slices = has_slices(context, state, objects)?;

    let inputs = read::inputs(
        context,
        state,
        objects,
        Intent::Release,
        TriggerState::Unknown,
    )
    .await?;
    let plan = lifecycle::plan(&inputs.settings, &inputs.observed);
    let mut wake = apply::apply(context, state, objects, &inputs, &plan).await?;
    // Pods that cannot start do not fail a release, which has a time limit of its own.
    status::explain_start(context, state, &inputs.pods, &mut wake);

    let expects_pods = objects.service.is_some()
        && (objects.workload.is_some() || pods::has_ready_pods(context, state, objects)?);
    let was_managed =
        had_slices || !objects.routes.is_empty() || state.status.last_scaled_up_time.is_some();
    let progress = ReleaseProgress {
        is_worth_waiting: expects_pods && was_managed,
        is_draining: state.memory.routing.is_draining(),
        is_overdue: context.releasing.is_overdue(),
        waited: state
            .memory
            .releasing_since
            .get_or_insert_with(Instant::now)
            .elapsed(),
    };
    if let Some(pending) = release::pending(progress, wake) {
        return Ok(pending);
    }

    clean_up(context, state, objects).await?;
    state.memory.releasing_since = None;
    Ok(Done::ready(
        Reason::Released,
        "the workload is awake, and this ElastiService no longer puts it to sleep",
    ))
}

/// Undoes the controller's changes to the user's objects, and deletes the children.
async fn clean_up(context: &Context, state: &mut State<'_>, objects: &Objects) -> Result<()> {
    apply::set_withheld(context, state, objects, false).await?;
    let watches = &context.watches;
    let owner = &state.owner;
    managed_fields::hand_back(
        &context.cluster,
        kinds::SERVICE,
        &owner.key.sibling(&objects.binding.service),
    )
    .await?;
    keda::set_autoscaling(context, state, Autoscaling::Released).await?;
    watches.slices.prune(owner, &[]).await?;
    watches.network_policies.children.prune(owner, &[]).await?;
    migrate::delete(context, objects.kubeelasti_slice.as_slice()).await?;
    routes::assign(&watches.routes, owner, &[]).await?;
    let binding = &objects.binding;
    if objects.service.as_ref().is_none_or(Service::is_headless) {
        watches
            .private_services
            .remove(owner, &owner.key.sibling(binding.front_service()))
            .await?;
    }
    watches
        .private_services
        .remove(owner, &owner.key.sibling(binding.private_service()))
        .await
}

/// Gives a selector to a Service whose endpoints the controller has been publishing.
async fn restore_selector(
    context: &Context,
    state: &mut State<'_>,
    objects: &Objects,
) -> Result<()> {
    let Some(service) = &objects.service else {
        return Ok(());
    };
    let watches = &context.watches;
    let has_children = !watches.slices.of(&state.owner)?.is_empty()
        || !watches.private_services.of(&state.owner)?.is_empty();
    let Some(selector) = release::selector_to_restore(state.spec, objects, has_children) else {
        return Ok(());
    };

    let meta = &service.metadata.meta;
    context
        .cluster
        .patch(
            kinds::SERVICE,
            &meta.version(),
            json!({"spec": {"selector": selector}}),
        )
        .await?;
    let message = format!(
        "gave Service {} a selector, so that it works without the controller",
        meta.name
    );
    context
        .events
        .normal(&state.owner, Reason::SelectorRestored, &message);
    state.memory.progress = SleepProgress::default();
    Ok(())
}

/// Whether the Service has a slice of the controller's or of KubeElasti's.
fn has_slices(context: &Context, state: &State, objects: &Objects) -> Result<bool> {
    Ok(objects.kubeelasti_slice.is_some() || !context.watches.slices.of(&state.owner)?.is_empty())
}
