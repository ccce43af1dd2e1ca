//! What a plan is made from.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    api::Spec,
    model::{objects::Objects, workload::Withholding},
};

/// What the spec and the flags ask for.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub intent: Intent,
    /// The resolver carries all of the service's traffic, awake or not.
    pub in_path: bool,
    /// Observers see the use of the pods, so the resolver need not be in the path to count it.
    pub is_observed: bool,
    pub withholding: Withholding,
    /// An active trigger raises the replicas to at least this many.
    pub min_replicas: i32,
    /// How many replicas a wake-up starts.
    pub wake_replicas: i32,
    pub cooldown: Duration,
    /// How long the nodes are given to act on a change of endpoints.
    pub settle: Duration,
}

impl Settings {
    /// The settings for `objects`. `awake_replicas` is how many replicas the workload had before it
    /// slept, if a wake-up should restore those.
    pub fn new(
        intent: Intent,
        spec: Option<&Spec>,
        objects: &Objects,
        awake_replicas: Option<i32>,
        settle: Duration,
    ) -> Self {
        let min_replicas = objects.binding.awake_replicas;
        Self {
            intent,
            in_path: intent != Intent::Release && objects.routes.iter().any(|route| route.in_path),
            is_observed: objects.is_observed(),
            withholding: withholding(objects),
            min_replicas,
            wake_replicas: min_replicas.max(awake_replicas.unwrap_or_default()),
            cooldown: spec.map(Spec::cooldown).unwrap_or_default(),
            settle,
        }
    }
}

fn withholding(objects: &Objects) -> Withholding {
    let (Some(service), Some(workload)) = (&objects.service, &objects.workload) else {
        return Withholding::Never;
    };
    if service.selector().is_none() {
        Withholding::Never
    } else if service.publishes_unready_pods() {
        Withholding::Always
    } else if service.is_headless() {
        // DNS must stop giving out a pod's address well before that pod stops.
        workload.withholding().max(Withholding::BeforeSleep)
    } else {
        workload.withholding()
    }
}

/// How far the controller may go with a workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    /// Sleep and wake as the triggers and the requests say.
    Manage,
    /// Wake on demand, but start no sleep.
    WakeOnly,
    /// End a sleep, and start none.
    StayAwake,
    /// Leave the workload awake, and get out of the way.
    Release,
}

/// What a reconcile has observed.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Observed {
    pub now: Timestamp,
    /// When the ElastiService was created.
    pub created: Timestamp,
    pub last_active: Option<Timestamp>,
    /// `None` if the workload does not exist.
    pub replicas: Option<i32>,
    pub pods: PodState,
    /// A slice of the controller's, or of KubeElasti's, brings new clients to a resolver.
    pub diverted: bool,
    /// The pods have been taken out of the Service.
    pub withheld: bool,
    /// Whether the slices that Kubernetes keeps for the Service lead to a pod. `None` if it does
    /// not matter.
    pub published: Option<bool>,
    /// The resolver should carry all traffic, but some may still bypass it.
    pub bypassed: bool,
    /// An apply has scaled the sleeping workload up in passing, and no pod runs yet.
    pub is_reapplied: bool,
    /// When a Service that this one wakes with last woke.
    pub group_woke: Option<Timestamp>,
    pub siblings: SiblingState,
    pub demand: Demand,
    pub trigger_state: TriggerState,
    pub settling: Option<Settling>,
}

/// The transition that the last plans worked towards, and for how long they have.
#[derive(Clone, Copy, Debug)]
pub struct Settling {
    pub transition: Transition,
    pub elapsed: Duration,
}

/// Whether the workload's pods can answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodState {
    /// No pod is ready.
    None,
    /// No pod is ready, and none is going to be.
    Failed,
    /// The pods still show as ready, but the workload has been scaled to zero.
    Stopping,
    /// The pods show as ready for want of a probe, and are not known to accept connections.
    NotListening,
    Ready,
}

/// How far the other ElastiServices of the same workload are. The sibling that is furthest from
/// sleep counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SiblingState {
    Awake,
    FallingAsleep,
    /// Also the state when there are no siblings.
    ReadyToSleep,
}

/// What the triggers said, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TriggerState {
    Idle(Timestamp),
    Active(Timestamp),
    OutsidePeriod(Timestamp),
    #[default]
    Unknown,
}

/// What the resolvers say about this service, and the observers about its pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Demand {
    /// Requests are held or open, or were a moment ago.
    pub busy: bool,
    /// Some of those have not got a pod.
    pub waiting: bool,
    pub last_request: Option<Timestamp>,
    /// When a request last ended without having got a pod.
    pub last_unserved: Option<Timestamp>,
    /// Some ready resolver listens on all of the service's ports.
    pub can_hold: bool,
    /// Resolvers that are shutting down get the Service's requests, and stay for as long as they
    /// do.
    pub draining: bool,
    /// Some resolver has not reported lately, and might be holding requests.
    pub uncertain: bool,
    /// The Service leads to such a resolver.
    pub silent: bool,
    /// Every resolver to which the Service leads knows that the workload is falling asleep.
    pub pausing: bool,
}

/// A change that is made only after its cause has held for a while.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transition {
    /// The workload would sleep, but the settle time cannot begin yet.
    Divert,
    /// The nodes are moving traffic to the resolver, ahead of the scale to zero.
    Sleep,
    /// The nodes are moving traffic to the pods, before the resolver leaves the Service.
    Serve,
    /// The workload sleeps with no working resolver, and is woken if that lasts.
    WakeWithoutResolver,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::objects::tests::{objects, service};

    #[test]
    fn pods_are_withheld_only_by_a_selector_and_a_release_takes_the_resolver_out_of_the_path() {
        let mut in_path = Objects {
            service: Some(service(json!({}))),
            ..objects()
        };
        in_path.routes[0].in_path = true;
        let settings =
            |intent, objects| Settings::new(intent, None, objects, Some(3), Duration::ZERO);
        let managed = settings(Intent::Manage, &in_path);
        assert_eq!(
            (managed.in_path, managed.withholding),
            (true, Withholding::Never)
        );
        assert_eq!((managed.min_replicas, managed.wake_replicas), (1, 3));
        assert!(!settings(Intent::Release, &in_path).in_path);
        assert_eq!(withholding(&objects()), Withholding::Always);
    }
}
