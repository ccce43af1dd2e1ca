//! The reasons of conditions and Events.

use quintet::{
    meta::{Kind, kinds},
    outcome::ReasonEnum,
};
use strum::IntoStaticStr;

use super::kinds::{PROMETHEUS, PROMETHEUS_RULE, SERVICE_MONITOR};

/// Why a stack is as it is. Most of the names are scylla-operator's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum Reason {
    /// Nothing is wrong.
    AsExpected,
    /// A component is degraded by a failure that `Ready` names.
    Error,
    /// No selected Service has ScyllaDB's metrics port.
    NoServices,
    /// The ScyllaDBMonitoring's name does not suit one of its children.
    InvalidName,

    /// The Prometheus object does not exist.
    PrometheusNotFound,
    /// Prometheus Operator says that the Prometheus is not available.
    PrometheusNotAvailable,
    /// Prometheus Operator says that it could not reconcile the Prometheus.
    PrometheusNotReconciled,
    /// Grafana's Deployment does not exist.
    DeploymentNotFound,
    /// Grafana has no available pod.
    DeploymentNotAvailable,
    /// Grafana is being rolled out.
    DeploymentProgressing,
    /// Grafana's rollout is stuck.
    ProgressDeadlineExceeded,
    /// A workload's status is not about its current generation.
    AwaitingCondition,

    /// A Secret that Grafana mounts, or a key of it, is missing.
    WaitingForSecret,
    /// A ConfigMap that Grafana mounts, or a key of it, is missing.
    WaitingForConfigMap,
    /// Grafana could not send the datasource's bearer token.
    InvalidToken,
    /// A certificate could not be issued.
    CannotIssue,
    /// The system gave no random bytes for a password.
    NoRandomness,

    /// An adoption has begun, and the garbage collector may not have seen it.
    Adopting,
    /// The ScyllaDBMonitoring was deleted before it could adopt.
    OwnerGone,
    /// The ScyllaDBMonitoring was deleted, and its children stay.
    StackKept,
    /// The deletion of a child was refused.
    ChildKept,
}

impl ReasonEnum for Reason {}

/// The reason of an Event on a child, which has the child's kind in it: `ServiceCreated`.
#[derive(Clone, Copy)]
pub struct ChildReason(&'static str);

impl From<ChildReason> for &'static str {
    fn from(reason: ChildReason) -> Self {
        reason.0
    }
}

impl ReasonEnum for ChildReason {}

/// The reasons of the Events on one kind of child.
pub struct ChildReasons {
    pub create: ActionReasons,
    pub update: ActionReasons,
    pub delete: ActionReasons,
}

/// The reasons for one kind of write.
pub struct ActionReasons {
    pub done: ChildReason,
    pub failed: ChildReason,
}

macro_rules! with_reasons {
    ($($kind:expr => $name:literal),* $(,)?) => {
        [$(($kind, ChildReasons {
            create: with_reasons!($name, "Created", "Create"),
            update: with_reasons!($name, "Updated", "Update"),
            delete: with_reasons!($name, "Deleted", "Delete"),
        })),*]
    };
    ($name:literal, $done:literal, $verb:literal) => {
        ActionReasons {
            done: ChildReason(concat!($name, $done)),
            failed: ChildReason(concat!($verb, $name, "Failed")),
        }
    };
}

/// Every kind of child, with the reasons of its Events.
pub fn child_kinds() -> [(Kind, ChildReasons); 13] {
    with_reasons! {
        kinds::SERVICE_ACCOUNT => "ServiceAccount",
        kinds::ROLE => "Role",
        kinds::ROLE_BINDING => "RoleBinding",
        kinds::NETWORK_POLICY => "NetworkPolicy",
        kinds::SERVICE => "Service",
        kinds::INGRESS => "Ingress",
        kinds::DEPLOYMENT => "Deployment",
        kinds::DISRUPTION_BUDGET => "PodDisruptionBudget",
        kinds::CONFIG_MAP => "ConfigMap",
        kinds::SECRET => "Secret",
        PROMETHEUS => "Prometheus",
        SERVICE_MONITOR => "ServiceMonitor",
        PROMETHEUS_RULE => "PrometheusRule",
    }
}
