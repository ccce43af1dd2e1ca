//! The selector of any Service in a managed namespace.

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use quintet::{
    cache::Projection,
    children::Ownership,
    meta::{PackedLabels, PartialObject},
};
use serde::Deserialize;

use crate::api::names::{NAME, WITHHELD};

/// What is cached of every Service.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<ServiceSpec>")]
pub struct ServiceSelector {
    /// The resource version, which makes the cache announce every change.
    version: Box<str>,
    /// Empty for a private Service, and for a Service that serves nothing but metrics.
    selector: PackedLabels,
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
        let ports = spec.ports.unwrap_or_default();
        let is_for_scrapes = !ports.is_empty() && ports.iter().all(is_metrics_port);
        let mut selector = spec.selector.unwrap_or_default();
        selector.remove(WITHHELD);
        if is_for_scrapes || Ownership::by_owner_reference(NAME).has_marked(&metadata) {
            selector.clear();
        }
        Self {
            version: metadata.resource_version.into(),
            selector: selector.into(),
        }
    }
}

impl Projection for ServiceSelector {}

fn is_metrics_port(port: &ServicePort) -> bool {
    let name = port.name.as_deref().unwrap_or_default();
    name.split('-').any(|word| word == "metrics")
}
