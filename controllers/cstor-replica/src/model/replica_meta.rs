//! What the controller reads of a replica beside its spec and status.

use jiff::{SignedDuration, Timestamp};
use quintet::{
    cache::Projection,
    meta::{Key, MetaWithManagedFields},
};
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Status, VersionDetails, names::NAME};

/// How long after its last write another controller counts as running. OpenEBS's controller writes
/// each replica every 30 seconds.
pub const QUIET_PERIOD: SignedDuration = SignedDuration::from_mins(2);

/// A replica's `versionDetails`, and what its managed fields say.
#[derive(PartialEq, Deserialize)]
#[serde(from = "RawReplica")]
pub struct ReplicaMeta {
    pub version: VersionDetails,
    pub foreign_write: Option<ForeignWrite>,
    /// False for a replica that was made before Kubernetes 1.18.
    pub has_managed_fields: bool,
}

/// Another controller's write of `status.lastUpdateTime`.
#[derive(Clone, Debug, PartialEq)]
pub struct ForeignWrite {
    pub manager: String,
    pub time: Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawReplica {
    metadata: MetaWithManagedFields,
    #[serde(default)]
    status: Value,
    #[serde(default)]
    version_details: Value,
}

impl From<RawReplica> for ReplicaMeta {
    fn from(replica: RawReplica) -> Self {
        let MetaWithManagedFields {
            meta,
            managed_fields,
        } = replica.metadata;
        let manager = managed_fields
            .manager_of(&["status", "lastUpdateTime"])
            .unwrap_or("another controller");
        let foreign_write = match Status::deserialize(replica.status)
            .unwrap_or_default()
            .updated()
        {
            // A time that the replica was created with is no sign of a controller.
            Some(time) if manager != NAME && time > meta.creation_timestamp => Some(ForeignWrite {
                manager: manager.into(),
                time,
            }),
            _ => None,
        };
        Self {
            version: VersionDetails::deserialize(replica.version_details).unwrap_or_default(),
            foreign_write,
            has_managed_fields: !managed_fields.is_empty(),
        }
    }
}

impl Projection for ReplicaMeta {
    /// Foreign writes are indexed by time, so that a reconcile need not look at every replica.
    fn index(&self, _: &Key) -> Vec<String> {
        self.foreign_write
            .iter()
            .map(|write| period(write.time).to_string())
            .collect()
    }
}

/// The index terms of all foreign writes within [`QUIET_PERIOD`] of `now`.
pub fn period_terms(now: Timestamp) -> [String; 3] {
    [-1, 0, 1].map(|offset| (period(now) + offset).to_string())
}

fn period(time: Timestamp) -> i64 {
    time.as_second().div_euclid(QUIET_PERIOD.as_secs())
}
