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

use super::inputs::{Intent, Observed, PodState, Settings, SiblingState, Transition, TriggerState};
use crate::model::{endpoints::Phase, workload::Withholding};

/// How long sleepers stay asleep with no resolver, which a rolling restart may briefly cause.
const WAKE_WITHOUT_RESOLVER_AFTER: Duration = Duration::from_secs(15);
/// How long they stay asleep behind a resolver that could not report a request. After an outage of
/// the API server all reports are stale for a while, and that must not wake everything.
const WAKE_ON_STALE_REPORT_AFTER: Duration = Duration::from_mins(1);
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
    pub poll_triggers: bool,
    /// The pods could stop without this Service losing a request.
    pub is_ready_to_sleep: bool,
    pub transition: Option<Transition>,
    pub last_active: Option<Timestamp>,
    pub done: Done,
}

pub fn plan(settings: &Settings, observed: &Observed) -> Plan {
    let triggered = match observed.trigger_state {
        TriggerState::Active(at) | TriggerState::OutsidePeriod(at) => Some(at),
        TriggerState::Idle(_) | TriggerState::Unknown => None,
    };
    let last_active = observed
        .last_active
        .max(observed.demand.last_request)
        .max(triggered);
    let planner = Planner {
        settings,
        observed,
        triggered,
        last_active,
    };
    let mut plan = if observed.replicas == Some(0) {
        planner.at_zero()
    } else {
        planner.running()
    };
    if observed.pods == PodState::Stopping {
        plan.withhold |= observed.withheld;
        plan.phase = Phase::FallingAsleep;
        plan.done = plan.done.requeue_after(settings.settle);
    }
    // A Service must never be left with no endpoints at all.
    plan.withhold &= plan.divert && planner.has_resolver();
    plan
}

struct Planner<'a> {
    settings: &'a Settings,
    observed: &'a Observed,
    triggered: Option<Timestamp>,
    last_active: Option<Timestamp>,
}

impl Planner<'_> {
    fn at_zero(&self) -> Plan {
        let Self {
            settings, observed, ..
        } = self;
        let wake = |why| Plan {
            scale: Some(Scaling {
                replicas: settings.wake_replicas,
                why,
            }),
            last_active: self.last_active.max(Some(observed.now)),
            ..self.waking()
        };
        // Pods that are ready at zero replicas are another workload's, such as a canary's.
        let is_served_by_others = observed.demand.busy && observed.pods == PodState::Ready;
        if observed.demand.waiting
            || is_served_by_others
            || observed.demand.last_unserved > observed.last_active
        {
            return wake("a request arrived");
        }
        match settings.intent {
            Intent::Release => return wake("it is being released"),
            Intent::StayAwake => return wake("it has clients that could not wake it"),
            Intent::Manage | Intent::WakeOnly => {}
        }
        if let Some(why) = self.new_trigger() {
            return wake(why);
        }
        let resting = if observed.diverted && (!observed.demand.can_hold || observed.demand.silent)
        {
            let (limit, why) = if observed.demand.can_hold {
                (
                    WAKE_ON_STALE_REPORT_AFTER,
                    "a resolver has stopped reporting",
                )
            } else {
                (WAKE_WITHOUT_RESOLVER_AFTER, "no resolver is ready")
            };
            let done = Done::pending(
                "NoResolver",
                format!("{why}; waking the workload unless that ends soon"),
            );
            let Some(waiting) = self.settle(Transition::WakeWithoutResolver, limit, done) else {
                return wake(why);
            };
            waiting
        } else if observed.diverted || self.may_divert() {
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
        let Self {
            settings, observed, ..
        } = self;
        let quiet_since = self
            .last_active
            .unwrap_or(observed.created)
            .max(observed.created);
        let cooldown_left_at =
            |at: Timestamp| settings.cooldown.saturating_sub(elapsed(quiet_since, at));
        let may_sleep = settings.intent == Intent::Manage
            && observed.replicas.is_some()
            && !observed.demand.busy;
        let resolvers_fit =
            observed.demand.can_hold && !observed.demand.uncertain && !observed.bypassed;
        let awake = self.awake();
        match observed.trigger_state {
            TriggerState::Idle(at) if may_sleep => match cooldown_left_at(observed.now) {
                // No event marks the end of the cooldown.
                left if !left.is_zero() => Plan {
                    done: awake.done.requeue_after(left),
                    ..awake
                },
                _ if !cooldown_left_at(at).is_zero() => Plan {
                    poll_triggers: true,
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
                let too_few = observed
                    .replicas
                    .is_some_and(|replicas| replicas < settings.min_replicas);
                let why = if too_few && settings.intent == Intent::Manage {
                    self.new_trigger()
                } else {
                    None
                };
                Plan {
                    scale: why.map(|why| Scaling {
                        replicas: settings.min_replicas,
                        why,
                    }),
                    ..awake
                }
            }
        }
    }

    fn falling_asleep(&self) -> Plan {
        let Self {
            settings, observed, ..
        } = self;
        if observed.siblings == SiblingState::Awake {
            let done = Done::ready(
                "Idle",
                "another ElastiService keeps the same workload awake",
            );
            return Plan {
                transition: Some(Transition::Divert),
                ..self.step(true, done)
            };
        }
        let done = Done::pending("FallingAsleep", "moving traffic to the resolver");
        let withhold = settings.withholding != Withholding::Never;
        let waiting = Plan {
            withhold,
            phase: Phase::FallingAsleep,
            ..self.step(true, done.clone())
        };
        if !observed.diverted
            || (withhold && (!observed.withheld || observed.published == Some(true)))
        {
            return Plan {
                transition: Some(Transition::Divert),
                done: done.requeue_after(SLICE_POLL),
                ..waiting
            };
        }
        let waiting = Plan {
            transition: Some(Transition::Sleep),
            ..waiting
        };
        if let Some(settling) = self.settle(Transition::Sleep, settings.settle, done) {
            return Plan {
                done: settling.done,
                ..waiting
            };
        }
        if !observed.demand.pausing || observed.siblings == SiblingState::FallingAsleep {
            return Plan {
                is_ready_to_sleep: observed.demand.pausing,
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
            transition: None,
            ..waiting
        }
    }

    fn awake(&self) -> Plan {
        let Self {
            settings, observed, ..
        } = self;
        match observed.pods {
            PodState::None | PodState::Stopping | PodState::Failed => return self.waking(),
            PodState::NotListening if observed.diverted && self.has_resolver() => {
                let done = Done::pending(
                    "Waking",
                    "waiting for the pods, which have no readiness probe, to listen",
                );
                return Plan {
                    done,
                    ..self.waking()
                };
            }
            PodState::NotListening | PodState::Ready => {}
        }
        if settings.in_path {
            let done = if observed.demand.can_hold {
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
        if !observed.diverted {
            return serving;
        }
        let done = Done::pending("Waking", "moving traffic to the pods");
        let handing_over = if observed.withheld || observed.published == Some(false) {
            Some(self.step(true, done.requeue_after(SLICE_POLL)))
        } else {
            self.settle(Transition::Serve, settings.settle, done)
        };
        let waking = self.waking();
        handing_over.map_or(serving, |step| Plan {
            phase: waking.phase,
            autoscaling: waking.autoscaling,
            ..step
        })
    }

    fn waking(&self) -> Plan {
        let withhold = self.settings.withholding == Withholding::Always;
        let phase = match self.observed.pods {
            PodState::Failed => Phase::StartFailed,
            _ if withhold => Phase::Starting,
            _ => Phase::Serving,
        };
        let done = Done::pending("Waking", "waiting for a pod to be ready");
        let step = self.step(self.observed.diverted || self.may_divert(), done);
        Plan {
            withhold,
            phase,
            autoscaling: Autoscaling::Starting,
            ..step
        }
    }

    /// Triggers act once on each verdict, and not on an object that is younger than its cooldown.
    fn new_trigger(&self) -> Option<&'static str> {
        let age = elapsed(self.observed.created, self.observed.now);
        let is_new = self.triggered > self.observed.last_active && age >= self.settings.cooldown;
        is_new.then_some(match self.observed.trigger_state {
            TriggerState::OutsidePeriod(_) => "it is outside its enabledPeriod",
            _ => "a trigger is active",
        })
    }

    /// An uninstall stops all resolvers at once, and may do so before the release begins.
    fn has_resolver(&self) -> bool {
        self.observed.demand.can_hold || self.observed.demand.draining
    }

    fn may_divert(&self) -> bool {
        self.observed.demand.can_hold && self.settings.intent != Intent::Release
    }

    /// The step that waits, unless `transition` has been ours for as long as is `needed`.
    fn settle(&self, transition: Transition, needed: Duration, done: Done) -> Option<Plan> {
        let elapsed = self
            .observed
            .settling
            .filter(|&(old, _)| old == transition)
            .map_or(Duration::ZERO, |(_, elapsed)| elapsed);
        let left = needed.saturating_sub(elapsed);
        (!left.is_zero()).then(|| Plan {
            transition: Some(transition),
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
            poll_triggers: false,
            is_ready_to_sleep: false,
            transition: None,
            last_active: self.last_active,
            done,
        }
    }
}
