//! Projections of Services, and of the range of their addresses.

use std::{net::IpAddr, sync::Arc};

use ipnet::IpNet;
use quintet::{
    cache::Projection,
    meta::{Key, PackedLabels, PartialObject},
};
use serde::Deserialize;

use super::{audience::ExportTo, candidate::Candidate, port::Port};

/// A Service, as a caller and as a callee.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "PartialObject<ServiceSpec>")]
pub struct Service {
    pub candidate: Arc<Candidate>,
    pub labels: PackedLabels,
    /// The ClusterIPs. Empty for a headless or ExternalName Service.
    pub addresses: Box<[IpAddr]>,
    /// The target of an ExternalName Service.
    pub alias_of: Option<Box<str>>,
    pub ports: Box<[Port]>,
    pub export_to: ExportTo,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ServiceSpec {
    selector: PackedLabels,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    #[serde(rename = "type")]
    kind: String,
    external_name: String,
    ports: Vec<ServicePort>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ServicePort {
    name: String,
    port: u16,

    protocol: String,
    app_protocol: Option<String>,
}

impl From<PartialObject<ServiceSpec>> for Service {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<ServiceSpec>) -> Self {
        let is_alias = spec.kind == "ExternalName";
        let ports = spec.ports.iter().filter(|port| port.protocol != "UDP");
        let export_to = metadata
            .annotation("networking.istio.io/exportTo")
            .unwrap_or_default()
            .split_terminator(',');
        let selector = if is_alias {
            PackedLabels::default()
        } else {
            spec.selector
        };
        Self {
            candidate: Arc::new(Candidate::new(&metadata, selector)),
            addresses: spec
                .cluster_ips
                .iter()
                .filter_map(|address| address.parse().ok())
                .collect(),
            alias_of: is_alias.then(|| spec.external_name.trim_end_matches('.').into()),
            ports: ports
                .filter_map(|port| {
                    Port::new(port.port, port.app_protocol.as_ref().unwrap_or(&port.name))
                })
                .collect(),
            export_to: ExportTo(export_to.map(|name| name.trim().into()).collect()),
            labels: metadata.labels,
        }
    }
}

impl Service {
    /// Empty for an ExternalName, whose selector means nothing.
    pub fn selector(&self) -> &PackedLabels {
        &self.candidate.selector
    }

    /// Whether a label has sidecars keep each session on one pod.
    pub fn has_persistent_sessions(&self) -> bool {
        let mut labels = self.labels.pairs();
        labels.any(|(name, _)| name.starts_with("istio.io/persistent-session"))
    }

    pub fn is_headless(&self) -> bool {
        self.addresses.is_empty() && self.alias_of.is_none()
    }

    pub fn is_http(&self) -> bool {
        self.ports.iter().all(|port| port.is_http())
    }

    /// The index term under which the Services that may select a pod with this label are found.
    pub fn selecting(namespace: &str, (name, value): (&str, &str)) -> String {
        format!("{namespace}/{name}={value}")
    }
}

impl Projection for Service {
    fn index(&self, key: &Key) -> Vec<String> {
        let label = self
            .selector()
            .pairs()
            .last()
            .map(|pair| Self::selecting(&key.namespace, pair));
        self.addresses
            .iter()
            .map(IpAddr::to_string)
            .chain(label)
            .collect()
    }
}

/// A ServiceCIDR, with the range of its first IP family.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<RangeSpec>")]
pub struct ServiceRange(pub Option<IpNet>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct RangeSpec {
    cidrs: Vec<String>,
}

impl From<PartialObject<RangeSpec>> for ServiceRange {
    fn from(PartialObject { spec, .. }: PartialObject<RangeSpec>) -> Self {
        Self(spec.cidrs.first().and_then(|range| range.parse().ok()))
    }
}

impl Projection for ServiceRange {}
