//! The little that is cached of every Service and every Namespace.

use k8s_openapi::api::core::v1::ServiceSpec;
use quintet::{
    cache::Projection,
    children::Ownership,
    meta::{Key, MetaOnly, PackedLabels, PartialObject},
};
use serde::Deserialize;

use super::service::is_for_scrapes;
use crate::api::{
    annotations::mentions_sleep,
    names::{NAME, WITHHELD},
};

/// What is cached of every Service.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<ServiceSpec>")]
pub struct ServiceSelector {
    /// The resource version, which makes the cache announce every change.
    version: Box<str>,
    /// Empty for a private Service, and for a Service that serves nothing but metrics.
    selector: PackedLabels,
    /// The Service has an annotation that asks for it to sleep.
    mentions_sleep: bool,
}

impl ServiceSelector {
    /// The selector, if it may bring clients to pods.
    pub fn labels(&self) -> Option<&PackedLabels> {
        if self.selector.is_empty() {
            None
        } else {
            Some(&self.selector)
        }
    }
}

impl From<PartialObject<ServiceSpec>> for ServiceSelector {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<ServiceSpec>) -> Self {
        let is_for_scrapes = is_for_scrapes(&spec);
        let mut selector = spec.selector.unwrap_or_default();
        selector.remove(WITHHELD);
        if is_for_scrapes || Ownership::by_owner_reference(NAME).has_marked(&metadata) {
            selector.clear();
        }
        Self {
            mentions_sleep: mentions_sleep(&metadata),
            version: metadata.resource_version.into(),
            selector: selector.into(),
        }
    }
}

/// A Service that mentions sleep is indexed by its namespace.
impl Projection for ServiceSelector {
    fn index(&self, key: &Key) -> Vec<String> {
        Vec::from_iter(self.mentions_sleep.then(|| key.namespace.clone()))
    }
}

/// What is cached of every Namespace: its resource version, if it mentions sleep.
#[derive(PartialEq, Deserialize)]
#[serde(from = "MetaOnly")]
pub struct AnnotatedNamespace(Option<Box<str>>);

impl AnnotatedNamespace {
    pub fn mentions_sleep(&self) -> bool {
        self.0.is_some()
    }
}

impl From<MetaOnly> for AnnotatedNamespace {
    fn from(MetaOnly { metadata }: MetaOnly) -> Self {
        Self(mentions_sleep(&metadata).then(|| metadata.resource_version.into()))
    }
}

impl Projection for AnnotatedNamespace {}
