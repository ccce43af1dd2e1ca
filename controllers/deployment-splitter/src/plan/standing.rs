//! How far a member is to be trusted with one workload's replicas.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{meta::elapsed, parse::parse_duration};

use super::{Contact, Membership, Workload, sites::Site};
use crate::{
    api::split::HeldBack,
    model::{
        pods::{Cause, Obstacle},
        progress::{Counters, Progress, count},
    },
};

/// A member that was full is offered its due again after this. Make before break makes that harmless.
const FULL_RETRY: Duration = Duration::from_mins(10);
/// A pod that may only be pulling a large image is given this many times as long.
const SLOW_START_FACTOR: u32 = 5;

#[derive(Clone, Copy, clap::Args)]
#[expect(clippy::struct_field_names, reason = "they are the names of flags")]
pub struct Timing {
    /// How long an unreachable member keeps its share
    #[arg(long, env = "QUINTET_FAILOVER_AFTER", default_value = "60s", value_parser = parse_duration, value_name = "TIME")]
    pub failover_after: Duration,
    /// How long a member that has failed must be back before replicas return to it
    #[arg(long, env = "QUINTET_FAILBACK_AFTER", default_value = "2m", value_parser = parse_duration, value_name = "TIME")]
    pub failback_after: Duration,
    /// How long a member may be unable to run a replica before that moves to another
    #[arg(long, env = "QUINTET_SPILL_AFTER", default_value = "60s", value_parser = parse_duration, value_name = "TIME")]
    pub spill_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Open,
    Draining,
    /// It has left, or has withdrawn the namespace.
    Removed,
    /// The copy's place is another SyncTarget's or another hub's.
    Barred,
    /// We cannot read it, so its share is frozen: the replicas may well be running.
    Unreachable,
    /// Down for so long that its share moves.
    Failed,
    /// Back from a failure, but not yet for long enough.
    Settling,
    /// Only so many replicas can start.
    Full(u32),
    /// It does not let its copy be made, or grow.
    Refusing,
}

/// The time of a plan. It keeps the shortest of the waits that the plan found unfinished.
pub struct Clock {
    pub timing: Timing,
    pub now: Timestamp,
    /// When time alone would change the plan.
    pub recheck: Option<Duration>,
}

impl Clock {
    pub fn new(timing: Timing, now: Timestamp) -> Self {
        Self {
            timing,
            now,
            recheck: None,
        }
    }

    pub fn is_over(&mut self, wait: Duration, waited: Duration) -> bool {
        let left = wait.saturating_sub(waited);
        if !left.is_zero() {
            self.recheck = Some(self.recheck.map_or(left, |earlier| earlier.min(left)));
        }
        left.is_zero()
    }

    pub fn is_over_since(&mut self, wait: Duration, start: Timestamp) -> bool {
        self.is_over(wait, elapsed(start, self.now))
    }

    fn has_reached(&mut self, time: Timestamp) -> bool {
        self.is_over(elapsed(self.now, time), Duration::ZERO)
    }
}

/// `works_elsewhere` says that another member has an available pod of the present template.
pub fn standing(
    workload: &Workload,
    site: &Site,
    works_elsewhere: bool,
    clock: &mut Clock,
) -> Standing {
    let Site {
        view,
        last,
        conflict,
    } = site;
    let timing = clock.timing;
    if view.membership != Membership::Granted {
        return Standing::Removed;
    }
    if conflict.is_some() {
        return Standing::Barred;
    }
    if view.evict_after.is_some_and(|time| clock.has_reached(time)) {
        return Standing::Draining;
    }
    let has_failed = last.held_back == Some(HeldBack::Failed);
    match view.contact {
        Contact::Up(lasted) if has_failed && !clock.is_over(timing.failback_after, lasted) => {
            Standing::Settling
        }
        Contact::Up(_) => when_up(workload, site, works_elsewhere, clock),
        _ if has_failed => Standing::Failed,
        Contact::Down { counted, .. } if clock.is_over(timing.failover_after, counted) => {
            Standing::Failed
        }
        _ => Standing::Unreachable,
    }
}

fn when_up(
    workload: &Workload,
    Site { view, last, .. }: &Site,
    works_elsewhere: bool,
    clock: &mut Clock,
) -> Standing {
    if let Some(room) = view
        .copy
        .as_ref()
        .and_then(|copy| room(workload, copy, works_elsewhere, clock))
    {
        return Standing::Full(room);
    }
    let was_refusing = last.held_back == Some(HeldBack::Refusing);
    let is_autoscaled = workload.choices.member_autoscaling && view.copy.is_some();
    let is_refusing = match view.order {
        _ if is_autoscaled => false,
        None => was_refusing,
        Some(order) if order.replicas <= view.replicas() => false,
        Some(order) => was_refusing || clock.is_over(clock.timing.spill_after, order.unmet_for),
    };
    if is_refusing {
        return Standing::Refusing;
    }
    match (last.held_back, last.held_back_since) {
        (Some(HeldBack::Full), Some(since)) if !clock.is_over_since(FULL_RETRY, since) => {
            Standing::Full(last.share.map_or(0, count))
        }
        _ => Standing::Open,
    }
}

/// How many of a copy's replicas can run, if some have been stuck for too long.
fn room(
    workload: &Workload,
    copy: &Progress,
    works_elsewhere: bool,
    clock: &mut Clock,
) -> Option<u32> {
    let Counters {
        replicas,
        updated_replicas,
        available_replicas,
        ..
    } = copy.counters;
    let mut stuck = 0;
    for obstacle in &copy.obstacles {
        let patience = patience(
            workload,
            obstacle,
            works_elsewhere,
            clock.timing.spill_after,
        );
        if patience.is_some_and(|wait| clock.is_over_since(wait, obstacle.since)) {
            stuck += obstacle.replicas;
        }
    }
    if copy.is_overdue && works_elsewhere && copy.runs(&workload.template.hash) {
        stuck = stuck.max(count(copy.wanted - available_replicas));
    }
    // Pods outlive a scale-down for a moment, and must not be counted against it twice.
    if stuck == 0 || !copy.observed || updated_replicas > copy.wanted {
        return None;
    }
    // Old pods that run prove no room for new ones.
    let proven = if replicas == updated_replicas {
        available_replicas.min(copy.wanted)
    } else {
        0
    };
    Some(count(copy.wanted).saturating_sub(stuck).max(count(proven)))
}

/// How long a replica waits at an obstacle before it moves. `None` if the fault may be the template's own.
fn patience(
    workload: &Workload,
    obstacle: &Obstacle,
    works_elsewhere: bool,
    usual: Duration,
) -> Option<Duration> {
    match obstacle.cause {
        Cause::FailedCreate | Cause::Unschedulable | Cause::MissingConfig => Some(usual),
        Cause::NoSandbox if works_elsewhere && !workload.uncopied.is_empty() => Some(usual),
        Cause::NoSandbox => Some(usual.saturating_mul(SLOW_START_FACTOR)),
        Cause::FailedSurge | Cause::ImagePull | Cause::FailedStart => {
            works_elsewhere.then_some(usual)
        }
    }
}
