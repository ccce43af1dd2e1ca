//! What a plan is made from.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::workload::Withholding;

/// What is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub intent: Intent,
    /// The resolver carries all of the service's traffic, awake or not.
    pub in_path: bool,
    pub withholding: Withholding,
    /// What an active trigger raises fewer to.
    pub min_replicas: i32,
    /// What a wake-up starts.
    pub wake_replicas: i32,
    pub cooldown: Duration,
    pub settle: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    Manage,
    /// Wake on demand, but start no sleep.
    WakeOnly,
    /// End a sleep, and start none.
    StayAwake,
    /// Leave the workload awake, and get out of the way.
    Release,
}

/// What is so.
#[derive(Clone, Copy, Debug)]
pub struct Observed {
    pub now: Timestamp,
    pub created: Timestamp,
    pub last_active: Option<Timestamp>,
    /// `None` if the workload does not exist.
    pub replicas: Option<i32>,
    pub pods: PodState,
    /// A slice of ours, or of KubeElasti's, brings new clients to a resolver.
    pub diverted: bool,
    /// The pods have been taken out of the Service.
    pub withheld: bool,
    /// Whether the slices that Kubernetes keeps for the Service lead to a pod. `None` if it does not matter.
    pub published: Option<bool>,
    /// The resolver should carry all traffic, but some may still pass it by.
    pub bypassed: bool,
    pub siblings: SiblingState,
    pub demand: Demand,
    pub trigger_state: TriggerState,
    /// The goal of the last passes, and for how long it has been theirs.
    pub settling: Option<(Transition, Duration)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodState {
    /// None is ready.
    None,
    /// None is ready, and none is going to be.
    Failed,
    /// They still show as ready, but the workload has been scaled to zero.
    Stopping,
    /// They show as ready for want of a probe, and are not known to accept connections.
    NotListening,
    Ready,
}

/// How far the other ElastiServices of the same workload are. The one that is furthest from sleep counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SiblingState {
    Awake,
    FallingAsleep,
    /// Also if there are none.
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

/// What the resolvers say about this service.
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
    /// Resolvers that are shutting down get the Service's requests, and stay for as long as they do.
    pub draining: bool,
    /// Some resolver has not reported lately, and might be holding requests.
    pub uncertain: bool,
    /// The Service leads to such a resolver.
    pub silent: bool,
    /// Every resolver to which it leads knows that it is falling asleep.
    pub pausing: bool,
}

/// A change that is made only after its cause has held for a while.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transition {
    /// It would sleep, but the settle time cannot begin yet.
    Divert,
    Sleep,
    Serve,
    WakeWithoutResolver,
}
