//! The names of objects.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names an object within its kind. The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

/// One version of an object, which is the precondition of a conditional write.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectVersion {
    pub key: Key,
    pub resource_version: String,
}

impl Key {
    /// The key of a namespaced object.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The key of a cluster-scoped object.
    pub fn global(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    /// Whether an object could have this name. A name from a spec may be any text, such as `../x`,
    /// which would change the meaning of a request's path.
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

    /// This object at `resource_version`.
    pub fn at_version(&self, resource_version: &str) -> ObjectVersion {
        ObjectVersion {
            key: self.clone(),
            resource_version: resource_version.into(),
        }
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
        match text.split_once('/') {
            Some((namespace, name)) => Self::new(namespace, name),
            None => Self::global(text),
        }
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
