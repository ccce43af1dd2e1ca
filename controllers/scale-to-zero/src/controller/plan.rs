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
use quintet::{Done, elapsed};

/// How long sleepers stay asleep with no resolver, which a rolling restart may briefly cause.
const RESCUE_AFTER: Duration = Duration::from_secs(15);

/// What the triggers said, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Verdict {
    Idle(Timestamp),
    Active(Timestamp),
    OutsidePeriod(Timestamp),
    #[default]
    Unknown,
}

/// What the resolvers say about this service.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    pub busy: bool,
    pub last_request: Option<Timestamp>,
    /// Some ready resolver listens on all of the service's ports.
    pub can_hold: bool,
    /// Some resolver has not reported lately, and might be holding requests.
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
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Observed {
    pub now: Timestamp,
    pub created: Timestamp,
    pub last_active: Option<Timestamp>,
    /// `None` if the workload does not exist.
    pub replicas: Option<i32>,
    pub pods_ready: bool,
    /// A slice of ours, or of KubeElasti's, exists.
    pub diverted: bool,
    /// The resolver should carry all traffic, but some may still pass it by.
    pub bypassed: bool,
    /// Another ElastiService of the same workload is not ready for it to sleep.
    pub needed_by_sibling: bool,
    pub demand: Demand,
    pub verdict: Verdict,
    /// The goal of the last passes, and for how long it has been theirs.
    pub settling: Option<(Goal, Duration)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mandate {
    Manage,
    /// Wake on demand, but start no sleep.
    WakeOnly,
    /// Leave the workload awake, and get out of the way.
    Release,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub mandate: Mandate,
    pub in_path: bool,
    pub awake_replicas: i32,
    pub cooldown: Duration,
    pub settle: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaling {
    pub replicas: i32,
    pub why: &'static str,
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub scale: Option<Scaling>,
    /// The resolver stands in for the pods.
    pub divert: bool,
    /// Whether KEDA should be paused. `None` leaves it as it is.
    pub pause_autoscaler: Option<bool>,
    /// Nothing stands in the way of a sleep but the age of the verdict.
    pub ask_triggers: bool,
    pub goal: Option<Goal>,
    pub last_active: Option<Timestamp>,
    pub done: Done,
}

pub fn plan(policy: &Policy, seen: &Observed) -> Plan {
    let triggered = match seen.verdict {
        Verdict::Active(at) | Verdict::OutsidePeriod(at) => Some(at),
        Verdict::Idle(_) | Verdict::Unknown => None,
    };
    let case =
        Case { policy, seen, triggered, last_active: seen.last_active.max(seen.demand.last_request).max(triggered) };
    if seen.replicas == Some(0) { case.at_zero() } else { case.running() }
}

struct Case<'a> {
    policy: &'a Policy,
    seen: &'a Observed,
    triggered: Option<Timestamp>,
    last_active: Option<Timestamp>,
}

impl Case<'_> {
    fn at_zero(&self) -> Plan {
        let Self { policy, seen, .. } = self;
        let wake = |why| Plan {
            scale: Some(Scaling { replicas: policy.awake_replicas, why }),
            last_active: self.last_active.max(Some(seen.now)),
            ..self.waking()
        };
        if seen.demand.busy || seen.demand.last_request > seen.last_active {
            return wake("a request arrived");
        }
        if policy.mandate == Mandate::Release {
            return wake("it is being released");
        }
        if let Some(why) = self.new_trigger() {
            return wake(why);
        }
        let resting = if seen.diverted && !seen.demand.can_hold {
            let done = Done::pending("NoResolver", "no resolver is ready; waking the workload unless one returns");
            let Some(waiting) = self.settle(Goal::Rescue, RESCUE_AFTER, done) else {
                return wake("no resolver is ready");
            };
            waiting
        } else if seen.diverted || self.may_divert() {
            self.step(true, Done::ready("Asleep", "the next request wakes the workload"))
        } else {
            self.step(false, Done::pending("NotHolding", "the workload is at zero, and no resolver holds its requests"))
        };
        Plan { pause_autoscaler: None, ..resting }
    }

    fn running(&self) -> Plan {
        let Self { policy, seen, .. } = self;
        let quiet_since = self.last_active.unwrap_or(seen.created).max(seen.created);
        let cooldown_left_at = |at: Timestamp| policy.cooldown.saturating_sub(elapsed(quiet_since, at));
        let may_sleep = policy.mandate == Mandate::Manage && seen.replicas.is_some() && !seen.demand.busy;
        let resolvers_fit = seen.demand.can_hold && !seen.demand.uncertain && !seen.bypassed;
        let awake = self.awake();
        match seen.verdict {
            Verdict::Idle(at) if may_sleep => match cooldown_left_at(seen.now) {
                // No event marks the end of the cooldown.
                left if !left.is_zero() => Plan { done: awake.done.again_after(left), ..awake },
                _ if !cooldown_left_at(at).is_zero() => Plan { ask_triggers: true, ..awake },
                _ if resolvers_fit => self.falling_asleep(),
                _ if awake.divert => awake,
                _ => self.step(false, Done::pending("NoResolver", "idle, but awake until the resolvers are ready")),
            },
            _ => {
                let too_few = seen.replicas.is_some_and(|replicas| replicas < policy.awake_replicas);
                let why = self.new_trigger().filter(|_| too_few && policy.mandate == Mandate::Manage);
                Plan { scale: why.map(|why| Scaling { replicas: policy.awake_replicas, why }), ..awake }
            }
        }
    }

    fn falling_asleep(&self) -> Plan {
        let done = Done::pending("FallingAsleep", "moving traffic to the resolver");
        if !self.seen.diverted {
            return Plan { goal: Some(Goal::Sleep), ..self.step(true, done.again_after(self.policy.settle)) };
        }
        if let Some(waiting) = self.settle(Goal::Sleep, self.policy.settle, done.clone()) {
            return waiting;
        }
        if self.seen.needed_by_sibling {
            let done = Done::ready("Idle", "another ElastiService keeps the same workload awake");
            return Plan { goal: Some(Goal::Sleep), ..self.step(true, done) };
        }
        let scale = Some(Scaling { replicas: 0, why: "it was idle for its cooldown" });
        Plan { scale, pause_autoscaler: Some(true), ..self.step(true, done) }
    }

    fn awake(&self) -> Plan {
        if !self.seen.pods_ready {
            return self.waking();
        }
        if self.policy.in_path {
            let done = if self.seen.demand.can_hold {
                Done::ready("Awake", "requests go through the resolver")
            } else {
                Done::pending("NoResolver", "no resolver is ready, so requests go straight to the pods")
            };
            return self.step(false, done);
        }
        let handing_over =
            self.settle(Goal::Serve, self.policy.settle, Done::pending("Waking", "moving traffic to the pods"));
        let serving = || self.step(false, Done::ready("Awake", "requests go straight to the pods"));
        handing_over.filter(|_| self.seen.diverted).unwrap_or_else(serving)
    }

    fn waking(&self) -> Plan {
        self.step(self.seen.diverted || self.may_divert(), Done::pending("Waking", "waiting for a pod to be ready"))
    }

    /// Triggers act once on each verdict, and not on an object that is younger than its cooldown.
    fn new_trigger(&self) -> Option<&'static str> {
        let age = elapsed(self.seen.created, self.seen.now);
        let is_new = self.triggered > self.seen.last_active && age >= self.policy.cooldown;
        is_new.then_some(match self.seen.verdict {
            Verdict::OutsidePeriod(_) => "it is outside its enabledPeriod",
            _ => "a trigger is active",
        })
    }

    fn may_divert(&self) -> bool {
        self.seen.demand.can_hold && self.policy.mandate != Mandate::Release
    }

    /// The step that waits, unless `goal` has been ours for as long as is `needed`.
    fn settle(&self, goal: Goal, needed: Duration, done: Done) -> Option<Plan> {
        let elapsed = self.seen.settling.filter(|&(old, _)| old == goal).map_or(Duration::ZERO, |(_, elapsed)| elapsed);
        let left = needed.saturating_sub(elapsed);
        (!left.is_zero()).then(|| Plan { goal: Some(goal), ..self.step(true, done.again_after(left)) })
    }

    fn step(&self, divert: bool, done: Done) -> Plan {
        let last_active = self.last_active;
        Plan { scale: None, divert, pause_autoscaler: Some(false), ask_triggers: false, goal: None, last_active, done }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTLE: Duration = Duration::from_secs(2);
    const POLICY: Policy = Policy {
        mandate: Mandate::Manage,
        in_path: false,
        awake_replicas: 2,
        cooldown: Duration::from_secs(100),
        settle: SETTLE,
    };
    const LISTENING: Demand = Demand { busy: false, last_request: None, can_hold: true, uncertain: false };
    const BUSY: Demand = Demand { busy: true, ..LISTENING };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn idle() -> Observed {
        Observed {
            now: at(1000),
            created: at(0),
            last_active: Some(at(500)),
            replicas: Some(3),
            pods_ready: true,
            diverted: false,
            bypassed: false,
            needed_by_sibling: false,
            demand: LISTENING,
            verdict: Verdict::Idle(at(990)),
            settling: None,
        }
    }

    fn about_to_sleep() -> Observed {
        Observed { diverted: true, settling: Some((Goal::Sleep, SETTLE)), ..idle() }
    }

    fn asleep() -> Observed {
        Observed { replicas: Some(0), pods_ready: false, diverted: true, ..idle() }
    }

    fn decide_under(policy: Policy, seen: Observed) -> (Option<i32>, bool, Option<Goal>) {
        let plan = plan(&policy, &seen);
        (plan.scale.map(|scale| scale.replicas), plan.divert, plan.goal)
    }

    fn decide(seen: Observed) -> (Option<i32>, bool, Option<Goal>) {
        decide_under(POLICY, seen)
    }

    #[test]
    fn traffic_is_diverted_and_has_settled_before_the_scale_down() {
        let waiting = (None, true, Some(Goal::Sleep));
        assert_eq!(decide(idle()), waiting);
        assert_eq!(plan(&POLICY, &idle()).done.again_after, Some(SETTLE));
        assert_eq!(decide(Observed { settling: Some((Goal::Sleep, SETTLE / 2)), ..about_to_sleep() }), waiting);
        assert_eq!(decide(Observed { settling: Some((Goal::Serve, SETTLE)), ..about_to_sleep() }), waiting);
        assert_eq!(decide(Observed { diverted: false, ..about_to_sleep() }), waiting);
        assert_eq!(decide(Observed { needed_by_sibling: true, ..about_to_sleep() }), waiting);
        assert_eq!(decide(about_to_sleep()), (Some(0), true, None));
    }

    #[test]
    fn case_06_a_request_or_any_doubt_cancels_a_pending_sleep() {
        for seen in [
            Observed { demand: BUSY, ..about_to_sleep() },
            Observed { demand: Demand { last_request: Some(at(999)), ..LISTENING }, ..about_to_sleep() },
            Observed { demand: Demand { uncertain: true, ..LISTENING }, ..about_to_sleep() },
            Observed { demand: Demand::default(), ..about_to_sleep() },
            Observed { verdict: Verdict::Unknown, ..about_to_sleep() },
            Observed { verdict: Verdict::Active(at(999)), ..about_to_sleep() },
            Observed { verdict: Verdict::OutsidePeriod(at(999)), ..about_to_sleep() },
            Observed { bypassed: true, ..about_to_sleep() },
            Observed { replicas: None, ..about_to_sleep() },
            Observed { created: at(950), ..about_to_sleep() },
            Observed { last_active: Some(at(2000)), ..about_to_sleep() },
        ] {
            assert_eq!(decide(seen), (None, true, Some(Goal::Serve)), "{seen:?}");
        }
    }

    #[test]
    fn case_06_a_verdict_from_before_the_end_of_the_cooldown_is_asked_again() {
        let stale = plan(&POLICY, &Observed { verdict: Verdict::Idle(at(599)), ..about_to_sleep() });
        assert_eq!((stale.scale, stale.ask_triggers), (None, true));
        assert_eq!(decide(Observed { verdict: Verdict::Idle(at(600)), ..about_to_sleep() }).0, Some(0));
    }

    #[test]
    fn case_19_a_request_or_a_trigger_wakes_and_restarts_the_cooldown() {
        assert_eq!(decide(asleep()), (None, true, None));
        for seen in [
            Observed { demand: BUSY, ..asleep() },
            Observed { demand: Demand { last_request: Some(at(999)), ..LISTENING }, ..asleep() },
            Observed { verdict: Verdict::Active(at(999)), ..asleep() },
            Observed { verdict: Verdict::OutsidePeriod(at(999)), ..asleep() },
        ] {
            let plan = plan(&POLICY, &seen);
            assert_eq!((decide(seen), plan.last_active), ((Some(2), true, None), Some(at(1000))), "{seen:?}");
        }
    }

    #[test]
    fn a_trigger_raises_but_never_lowers_and_spares_a_young_object() {
        let active = Observed { verdict: Verdict::Active(at(999)), ..idle() };
        assert_eq!(decide(active).0, None);
        assert_eq!(decide(Observed { replicas: Some(1), ..active }).0, Some(2));
        assert_eq!(decide(Observed { replicas: Some(1), last_active: Some(at(999)), ..active }).0, None);
        assert_eq!(decide(Observed { replicas: Some(0), created: at(950), ..active }).0, None);
    }

    #[test]
    fn case_05_the_diversion_outlasts_the_first_ready_endpoint_by_the_settle_time() {
        let woken = Observed { replicas: Some(2), last_active: Some(at(999)), ..asleep() };
        assert_eq!(decide(woken), (None, true, None));
        assert_eq!(plan(&POLICY, &woken).done.again_after, Some(Duration::from_secs(99)));
        assert_eq!(decide(Observed { pods_ready: true, ..woken }), (None, true, Some(Goal::Serve)));
        let settled = Observed { pods_ready: true, settling: Some((Goal::Serve, SETTLE)), ..woken };
        assert_eq!(decide(settled), (None, false, None));
        assert_eq!(plan(&POLICY, &settled).done.again_after, Some(Duration::from_secs(99)));
    }

    #[test]
    fn case_10_sleepers_are_woken_when_the_resolvers_stay_gone() {
        let stranded = Observed { demand: Demand::default(), ..asleep() };
        assert_eq!(decide(stranded), (None, true, Some(Goal::Rescue)));
        assert_eq!(decide(Observed { settling: Some((Goal::Rescue, RESCUE_AFTER)), ..stranded }).0, Some(2));
    }

    #[test]
    fn keda_is_paused_by_our_own_sleep_and_resumed_by_anyones_wake() {
        for (seen, expected) in [
            (idle(), Some(false)),
            (about_to_sleep(), Some(true)),
            (asleep(), None),
            (Observed { demand: BUSY, ..asleep() }, Some(false)),
            (Observed { replicas: Some(1), last_active: Some(at(1000)), ..asleep() }, Some(false)),
        ] {
            assert_eq!(plan(&POLICY, &seen).pause_autoscaler, expected, "{seen:?}");
        }
    }

    #[test]
    fn a_pause_stops_sleep_but_not_waking() {
        let paused = Policy { mandate: Mandate::WakeOnly, ..POLICY };
        assert_eq!(decide_under(paused, idle()), (None, false, None));
        assert_eq!(decide_under(paused, Observed { diverted: false, ..asleep() }), (None, true, None));
        assert_eq!(decide_under(paused, Observed { demand: BUSY, ..asleep() }).0, Some(2));
    }

    #[test]
    fn a_release_wakes_first_and_keeps_holding_meanwhile() {
        assert_eq!(decide_under(Policy { mandate: Mandate::Release, ..POLICY }, asleep()), (Some(2), true, None));
    }
}
