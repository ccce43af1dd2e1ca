//! What a policy can tell about the pod that is connected to.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::PodSpec, apimachinery::pkg::util::intstr::IntOrString};
use quintet::meta::Labels;
use serde::{Deserialize, Serialize};

/// A pod, or the template of pods that do not exist yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Destination {
    pub labels: Labels,
    /// The pod's TCP ports that have a name.
    pub ports: BTreeMap<String, i32>,
    pub host_network: bool,
}

impl Destination {
    pub fn new(labels: Labels, spec: Option<&PodSpec>) -> Self {
        let Some(spec) = spec else {
            return Self {
                labels,
                ..Self::default()
            };
        };
        let sidecars = spec
            .init_containers
            .iter()
            .flatten()
            .filter(|container| container.restart_policy.as_deref() == Some("Always"));
        let mut ports = BTreeMap::new();
        for port in spec
            .containers
            .iter()
            .chain(sidecars)
            .flat_map(|container| container.ports.iter().flatten())
        {
            if let Some(name) = &port.name
                && is_tcp(port.protocol.as_deref())
            {
                // As for a Service, the first container that has the name counts.
                ports.entry(name.clone()).or_insert(port.container_port);
            }
        }
        Self {
            labels,
            ports,
            host_network: spec.host_network == Some(true),
        }
    }

    /// The number of `port`. `None` for a name that the pod does not have.
    pub(super) fn port_number(&self, port: &IntOrString) -> Option<i32> {
        match port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(name) => self.ports.get(name).copied(),
        }
    }
}

pub(super) fn is_tcp(protocol: Option<&str>) -> bool {
    protocol.is_none_or(|protocol| protocol == "TCP")
}
