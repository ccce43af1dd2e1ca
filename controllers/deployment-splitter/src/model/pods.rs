//! What we read of a member's ReplicaSets and pods, to tell which of ours cannot start.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, PodCondition};
use quintet::{
    cache::Projection,
    meta::{Key, Meta},
};
use serde::Deserialize;

const REVISION: &str = "deployment.kubernetes.io/revision";

/// What keeps replicas from running.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub cause: Cause,
    pub message: String,
    pub since: Timestamp,
    pub replicas: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The member refuses to create the pods, as for a ResourceQuota.
    FailedCreate,
    /// The same, for the pods that are to replace old ones in a rollout.
    FailedSurge,
    Unschedulable,
    /// The member lacks a Secret or ConfigMap that a container's environment is made from.
    MissingConfig,
    /// The pod's volumes or network are not set up. The kubelet says the same while it pulls an image.
    NoSandbox,
    ImagePull,
    /// Any other failure of a container, before the pod has started.
    FailedStart,
}

impl Cause {
    pub fn reason(self) -> &'static str {
        match self {
            Self::FailedCreate | Self::FailedSurge => "FailedCreate",
            Self::Unschedulable => "Unschedulable",
            Self::MissingConfig => "CreateContainerConfigError",
            Self::NoSandbox => "ContainerCreating",
            Self::ImagePull => "ErrImagePull",
            Self::FailedStart => "FailedStart",
        }
    }
}

#[derive(Deserialize)]
struct Source {
    metadata: Meta,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodStatus {
    conditions: Vec<PodCondition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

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

#[derive(PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct ReplicaSet {
    pub uid: String,
    pub deployment: Option<Parent>,
    pub revision: Option<u64>,
}

impl From<Source> for ReplicaSet {
    fn from(Source { metadata, .. }: Source) -> Self {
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

/// A pod in the phase Pending.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct PendingPod {
    pub replica_set: Option<Parent>,
    pub obstacle: Option<Obstacle>,
}

impl From<Source> for PendingPod {
    fn from(Source { metadata, status }: Source) -> Self {
        let scheduling = status
            .condition("PodScheduled")
            .and_then(|it| it.last_transition_time.as_ref());
        let since = scheduling.map_or(metadata.creation_timestamp, |time| time.0);
        let cause = if metadata.is_deleting() {
            None
        } else {
            status.cause()
        };
        let obstacle = cause.map(|(cause, message)| Obstacle {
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

impl PodStatus {
    fn condition(&self, name: &str) -> Option<&PodCondition> {
        self.conditions
            .iter()
            .find(|condition| condition.type_ == name)
    }

    fn cause(&self) -> Option<(Cause, String)> {
        if let Some(scheduling) = self.condition("PodScheduled")
            && scheduling.reason.as_deref() == Some("Unschedulable")
        {
            return Some((
                Cause::Unschedulable,
                scheduling
                    .message
                    .clone()
                    .unwrap_or("no node fits a pod".into()),
            ));
        }
        let containers = || {
            self.init_container_statuses
                .iter()
                .chain(&self.container_statuses)
        };
        if let Some(failure) = containers().find_map(failure) {
            return Some(failure);
        }
        let is_waiting = |it: &ContainerStatus| {
            it.state
                .as_ref()
                .is_some_and(|state| state.waiting.is_some())
        };
        let has_sandbox = self
            .condition("PodReadyToStartContainers")
            .is_some_and(|it| it.status == "True");
        let is_stopped =
            !has_sandbox && !self.container_statuses.is_empty() && containers().all(is_waiting);
        is_stopped.then(|| {
            (
                Cause::NoSandbox,
                "a pod waits for its volumes, network or image".into(),
            )
        })
    }
}

/// The kubelet alternates between a failure and its back-off. Both give the same result here.
fn failure(container: &ContainerStatus) -> Option<(Cause, String)> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    Some(match waiting.reason.as_deref()? {
        "ContainerCreating" | "PodInitializing" => return None,
        "CreateContainerConfigError" => (
            Cause::MissingConfig,
            waiting.message.clone().unwrap_or_default(),
        ),
        reason if reason.contains("Image") => {
            (Cause::ImagePull, format!("cannot pull {}", container.image))
        }
        _ => (
            Cause::FailedStart,
            format!("the container {} fails to start", container.name),
        ),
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
