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
pub mod tests;

use std::time::Duration;

use jiff::Timestamp;
use quintet::{meta::elapsed, outcome::Done};

use super::inputs::{Intent, Observed, PodState, Settings, SiblingState, Transition, TriggerState};
use crate::{
    api::Reason,
    model::{endpoints::Phase, workload::Withholding},
};

/// How long a workload stays asleep with no resolver, which a rolling restart may briefly cause.
const WAKE_WITHOUT_RESOLVER_AFTER: Duration = Duration::from_secs(15);
/// How long a workload stays asleep behind a resolver that could not report a request. After an
/// outage of the API server all reports are stale for a while, and that must not wake everything.
const WAKE_ON_STALE_REPORT_AFTER: Duration = Duration::from_mins(1);
/// How often the slices that Kubernetes keeps for the Service are read. They are not watched.
const SLICE_POLL: Duration = Duration::from_millis(250);

/// A change of the workload's replicas, and the reason that its Event gives.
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
    /// Nothing if KEDA has been paused at zero, and otherwise anything.
    Asleep,
    /// Anything but stop the pods that requests wait for.
    Starting,
    /// Anything but scale to zero, since no resolver would hold the requests.
    Awake,
    /// Anything, as the controller no longer manages the workload.
    Released,
}

/// What one reconcile should do.
#[derive(Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent decisions")]
pub struct Plan {
    pub scale: Option<Scaling>,
    /// The resolver stands in for the pods.
    pub divert: bool,
    /// The pods are taken out of the Service.
    pub withhold: bool,
    /// What the resolvers are told.
    pub phase: Phase,
    pub autoscaling: Autoscaling,
    /// Nothing stands in the way of a sleep but the age of the triggers' result.
    pub poll_triggers: bool,
    /// The pods could stop without this Service losing a request.
    pub is_ready_to_sleep: bool,
    /// The change that this plan works towards, if that takes a wait.
    pub transition: Option<Transition>,
    /// The time from which the cooldown runs.
    pub last_active: Option<Timestamp>,
    /// What the status says, and when to reconcile again.
    pub done: Done,
}

/// Decides the next step towards sleep or towards serving.
pub fn plan(settings: &Settings, observed: &Observed) -> Plan {
    let triggered = match observed.trigger_state {
        TriggerState::Active(at) | TriggerState::OutsidePeriod(at) => Some(at),
        TriggerState::Idle(_) | TriggerState::Unknown => None,
    };
    let last_active = observed
        .last_active
        .max(observed.demand.last_request)
        .max(observed.group_woke)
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
        plan.withhold |= observed.withheld || settings.withholding == Withholding::Always;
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
    /// When the triggers last called for an awake workload.
    triggered: Option<Timestamp>,
    last_active: Option<Timestamp>,
}

impl Planner<'_> {
    /// The plan for a workload at zero replicas: wake it, or let it sleep.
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
        if observed.group_woke > observed.last_active {
            return wake("a Service that it wakes with has woken");
        }
        match settings.intent {
            Intent::Release => return wake("it is being released"),
            Intent::StayAwake => return wake("it has clients that could not wake it"),
            Intent::Manage | Intent::WakeOnly => {}
        }
        if let Some(why) = self.new_trigger() {
            return wake(why);
        }
        let resolver_fault = if !observed.diverted {
            None
        } else if !observed.demand.can_hold {
            Some((WAKE_WITHOUT_RESOLVER_AFTER, "no resolver is ready"))
        } else if observed.demand.silent {
            Some((
                WAKE_ON_STALE_REPORT_AFTER,
                "a resolver has stopped reporting",
            ))
        } else {
            None
        };
        let asleep = if let Some((limit, why)) = resolver_fault {
            let done = Done::pending(
                Reason::NoResolver,
                format!("{why}; waking the workload unless that ends soon"),
            );
            let Some(waiting) = self.settle(Transition::WakeWithoutResolver, limit, done) else {
                return wake(why);
            };
            waiting
        } else if observed.diverted || self.may_divert() {
            self.asleep()
        } else {
            self.not_diverting(Done::pending(
                Reason::NotHolding,
                "the workload is at zero, and no resolver holds its requests",
            ))
        };
        Plan {
            autoscaling: Autoscaling::Asleep,
            ..asleep
        }
    }

    /// The plan for a workload that has replicas: keep it awake, or begin a sleep.
    fn running(&self) -> Plan {
        let Self {
            settings, observed, ..
        } = self;
        let is_managed = settings.intent == Intent::Manage;
        let may_sleep = is_managed && observed.replicas.is_some() && !observed.demand.busy;
        if may_sleep && let TriggerState::Idle(polled) = observed.trigger_state {
            return self.back_to_sleep().unwrap_or_else(|| self.idle(polled));
        }

        let mut plan = self.awake();
        let too_few = observed
            .replicas
            .is_some_and(|replicas| replicas < settings.min_replicas);
        if is_managed
            && too_few
            && let Some(why) = self.new_trigger()
        {
            plan.scale = Some(Scaling {
                replicas: settings.min_replicas,
                why,
            });
        }
        plan
    }

    /// The plan for an idle workload that an apply has scaled up, if its sleep can simply go on.
    fn back_to_sleep(&self) -> Option<Plan> {
        let observed = self.observed;
        let is_wanted = self.last_active > observed.last_active;
        if !observed.is_reapplied || is_wanted || !observed.diverted || !observed.demand.can_hold {
            return None;
        }
        Some(Plan {
            scale: Some(Scaling {
                replicas: 0,
                why: "an apply restored its replicas, but it is still idle",
            }),
            autoscaling: Autoscaling::PausedAtZero,
            ..self.asleep()
        })
    }

    /// The plan for a running workload whose triggers were idle at the time `polled`.
    fn idle(&self, polled: Timestamp) -> Plan {
        let Self {
            settings, observed, ..
        } = self;
        let quiet_since = self
            .last_active
            .unwrap_or(observed.created)
            .max(observed.created);
        let cooldown_left_at = |at| settings.cooldown.saturating_sub(elapsed(quiet_since, at));
        let awake = self.awake();

        let left = cooldown_left_at(observed.now);
        if !left.is_zero() {
            // No event marks the end of the cooldown.
            return Plan {
                done: awake.done.requeue_after(left),
                ..awake
            };
        }
        if !cooldown_left_at(polled).is_zero() {
            return Plan {
                poll_triggers: true,
                ..awake
            };
        }
        if observed.demand.can_hold && !observed.demand.uncertain && !observed.bypassed {
            return self.falling_asleep();
        }
        if awake.divert {
            return awake;
        }
        self.not_diverting(Done::pending(
            Reason::NoResolver,
            "idle, but awake until the resolvers are ready",
        ))
    }

    /// The next step towards zero replicas, for a workload that has been idle for its cooldown.
    fn falling_asleep(&self) -> Plan {
        let Self {
            settings, observed, ..
        } = self;
        if observed.siblings == SiblingState::Awake {
            let done = Done::ready(
                Reason::Idle,
                "another ElastiService keeps the same workload awake",
            );
            return Plan {
                transition: Some(Transition::Divert),
                divert: !settings.is_observed || observed.pods != PodState::Ready,
                ..self.not_diverting(done)
            };
        }
        let done = Done::pending(Reason::FallingAsleep, "moving traffic to the resolver");
        let withhold = settings.withholding != Withholding::Never;
        let waiting = Plan {
            withhold,
            phase: Phase::FallingAsleep,
            ..self.diverting(done.clone())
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
            why: "its cooldown has ended",
        });
        Plan {
            scale,
            autoscaling: Autoscaling::PausedAtZero,
            transition: None,
            ..waiting
        }
    }

    /// The next step towards serving from the pods.
    fn awake(&self) -> Plan {
        let Self {
            settings, observed, ..
        } = self;
        match observed.pods {
            PodState::None | PodState::Stopping | PodState::Failed => return self.waking(),
            PodState::NotListening if observed.diverted && self.has_resolver() => {
                let done = Done::pending(
                    Reason::Waking,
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
                Done::ready(Reason::Awake, "requests go through the resolver")
            } else {
                Done::pending(
                    Reason::NoResolver,
                    "no resolver is ready, so requests go straight to the pods",
                )
            };
            return self.not_diverting(done);
        }
        let serving = self.not_diverting(Done::ready(
            Reason::Awake,
            "requests go straight to the pods",
        ));
        if !observed.diverted {
            return serving;
        }
        let done = Done::pending(Reason::Waking, "moving traffic to the pods");
        let handing_over = if observed.withheld || observed.published == Some(false) {
            Some(self.diverting(done.requeue_after(SLICE_POLL)))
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

    /// The plan while no pod can answer yet.
    fn waking(&self) -> Plan {
        let withhold = self.settings.withholding == Withholding::Always;
        let phase = match self.observed.pods {
            PodState::Failed => Phase::StartFailed,
            _ if withhold => Phase::Starting,
            _ => Phase::Serving,
        };
        let done = Done::pending(Reason::Waking, "waiting for a pod to be ready");
        Plan {
            divert: self.observed.diverted || self.may_divert(),
            withhold,
            phase,
            autoscaling: Autoscaling::Starting,
            ..self.not_diverting(done)
        }
    }

    /// Why the triggers call for more replicas, if they do. Each result of theirs acts once, and
    /// not on an ElastiService that is younger than its cooldown.
    fn new_trigger(&self) -> Option<&'static str> {
        let age = elapsed(self.observed.created, self.observed.now);
        let is_new = self.triggered > self.observed.last_active && age >= self.settings.cooldown;
        if !is_new {
            return None;
        }
        match self.observed.trigger_state {
            TriggerState::OutsidePeriod(_) => Some("its schedule keeps it awake"),
            _ => Some("a trigger is active"),
        }
    }

    /// Whether any resolver takes requests, even one that is shutting down. An uninstall stops all
    /// resolvers at once, and may do so before the release begins.
    fn has_resolver(&self) -> bool {
        self.observed.demand.can_hold || self.observed.demand.draining
    }

    fn may_divert(&self) -> bool {
        self.observed.demand.can_hold && self.settings.intent != Intent::Release
    }

    /// A plan that waits, or `None` once the plans have worked towards `transition` for the time
    /// that is `needed`.
    fn settle(&self, transition: Transition, needed: Duration, done: Done) -> Option<Plan> {
        let waited = match self.observed.settling {
            Some(settling) if settling.transition == transition => settling.elapsed,
            _ => Duration::ZERO,
        };
        let left = needed.saturating_sub(waited);
        if left.is_zero() {
            return None;
        }
        Some(Plan {
            transition: Some(transition),
            ..self.diverting(done.requeue_after(left))
        })
    }

    fn asleep(&self) -> Plan {
        self.diverting(Done::ready(
            Reason::Asleep,
            "the next request wakes the workload",
        ))
    }

    /// A plan in which the resolver stands in for the pods, and nothing else happens.
    fn diverting(&self, done: Done) -> Plan {
        Plan {
            divert: true,
            ..self.not_diverting(done)
        }
    }

    /// A plan in which the pods serve, and nothing else happens.
    fn not_diverting(&self, done: Done) -> Plan {
        Plan {
            scale: None,
            divert: false,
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
