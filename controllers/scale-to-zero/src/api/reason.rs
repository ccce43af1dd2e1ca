//! The reasons in an ElastiService's conditions and Events.

use quintet::outcome::ReasonEnum;

/// A reason that is particular to this controller. Users match on the variants' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Reason {
    // The state of the workload.
    /// The pods serve the requests.
    Awake,
    /// The Service is idle, but another ElastiService keeps the same workload awake.
    Idle,
    /// Traffic is moving to the resolver, ahead of the scale to zero.
    FallingAsleep,
    /// The workload is at zero replicas, and the resolver holds its requests.
    Asleep,
    /// The pods are starting, or traffic is moving back to them.
    Waking,
    /// No resolver is ready to take the Service's requests.
    NoResolver,
    /// The workload is at zero replicas, and no resolver holds its requests.
    NotHolding,
    /// The controller is taking the resolver out of the Service for good.
    Releasing,
    /// The controller no longer manages the Service.
    Released,

    // Errors.
    /// The Service does not exist.
    ServiceNotFound,
    /// Another ElastiService manages the same Service.
    ServiceClaimed,
    /// The resolver cannot stand in for the Service.
    UnsuitableService,
    /// The workload does not exist.
    WorkloadNotFound,
    /// A sleep would delete the workload's volumes, or a Service cannot express its selector.
    UnsuitableWorkload,
    /// The resolver cannot enforce a NetworkPolicy that protects the pods.
    UnsuitableNetworkPolicy,
    /// A Service with a `traffic` trigger has endpoints that someone else maintains.
    ForeignEndpoints,
    /// Clients can reach the pods in a way that could not wake them.
    UnmeasuredTraffic,
    /// No observer sees the connections of some pod.
    NotObserved,
    /// Another writer keeps resetting the Service's selector.
    SelectorContested,
    /// The ScaledObject does not exist.
    AutoscalerNotFound,
    /// The user has paused the ScaledObject at a number of replicas.
    AutoscalerPinned,
    /// Every resolver port is in use.
    NoFreePort,
    /// The write of the workload's replicas failed.
    FailedToScale,
    /// No pod is going to be ready unless someone steps in.
    StartFailed,
    /// A trigger's query gave no usable answer.
    TriggerFailed,
    /// Prometheus has not been up for a whole cooldown.
    PrometheusNotUp,

    // The condition `Warning`.
    /// A rule in `spec.probeResponse` cannot be used.
    InvalidProbeRule,
    /// The Service has a port that is not TCP.
    PortNotHeld,
    /// Another writer keeps undoing the controller's scaling.
    ReplicasContested,
    /// The controller could not remove itself from an object's managed fields.
    FieldNotHandedBack,
    /// `quintet.dev/wake-with` names a Service that has no ElastiService.
    WakeWithNotFound,

    // Events only.
    /// The controller has changed the workload's replicas. The name is KubeElasti's.
    SuccessToScale,
    /// The controller has scaled the workload to zero.
    Slept,
    /// The controller has scaled the workload up from zero.
    Woke,
    /// The pods are slow to start, for the cause that the message gives.
    StartDelayed,
    /// The controller has given a selector to a Service that it is releasing.
    SelectorRestored,

    // Events on a Service.
    /// An annotation asks for the Service to sleep, but it cannot do so safely.
    LeftAlone,
}

impl ReasonEnum for Reason {}
