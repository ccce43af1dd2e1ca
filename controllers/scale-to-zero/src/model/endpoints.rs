//! EndpointSlices, as both the controller and the resolver read them.

use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use quintet::{
    cache::Projection,
    children::Ownership,
    meta::{Key, MetaOnly, json},
};
use serde::{Deserialize, Serialize};

use crate::api::names::{PHASE_ANNOTATION, PROGRESS_ANNOTATION, SERVICE_NAME_LABEL};

/// What the controller asks of the resolvers that stand in for a Service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::Display)]
pub enum Phase {
    /// Forward requests to the pods, and hold them while there are none.
    #[default]
    Serving,
    /// The pods may stop at any moment. Hold a new request until the controller has heard of it.
    FallingAsleep,
    /// The pods have no probe. Report when they accept connections.
    Starting,
    /// No pod is going to be ready. Answer the requests that wait for one.
    StartFailed,
    /// The Service leads to the pods again. Report whether clients are still connected.
    Leaving,
}

impl Phase {
    /// The phase that a slice's annotation names, or else the default.
    pub fn of(annotation: Option<&str>) -> Self {
        annotation
            .and_then(|name| serde_json::from_value(name.into()).ok())
            .unwrap_or_default()
    }
}

/// How far a wake-up has come, for the waiting page.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// When the workload was woken.
    pub since: Timestamp,
    /// How long its last start took.
    pub usual_seconds: Option<u64>,
    /// Why the pods are late, if the page may say so.
    pub details: Option<String>,
}

/// The endpoints of one slice, indexed by the key of its Service.
#[derive(PartialEq, Deserialize)]
#[serde(from = "EndpointSlice")]
pub struct Slice {
    pub service: String,
    pub phase: Phase,
    pub progress: Option<Box<Progress>>,
    ports: Vec<(String, u16)>,
    pub ready: Vec<Endpoint>,
    pub terminating: Vec<Endpoint>,
}

/// An address family, named as Kubernetes names it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, strum::Display)]
pub enum Family {
    IPv4,
    IPv6,
}

impl Family {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() {
            Self::IPv4
        } else {
            Self::IPv6
        }
    }
}

/// One address in a slice.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub address: IpAddr,
    pub pod: Option<String>,
    pub node: Option<String>,
}

impl From<EndpointSlice> for Slice {
    fn from(slice: EndpointSlice) -> Self {
        let ports = slice.ports.into_iter().flatten();
        let mut ready = Vec::new();
        let mut terminating = Vec::new();
        for endpoint in slice.endpoints {
            let list = match endpoint
                .conditions
                .map(|conditions| (conditions.ready, conditions.terminating))
                .unwrap_or_default()
            {
                (_, Some(true)) => &mut terminating,
                (Some(false), _) => continue,
                _ => &mut ready,
            };
            if let Some(address) = endpoint
                .addresses
                .first()
                .and_then(|address| address.parse().ok())
            {
                list.push(Endpoint {
                    address,
                    pod: endpoint.target_ref.and_then(|pod| pod.name),
                    node: endpoint.node_name,
                });
            }
        }
        let annotations = slice.metadata.annotations.unwrap_or_default();
        Self {
            phase: Phase::of(annotations.get(PHASE_ANNOTATION).map(String::as_str)),
            progress: annotations
                .get(PROGRESS_ANNOTATION)
                .and_then(|text| json::decode(text).ok()),
            service: slice
                .metadata
                .labels
                .and_then(|mut labels| labels.remove(SERVICE_NAME_LABEL))
                .unwrap_or_default(),
            ports: ports
                .filter_map(|port| {
                    Some((port.name.unwrap_or_default(), port.port?.try_into().ok()?))
                })
                .collect(),
            ready,
            terminating,
        }
    }
}

impl Projection for Slice {
    fn index(&self, key: &Key) -> Vec<String> {
        vec![key.sibling(&self.service).to_string()]
    }
}

/// The metadata of one of the controller's slices, as an observer caches it. If the slice's
/// workload is falling asleep, it holds the ElastiService and is indexed by it.
#[derive(PartialEq, Deserialize)]
#[serde(from = "MetaOnly")]
pub struct FallingAsleep(Option<Key>);

impl From<MetaOnly> for FallingAsleep {
    fn from(MetaOnly { metadata }: MetaOnly) -> Self {
        match Phase::of(metadata.annotation(PHASE_ANNOTATION)) {
            Phase::FallingAsleep => Self(Ownership::owner_of(&metadata)),
            _ => Self(None),
        }
    }
}

impl Projection for FallingAsleep {
    fn index(&self, _: &Key) -> Vec<String> {
        self.0.iter().map(Key::to_string).collect()
    }
}

impl Slice {
    /// The number of the port `name`. A named target port can be a different number in each slice.
    pub fn port(&self, name: &str) -> Option<u16> {
        self.ports
            .iter()
            .find(|(known, _)| known == name)
            .map(|&(_, port)| port)
    }

    pub fn has_port_number(&self, number: u16) -> bool {
        self.ports.iter().any(|&(_, port)| port == number)
    }

    /// The ready endpoints, on the port `port_name`.
    pub fn addresses(&self, port_name: &str) -> impl Iterator<Item = SocketAddr> {
        let port = self.port(port_name);
        self.ready
            .iter()
            .filter_map(move |endpoint| Some(SocketAddr::new(endpoint.address, port?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ready_endpoints_that_are_not_terminating_are_dialled() {
        let slice: Slice = serde_json::from_value(serde_json::json!({
            "metadata": {}, "addressType": "IPv4",
            "ports": [{"name": "admin", "port": 9000}, {"name": "http", "port": 8080}],
            "endpoints": [
                {"addresses": ["192.0.2.1"], "conditions": {"ready": false}},
                {"addresses": ["192.0.2.2"], "conditions": {"ready": true, "terminating": true}},
                {"addresses": ["192.0.2.3"]},
            ],
        }))
        .unwrap();
        assert_eq!(
            slice
                .addresses("http")
                .map(|address| address.to_string())
                .collect::<Vec<_>>(),
            ["192.0.2.3:8080"]
        );
        assert_eq!(slice.addresses("other").count(), 0);
    }
}
