//! Pods, as an observer and the filter of ignored sources read them.

use std::{net::IpAddr, time::Duration};

use k8s_openapi::{
    api::core::v1::{Container, PodSpec, PodStatus, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};
use quintet::{
    cache::Projection,
    meta::{Key, PackedLabels, PartialObject},
};
use serde::Deserialize;

use super::ports::{ContainerPorts, running_containers};

/// A pod on the observer's node.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "PartialObject<PodSpec, PodStatus>")]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct ObservedPod {
    pub labels: PackedLabels,
    /// Empty before the pod has started, and after it has ended.
    pub addresses: Vec<IpAddr>,
    pub node_addresses: Vec<IpAddr>,
    pub is_ready: bool,
    pub has_host_network: bool,
    /// The pod runs in a sandbox of its own choosing, which may have a kernel of its own.
    pub has_runtime_class: bool,
    pub ports: ContainerPorts,
    /// The probes that go on for as long as the pod runs, and that the kubelet makes over the
    /// network.
    pub probes: Vec<NetworkProbe>,
    /// Some probe runs a command, which may well connect to the pod's own port.
    pub has_exec_probe: bool,
    /// The longest that any probe may take.
    pub probe_timeout: Duration,
}

/// A probe that connects to a port of the pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NetworkProbe {
    pub port: u16,
    /// How often it sends a request. `None` for a TCP probe, which sends nothing.
    pub period: Option<Duration>,
}

impl Projection for ObservedPod {}

impl From<PartialObject<PodSpec, PodStatus>> for ObservedPod {
    fn from(pod: PartialObject<PodSpec, PodStatus>) -> Self {
        let PartialObject {
            metadata,
            spec,
            status,
        } = pod;
        let ports = ContainerPorts::of(&spec);
        let probes = || running_containers(&spec).flat_map(lasting_probes);
        let timeouts = probes().map(|probe| seconds(probe.timeout_seconds, 1));
        let mut conditions = status.conditions.iter().flatten();
        let node_addresses = status.host_ips.iter().flatten();
        Self {
            labels: metadata.labels,
            addresses: addresses(&status),
            node_addresses: node_addresses
                .filter_map(|address| address.ip.parse().ok())
                .collect(),
            is_ready: conditions
                .any(|condition| condition.type_ == "Ready" && condition.status == "True"),
            has_host_network: spec.host_network == Some(true),
            has_runtime_class: spec.runtime_class_name.is_some(),
            probes: probes()
                .filter_map(|probe| NetworkProbe::of(probe, &ports))
                .collect(),
            has_exec_probe: probes().any(|probe| probe.exec.is_some()),
            probe_timeout: timeouts.max().unwrap_or_default(),
            ports,
        }
    }
}

impl NetworkProbe {
    fn of(probe: &Probe, ports: &ContainerPorts) -> Option<Self> {
        if let Some(tcp) = &probe.tcp_socket {
            return Some(Self {
                port: ports.number(&tcp.port)?,
                period: None,
            });
        }
        let http = probe.http_get.as_ref().map(|http| http.port.clone());
        let grpc = probe.grpc.as_ref().map(|grpc| IntOrString::Int(grpc.port));
        Some(Self {
            port: ports.number(&http.or(grpc)?)?,
            period: Some(seconds(probe.period_seconds, 10)),
        })
    }
}

/// A startup probe is left out, since it has ended by the time that the pod is ready.
fn lasting_probes(container: &Container) -> impl Iterator<Item = &Probe> {
    container
        .readiness_probe
        .iter()
        .chain(&container.liveness_probe)
}

fn seconds(value: Option<i32>, default: u64) -> Duration {
    let seconds = value.and_then(|value| value.try_into().ok());
    Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(default))
}

/// A pod that has ended keeps its addresses in its status, though another pod may have them now.
fn addresses(status: &PodStatus) -> Vec<IpAddr> {
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return Vec::new();
    }
    let addresses = status.pod_ips.iter().flatten();
    addresses
        .filter_map(|address| address.ip.parse().ok())
        .collect()
}

/// The addresses that are a pod's alone, by which it is indexed.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<PodSpec, PodStatus>")]
pub struct PodAddresses(pub Vec<IpAddr>);

impl From<PartialObject<PodSpec, PodStatus>> for PodAddresses {
    fn from(pod: PartialObject<PodSpec, PodStatus>) -> Self {
        if pod.spec.host_network == Some(true) {
            return Self(Vec::new());
        }
        Self(addresses(&pod.status))
    }
}

impl Projection for PodAddresses {
    fn index(&self, _: &Key) -> Vec<String> {
        self.0.iter().map(IpAddr::to_string).collect()
    }
}
