//! The owner of children and the subject of Events.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{key::Key, kind::Kind};

/// The object on whose behalf children are written and Events are recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
    /// Whether the owner is paused, so that its children must not be changed.
    pub paused: bool,
}

impl Owner {
    /// An owner of which only the name is known, as when it has been deleted.
    pub fn named(kind: Kind, key: Key) -> Self {
        Self {
            kind,
            key,
            uid: String::new(),
            paused: false,
        }
    }

    /// The controller reference that its children carry.
    pub fn as_controller(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.kind.api_version.into(),
            kind: self.kind.name.into(),
            name: self.key.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            // To set this takes the permission to update the owner's finalizers.
            block_owner_deletion: None,
        }
    }

    /// The same owner, for the writes that go on during a pause.
    pub fn unpaused(&self) -> Self {
        Self {
            paused: false,
            ..self.clone()
        }
    }
}
