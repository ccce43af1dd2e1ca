//! When to sleep and wake, and in which order, so that every endpoint of the Service can answer.
//!
//! ```text
//! to sleep:  divert to the resolver -> withhold the pods -> settle -> scale to zero
//! to wake:   scale up -> a pod is ready and listens -> publish it -> settle -> stop diverting
//! ```
//!
//! No API says when kube-proxy or an ingress has acted on a slice, so each hand-over waits out a
//! settle time.

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use quintet::{meta::elapsed, outcome::Done};

use super::inputs::{Goal, Mandate, Observed, Pods, Policy, Siblings, Verdict};
use crate::model::{endpoints::Phase, workload::Withholding};

/// How long sleepers stay asleep with no resolver, which a rolling restart may briefly cause.
const RESCUE_AFTER: Duration = Duration::from_secs(15);
/// How long they stay asleep behind a resolver that could not report a request. After an outage of
/// the API server all reports are stale for a while, and that must not wake everything.
const RESCUE_AFTER_SILENCE: Duration = Duration::from_mins(1);
/// The slices that Kubernetes keeps for the Service are not watched.
const SLICE_POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaling {
    pub replicas: i32,
    pub why: &'static str,
}

/// What KEDA may do with the workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Autoscaling {
    /// Nothing, as the workload is being put to sleep.
    PausedAtZero,
    /// Nothing if it has been paused at zero, and otherwise anything.
    Asleep,
    /// It must not stop the pods that requests wait for.
    Starting,
    /// Anything but scale to zero, since no resolver would hold the requests.
    Awake,
    /// Anything, as the workload is no longer ours.
    Released,
}

#[derive(Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent decisions")]
pub struct Plan {
    pub scale: Option<Scaling>,
    /// The resolver stands in for the pods.
    pub divert: bool,
    /// The pods are taken out of the Service.
    pub withhold: bool,
    pub phase: Phase,
    pub autoscaling: Autoscaling,
    /// Nothing stands in the way of a sleep but the age of the verdict.
    pub ask_triggers: bool,
    /// The pods could stop without this Service losing a request.
    pub is_ready_to_sleep: bool,
    pub goal: Option<Goal>,
    pub last_active: Option<Timestamp>,
    pub done: Done,
}

pub fn plan(policy: &Policy, seen: &Observed) -> Plan {
    let triggered = match seen.verdict {
        Verdict::Active(at) | Verdict::OutsidePeriod(at) => Some(at),
        Verdict::Idle(_) | Verdict::Unknown => None,
    };
    let last_active = seen
        .last_active
        .max(seen.demand.last_request)
        .max(triggered);
    let case = Case {
        policy,
        seen,
        triggered,
        last_active,
    };
    let mut plan = if seen.replicas == Some(0) {
        case.at_zero()
    } else {
        case.running()
    };
    if seen.pods == Pods::Stopping {
        plan.withhold |= seen.withheld;
        plan.phase = Phase::FallingAsleep;
        plan.done = plan.done.requeue_after(policy.settle);
    }
    // A Service must never be left with no endpoints at all.
    plan.withhold &= plan.divert && case.has_resolver();
    plan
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
            scale: Some(Scaling {
                replicas: policy.wake_replicas,
                why,
            }),
            last_active: self.last_active.max(Some(seen.now)),
            ..self.waking()
        };
        // Pods that are ready at zero replicas are another workload's, such as a canary's.
        let is_served_by_others = seen.demand.busy && seen.pods == Pods::Ready;
        if seen.demand.waiting
            || is_served_by_others
            || seen.demand.last_unserved > seen.last_active
        {
            return wake("a request arrived");
        }
        match policy.mandate {
            Mandate::Release => return wake("it is being released"),
            Mandate::StayAwake => return wake("it has clients that could not wake it"),
            Mandate::Manage | Mandate::WakeOnly => {}
        }
        if let Some(why) = self.new_trigger() {
            return wake(why);
        }
        let resting = if seen.diverted && (!seen.demand.can_hold || seen.demand.silent) {
            let (patience, why) = if seen.demand.can_hold {
                (RESCUE_AFTER_SILENCE, "a resolver has stopped reporting")
            } else {
                (RESCUE_AFTER, "no resolver is ready")
            };
            let done = Done::pending(
                "NoResolver",
                format!("{why}; waking the workload unless that ends soon"),
            );
            let Some(waiting) = self.settle(Goal::Rescue, patience, done) else {
                return wake(why);
            };
            waiting
        } else if seen.diverted || self.may_divert() {
            self.step(
                true,
                Done::ready("Asleep", "the next request wakes the workload"),
            )
        } else {
            self.step(
                false,
                Done::pending(
                    "NotHolding",
                    "the workload is at zero, and no resolver holds its requests",
                ),
            )
        };
        Plan {
            autoscaling: Autoscaling::Asleep,
            ..resting
        }
    }

    fn running(&self) -> Plan {
        let Self { policy, seen, .. } = self;
        let quiet_since = self.last_active.unwrap_or(seen.created).max(seen.created);
        let cooldown_left_at =
            |at: Timestamp| policy.cooldown.saturating_sub(elapsed(quiet_since, at));
        let may_sleep =
            policy.mandate == Mandate::Manage && seen.replicas.is_some() && !seen.demand.busy;
        let resolvers_fit = seen.demand.can_hold && !seen.demand.uncertain && !seen.bypassed;
        let awake = self.awake();
        match seen.verdict {
            Verdict::Idle(at) if may_sleep => match cooldown_left_at(seen.now) {
                // No event marks the end of the cooldown.
                left if !left.is_zero() => Plan {
                    done: awake.done.requeue_after(left),
                    ..awake
                },
                _ if !cooldown_left_at(at).is_zero() => Plan {
                    ask_triggers: true,
                    ..awake
                },
                _ if resolvers_fit => self.falling_asleep(),
                _ if awake.divert => awake,
                _ => self.step(
                    false,
                    Done::pending(
                        "NoResolver",
                        "idle, but awake until the resolvers are ready",
                    ),
                ),
            },
            _ => {
                let too_few = seen
                    .replicas
                    .is_some_and(|replicas| replicas < policy.min_replicas);
                let why = if too_few && policy.mandate == Mandate::Manage {
                    self.new_trigger()
                } else {
                    None
                };
                Plan {
                    scale: why.map(|why| Scaling {
                        replicas: policy.min_replicas,
                        why,
                    }),
                    ..awake
                }
            }
        }
    }

    fn falling_asleep(&self) -> Plan {
        let Self { policy, seen, .. } = self;
        if seen.siblings == Siblings::Awake {
            let done = Done::ready(
                "Idle",
                "another ElastiService keeps the same workload awake",
            );
            return Plan {
                goal: Some(Goal::Divert),
                ..self.step(true, done)
            };
        }
        let done = Done::pending("FallingAsleep", "moving traffic to the resolver");
        let withhold = policy.withholding != Withholding::Never;
        let waiting = Plan {
            withhold,
            phase: Phase::FallingAsleep,
            ..self.step(true, done.clone())
        };
        if !seen.diverted || (withhold && (!seen.withheld || seen.published == Some(true))) {
            return Plan {
                goal: Some(Goal::Divert),
                done: done.requeue_after(SLICE_POLL),
                ..waiting
            };
        }
        let waiting = Plan {
            goal: Some(Goal::Sleep),
            ..waiting
        };
        if let Some(settling) = self.settle(Goal::Sleep, policy.settle, done) {
            return Plan {
                done: settling.done,
                ..waiting
            };
        }
        if !seen.demand.pausing || seen.siblings == Siblings::FallingAsleep {
            return Plan {
                is_ready_to_sleep: seen.demand.pausing,
                ..waiting
            };
        }
        let scale = Some(Scaling {
            replicas: 0,
            why: "it was idle for its cooldown",
        });
        Plan {
            scale,
            autoscaling: Autoscaling::PausedAtZero,
            goal: None,
            ..waiting
        }
    }

    fn awake(&self) -> Plan {
        let Self { policy, seen, .. } = self;
        match seen.pods {
            Pods::None | Pods::Stopping | Pods::Failed => return self.waking(),
            Pods::NotListening if seen.diverted && self.has_resolver() => {
                let done = Done::pending(
                    "Waking",
                    "waiting for the pods, which have no readiness probe, to listen",
                );
                return Plan {
                    done,
                    ..self.waking()
                };
            }
            Pods::NotListening | Pods::Ready => {}
        }
        if policy.in_path {
            let done = if seen.demand.can_hold {
                Done::ready("Awake", "requests go through the resolver")
            } else {
                Done::pending(
                    "NoResolver",
                    "no resolver is ready, so requests go straight to the pods",
                )
            };
            return self.step(false, done);
        }
        let serving = self.step(
            false,
            Done::ready("Awake", "requests go straight to the pods"),
        );
        if !seen.diverted {
            return serving;
        }
        let done = Done::pending("Waking", "moving traffic to the pods");
        let handing_over = if seen.withheld || seen.published == Some(false) {
            Some(self.step(true, done.requeue_after(SLICE_POLL)))
        } else {
            self.settle(Goal::Serve, policy.settle, done)
        };
        let waking = self.waking();
        handing_over.map_or(serving, |step| Plan {
            phase: waking.phase,
            autoscaling: waking.autoscaling,
            ..step
        })
    }

    fn waking(&self) -> Plan {
        let withhold = self.policy.withholding == Withholding::Always;
        let phase = match self.seen.pods {
            Pods::Failed => Phase::StartFailed,
            _ if withhold => Phase::Starting,
            _ => Phase::Serving,
        };
        let done = Done::pending("Waking", "waiting for a pod to be ready");
        let step = self.step(self.seen.diverted || self.may_divert(), done);
        Plan {
            withhold,
            phase,
            autoscaling: Autoscaling::Starting,
            ..step
        }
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

    /// An uninstall stops all resolvers at once, and may do so before the release begins.
    fn has_resolver(&self) -> bool {
        self.seen.demand.can_hold || self.seen.demand.draining
    }

    fn may_divert(&self) -> bool {
        self.seen.demand.can_hold && self.policy.mandate != Mandate::Release
    }

    /// The step that waits, unless `goal` has been ours for as long as is `needed`.
    fn settle(&self, goal: Goal, needed: Duration, done: Done) -> Option<Plan> {
        let elapsed = self
            .seen
            .settling
            .filter(|&(old, _)| old == goal)
            .map_or(Duration::ZERO, |(_, elapsed)| elapsed);
        let left = needed.saturating_sub(elapsed);
        (!left.is_zero()).then(|| Plan {
            goal: Some(goal),
            ..self.step(true, done.requeue_after(left))
        })
    }

    fn step(&self, divert: bool, done: Done) -> Plan {
        Plan {
            scale: None,
            divert,
            withhold: false,
            phase: Phase::Serving,
            autoscaling: Autoscaling::Awake,
            ask_triggers: false,
            is_ready_to_sleep: false,
            goal: None,
            last_active: self.last_active,
            done,
        }
    }
}
