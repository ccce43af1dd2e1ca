//! Puts what the plan reports into a split's status, and into Events.

use std::collections::BTreeMap;

use quintet::{controller::Report, meta::Owner};

use super::context::Context;
use crate::{
    api::{
        Reason,
        autoscaling::AutoscalingState,
        split::{Placement, Status},
    },
    model::{
        rollout_status::{Counters, signed},
        source::CopySource,
    },
    plan::{schedule::Schedule, status::WorkloadStatus},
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
    status.rollout = found.rollout.map(Box::new);
    Report {
        outcome: found.outcome,
        conditions: Vec::new(),
    }
}

/// Records in `status` what the `schedule` of this `source` has decided, beside the placements.
pub fn record_schedule(source: &CopySource, schedule: Schedule, status: &mut Status) {
    status.revision = Some(source.revision.clone());
    status.selector = source.template.selector();
    status.desired_replicas = Some(signed(schedule.desired_replicas()));
    status.dependency_versions = schedule.rollout.is_some().then(|| source.versions.clone());
    status.basis = schedule.basis;
    status.group = schedule.group.map(Box::new);
}

/// Records the `new` state of a split's autoscaler, with an Event for what has changed.
pub fn record_autoscaling(
    context: &Context,
    split: &Owner,
    new: Option<AutoscalingState>,
    status: &mut Status,
) {
    if let (Some(old), Some(new)) = (&status.autoscaling, &new) {
        if new.last_scale_time != old.last_scale_time {
            let usage = new.usage.as_deref().unwrap_or_default();
            let message = format!(
                "from {} to {} replicas, at {usage}",
                old.replicas, new.replicas
            );
            context.events.normal(split, Reason::Autoscaled, &message);
        }
        // A new pod lacks metrics for a while, which is no news as long as other pods have them.
        if let (None, Some(why)) = (&new.usage, &new.missing_metrics)
            && new.missing_metrics != old.missing_metrics
        {
            context.events.warning(split, Reason::MissingMetrics, why);
        }
    }
    status.autoscaling = new.map(Box::new);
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
