//! What the controller remembers about an ElastiService between reconciles.

use std::{net::IpAddr, time::Instant};

use jiff::Timestamp;
use quintet::{meta::Key, outcome::Error};

use super::{
    inputs::{Settling, SiblingState, Transition},
    ledger::Ledger,
    lifecycle::Plan,
    pods::PodTimers,
    progress::StartTimer,
    reapplied::SleepingWorkload,
    routing::RoutingTimer,
    scale_conflict::ScaleConflict,
    selector::SelectorResets,
    traffic::UnseenTimer,
};
use crate::{api::Spec, model::network_policy::Destination};

/// The state of one ElastiService that is safe to lose: after a restart, each wait begins again.
#[derive(Clone, Default)]
pub struct Memory {
    pub progress: SleepProgress,
    /// When the workload was last active. It is also in the status, whose write may fail.
    pub last_active: Option<Timestamp>,
    /// The replicas that a wake-up restores. During sleep, they are also on the controller's
    /// slices.
    pub awake_replicas: Option<i32>,
    pub pods: PodTimers,
    /// An Event has said why the pods do not start.
    pub has_reported_start_problem: bool,
    pub routing: RoutingTimer,
    /// The resource version of the Service at which it had no frozen endpoints.
    pub version_without_frozen_endpoints: Option<String>,
    /// Since when the Service is being released.
    pub releasing_since: Option<Instant>,
    /// The Service's pods as last seen, if its namespace has a NetworkPolicy.
    pub running_pods: Vec<Destination>,
    /// Why the resolver could not enforce those policies.
    pub policy_obstacle: Option<Error>,
    pub scale_conflict: ScaleConflict,
    pub selector_resets: SelectorResets,
    /// The record of the sleeps. It is also in the status, whose write may fail.
    pub ledger: Option<Ledger>,
    pub sleeping_workload: SleepingWorkload,
    pub start: StartTimer,
    pub unseen: UnseenTimer,
    /// The address of the last client that the status named, and the pod that has it.
    pub client: Option<(IpAddr, Option<Key>)>,
    /// The Services that the ElastiService names to wake with.
    pub wake_with: Vec<String>,
}

impl Memory {
    /// Brings [`Self::awake_replicas`] up to date. `published` is the number on the slices.
    pub fn observe_replicas(&mut self, spec: Option<&Spec>, replicas: i32, published: Option<i32>) {
        self.awake_replicas = if spec.is_some_and(|spec| spec.min_target_replicas.is_some()) {
            None
        } else if replicas > 0 {
            Some(replicas)
        } else {
            published.or(self.awake_replicas)
        };
    }
}

/// How far the ElastiService is on its way to a sleep, or out of a sleep.
#[derive(Clone, Copy, Default)]
pub struct SleepProgress {
    /// The transition that the last plans worked towards, and when its wait began.
    transition: Option<(Transition, Instant)>,
    is_ready_to_sleep: bool,
}

impl SleepProgress {
    /// The progress once `plan` has been applied. If that `rerouted` the Service, the nodes need a
    /// whole settle time again.
    pub fn after(self, plan: &Plan, rerouted: bool, now: Instant) -> Self {
        let since = match self.transition {
            Some((transition, since)) if Some(transition) == plan.transition && !rerouted => since,
            _ => now,
        };
        Self {
            transition: plan.transition.map(|transition| (transition, since)),
            is_ready_to_sleep: plan.is_ready_to_sleep && !rerouted,
        }
    }

    /// The transition that is under way.
    pub fn settling(self, now: Instant) -> Option<Settling> {
        let (transition, since) = self.transition?;
        Some(Settling {
            transition,
            elapsed: now - since,
        })
    }

    /// The progress as the workload's other ElastiServices see it.
    pub fn as_sibling(self) -> SiblingState {
        if self.is_ready_to_sleep {
            return SiblingState::ReadyToSleep;
        }
        match self.transition {
            Some((Transition::Divert | Transition::Sleep, _)) => SiblingState::FallingAsleep,
            _ => SiblingState::Awake,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::{
        api::tests::spec,
        plan::lifecycle::{
            plan,
            tests::{SETTINGS, idle},
        },
    };

    #[test]
    fn the_settle_time_begins_again_when_the_service_is_rerouted_or_the_goal_changes() {
        let towards = |transition| Plan {
            transition: Some(transition),
            is_ready_to_sleep: true,
            ..plan(&SETTINGS, &idle())
        };
        let start = Instant::now();
        let later = start + Duration::from_secs(3);
        let begun = SleepProgress::default().after(&towards(Transition::Sleep), false, start);
        let next = |transition, rerouted| {
            let progress = begun.after(&towards(transition), rerouted, later);
            (
                progress.settling(later).unwrap().elapsed.as_secs(),
                progress.as_sibling(),
            )
        };
        assert_eq!(
            next(Transition::Sleep, false),
            (3, SiblingState::ReadyToSleep)
        );
        assert_eq!(
            next(Transition::Sleep, true),
            (0, SiblingState::FallingAsleep)
        );
        assert_eq!(next(Transition::Serve, false).0, 0);
    }

    #[test]
    fn the_replicas_from_before_a_sleep_are_kept_unless_the_spec_has_a_number() {
        let mut memory = Memory::default();
        let mut observe = |fields, replicas, published| {
            memory.observe_replicas(Some(&spec(fields)), replicas, published);
            memory.awake_replicas
        };
        assert_eq!(observe(json!({}), 3, Some(2)), Some(3));
        assert_eq!(observe(json!({}), 0, None), Some(3));
        assert_eq!(observe(json!({}), 0, Some(4)), Some(4));
        assert_eq!(observe(json!({"minTargetReplicas": 1}), 3, None), None);
    }
}
