//! An object that has a stack's label, whoever made it.

use quintet::{
    cache::Projection,
    meta::{Key, Meta, MetaWithManagedFields, Owner},
};
use serde::Deserialize;

use crate::api::names::{OPERATOR_HASH, STACK_LABEL};

/// The metadata of an object with [`STACK_LABEL`]. It may be a child, or may have been left by
/// scylla-operator or by an orphaning delete.
#[derive(PartialEq, Deserialize)]
#[serde(from = "RawObject")]
pub struct Labelled {
    pub meta: Meta,
    /// The field manager of [`OPERATOR_HASH`]: scylla-operator or, after a restore, the backup tool.
    pub predecessor: Option<String>,
}

#[derive(Deserialize)]
struct RawObject {
    metadata: MetaWithManagedFields,
}

impl From<RawObject> for Labelled {
    fn from(object: RawObject) -> Self {
        let MetaWithManagedFields {
            meta,
            managed_fields,
        } = object.metadata;
        let predecessor = managed_fields.manager_of(&["metadata", "annotations", OPERATOR_HASH]);
        Self {
            meta,
            predecessor: predecessor.map(Into::into),
        }
    }
}

impl Projection for Labelled {
    fn index(&self, _: &Key) -> Vec<String> {
        vec![self.stack().to_string()]
    }
}

impl Labelled {
    /// The ScyllaDBMonitoring that the label names.
    pub fn stack(&self) -> Key {
        Key::new(
            &self.meta.namespace,
            self.meta.label(STACK_LABEL).unwrap_or_default(),
        )
    }

    /// Whether scylla-operator has written the object since this controller last took it over.
    pub fn is_written_by_operator(&self) -> bool {
        self.meta.annotation(OPERATOR_HASH).is_some()
    }

    /// Whether the object has no controller reference.
    pub fn is_orphan(&self) -> bool {
        self.meta.controller().is_none()
    }

    /// Whether the object's controller reference names `owner`.
    pub fn is_controlled_by(&self, owner: &Owner) -> bool {
        self.meta
            .controller()
            .is_some_and(|controller| controller.uid == owner.uid)
    }
}
