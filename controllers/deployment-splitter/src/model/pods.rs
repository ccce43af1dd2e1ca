//! A member's ReplicaSets and pending pods, which tell why the pods of a copy cannot start.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, PodCondition};
use quintet::{
    cache::Projection,
    meta::{Ignored, Key, Meta, PartialObject},
};
use serde::Deserialize;

use crate::api::Reason;

const REVISION: &str = "deployment.kubernetes.io/revision";

/// What keeps replicas from running.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub cause: Cause,
    pub message: String,
    pub since: Timestamp,
    pub replicas: u32,
}

/// Why a pod does not start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The member refuses to create the pods, as for a ResourceQuota.
    FailedCreate,
    /// The same, for the pods that are to replace old ones in a rollout.
    FailedSurge,
    Unschedulable,
    /// The member lacks a Secret or ConfigMap that a container's environment is made from.
    MissingConfig,
    /// The pod's volumes or network are not set up. The kubelet says the same while it pulls an
    /// image.
    NoSandbox,
    ImagePull,
    /// Any other failure of a container, before the pod has started.
    FailedStart,
}

impl Cause {
    /// The reason under which users see the cause.
    pub fn reason(self) -> Reason {
        match self {
            Self::FailedCreate | Self::FailedSurge => Reason::FailedCreate,
            Self::Unschedulable => Reason::Unschedulable,
            Self::MissingConfig => Reason::CreateContainerConfigError,
            Self::NoSandbox => Reason::ContainerCreating,
            Self::ImagePull => Reason::ErrImagePull,
            Self::FailedStart => Reason::FailedStart,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodStatus {
    conditions: Vec<PodCondition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

/// An object's controller reference.
#[derive(PartialEq)]
pub struct Parent {
    pub name: String,
    pub uid: String,
}

impl Parent {
    fn of(meta: &Meta) -> Option<Self> {
        meta.controller().map(|owner| Self {
            name: owner.name.clone(),
            uid: owner.uid.clone(),
        })
    }
}

/// A ReplicaSet, indexed by the UID of its Deployment.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject")]
pub struct ReplicaSet {
    pub uid: String,
    pub deployment: Option<Parent>,
    pub revision: Option<u64>,
}

impl From<PartialObject> for ReplicaSet {
    fn from(PartialObject { metadata, .. }: PartialObject) -> Self {
        let revision = metadata
            .annotation(REVISION)
            .and_then(|revision| revision.parse().ok());
        Self {
            deployment: Parent::of(&metadata),
            revision,
            uid: metadata.uid,
        }
    }
}

impl Projection for ReplicaSet {
    fn index(&self, _: &Key) -> Vec<String> {
        self.deployment
            .iter()
            .map(|owner| owner.uid.clone())
            .collect()
    }
}

/// A pod in the phase Pending, indexed by the UID of its ReplicaSet.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<Ignored, PodStatus>")]
pub struct PendingPod {
    pub replica_set: Option<Parent>,
    pub obstacle: Option<Obstacle>,
}

impl From<PartialObject<Ignored, PodStatus>> for PendingPod {
    fn from(pod: PartialObject<Ignored, PodStatus>) -> Self {
        let PartialObject {
            metadata, status, ..
        } = pod;
        let scheduling = status
            .condition("PodScheduled")
            .and_then(|condition| condition.last_transition_time.as_ref());
        let since = scheduling.map_or(metadata.creation_timestamp, |time| time.0);
        let failure = if metadata.is_deleting() {
            None
        } else {
            status.failure()
        };
        let obstacle = failure.map(|Failure { cause, message }| Obstacle {
            cause,
            message,
            since,
            replicas: 1,
        });
        Self {
            replica_set: Parent::of(&metadata),
            obstacle,
        }
    }
}

impl Projection for PendingPod {
    fn index(&self, _: &Key) -> Vec<String> {
        self.replica_set
            .iter()
            .map(|owner| owner.uid.clone())
            .collect()
    }
}

/// An [`Obstacle`] of one pod, without its time.
struct Failure {
    cause: Cause,
    message: String,
}

impl PodStatus {
    fn condition(&self, name: &str) -> Option<&PodCondition> {
        self.conditions
            .iter()
            .find(|condition| condition.type_ == name)
    }

    fn failure(&self) -> Option<Failure> {
        if let Some(scheduling) = self.condition("PodScheduled")
            && scheduling.reason.as_deref() == Some("Unschedulable")
        {
            let message = scheduling
                .message
                .clone()
                .unwrap_or("no node fits a pod".into());
            return Some(Failure {
                cause: Cause::Unschedulable,
                message,
            });
        }
        let containers = || {
            self.init_container_statuses
                .iter()
                .chain(&self.container_statuses)
        };
        if let Some(failure) = containers().find_map(container_failure) {
            return Some(failure);
        }
        let is_waiting = |container: &ContainerStatus| {
            container
                .state
                .as_ref()
                .is_some_and(|state| state.waiting.is_some())
        };
        let has_sandbox = self
            .condition("PodReadyToStartContainers")
            .is_some_and(|condition| condition.status == "True");
        let is_stopped =
            !has_sandbox && !self.container_statuses.is_empty() && containers().all(is_waiting);
        if !is_stopped {
            return None;
        }
        let message = "a pod waits for its volumes, network or image";
        Some(Failure {
            cause: Cause::NoSandbox,
            message: message.into(),
        })
    }
}

/// Why a container does not start. The kubelet alternates between a failure and its backoff, and
/// both give the same result here.
fn container_failure(container: &ContainerStatus) -> Option<Failure> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    Some(match waiting.reason.as_deref()? {
        "ContainerCreating" | "PodInitializing" => return None,
        "CreateContainerConfigError" => Failure {
            cause: Cause::MissingConfig,
            message: waiting.message.clone().unwrap_or_default(),
        },
        reason if reason.contains("Image") => Failure {
            cause: Cause::ImagePull,
            message: format!("cannot pull {}", container.image),
        },
        _ => Failure {
            cause: Cause::FailedStart,
            message: format!("the container {} fails to start", container.name),
        },
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cause(status: &Value) -> Option<Cause> {
        let pod: PendingPod =
            serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap();
        pod.obstacle.map(|obstacle| obstacle.cause)
    }

    fn waiting(reason: &str) -> Value {
        json!([{"name": "web", "image": "web:1", "state": {"waiting": {"reason": reason}}}])
    }

    #[test]
    fn a_pod_that_cannot_start_has_a_cause_and_one_that_is_starting_has_none() {
        for (reason, expected) in [
            ("CreateContainerConfigError", Cause::MissingConfig),
            ("ErrImagePull", Cause::ImagePull),
            ("ImagePullBackOff", Cause::ImagePull),
            ("CreateContainerError", Cause::FailedStart),
            ("ContainerCreating", Cause::NoSandbox),
        ] {
            assert_eq!(
                cause(&json!({"containerStatuses": waiting(reason)})),
                Some(expected)
            );
        }
        let sandbox = json!([{"type": "PodReadyToStartContainers", "status": "True"}]);
        let migration = json!([{"name": "migrate", "state": {"running": {}}}]);
        for starting in [
            json!({}),
            json!({"conditions": sandbox, "containerStatuses": waiting("ContainerCreating")}),
            json!({"initContainerStatuses": migration, "containerStatuses": waiting("PodInitializing")}),
        ] {
            assert_eq!(cause(&starting), None, "{starting}");
        }
    }
}
