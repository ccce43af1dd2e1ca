//! The projection of a CallRecord.

use jiff::Timestamp;
use quintet::{
    cache::Projection,
    meta::{Key, ObjectVersion, PartialObject},
    outcome::ReasonEnum,
};
use serde::Deserialize;

use crate::api::{Callee, Calls, Reason, State, Status};

/// The index term of the records that have [`Calls::by_address`]. No callee has a space.
pub const BY_ADDRESS: &str = "by address";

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

    /// Whether the stored status warns that the caller's pods send no log.
    pub fn is_silent(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.warnings.contains_key(Reason::LogsSilent.name()))
    }
}

impl Projection for Record {
    fn index(&self, _: &Key) -> Vec<String> {
        let mut terms: Vec<String> = self.calls.callees.keys().map(Callee::to_string).collect();
        if self.calls.by_address().next().is_some() {
            terms.push(BY_ADDRESS.into());
        }
        terms
    }
}
