//! The CStorVolumeReplica, with one spec and one status for both of its APIs.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};
use md5::{Digest, Md5};
use quintet::{
    client::Subresource,
    controller::conditions::Conclusion,
    meta::{Kind, Meta},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{names::VOLUME_LABEL, phase::Phase, text::text_of, transfer::TransferApi};

/// How often `lastUpdateTime` moves while the phase stays the same.
const HEARTBEAT: SignedDuration = SignedDuration::from_mins(5);

/// A CStorVolumeReplica of either API.
pub type Replica = quintet::controller::Object<Spec, Status>;

/// What differs between the two APIs.
pub struct ReplicaApi {
    pub kind: Kind,
    /// The name of the API's queue, in logs and metrics.
    pub controller: &'static str,
    /// The keys of `status.capacity`, and the zfs properties that they show.
    pub capacity: [(&'static str, &'static str); 2],
    /// The releases of OpenEBS, as major and minor, that have this API.
    pub releases: RangeInclusive<(u32, u32)>,
    pub backup: TransferApi,
    pub restore: TransferApi,
    /// Makes a replica id.
    hash: fn(&[u8]) -> String,
}

pub static V1: ReplicaApi = ReplicaApi {
    kind: Kind::new(
        "cstor.openebs.io/v1",
        "CStorVolumeReplica",
        "cstorvolumereplicas",
    ),
    controller: "cstor-replica",
    capacity: [("total", "used"), ("used", "logicalreferenced")],
    releases: (1, 10)..=(3, 6),
    backup: TransferApi::backup("cstor.openebs.io/v1", "cstor-backup"),
    restore: TransferApi::restore("cstor.openebs.io/v1", "cstor-restore"),
    hash: |bytes| xxhash_rust::xxh64::xxh64(bytes, 0).to_string(),
};

pub static V1ALPHA1: ReplicaApi = ReplicaApi {
    kind: Kind::new(
        "openebs.io/v1alpha1",
        "CStorVolumeReplica",
        "cstorvolumereplicas",
    ),
    controller: "cstor-replica-v1alpha1",
    capacity: [("totalAllocated", "used"), ("used", "logicalused")],
    releases: (1, 0)..=(2, 12),
    backup: TransferApi::backup("openebs.io/v1alpha1", "cstor-backup-v1alpha1"),
    restore: TransferApi::restore("openebs.io/v1alpha1", "cstor-restore-v1alpha1"),
    hash: |bytes| hex::encode_upper(Md5::digest(bytes)),
};

impl ReplicaApi {
    /// Whether OpenEBS, in any release, would have made this id for the object.
    pub fn is_own_id(id: &str, uid: &str) -> bool {
        [&V1, &V1ALPHA1].iter().any(|api| api.replica_id(uid) == id)
    }

    /// The id of a new replica. OpenEBS hashes the UID with its JSON quotes.
    pub fn replica_id(&self, uid: &str) -> String {
        (self.hash)(format!("\"{uid}\"").as_bytes())
    }
}

/// The spec, with every value as text. `v1alpha1` has no schema, and a value of the wrong type must
/// neither hide the id nor stop the status from being written.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Spec {
    pub target_ip: String,
    pub capacity: String,
    pub zvol_workers: String,
    pub replicaid: String,
    pub compression: String,
    pub block_size: String,
}

impl From<Value> for Spec {
    fn from(spec: Value) -> Self {
        let text = |field| text_of(&spec[field]);
        Self {
            target_ip: text("targetIP").trim().into(),
            capacity: text("capacity"),
            zvol_workers: text("zvolWorkers").trim().into(),
            replicaid: text("replicaid"),
            compression: text("compression").trim().to_ascii_lowercase(),
            block_size: text("blockSize"),
        }
    }
}

impl quintet::controller::Spec for Spec {
    fn terms(meta: &Meta) -> Vec<String> {
        vec![meta.label(VOLUME_LABEL).unwrap_or_default().into()]
    }
}

/// The status. It takes any JSON, because a status that failed to decode would look like a new
/// replica's, and a new replica's volume is created with quorum.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    phase: Value,
    pub message: Value,
    pub capacity: Value,
    pub snapshots: Value,
    pub pending_snapshots: Value,
    last_update_time: Value,
    last_transition_time: Value,
}

impl Status {
    /// The phase. One that the controller does not know counts as `Error`.
    pub fn phase(&self) -> Phase {
        self.phase_name().parse().unwrap_or(Phase::Error)
    }

    /// The phase as it is stored.
    pub fn phase_name(&self) -> &str {
        match &self.phase {
            Value::Null => Phase::Unset.name(),
            Value::String(name) => name,
            _ => Phase::Error.name(),
        }
    }

    /// The value of `lastUpdateTime`.
    pub fn updated(&self) -> Option<Timestamp> {
        self.last_update_time.as_str()?.parse().ok()
    }

    /// Sets the phase and its times. With an unchanged phase, it renews `lastUpdateTime` when that is due.
    pub fn enter(&mut self, phase: Phase, now: Timestamp) {
        let time = json!(format!("{now:.0}"));
        if self.phase_name() != phase.name() {
            self.phase = phase.name().into();
            self.last_transition_time = time.clone();
            self.last_update_time = time;
        } else if self
            .updated()
            .is_none_or(|updated| now.duration_since(updated).abs() >= HEARTBEAT)
        {
            self.last_update_time = time;
        }
    }
}

impl quintet::controller::Status for Status {
    const SUBRESOURCE: Subresource = Subresource::None;

    /// Records only the message, since the schema has no room for conditions.
    fn conclude(&mut self, conclusion: &Conclusion) {
        self.message = match conclusion.message() {
            "" => Value::Null,
            message => message.into(),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_with_junk_in_it_keeps_its_phase() {
        let read = |text: &str| serde_json::from_str::<Status>(text).unwrap();
        assert_eq!(
            read(r#"{"phase": "Healthy", "capacity": 5, "snapshots": [], "lastUpdateTime": 1}"#)
                .phase(),
            Phase::Healthy
        );
        assert!(!read(r#"{"phase": 7}"#).phase().awaits_volume());
    }

    #[test]
    fn an_unchanged_phase_is_written_again_every_five_minutes() {
        let mut status = Status::default();
        let at = |second| Timestamp::from_second(second).unwrap();
        for (second, updated) in [(0, 0), (299, 0), (300, 300)] {
            status.enter(Phase::Healthy, at(second));
            assert_eq!(status.updated(), Some(at(updated)));
        }
        assert_eq!(status.last_transition_time, "1970-01-01T00:00:00Z");
    }

    #[test]
    fn a_value_of_the_wrong_type_hides_no_other() {
        let spec: Spec =
            serde_json::from_str(r#"{"zvolWorkers": 4, "blockSize": [], "replicaid": "ID"}"#)
                .unwrap();
        assert_eq!(
            [spec.zvol_workers, spec.block_size, spec.replicaid],
            ["4", "[]", "ID"]
        );
    }

    #[test]
    fn replica_ids_match_openebs() {
        let uid = "3fab1013-02f6-11ea-b0f6-42010a8000f8";
        assert_eq!(V1ALPHA1.replica_id(uid), "C65AE27463F8646017D3F933C204925E");
        assert_eq!(V1.replica_id(uid), "4893558759821145301");
    }
}
