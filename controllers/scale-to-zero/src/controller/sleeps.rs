//! What follows from a workload's going to sleep or waking: the ledger, and the wake-up of the
//! Services that wake with it.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{
    meta::{Key, kinds},
    queue::Priority,
};

use super::{
    context::{Context, State},
    read::Inputs,
};
use crate::{
    model::objects::Objects,
    plan::{inputs::Intent, selector::SelectorResets, wake_group},
};

/// How often a missing member of a group is looked for, since its arrival is not announced.
const MISSING_RECHECK: Duration = Duration::from_secs(30);

/// Records whether the workload sleeps, now that it has `replicas`.
pub fn record(
    context: &Context,
    state: &mut State,
    objects: &Objects,
    inputs: &Inputs,
    replicas: Option<i32>,
) {
    let now = Timestamp::now();
    let mut ledger = state.ledger();
    if let (Some(workload), Some(0)) = (&objects.workload, replicas) {
        let stopped = state
            .memory
            .awake_replicas
            .unwrap_or(inputs.settings.wake_replicas);
        ledger.record_sleep(workload.requests(), stopped, now);
        state.memory.sleeping_workload.record_sleep(workload);
        state.memory.selector_resets = SelectorResets::default();
    } else {
        state.memory.sleeping_workload.record_awake();
        let is_wanted = matches!(inputs.settings.intent, Intent::Manage | Intent::WakeOnly);
        if ledger.record_awake(now) && is_wanted {
            wake_group(context, state, &objects.binding.service, now);
        }
    }
    state.set_ledger(ledger);
    context
        .metrics
        .record_sleeps(&state.owner.key, &objects.binding.workload, ledger);
}

/// Remembers which Services the ElastiService wakes with, and warns of one that is missing.
pub fn join_group(context: &Context, state: &mut State, objects: &Objects) {
    state.memory.wake_with = objects.annotations.wake_with();
    let has_elasti_service = |service: &str| {
        let term = kinds::SERVICE.reference(&state.owner.key.sibling(service));
        !context.watches.elasti_services.keys_with(&term).is_empty()
    };
    if let Some(warning) = wake_group::warning(&state.memory.wake_with, has_elasti_service) {
        state.warnings.push(warning);
        context
            .queue
            .add_after(state.owner.key.clone(), MISSING_RECHECK);
    }
}

/// Calls on the other ElastiServices of the group of `service` to wake, or to stay awake.
fn wake_group(context: &Context, state: &State, service: &str, now: Timestamp) {
    let elasti_services = &context.watches.elasti_services;
    let listing = elasti_services
        .list(Some(&state.meta.namespace))
        .unwrap_or_default();
    let by_service = listing
        .iter()
        .filter_map(|(key, object)| Some((object.spec.as_ref().ok()?.service.as_str(), &**key)));

    let memories = context.memories.lock();
    let mut lists = vec![(service, &state.memory.wake_with[..])];
    lists.extend(
        by_service
            .clone()
            .filter_map(|(service, key)| Some((service, &memories.get(key)?.wake_with[..]))),
    );
    lists.retain(|(_, named)| !named.is_empty());
    let others = wake_group::others(service, &lists);
    let called: Vec<Key> = by_service
        .filter(|(service, _)| others.contains(service))
        .map(|(_, key)| key.clone())
        .collect();
    drop(memories);

    for key in &called {
        context.wake_calls.insert(key.clone(), now);
    }
    context.queue.add_all(called, Priority::Change);
}
