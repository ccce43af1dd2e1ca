//! Kinds of objects.

use super::key::Key;

/// A kind of object, as the API server serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// Such as `apps/v1`.
    pub api_version: &'static str,
    /// Such as `Deployment`.
    pub name: &'static str,
    /// Such as `deployments`.
    pub plural: &'static str,
}

impl Kind {
    /// A kind that k8s-openapi does not know.
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self {
            api_version,
            name,
            plural,
        }
    }

    /// The kind of a k8s-openapi type.
    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT)
    }

    /// The API group, which is empty for the core group.
    pub fn group(self) -> &'static str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    /// The version within the API group.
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

    /// The index term under which a cache files the objects that refer to `key`, of this kind.
    pub fn reference(self, key: &Key) -> String {
        format!("{}/{key}", self.name)
    }
}
