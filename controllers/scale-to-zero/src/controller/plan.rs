//! When to sleep and wake, and in which order, so that the Service always has an endpoint.
//!
//! ```text
//! to sleep:  divert to the resolver -> settle -> scale to zero
//! to wake:   scale up -> a pod is ready -> settle -> stop diverting
//! ```
//!
//! No API says when kube-proxy has acted on a slice, so each hand-over waits out a settle time.

use std::time::Duration;

use jiff::Timestamp;
use quintet::Done;

/// How long sleepers stay asleep with no resolver, which a rolling restart may briefly cause.
const RESCUE_AFTER: Duration = Duration::from_secs(15);

/// What the triggers said.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Idle,
    ActiveAt(Timestamp),
    Unknown,
}

/// What the resolvers say about this service.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    pub busy: bool,
    pub last_request: Option<Timestamp>,
    /// Some ready resolver listens on all of the service's ports.
    pub can_hold: bool,
    /// Some ready resolver has not reported lately, and might be holding requests.
    pub uncertain: bool,
}

/// A change that is made only after its cause has held for a while.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    Sleep,
    Serve,
    Rescue,
}

#[derive(Clone, Copy, Debug)]
pub struct Observed {
    pub now: Timestamp,
    pub created: Timestamp,
    pub last_active: Option<Timestamp>,
    pub replicas: i32,
    pub pods_ready: bool,
    /// The resolver's slice exists.
    pub diverted: bool,
    pub demand: Demand,
    pub verdict: Verdict,
    /// The goal of the last passes, and for how long it has been theirs.
    pub settling: Option<(Goal, Duration)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mandate {
    Manage,
    /// Wake on demand, but start no sleep.
    Paused,
    /// Leave the workload awake, and get out of the way.
    Release,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub mandate: Mandate,
    pub awake_replicas: i32,
    pub cooldown: Duration,
    pub settle: Duration,
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub scale_to: Option<i32>,
    pub divert: bool,
    pub goal: Option<Goal>,
    pub last_active: Option<Timestamp>,
    pub done: Done,
}

pub fn plan(policy: &Policy, seen: &Observed) -> Plan {
    let triggered = match seen.verdict {
        Verdict::ActiveAt(at) => Some(at),
        Verdict::Idle | Verdict::Unknown => None,
    };
    let last_active = seen.last_active.max(seen.demand.last_request).max(triggered);
    let may_divert = seen.demand.can_hold && policy.mandate == Mandate::Manage;
    let step = |divert, done| Plan { scale_to: None, divert, goal: None, last_active, done };
    let settle = |goal, needed: Duration, done: Done| {
        let elapsed = seen.settling.filter(|&(old, _)| old == goal).map_or(Duration::ZERO, |(_, elapsed)| elapsed);
        let left = needed.saturating_sub(elapsed);
        (!left.is_zero()).then(|| Plan { goal: Some(goal), ..step(true, done.again_after(left)) })
    };
    let waking = || step(seen.diverted || may_divert, Done::pending("Waking", "waiting for a pod to be ready"));

    if seen.replicas == 0 {
        let wake =
            || Plan { scale_to: Some(policy.awake_replicas), last_active: last_active.max(Some(seen.now)), ..waking() };
        let wanted = seen.demand.busy || last_active > seen.last_active || policy.mandate == Mandate::Release;
        if wanted {
            return wake();
        }
        if seen.diverted && !seen.demand.can_hold {
            let done = Done::pending("NoResolver", "no resolver is ready; waking the workload unless one returns");
            return settle(Goal::Rescue, RESCUE_AFTER, done).unwrap_or_else(wake);
        }
        return if seen.diverted || may_divert {
            step(true, Done::ready("Asleep", "the next request wakes the workload"))
        } else {
            step(false, Done::pending("NotHolding", "the workload is at zero, and no resolver holds its requests"))
        };
    }

    let quiet_for = seen.now.duration_since(last_active.unwrap_or(seen.created).max(seen.created));
    let cooldown_left = policy.cooldown.saturating_sub(quiet_for.try_into().unwrap_or_default());
    let idle = seen.verdict == Verdict::Idle && !seen.demand.busy && policy.mandate == Mandate::Manage;
    let resolvers_fit = seen.demand.can_hold && !seen.demand.uncertain;
    if idle && cooldown_left.is_zero() && resolvers_fit {
        let done = Done::pending("FallingAsleep", "moving traffic to the resolver");
        if !seen.diverted {
            return Plan { goal: Some(Goal::Sleep), ..step(true, done.again_after(policy.settle)) };
        }
        let scale_down = Plan { scale_to: Some(0), ..step(true, done.clone()) };
        return settle(Goal::Sleep, policy.settle, done).unwrap_or(scale_down);
    }
    // No event marks the end of the cooldown.
    let timed = |done: Done| if idle && !cooldown_left.is_zero() { done.again_after(cooldown_left) } else { done };
    if !seen.pods_ready {
        return Plan { done: timed(waking().done), ..waking() };
    }
    if seen.diverted
        && let Some(wait) = settle(Goal::Serve, policy.settle, Done::pending("Waking", "moving traffic to the pods"))
    {
        return wait;
    }
    if idle && cooldown_left.is_zero() {
        return step(false, Done::pending("NoResolver", "idle, but awake until the resolvers are ready"));
    }
    step(false, timed(Done::ready("Awake", "requests go straight to the pods")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTLE: Duration = Duration::from_secs(2);
    const POLICY: Policy =
        Policy { mandate: Mandate::Manage, awake_replicas: 2, cooldown: Duration::from_secs(100), settle: SETTLE };
    const LISTENING: Demand = Demand { busy: false, last_request: None, can_hold: true, uncertain: false };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn idle() -> Observed {
        Observed {
            now: at(1000),
            created: at(0),
            last_active: Some(at(500)),
            replicas: 3,
            pods_ready: true,
            diverted: false,
            demand: LISTENING,
            verdict: Verdict::Idle,
            settling: None,
        }
    }

    fn about_to_sleep() -> Observed {
        Observed { diverted: true, settling: Some((Goal::Sleep, SETTLE)), ..idle() }
    }

    fn asleep() -> Observed {
        Observed { replicas: 0, pods_ready: false, diverted: true, ..idle() }
    }

    fn decide(seen: Observed) -> (Option<i32>, bool, Option<Goal>) {
        let plan = plan(&POLICY, &seen);
        (plan.scale_to, plan.divert, plan.goal)
    }

    #[test]
    fn traffic_is_diverted_and_has_settled_before_the_scale_down() {
        let waiting = (None, true, Some(Goal::Sleep));
        assert_eq!(decide(idle()), waiting);
        assert_eq!(plan(&POLICY, &idle()).done.again_after, Some(SETTLE));
        assert_eq!(decide(Observed { settling: Some((Goal::Sleep, SETTLE / 2)), ..about_to_sleep() }), waiting);
        assert_eq!(decide(Observed { settling: Some((Goal::Serve, SETTLE)), ..about_to_sleep() }), waiting);
        assert_eq!(decide(Observed { diverted: false, ..about_to_sleep() }), waiting);
        assert_eq!(decide(about_to_sleep()), (Some(0), true, None));
    }

    #[test]
    fn any_doubt_cancels_a_pending_sleep() {
        for seen in [
            Observed { demand: Demand { busy: true, ..LISTENING }, ..about_to_sleep() },
            Observed { demand: Demand { last_request: Some(at(999)), ..LISTENING }, ..about_to_sleep() },
            Observed { demand: Demand { uncertain: true, ..LISTENING }, ..about_to_sleep() },
            Observed { demand: Demand::default(), ..about_to_sleep() },
            Observed { verdict: Verdict::Unknown, ..about_to_sleep() },
            Observed { verdict: Verdict::ActiveAt(at(999)), ..about_to_sleep() },
            Observed { created: at(950), ..about_to_sleep() },
            Observed { last_active: Some(at(2000)), ..about_to_sleep() },
        ] {
            assert_eq!(decide(seen), (None, true, Some(Goal::Serve)), "{seen:?}");
        }
    }

    #[test]
    fn a_request_or_a_trigger_wakes_and_restarts_the_cooldown() {
        assert_eq!(decide(asleep()), (None, true, None));
        for seen in [
            Observed { demand: Demand { busy: true, ..LISTENING }, ..asleep() },
            Observed { demand: Demand { last_request: Some(at(999)), ..LISTENING }, ..asleep() },
            Observed { verdict: Verdict::ActiveAt(at(999)), ..asleep() },
        ] {
            let plan = plan(&POLICY, &seen);
            assert_eq!((plan.scale_to, plan.divert, plan.last_active), (Some(2), true, Some(at(1000))), "{seen:?}");
        }
    }

    #[test]
    fn the_diversion_outlasts_the_first_ready_pod_by_the_settle_time() {
        let woken = Observed { replicas: 2, last_active: Some(at(999)), ..asleep() };
        assert_eq!(decide(woken), (None, true, None));
        assert_eq!(plan(&POLICY, &woken).done.again_after, Some(Duration::from_secs(99)));
        assert_eq!(decide(Observed { pods_ready: true, ..woken }), (None, true, Some(Goal::Serve)));
        let settled = Observed { pods_ready: true, settling: Some((Goal::Serve, SETTLE)), ..woken };
        assert_eq!(decide(settled), (None, false, None));
        assert_eq!(plan(&POLICY, &settled).done.again_after, Some(Duration::from_secs(99)));
    }

    #[test]
    fn sleepers_are_woken_when_the_resolvers_stay_gone() {
        let stranded = Observed { demand: Demand::default(), ..asleep() };
        assert_eq!(decide(stranded), (None, true, Some(Goal::Rescue)));
        assert_eq!(decide(Observed { settling: Some((Goal::Rescue, RESCUE_AFTER)), ..stranded }).0, Some(2));
    }

    #[test]
    fn a_pause_stops_sleep_but_not_waking() {
        let paused = Policy { mandate: Mandate::Paused, ..POLICY };
        assert!(!plan(&paused, &idle()).divert);
        assert_eq!(
            plan(&paused, &Observed { demand: Demand { busy: true, ..LISTENING }, ..asleep() }).scale_to,
            Some(2)
        );
    }

    #[test]
    fn a_release_wakes_first_and_keeps_holding_meanwhile() {
        let plan = plan(&Policy { mandate: Mandate::Release, ..POLICY }, &asleep());
        assert_eq!((plan.scale_to, plan.divert), (Some(2), true));
    }
}
