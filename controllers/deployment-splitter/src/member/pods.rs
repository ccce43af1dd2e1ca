//! What we read of a member's ReplicaSets and pods, to tell which of ours find no room.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodCondition;
use quintet::{Key, Meta, Projection};
use serde::Deserialize;

const REVISION: &str = "deployment.kubernetes.io/revision";

#[derive(Deserialize)]
struct Source {
    metadata: Meta,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    conditions: Vec<PodCondition>,
}

#[derive(PartialEq)]
pub struct Parent {
    pub name: String,
    pub uid: String,
}

impl Parent {
    fn of(meta: &Meta) -> Option<Self> {
        meta.controller().map(|owner| Self { name: owner.name.clone(), uid: owner.uid.clone() })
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
        let revision = metadata.annotation(REVISION).and_then(|revision| revision.parse().ok());
        Self { deployment: Parent::of(&metadata), revision, uid: metadata.uid }
    }
}

impl Projection for ReplicaSet {
    fn index(&self, _: &Key) -> Vec<String> {
        self.deployment.iter().map(|owner| owner.uid.clone()).collect()
    }
}

/// A pod that has no node.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct PendingPod {
    pub replica_set: Option<Parent>,
    pub unschedulable_since: Option<Timestamp>,
}

impl From<Source> for PendingPod {
    fn from(Source { metadata, status }: Source) -> Self {
        let refusal = status
            .conditions
            .into_iter()
            .find(|it| it.type_ == "PodScheduled" && it.reason.as_deref() == Some("Unschedulable"));
        let since = refusal
            .filter(|_| !metadata.is_deleting())
            .map(|it| it.last_transition_time.map_or(metadata.creation_timestamp, |time| time.0));
        Self { replica_set: Parent::of(&metadata), unschedulable_since: since }
    }
}

impl Projection for PendingPod {
    fn index(&self, _: &Key) -> Vec<String> {
        self.replica_set.iter().map(|owner| owner.uid.clone()).collect()
    }
}
