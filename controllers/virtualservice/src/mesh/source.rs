//! What the projections of different kinds have in common.

use quintet::{
    children::Ownership,
    meta::{Meta, PackedLabels},
};
use serde::Deserialize;

use crate::NAME;

/// The label or annotation that names a revision of istiod.
pub const REVISION: &str = "istio.io/rev";

#[derive(Deserialize)]
pub struct Source<Spec: Default = Ignored, Status: Default = Ignored> {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
pub struct Ignored {}

/// Whether any installation of this controller wrote the object.
pub fn is_ours(metadata: &Meta) -> bool {
    Ownership::by_owner_reference(NAME).has_marked(metadata)
}

/// The selector of Istio's policies and Telemetries.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadSelector {
    pub match_labels: PackedLabels,
}

/// An `exportTo`, as written.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct ExportTo(pub Vec<String>);

impl ExportTo {
    /// Who sees an object in the namespace `home`, given the mesh's default for its kind.
    pub fn audience(&self, home: &str, default: &Self) -> Audience {
        let Self(names) = if self.0.is_empty() { default } else { self };
        if names.is_empty() || names.iter().any(|name| name == "*") {
            return Audience::Everyone;
        }
        Audience::Only(
            names
                .iter()
                .map(|name| {
                    if name == "." {
                        home.into()
                    } else {
                        name.clone()
                    }
                })
                .collect(),
        )
    }
}

/// The namespaces of the callers that something is meant for.
#[derive(Clone, Debug, PartialEq)]
pub enum Audience {
    Everyone,
    Only(Box<[String]>),
}

impl Audience {
    pub fn only(namespace: &str) -> Self {
        Self::Only([namespace.into()].into())
    }

    /// Those who are in both.
    pub fn intersection(&self, other: &Self) -> Self {
        match self {
            Self::Everyone => other.clone(),
            Self::Only(names) => Self::Only(
                names
                    .iter()
                    .filter(|name| other.includes(name))
                    .cloned()
                    .collect(),
            ),
        }
    }

    pub fn includes(&self, namespace: &str) -> bool {
        match self {
            Self::Everyone => true,
            Self::Only(namespaces) => namespaces.iter().any(|name| name == namespace),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Port {
    pub number: u16,
    pub protocol: Protocol,
}

/// How a sidecar treats a port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// Shares one listener with all others of its number, and is told from them by Host.
    Http,
    /// The client speaks first, and names the host.
    Tls,
    /// The server may speak first.
    Tcp,
    /// Decided for each connection.
    Sniffed,
}

impl Port {
    /// `label` is an `appProtocol`, a port's name, or a ServiceEntry's protocol. UDP is not proxied.
    pub fn new(number: u16, label: &str) -> Option<Self> {
        let label = label.to_ascii_lowercase();
        let protocol = match label.split('-').next().unwrap_or_default() {
            "udp" => return None,
            "http" | "http2" | "grpc" | "http_proxy" | "kubernetes.io/h2c" | "kubernetes.io/ws" => {
                Protocol::Http
            }
            "tls" | "https" | "kubernetes.io/wss" => Protocol::Tls,
            "tcp" | "mongo" | "mysql" | "redis" => Protocol::Tcp,
            _ if [25, 53, 3306, 27017].contains(&number) => Protocol::Tcp,
            _ => Protocol::Sniffed,
        };
        Some(Self { number, protocol })
    }

    pub fn is_http(self) -> bool {
        self.protocol == Protocol::Http
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_has_the_protocol_that_istio_gives_it() {
        for (number, label, expected) in [
            (80, "HTTP-web", Some(Protocol::Http)),
            (80, "grpc-web", Some(Protocol::Http)),
            (80, "kubernetes.io/h2c", Some(Protocol::Http)),
            (80, "httpbin", Some(Protocol::Sniffed)),
            (443, "https", Some(Protocol::Tls)),
            (3306, "", Some(Protocol::Tcp)),
            (53, "UDP", None),
        ] {
            assert_eq!(
                Port::new(number, label).map(|port| port.protocol),
                expected,
                "{label}"
            );
        }
    }
}
