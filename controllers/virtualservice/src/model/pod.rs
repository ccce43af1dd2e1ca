//! Projections of what runs a workload: Pods, and the WorkloadEntries of VMs.

use std::net::IpAddr;

use jiff::Timestamp;
use quintet::{
    cache::Projection,
    meta::{Labels, Meta, PackedLabels, PartialObject},
};
use serde::Deserialize;

use super::{
    config::ProxyConfig,
    environment::{Environment, PodSpec},
};
use crate::api::names::REVISION;

/// A pod that has not finished.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<PodSpec, PodStatus>")]
pub struct Pod {
    pub labels: PackedLabels,
    pub addresses: Box<[IpAddr]>,
    pub created: Timestamp,
    pub environment: Environment,
    /// The pod's `source_workload` in Istio's metrics.
    pub workload: Box<str>,
    /// The revision of istiod that injected the pod.
    pub revision: Option<Box<str>>,
    pub data_plane: DataPlane,
    /// Whether the pod has not been ready yet, or is terminating. Later changes of readiness do
    /// not show here.
    pub is_starting_or_stopping: bool,
}

/// How a pod takes part in the mesh.
#[derive(Clone, Copy, PartialEq)]
pub enum DataPlane {
    /// Through a sidecar that captures its calls, or not at all.
    Usual,
    /// Through a sidecar that only takes calls to its own listeners.
    Uncaptured,
    ProxylessGrpc,
    Gateway,
    Ambient,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    #[serde(rename = "podIPs")]
    addresses: Vec<PodAddress>,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct PodAddress {
    ip: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

impl PodStatus {
    /// Whether the conditions say that the pod has never been ready.
    fn is_starting(&self) -> bool {
        let condition = |kind| {
            self.conditions
                .iter()
                .find(|condition| condition.kind == kind)
        };
        let Some(ready) = condition("Ready") else {
            return !self.conditions.is_empty();
        };
        let initialized = condition("Initialized").unwrap_or(ready);
        ready.status != "True" && ready.last_transition_time <= initialized.last_transition_time
    }
}

impl From<PartialObject<PodSpec, PodStatus>> for Pod {
    fn from(
        PartialObject {
            metadata,
            spec,
            status,
        }: PartialObject<PodSpec, PodStatus>,
    ) -> Self {
        Self {
            environment: spec.environment(),
            workload: workload_name(&metadata).into(),
            revision: metadata.annotation(REVISION).map(Into::into),
            data_plane: DataPlane::of(&metadata),
            is_starting_or_stopping: status.is_starting() || metadata.is_deleting(),
            addresses: status
                .addresses
                .iter()
                .filter_map(|address| address.ip.parse().ok())
                .collect(),
            created: metadata.creation_timestamp,
            labels: metadata.labels,
        }
    }
}

/// The name of the Deployment, Argo Rollout, DeploymentConfig or CronJob behind a pod. Failing
/// that, the name of the pod's controller, or its own.
fn workload_name(pod: &Meta) -> &str {
    if let Some(name) = pod.label("service.istio.io/workload-name") {
        return name;
    }
    let Some(owner) = pod.controller() else {
        return &pod.name;
    };
    let Some((stem, suffix)) = owner.name.rsplit_once('-') else {
        return &owner.name;
    };
    let is_generated = match owner.kind.as_str() {
        "ReplicaSet" => [
            pod.label("pod-template-hash"),
            pod.label("rollouts-pod-template-hash"),
        ]
        .contains(&Some(suffix)),
        "ReplicationController" => pod.label("deploymentconfig") == Some(stem),
        "Job" => {
            (8..=10).contains(&suffix.len()) && suffix.bytes().all(|byte| byte.is_ascii_digit())
        }
        _ => false,
    };
    if is_generated { stem } else { &owner.name }
}

fn proxy_config(pod: &Meta) -> ProxyConfig {
    pod.annotation("proxy.istio.io/config")
        .and_then(|yaml| serde_yaml::from_str(yaml).ok())
        .unwrap_or_default()
}

impl DataPlane {
    fn of(pod: &Meta) -> Self {
        let templates = pod
            .annotation("inject.istio.io/templates")
            .unwrap_or_default();
        let has_template = |name| templates.split(',').any(|template| template.trim() == name);
        let is_gateway = has_template("gateway")
            || pod.label("gateway.istio.io/managed").is_some()
            || pod
                .label("operator.istio.io/component")
                .is_some_and(|component| component.ends_with("Gateways"));
        if has_template("grpc-agent") || has_template("grpc-simple") {
            Self::ProxylessGrpc
        } else if is_gateway {
            Self::Gateway
        } else if pod.annotation("ambient.istio.io/redirection") == Some("enabled") {
            Self::Ambient
        } else if pod.annotation("sidecar.istio.io/interceptionMode") == Some("NONE")
            || proxy_config(pod).captures_nothing()
        {
            Self::Uncaptured
        } else {
            Self::Usual
        }
    }
}

impl Pod {
    /// Whether the pod has the label that istiod goes by when it chooses mTLS for an endpoint.
    pub fn has_sidecar(&self) -> bool {
        self.labels.get("security.istio.io/tlsMode") == Some("istio")
    }
}

impl Projection for Pod {}

/// A workload outside Kubernetes. Services and Sidecars select it as they do a pod.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<WorkloadEntrySpec>")]
pub struct WorkloadEntry {
    pub labels: PackedLabels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkloadEntrySpec {
    labels: Labels,
}

impl From<PartialObject<WorkloadEntrySpec>> for WorkloadEntry {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<WorkloadEntrySpec>) -> Self {
        let mut labels = spec.labels;
        labels.extend(metadata.labels.to_map());
        Self {
            labels: labels.into(),
        }
    }
}

impl Projection for WorkloadEntry {}
