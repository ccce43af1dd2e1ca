//! The projection of a CallRecord.

use jiff::Timestamp;
use quintet::{
    cache::Projection,
    meta::{Key, ObjectVersion, PartialObject},
    outcome::ReasonEnum,
};
use serde::Deserialize;

use crate::api::{Callee, Calls, Reason, State, Status};

/// A CallRecord, as it is cached.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "PartialObject<Calls, Option<Status>>")]
pub struct Record {
    pub uid: Box<str>,
    pub version: Box<str>,
    pub created: Timestamp,
    pub calls: Calls,
    pub status: Option<Status>,
}

impl From<PartialObject<Calls, Option<Status>>> for Record {
    fn from(
        PartialObject {
            metadata,
            spec,
            status,
        }: PartialObject<Calls, Option<Status>>,
    ) -> Self {
        let uid = metadata.uid.into();
        let version = metadata.resource_version.into();
        Self {
            uid,
            version,
            created: metadata.creation_timestamp,
            calls: spec,
            status,
        }
    }
}

impl Record {
    /// The record's version, as the precondition of a write.
    pub fn version_at(&self, key: &Key) -> ObjectVersion {
        ObjectVersion {
            key: key.clone(),
            resource_version: self.version.to_string(),
        }
    }

    /// Whether the stored status says that the caller is restricted.
    pub fn is_restricted(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.state == State::Restricted)
    }

    /// Whether the stored status has a warning for `reason`.
    pub fn warns_of(&self, reason: Reason) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.warnings.contains_key(reason.name()))
    }
}

impl Projection for Record {
    fn index(&self, _: &Key) -> Vec<String> {
        self.calls.callees.keys().map(Callee::to_string).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_of_the_first_release_is_read_whole() {
        let seen = "2020-01-01T00:00:00Z";
        let spec = json!({"callees": {"shop/cart": {"seen": seen}}, "heard": seen, "heardSince": seen, "seeded": seen});
        let settings = json!({"firstCall": "passthrough", "rootNamespace": "a", "istioNamespace": "a", "domain": "a", "ownService": "a/b"});
        let status = json!({"state": "Restricted", "message": "", "settings": settings});
        let record =
            Record::deserialize(json!({"metadata": {}, "spec": spec, "status": status})).unwrap();
        assert!(record.is_restricted());
        assert_eq!(json!(record.calls), spec);
    }
}
