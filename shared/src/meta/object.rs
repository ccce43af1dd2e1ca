//! An object's metadata, and the envelopes in which objects are decoded.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    key::{Key, ObjectVersion},
    kind::Kind,
    labels::PackedLabels,
    owner::Owner,
};
use crate::{
    outcome::{Error, Result},
    parse::parse_bool,
};

const PAUSED: &str = "quintet.dev/paused";

/// The metadata that controllers read. Managed fields, often most of an object, are left out.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Timestamp,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: PackedLabels,
    pub annotations: PackedLabels,
    pub finalizers: Vec<String>,
    pub owner_references: Box<[OwnerReference]>,
}

/// An object of any kind, of which only the metadata is decoded.
#[derive(PartialEq, Deserialize)]
pub struct MetaOnly {
    #[serde(default)]
    pub metadata: Meta,
}

/// An object of which only the fields in `Spec` and `Status` are decoded. Most projections are
/// made from one, with `#[serde(from = "PartialObject<…>")]`. It cannot stand for a pod template,
/// whose `creationTimestamp` may be null.
#[derive(Default, Deserialize)]
pub struct PartialObject<Spec: Default = Ignored, Status: Default = Ignored> {
    #[serde(default)]
    pub metadata: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

/// A spec or a status of which no field is decoded.
#[derive(Default, Deserialize)]
pub struct Ignored {}

impl Meta {
    /// The object's namespace and name.
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// The version of the object that this metadata belongs to.
    pub fn version(&self) -> ObjectVersion {
        ObjectVersion {
            key: self.key(),
            resource_version: self.resource_version.clone(),
        }
    }

    /// The value of the label `name`.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name)
    }

    /// The value of the annotation `name`.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name)
    }

    /// The value of a boolean annotation, which is false if it is absent.
    pub fn bool_annotation(&self, name: &str) -> Result<bool> {
        parse_bool_annotation(name, self.annotation(name))
    }

    /// Whether the object has the finalizer `name`.
    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    /// The merge patch that adds or removes the finalizer `name`. It replaces the whole list, so it
    /// must be sent as a conditional patch.
    pub fn finalizer_patch(&self, name: &str, present: bool) -> Value {
        let mut finalizers = self.finalizers.clone();
        finalizers.retain(|finalizer| finalizer != name);
        if present {
            finalizers.push(name.into());
        }
        json!({"metadata": {"finalizers": finalizers}})
    }

    /// Whether the object has been deleted, and is waiting for its finalizers.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether `quintet.dev/paused` is set. A value that cannot be read counts as true, since
    /// whoever wrote it most likely meant to pause.
    pub fn is_paused(&self) -> bool {
        self.parse_paused().unwrap_or(true)
    }

    /// Fails if the object is paused only because the annotation cannot be read.
    pub fn check_pause(&self) -> Result<()> {
        match self.parse_paused() {
            Ok(_) => Ok(()),
            Err(error) => Err(error.context("treated as paused")),
        }
    }

    /// A label counts too, as `kubectl label` is easily typed in place of `kubectl annotate`.
    fn parse_paused(&self) -> Result<bool> {
        parse_bool_annotation(PAUSED, self.annotation(PAUSED).or(self.label(PAUSED)))
    }

    /// The owner reference that is marked as the controller.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references
            .iter()
            .find(|owner| owner.controller == Some(true))
    }

    /// The object as the owner of its children. A deletion ends a pause.
    pub fn owner(&self, kind: Kind) -> Owner {
        Owner {
            kind,
            key: self.key(),
            uid: self.uid.clone(),
            paused: self.is_paused() && !self.is_deleting(),
        }
    }
}

fn parse_bool_annotation(name: &str, value: Option<&str>) -> Result<bool> {
    let Some(value) = value else { return Ok(false) };
    parse_bool(value).map_err(|why| Error::invalid_annotation(name, value, why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_as_meant_and_an_unreadable_one_holds_and_is_reported() {
        let paused = |value| {
            serde_json::from_value::<Meta>(json!({"annotations": {PAUSED: value}})).unwrap()
        };
        for (value, is_paused) in [
            ("True", true),
            ("yes", true),
            ("1", true),
            ("False", false),
            ("no", false),
        ] {
            assert_eq!(paused(value).is_paused(), is_paused, "{value}");
            assert_eq!(paused(value).check_pause(), Ok(()));
        }
        assert!(
            serde_json::from_value::<Meta>(json!({"labels": {PAUSED: "true"}}))
                .unwrap()
                .is_paused()
        );
        assert!(paused("ture").is_paused());
        assert!(
            paused("ture")
                .check_pause()
                .unwrap_err()
                .message
                .contains(r#"quintet.dev/paused is "ture""#)
        );
    }
}
