//! Looks for what keeps a workload from sleeping.

use std::time::Instant;

use quintet::outcome::Result;

use super::context::{Context, State};
use crate::{
    api::Spec,
    model::objects::Objects,
    plan::{
        checks::{self, Obstacle},
        keda, traffic, unmeasured,
    },
};

/// The first thing that keeps the workload from sleeping.
pub fn first(context: &Context, state: &State, spec: &Spec, objects: &Objects) -> Option<Obstacle> {
    if let Err(error) = check_sleep_may_start(context, state, spec, objects) {
        return Some(Obstacle::ToFallingAsleep(error));
    }
    if let Some(error) = &state.memory.policy_obstacle {
        return Some(Obstacle::ToStayingAsleep(error.clone()));
    }
    check_every_client_could_wake(context, state, spec, objects)
        .err()
        .map(Obstacle::ToStayingAsleep)
}

fn check_sleep_may_start(
    context: &Context,
    state: &State,
    spec: &Spec,
    objects: &Objects,
) -> Result<()> {
    let key = &state.owner.key;
    checks::check_annotations(state.meta, objects)?;
    context.watches.frontends.check_listed(key)?;
    state
        .memory
        .selector_resets
        .check(&spec.service, Instant::now())?;
    checks::check_workload(objects)?;
    if objects.is_observed() {
        traffic::check_observers(context.config.has_observers)?;
    }
    if let Some(name) = spec.scaled_object() {
        let scaled_object = context.watches.scaled_objects.get(&key.sibling(name))?;
        keda::check(name, scaled_object.as_deref())?;
    }
    Ok(())
}

fn check_every_client_could_wake(
    context: &Context,
    state: &State,
    spec: &Spec,
    objects: &Objects,
) -> Result<()> {
    if !spec.is_unqueried() {
        return Ok(());
    }
    let key = &state.owner.key;
    let mut accounted_for = objects.annotations.ignored_traffic();
    // Each ElastiService of the same workload answers for its own Service.
    for (_, object) in context
        .watches
        .elasti_services
        .find(&spec.scale_target_ref.reference(key))?
    {
        if let Ok(spec) = &object.spec {
            accounted_for.push(spec.service.clone());
        }
    }
    let services = context.watches.services.list(Some(&key.namespace))?;
    unmeasured::check(objects.require_workload()?, &services, &accounted_for)
}
