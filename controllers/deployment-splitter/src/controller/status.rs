//! Puts what the plan reports into a split's status, and into Events.

use std::collections::BTreeMap;

use quintet::{controller::Report, meta::Owner};

use super::context::Context;
use crate::{
    api::split::{Placement, Status},
    model::{rollout_status::Counters, template::Template},
    plan::status::WorkloadStatus,
};

/// Records `found` in the `status` of `split`, and returns its outcome.
pub fn record(
    context: &Context,
    split: &Owner,
    found: WorkloadStatus,
    status: &mut Status,
) -> Report {
    record_events(context, split, &found);
    set_counters(status, found.counters);
    status.summary = Some(summary(&found.placements));
    status.placements = found.placements;
    Report {
        outcome: found.outcome,
        conditions: Vec::new(),
    }
}

/// Records in `status` which `template` and which `basis` a schedule was made from.
pub fn record_inputs(template: &Template, basis: Option<String>, status: &mut Status) {
    status.basis = basis;
    status.selector = template.selector();
    status.template_generation = Some(template.meta.generation);
}

/// Records the warnings of `found` as Events on a split or a root.
pub fn record_events(context: &Context, workload: &Owner, found: &WorkloadStatus) {
    for warning in &found.warnings {
        context
            .events
            .warning(workload, warning.reason, &warning.message);
    }
}

/// Sets the counters of a split that could not be planned, from the members that can be read.
pub fn recount(context: &Context, split: &Owner, status: &mut Status) {
    // By UID, since two SyncTargets may lead to one copy.
    let mut copies = BTreeMap::new();
    for connection in context.members.connections() {
        for session in connection.sessions() {
            copies.extend(session.counters(split).unwrap_or_default());
        }
    }
    set_counters(status, copies.into_values().sum());
}

fn set_counters(status: &mut Status, counters: Counters) {
    status.replicas = Some(counters.replicas);
    status.updated_replicas = Some(counters.updated_replicas);
    status.ready_replicas = Some(counters.ready_replicas);
    status.available_replicas = Some(counters.available_replicas);
}

/// The placements on one line, such as `east=7 west=4`.
fn summary(placements: &[Placement]) -> String {
    let terms: Vec<String> = placements
        .iter()
        .filter(|placement| placement.replicas > 0 || placement.reason.is_some())
        .map(|placement| format!("{}={}", placement.target, placement.replicas))
        .collect();
    terms.join(" ")
}
