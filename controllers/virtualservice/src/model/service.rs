//! Projections of Services and Namespaces.

use std::net::IpAddr;

use quintet::{
    cache::Projection,
    meta::{Key, Labels, Meta, Owner, PackedLabels, PartialObject, kinds},
};
use serde::Deserialize;
use serde_json::Value;

use super::{audience::ExportTo, port::Port};
use crate::api::names::{DEPENDENCIES, LAZY_XDS};

/// The annotation `lazy-xds`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Restrict,
    Observe,
    Off,
    /// Some other value. Nothing is guessed from it, and nothing learned is lost over it.
    Invalid,
}

impl Mode {
    pub fn of(meta: &Meta) -> Option<Self> {
        meta.annotation(LAZY_XDS)
            .map(|value| match quintet::parse::parse_bool(value) {
                Ok(true) => Self::Restrict,
                Ok(false) => Self::Off,
                Err(_) if value.trim().eq_ignore_ascii_case("observe") => Self::Observe,
                Err(_) => Self::Invalid,
            })
    }
}

/// A Namespace's labels, and the annotations that its Services inherit.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject")]
pub struct Namespace {
    pub mode: Option<Mode>,
    pub dependencies: Box<str>,
    pub labels: Labels,
}

impl From<PartialObject> for Namespace {
    fn from(PartialObject { metadata, .. }: PartialObject) -> Self {
        Self {
            mode: Mode::of(&metadata),
            dependencies: dependencies(&metadata),
            labels: metadata.labels.to_map(),
        }
    }
}

impl Projection for Namespace {}

fn dependencies(metadata: &Meta) -> Box<str> {
    metadata.annotation(DEPENDENCIES).unwrap_or_default().into()
}

/// A Service, as a caller and as a callee.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "PartialObject<ServiceSpec>")]
pub struct Service {
    pub uid: Box<str>,
    pub paused: bool,
    /// Why `quintet.dev/paused` cannot be read.
    pub unreadable_pause: Option<Box<str>>,
    /// The Service's own `lazy-xds`.
    pub mode: Option<Mode>,
    pub dependencies: Box<str>,
    /// Empty for an ExternalName, whose selector means nothing.
    pub selector: PackedLabels,
    /// The ClusterIPs. Empty for a headless or ExternalName Service.
    pub addresses: Box<[IpAddr]>,
    /// The target of an ExternalName Service.
    pub alias_of: Option<Box<str>>,
    pub ports: Box<[Port]>,
    /// The target ports that are given as numbers.
    pub target_ports: Box<[u16]>,
    pub export_to: ExportTo,
    /// Whether a label has sidecars keep each session on one pod.
    pub has_persistent_sessions: bool,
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
    target_port: Value,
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
        Self {
            paused: metadata.is_paused(),
            unreadable_pause: metadata
                .check_pause()
                .err()
                .map(|error| error.message.into()),
            mode: Mode::of(&metadata),
            dependencies: dependencies(&metadata),
            selector: if is_alias {
                PackedLabels::default()
            } else {
                spec.selector
            },
            addresses: spec
                .cluster_ips
                .iter()
                .filter_map(|address| address.parse().ok())
                .collect(),
            alias_of: is_alias.then(|| spec.external_name.trim_end_matches('.').into()),
            target_ports: ports
                .clone()
                .filter_map(|port| u16::deserialize(&port.target_port).ok())
                .collect(),
            ports: ports
                .filter_map(|port| {
                    Port::new(port.port, port.app_protocol.as_ref().unwrap_or(&port.name))
                })
                .collect(),
            export_to: ExportTo(export_to.map(|name| name.trim().into()).collect()),
            has_persistent_sessions: metadata
                .labels
                .pairs()
                .any(|(name, _)| name.starts_with("istio.io/persistent-session")),
            uid: metadata.uid.into(),
        }
    }
}

impl Service {
    /// The mode in force: the Service's own, or else its namespace's. A Service without a selector
    /// is never a caller, since its Sidecar would cover the whole namespace.
    pub fn mode_in(&self, namespace: Option<&Namespace>) -> Mode {
        if self.selector.is_empty() {
            return Mode::Off;
        }
        let inherited = namespace.and_then(|namespace| namespace.mode);
        self.mode.or(inherited).unwrap_or(Mode::Off)
    }

    /// The Service as the owner of children and the subject of Events.
    pub fn owner(&self, key: &Key) -> Owner {
        Owner {
            kind: kinds::SERVICE,
            key: key.clone(),
            uid: self.uid.to_string(),
            paused: self.paused,
        }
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
            .selector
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
