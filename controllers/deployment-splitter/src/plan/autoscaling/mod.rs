//! Scales a split's total as a HorizontalPodAutoscaler would, over the pods of all members.
//!
//! | File | Decides |
//! |---|---|
//! | `recommendation` | How many replicas one reading calls for |
//! | `history` | How far the total follows that, given the readings and changes before it |

mod history;
mod recommendation;

use jiff::Timestamp;

pub use history::History;

use crate::{
    api::{autoscaling::AutoscalingState, split::Status},
    model::{
        autoscaler::Autoscaler,
        member::ObservedMember,
        rollout_status::{count, signed},
        usage::MemberUsage,
        workload::Total,
    },
};

/// The state that a reconcile starts from. An autoscaler that is new starts from `spec_replicas`,
/// or from what runs if that is more. Like an HPA, it leaves a split at zero replicas there.
pub fn resume(
    autoscaler: &Autoscaler,
    spec_replicas: Option<i32>,
    status: &Status,
    members: &[ObservedMember],
) -> AutoscalingState {
    let mut state = status.autoscaling.as_deref().cloned().unwrap_or_default();
    if status.autoscaling.is_none() {
        let running = members.iter().map(ObservedMember::replicas).sum();
        let running = status.desired_replicas.unwrap_or(signed(running));
        state.replicas = spec_replicas.unwrap_or(1).max(running);
    } else if state.spec_replicas != spec_replicas {
        state.replicas = spec_replicas.unwrap_or(state.replicas);
    }
    state.spec_replicas = spec_replicas;
    state.replicas = match spec_replicas {
        Some(0) => 0,
        _ => signed(count(state.replicas).clamp(autoscaler.min, autoscaler.max)),
    };
    state
}

/// Updates `state` and `history` by one `reading` of all members.
pub fn scale(
    autoscaler: &Autoscaler,
    state: &mut AutoscalingState,
    history: &mut History,
    reading: &[MemberUsage],
    now: Timestamp,
) {
    let current = count(state.replicas);
    let recommendation = recommendation::recommend(autoscaler, current, reading, now);
    let replicas = history.follow(autoscaler, current, recommendation.replicas, now);
    if replicas != current {
        state.replicas = signed(replicas);
        state.last_scale_time = Some(now);
    }
    state.usage = recommendation.usage;
    state.missing_metrics = recommendation.missing;
}

/// The total to divide.
pub fn total(autoscaler: &Autoscaler, state: &AutoscalingState) -> Total {
    match count(state.replicas) {
        0 => Total::Given(0),
        replicas => Total::Autoscaled {
            replicas,
            min: autoscaler.min,
        },
    }
}
