//! The CStorVolumeReplica in its two APIs, through one model.

use std::{collections::BTreeMap, fmt::Write};

use jiff::{Timestamp, Unit};
use md5::{Digest, Md5};
use quintet::{Kind, conditions::Conclusion};
use serde::{Deserialize, Serialize};

pub type Managed = quintet::Object<Spec, Status>;

/// What differs between the two APIs.
#[derive(Clone, Copy)]
pub struct Api {
    pub kind: Kind,
    pub controller: &'static str,
    /// The keys of `status.capacity`, and the zfs properties that they show.
    pub capacity: [(&'static str, &'static str); 2],
    hash: fn(&[u8]) -> String,
}

pub const V1: Api = Api {
    kind: Kind::new("cstor.openebs.io/v1", "CStorVolumeReplica", "cstorvolumereplicas"),
    controller: "cstor-replica",
    capacity: [("total", "used"), ("used", "logicalreferenced")],
    hash: |bytes| xxhash_rust::xxh64::xxh64(bytes, 0).to_string(),
};

pub const V1ALPHA1: Api = Api {
    kind: Kind::new("openebs.io/v1alpha1", "CStorVolumeReplica", "cstorvolumereplicas"),
    controller: "cstor-replica-v1alpha1",
    capacity: [("totalAllocated", "used"), ("used", "logicalused")],
    hash: |bytes| {
        Md5::digest(bytes).iter().fold(String::new(), |mut hex, byte| {
            let _ = write!(hex, "{byte:02X}");
            hex
        })
    },
};

impl Api {
    /// The id of a new replica. OpenEBS hashes the UID with its JSON quotes.
    pub fn replica_id(&self, uid: &str) -> String {
        (self.hash)(format!("\"{uid}\"").as_bytes())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    #[serde(rename = "targetIP")]
    pub target_ip: String,
    pub capacity: String,
    pub zvol_workers: String,
    pub replicaid: String,
    pub compression: String,
    pub block_size: u32,
}

impl quintet::Spec for Spec {}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub phase: Option<String>,
    pub message: Option<String>,
    pub capacity: Option<BTreeMap<String, String>>,
    pub last_update_time: Option<String>,
    pub last_transition_time: Option<String>,
}

impl Status {
    pub fn phase(&self) -> &str {
        self.phase.as_deref().unwrap_or_default()
    }

    pub fn enter(&mut self, phase: &str, now: Timestamp) {
        if self.phase() != phase {
            let time = now.round(Unit::Second).unwrap_or(now).to_string();
            self.phase = Some(phase.into());
            (self.last_update_time, self.last_transition_time) = (Some(time.clone()), Some(time));
        }
    }
}

impl quintet::Status for Status {
    const IS_SUBRESOURCE: bool = false;

    /// The schema has no room for conditions.
    fn conclude(&mut self, conclusion: &Conclusion) {
        self.message = Some(conclusion.message().to_owned()).filter(|message| !message.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replica_ids_match_openebs() {
        let uid = "3fab1013-02f6-11ea-b0f6-42010a8000f8";
        assert_eq!(V1ALPHA1.replica_id(uid), "C65AE27463F8646017D3F933C204925E");
        assert_eq!(V1.replica_id(uid), "4893558759821145301");
    }
}
