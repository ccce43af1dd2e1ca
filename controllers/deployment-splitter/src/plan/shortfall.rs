//! When a copy is overdue. Kubernetes applies `progressDeadlineSeconds` only to rollouts, and this
//! module also to pods that fail afterwards.

use jiff::Timestamp;

use super::{member_view::MemberView, timers::Timers};
use crate::{
    api::split::Shortfall,
    model::{rollout_status::RolloutStatus, template::Template},
};

/// Updates the member's recorded shortfall, and marks the copy overdue if that has lasted too long.
pub fn apply_deadline(member: &mut MemberView, template: &Template, timers: &mut Timers) {
    discount_earlier_deadline(member, template, timers);
    let last = member.last.shortfall.take();
    if let Some(copy) = &mut member.observed.copy
        && copy.runs(&member.revision)
        && let Some(shortfall) = shortfall(copy, last, timers.now)
    {
        copy.is_overdue |= timers.is_over_since(template.progress_deadline(), shortfall.since);
        member.last.shortfall = Some(shortfall);
    }
}

/// Gives a new revision the whole deadline. After an undo, the copy's status goes on saying for a
/// moment that the deadline has passed, which was so for the revision before.
fn discount_earlier_deadline(member: &mut MemberView, template: &Template, timers: &mut Timers) {
    let MemberView { observed, last, .. } = member;
    let Some(copy) = &mut observed.copy else {
        return;
    };
    if copy.has_rolled_out(&copy.revision) {
        last.revised_at = None;
    } else if last
        .revision
        .as_ref()
        .is_some_and(|earlier| *earlier != copy.revision)
    {
        last.revised_at = Some(timers.now);
    }
    if let Some(revised_at) = last.revised_at {
        copy.is_overdue =
            copy.is_overdue && timers.is_over_since(template.progress_deadline(), revised_at);
    }
}

/// The shortfall of `copy`. Only a new maximum of available pods counts as progress, since a pod
/// that crashes may be ready for a moment after each start.
fn shortfall(copy: &RolloutStatus, last: Option<Shortfall>, now: Timestamp) -> Option<Shortfall> {
    let available = copy.counters.available_replicas;
    let is_rolling = copy.counters.replicas > copy.counters.updated_replicas;
    if available >= copy.wanted || is_rolling {
        return None;
    }
    match last {
        Some(last) if copy.wanted == last.wanted && available <= last.most_available => Some(last),
        _ => Some(Shortfall {
            wanted: copy.wanted,
            most_available: available,
            since: now,
        }),
    }
}
