//! What a workload's pods request and use, from a member's pods and its metrics API.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodCondition;
use quintet::{
    meta::{Kind, Meta},
    outcome::Result,
    parse::{parse_duration, parse_quantity},
};
use serde::Deserialize;

use crate::api::autoscaling::Resource;

pub const POD_METRICS: Kind = Kind::new("metrics.k8s.io/v1beta1", "PodMetrics", "pods");

/// For this long after its start, a pod's CPU use may only show it warming up.
const CPU_INITIALIZATION: Duration = Duration::from_mins(5);
/// A pod that became unready within this time of its start has never been ready.
const INITIAL_READINESS_DELAY: Duration = Duration::from_secs(30);

/// One reading of a workload in one member.
pub struct MemberUsage {
    pub member: String,
    /// How many pods the member is known to have, even if it gives no reading.
    pub replicas: u32,
    pub pods: Result<Vec<PodUsage>>,
}

/// A pod, with its metrics if it has any.
pub struct PodUsage {
    pod: Pod,
    metrics: Option<PodMetrics>,
}

/// What one pod adds to one metric. Amounts are in thousandths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Used(f64),
    /// The pod has not started yet, or its use of CPU is not yet typical.
    Unready,
    Missing,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Meta,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    name: String,
    restart_policy: String,
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodStatus {
    phase: String,
    start_time: Option<Timestamp>,
    conditions: Vec<PodCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodMetrics {
    metadata: Meta,
    timestamp: Timestamp,
    window: String,
    containers: Vec<ContainerMetrics>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerMetrics {
    name: String,
    usage: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Amounts {
    cpu: Option<String>,
    memory: Option<String>,
}

impl Amounts {
    /// In whole thousandths, rounded up as Kubernetes does.
    fn of(&self, resource: Resource) -> Option<f64> {
        let text = match resource {
            Resource::Cpu => &self.cpu,
            Resource::Memory => &self.memory,
        };
        let billionths = (parse_quantity(text.as_ref()?).ok()? * 1e9).round();
        Some((billionths / 1e6).ceil())
    }
}

impl PodUsage {
    /// Pairs `pods` with their `metrics`. Pods that are being deleted or have failed are left out.
    pub fn join(pods: Vec<Pod>, metrics: Vec<PodMetrics>) -> Vec<Self> {
        let mut by_name: BTreeMap<String, PodMetrics> = metrics
            .into_iter()
            .map(|metrics| (metrics.metadata.name.clone(), metrics))
            .collect();
        pods.into_iter()
            .filter(|pod| !pod.metadata.is_deleting() && pod.status.phase != "Failed")
            .map(|pod| Self {
                metrics: by_name.remove(&pod.metadata.name),
                pod,
            })
            .collect()
    }

    /// What the pod, or its `container`, requests. `None` if any container has no request.
    pub fn request(&self, resource: Resource, container: Option<&str>) -> Option<f64> {
        let spec = &self.pod.spec;
        if container.is_none()
            && let Some(of_pod) = spec.resources.requests.of(resource)
        {
            return Some(of_pod);
        }
        let sidecars = spec.init_containers.iter();
        let sidecars = sidecars.filter(|init| init.restart_policy == "Always");
        let running = spec.containers.iter().chain(sidecars);
        running
            .filter(|found| container.is_none_or(|name| name == found.name))
            .map(|found| found.resources.requests.of(resource))
            .sum()
    }

    /// What the pod, or its `container`, uses.
    pub fn reading(&self, resource: Resource, container: Option<&str>, now: Timestamp) -> Reading {
        if self.pod.status.phase == "Pending" {
            return Reading::Unready;
        }
        let Some(metrics) = &self.metrics else {
            return Reading::Missing;
        };
        let amounts = metrics
            .containers
            .iter()
            .filter(|found| container.is_none_or(|name| name == found.name))
            .map(|found| found.usage.of(resource));
        match amounts.reduce(|sum, amount| Some(sum? + amount?)).flatten() {
            None => Reading::Missing,
            Some(_) if resource == Resource::Cpu && self.is_warming_up(metrics, now) => {
                Reading::Unready
            }
            Some(used) => Reading::Used(used),
        }
    }

    fn is_warming_up(&self, metrics: &PodMetrics, now: Timestamp) -> bool {
        let status = &self.pod.status;
        let ready = status
            .conditions
            .iter()
            .find(|found| found.type_ == "Ready");
        let (Some(ready), Some(started)) = (ready, status.start_time) else {
            return true;
        };
        let is_unready = ready.status == "False";
        let changed = ready
            .last_transition_time
            .as_ref()
            .map_or(started, |time| time.0);
        if now < started + CPU_INITIALIZATION {
            let window = parse_duration(&metrics.window).unwrap_or_default();
            is_unready || metrics.timestamp < changed + window
        } else {
            is_unready && changed < started + INITIAL_READINESS_DELAY
        }
    }
}
