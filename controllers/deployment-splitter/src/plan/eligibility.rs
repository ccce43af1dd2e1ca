//! How many of a workload's replicas a member can be relied on for.

use std::time::Duration;

use super::{member_view::MemberView, timers::Timers};
use crate::{
    api::split::HeldBack,
    model::{
        member::Contact,
        pods::{Cause, Obstacle},
        rollout_status::{Counters, RolloutStatus, count},
        workload::Workload,
    },
};

/// After this long, a member that was full is offered its whole share again. That is harmless,
/// since the other members shrink only as the replicas become available.
const FULL_RETRY: Duration = Duration::from_mins(10);
/// A pod that may only be pulling a large image is given this many times as long.
const SLOW_START_FACTOR: u32 = 5;

/// Whether a member can take replicas of one workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Eligibility {
    Eligible,
    /// The SyncTarget's `evictAfter` has come.
    Draining,
    /// The SyncTarget is gone, or no longer lists the namespace.
    Removed,
    /// The copy in that cluster belongs to another SyncTarget or another hub.
    Conflicted,
    /// The member cannot be read, so its share is frozen: the replicas may well be running.
    Unreachable,
    /// The member has been down for so long that its share moves.
    Failed,
    /// The member is back from a failure, but not yet for long enough.
    Settling,
    /// Only so many replicas can start.
    Full(u32),
    /// The member refuses to create or enlarge the copy.
    Refusing,
}

/// The eligibility of `member`. `works_elsewhere` says that another member has an available pod of
/// this member's revision.
pub fn eligibility(
    workload: &Workload,
    member: &MemberView,
    works_elsewhere: bool,
    timers: &mut Timers,
) -> Eligibility {
    let MemberView {
        observed,
        last,
        conflict,
        ..
    } = member;
    let timing = timers.timing;
    if !observed.is_granted() {
        return Eligibility::Removed;
    }
    if conflict.is_some() {
        return Eligibility::Conflicted;
    }
    if observed
        .evict_after
        .is_some_and(|time| timers.has_reached(time))
    {
        return Eligibility::Draining;
    }
    let has_failed = last.held_back == Some(HeldBack::Failed);
    match observed.contact {
        Contact::Up(lasted) if has_failed && !timers.is_over(timing.failback_after, lasted) => {
            Eligibility::Settling
        }
        Contact::Up(_) => when_up(workload, member, works_elsewhere, timers),
        _ if has_failed => Eligibility::Failed,
        Contact::Down { counted, .. } if timers.is_over(timing.failover_after, counted) => {
            Eligibility::Failed
        }
        _ => Eligibility::Unreachable,
    }
}

fn when_up(
    workload: &Workload,
    member: &MemberView,
    works_elsewhere: bool,
    timers: &mut Timers,
) -> Eligibility {
    let MemberView { observed, last, .. } = member;
    if let Some(copy) = &observed.copy
        && let Some(replicas) = runnable_replicas(workload, member, copy, works_elsewhere, timers)
    {
        return Eligibility::Full(replicas);
    }
    if is_refusing(workload, member, timers) {
        return Eligibility::Refusing;
    }
    // What did not fit, or could not start, may have been mended by a new revision.
    let is_revised = workload
        .record
        .revision
        .is_some_and(|last| last != workload.source.revision);
    if last.held_back == Some(HeldBack::Full)
        && !is_revised
        && let Some(since) = last.held_back_since
        && !timers.is_over_since(FULL_RETRY, since)
    {
        return Eligibility::Full(last.share.map_or(0, count));
    }
    Eligibility::Eligible
}

/// Whether the copy has had fewer replicas than were requested for too long.
fn is_refusing(workload: &Workload, member: &MemberView, timers: &mut Timers) -> bool {
    let MemberView { observed, last, .. } = member;
    if workload.choices.member_autoscaling && observed.copy.is_some() {
        return false;
    }
    let was_refusing = last.held_back == Some(HeldBack::Refusing);
    match observed.request {
        None => was_refusing,
        Some(request) if request.replicas <= observed.replicas() => false,
        Some(request) => {
            was_refusing || timers.is_over(timers.timing.spill_after, request.unmet_for)
        }
    }
}

/// How many of a copy's replicas can run, if some have been stuck for too long.
fn runnable_replicas(
    workload: &Workload,
    member: &MemberView,
    copy: &RolloutStatus,
    works_elsewhere: bool,
    timers: &mut Timers,
) -> Option<u32> {
    let Counters {
        replicas,
        updated_replicas,
        available_replicas,
        ..
    } = copy.counters;
    let mut stuck = 0;
    for obstacle in &copy.obstacles {
        let delay = spill_delay(
            workload,
            obstacle,
            works_elsewhere,
            timers.timing.spill_after,
        );
        if delay.is_some_and(|delay| timers.is_over_since(delay, obstacle.since)) {
            stuck += obstacle.replicas;
        }
    }
    if copy.is_overdue && works_elsewhere && copy.runs(&member.revision) {
        stuck = stuck.max(count(copy.wanted - available_replicas));
    }
    // Pods outlive a scale-down for a moment, and must not be counted against the member twice.
    if stuck == 0 || !copy.observed || updated_replicas > copy.wanted {
        return None;
    }
    // Old pods that run prove no room for new pods.
    let proven = if replicas == updated_replicas {
        available_replicas.min(copy.wanted)
    } else {
        0
    };
    Some(count(copy.wanted).saturating_sub(stuck).max(count(proven)))
}

/// How long a replica waits at `obstacle` before it moves. `None` if the fault may be the
/// template's.
fn spill_delay(
    workload: &Workload,
    obstacle: &Obstacle,
    works_elsewhere: bool,
    usual: Duration,
) -> Option<Duration> {
    match obstacle.cause {
        Cause::FailedCreate | Cause::Unschedulable | Cause::MissingConfig => Some(usual),
        Cause::NoSandbox if works_elsewhere && !workload.uncopied.is_empty() => Some(usual),
        Cause::NoSandbox => Some(usual.saturating_mul(SLOW_START_FACTOR)),
        Cause::FailedSurge | Cause::ImagePull | Cause::FailedStart if works_elsewhere => {
            Some(usual)
        }
        Cause::FailedSurge | Cause::ImagePull | Cause::FailedStart => None,
    }
}
