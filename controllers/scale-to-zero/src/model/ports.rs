//! The ports that a pod's containers declare.

use k8s_openapi::{
    api::core::v1::{Container, PodSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};

/// The TCP ports of each container that has any.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerPorts(Vec<Vec<ContainerPort>>);

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerPort {
    /// Empty if the port has no name.
    pub name: String,
    pub number: u16,
}

impl ContainerPorts {
    pub fn of(pod: &PodSpec) -> Self {
        let tcp_ports = |container: &Container| -> Vec<ContainerPort> {
            let ports = container.ports.iter().flatten();
            ports
                .filter(|port| is_tcp(port.protocol.as_deref()))
                .map(|port| ContainerPort {
                    name: port.name.clone().unwrap_or_default(),
                    number: port.container_port.try_into().unwrap_or_default(),
                })
                .collect()
        };
        let ports = running_containers(pod).map(tcp_ports);
        Self(ports.filter(|ports| !ports.is_empty()).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &ContainerPort> {
        self.0.iter().flatten()
    }

    /// The number of a port that is given by its number or its name.
    pub fn number(&self, port: &IntOrString) -> Option<u16> {
        match port {
            IntOrString::Int(number) => (*number).try_into().ok(),
            IntOrString::String(name) => self
                .iter()
                .find(|port| port.name == *name)
                .map(|port| port.number),
        }
    }

    /// The ports that are for scrapers: one named `metrics`, and those of an exporter. A name such
    /// as `http-metrics` does not suffice, since some applications serve their API under it.
    pub fn for_metrics(&self) -> impl Iterator<Item = &ContainerPort> {
        let named = self.iter().filter(|port| port.name == METRICS);
        named.chain(self.exporters().flatten())
    }

    /// Whether a sidecar serves nothing but metrics, which it most likely fetches from the pod's
    /// own port.
    pub fn has_exporter(&self) -> bool {
        self.exporters().next().is_some()
    }

    fn exporters(&self) -> impl Iterator<Item = &Vec<ContainerPort>> {
        self.0.iter().filter(|ports| {
            self.0.len() > 1 && ports.iter().all(|port| mentions_metrics(&port.name))
        })
    }
}

/// The name of the port that is ignored by default.
pub const METRICS: &str = "metrics";

/// Whether the name of a port has the word `metrics`.
pub fn mentions_metrics(name: &str) -> bool {
    name.split('-').any(|word| word == METRICS)
}

pub fn is_tcp(protocol: Option<&str>) -> bool {
    protocol.is_none_or(|protocol| protocol == "TCP")
}

/// The containers that run for as long as the pod does.
pub fn running_containers(pod: &PodSpec) -> impl Iterator<Item = &Container> {
    let init_containers = pod.init_containers.iter().flatten();
    let sidecars =
        init_containers.filter(|container| container.restart_policy.as_deref() == Some("Always"));
    pod.containers.iter().chain(sidecars)
}
