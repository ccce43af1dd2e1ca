//! A resolver's pod, as far as it bears on whether the resolver sees its clients' addresses.

use k8s_openapi::api::core::v1::PodSpec;
use quintet::{cache::Projection, meta::PartialObject};
use serde::Deserialize;

/// The containers in which meshes take a pod's connections, and pass them on from a local address.
const SIDECARS: [&str; 5] = [
    "istio-proxy",
    "linkerd-proxy",
    "kuma-sidecar",
    "consul-dataplane",
    "envoy-sidecar",
];

/// What is cached of a resolver's pod.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<PodSpec>")]
pub struct ResolverPod {
    /// The name of the container that hides the clients' addresses.
    pub sidecar: Option<String>,
}

impl Projection for ResolverPod {}

impl From<PartialObject<PodSpec>> for ResolverPod {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<PodSpec>) -> Self {
        if metadata.annotation("sidecar.istio.io/interceptionMode") == Some("TPROXY") {
            return Self { sidecar: None };
        }
        let mut containers = spec
            .containers
            .iter()
            .chain(spec.init_containers.iter().flatten());
        let sidecar = containers.find(|container| SIDECARS.contains(&container.name.as_str()));
        Self {
            sidecar: sidecar.map(|container| container.name.clone()),
        }
    }
}
