//! How objects are named and identified.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    cache::Projection,
    meta::PackedLabels,
    outcome::{Error, Result},
    parse::parse_bool,
};

const PAUSED: &str = "quintet.dev/paused";

/// A kind of object, as the API server serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self {
            api_version,
            name,
            plural,
        }
    }

    pub fn group(self) -> &'static str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn version(self) -> &'static str {
        self.api_version
            .split_once('/')
            .map_or(self.api_version, |(_, version)| version)
    }

    /// The name that kubectl and CRDs use, such as `deployments.apps`.
    pub fn resource(self) -> String {
        match self.group() {
            "" => self.plural.to_owned(),
            group => format!("{}.{group}", self.plural),
        }
    }

    /// The index term under which a cache files the objects that refer to `key`.
    pub fn reference(self, key: &Key) -> String {
        format!("{}/{key}", self.name)
    }
}

/// Names an object within its kind. The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn global(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    /// A name from a spec may be anything, and would then change the meaning of a request's path.
    pub fn is_valid(&self) -> bool {
        self.name
            .starts_with(|first: char| first.is_ascii_alphanumeric())
            && self.name.len() <= 253
            && self
                .name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c))
    }

    /// The key of `name` in the same namespace.
    pub fn sibling(&self, name: impl Into<String>) -> Self {
        Self::new(&self.namespace, name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        text.split_once('/').map_or_else(
            || Self::global(text),
            |(namespace, name)| Self::new(namespace, name),
        )
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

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

impl Meta {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    /// A merge patch replaces the whole list, so it must not land on a later version.
    pub(crate) fn finalizer_patch(&self, name: &str, present: bool) -> Value {
        let others = self
            .finalizers
            .iter()
            .map(String::as_str)
            .filter(|finalizer| *finalizer != name);
        let finalizers: Vec<&str> = others.chain(present.then_some(name)).collect();
        json!({"metadata": {"resourceVersion": self.resource_version, "finalizers": finalizers}})
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Reads a boolean annotation. One that is absent is false.
    pub fn bool_annotation(&self, name: &str) -> Result<bool> {
        parse_switch(name, self.annotation(name))
    }

    /// Whether `quintet.dev/paused` is set. Whoever wrote a value that cannot be read meant to pause.
    pub fn is_paused(&self) -> bool {
        self.pause().unwrap_or(true)
    }

    /// Fails if the object is paused only because the annotation cannot be read.
    pub fn check_pause(&self) -> Result<()> {
        self.pause()
            .map(drop)
            .map_err(|error| error.context("treated as paused"))
    }

    /// `kubectl label` is easily typed in place of `kubectl annotate`.
    fn pause(&self) -> Result<bool> {
        parse_switch(PAUSED, self.annotation(PAUSED).or(self.label(PAUSED)))
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references
            .iter()
            .find(|owner| owner.controller == Some(true))
    }

    pub fn owner(&self, kind: Kind) -> Owner {
        Owner {
            kind,
            key: self.key(),
            uid: self.uid.clone(),
            paused: self.is_paused() && !self.is_deleting(),
        }
    }
}

fn parse_switch(name: &str, text: Option<&str>) -> Result<bool> {
    text.map_or(Ok(false), |text| {
        parse_bool(text).map_err(|why| Error::invalid_annotation(name, text, why))
    })
}

/// An object of any kind, of which only the metadata is read.
#[derive(PartialEq, Deserialize)]
pub struct MetaOnly {
    pub metadata: Meta,
}

impl Projection for MetaOnly {}

/// The object on whose behalf children are written and Events recorded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
    /// Its children must not be changed.
    pub paused: bool,
}

impl Owner {
    /// One that is known by its name alone, as when it has gone.
    pub fn named(kind: Kind, key: Key) -> Self {
        Self {
            kind,
            key,
            uid: String::new(),
            paused: false,
        }
    }

    /// The owner reference of its children. No `blockOwnerDeletion`: that needs the right to update its finalizers.
    pub fn as_controller(&self) -> Value {
        let Self { kind, key, uid, .. } = self;
        json!({"apiVersion": kind.api_version, "kind": kind.name, "name": key.name, "uid": uid, "controller": true})
    }

    /// For the writes that go on during a pause.
    pub fn unpaused(&self) -> Self {
        Self {
            paused: false,
            ..self.clone()
        }
    }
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
