//! The reasons in conditions, placements and Events.

use quintet::outcome::ReasonEnum;

/// The reasons that this controller gives, beside the common crate's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Reason {
    // A workload as a whole.
    /// Every replica runs the present template.
    Available,
    /// Some member is on its way to its share.
    Progressing,
    /// No controller manages the split any more.
    Released,
    /// The Deployment in `templateRef` does not exist.
    TemplateNotFound,
    /// The Deployment in `templateRef` is not at `replicas: 0`.
    TemplateHasReplicas,
    /// The workload is in a `kube-*` namespace, or in the controller's own.
    NamespaceRefused,
    /// Some replicas have no member to go to.
    NoEligibleTarget,
    /// The targets' `min` add up to more than the total.
    MinimumsExceedTotal,
    /// `spec.targets` names a SyncTarget that does not exist, or does not list the namespace.
    UnusableTarget,
    /// `spec.include` names an object that the hub lacks.
    DependencyNotFound,
    /// A staged rollout has stopped, because the revision has failed in a member.
    RolloutFailed,

    // The connection to a member.
    /// The member answers, and its caches have synced.
    Connected,
    /// The member's first answer, or its first lists, are on their way.
    Connecting,
    /// The member gives no answer. In a placement: its share is frozen.
    Unreachable,
    /// The member has no kubeconfig Secret.
    NoKubeconfig,
    /// The member answers 401.
    Unauthorized,
    /// The member answers 429.
    Throttled,
    /// The member does not let the controller watch a namespace that its SyncTarget lists.
    CannotWatch,
    /// The member lacks the workload's namespace.
    NoNamespace,
    /// The kubeconfig leads to another cluster than the cluster that has the copy.
    ClusterChanged,

    // A SyncTarget's other conditions.
    /// The member lets the controller use every kind that it copies.
    Granted,
    /// The member does not let the controller use some of the kinds that it copies.
    MissingRights,
    /// The credential has much of its lifetime left.
    Valid,
    /// The credential ends soon, or has ended.
    Expiring,
    /// The controller's own token is due to be renewed, and could not be.
    RenewalFailed,
    /// The member still has replicas, or its `evictAfter` has not come.
    Draining,
    /// No replica is left in the member.
    Drained,

    // A workload in one member.
    /// The copy is on its way to the present template and share.
    RollingOut,
    /// The copy is being deleted.
    Removing,
    /// The copy runs more than its share until the other members have theirs.
    WaitingForReplacements,
    /// The copy is ready to leave, and stays until the rest of its group is.
    WaitingForGroup,
    /// The member gets no share, because another split of the group cannot run there.
    ExcludedByGroup,
    /// The copy keeps an earlier revision until its wave of the rollout.
    WaitingForWave,
    /// A patch in `spec.overrides` does not apply.
    OverrideFailed,
    /// Another split keeps a dependency at another version.
    SharedDependency,
    /// The member is back from a failover, but not yet for `--failback-after`.
    Settling,
    /// The member's admission has lowered the copy's replicas.
    ReducedByAdmission,
    /// An autoscaler in the member overrules the controller on the copy's replicas.
    MemberAutoscaler,
    /// The copy's pods have been unavailable for the template's `progressDeadlineSeconds`.
    ProgressDeadlineExceeded,
    /// Another hub made the copy, and has not answered this hub's claim yet.
    TakingOver,
    /// The member gives no answer, and has lost its share.
    CleanupPending,
    /// The member has lost its share and probably runs the copy, which the controller cannot
    /// remove.
    Stranded,
    /// The workload has no record of the member, which could not be asked whether it has a copy.
    Unverified,
    /// The member gives no answer, and the workload's deletion waits for it.
    MemberUnreachable,

    // Pods that cannot start.
    /// The member refuses to create the pods.
    FailedCreate,
    /// No node fits a pod.
    Unschedulable,
    /// A container's environment needs a Secret or a ConfigMap that the member lacks.
    CreateContainerConfigError,
    /// A pod waits for its volumes, network or image.
    ContainerCreating,
    /// An image cannot be pulled.
    ErrImagePull,
    /// A container fails before its pod has started.
    FailedStart,

    // Events.
    /// Replicas move away from a member that is down.
    FailedOver,
    /// Replicas move away from a member that cannot run them.
    Spilled,
    /// A change to a copy's replicas is being undone.
    Rescaled,
    /// A member that may still have a copy is forgotten.
    CopyAbandoned,
    /// `spec.autoscaling` has changed the total.
    Autoscaled,
    /// Some pods have no metrics, so the total is not lowered.
    MissingMetrics,

    // A root's conditions.
    /// The hub runs a Deployment controller, so it cannot have roots.
    HubRunsDeployments,
    /// kcp's name for [`Self::NoEligibleTarget`].
    NoRegisteredClusters,
    /// The Deployment controller's name for a rollout that is complete.
    NewReplicaSetAvailable,
    /// The Deployment controller's name for a rollout that is under way.
    ReplicaSetUpdated,
    /// All of the root's replicas are available.
    MinimumReplicasAvailable,
    /// Some of the root's replicas are not available.
    MinimumReplicasUnavailable,
}

impl ReasonEnum for Reason {}
