//! `spec.autoscaling` and `status.autoscaling` of a DeploymentSplit. The spec has the field names of
//! a HorizontalPodAutoscaler, so that those can be pasted in.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Scales the total by the CPU or memory that the pods use in all members.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// The lowest total. Defaults to 1.
    #[schemars(range(min = 1))]
    pub min_replicas: Option<i32>,
    /// The highest total.
    #[schemars(range(min = 1))]
    pub max_replicas: i32,
    /// The metric that calls for the most replicas decides. Omitted: 80% of the requested CPU.
    pub metrics: Option<Vec<Metric>>,
    /// How fast the total may change.
    pub behavior: Option<Behavior>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Metric {
    /// Says which of the other fields is given.
    pub r#type: MetricType,
    /// What whole pods use.
    pub resource: Option<ResourceMetric>,
    /// What one container of each pod uses.
    pub container_resource: Option<ResourceMetric>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum MetricType {
    Resource,
    ContainerResource,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ResourceMetric {
    /// The resource.
    pub name: Resource,
    /// For containerResource: the name of the container.
    pub container: Option<String>,
    /// What each pod should use on average.
    pub target: MetricTarget,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Resource {
    Cpu,
    Memory,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricTarget {
    /// Says which of the other fields is given.
    pub r#type: TargetType,
    /// A percentage of what the pods request.
    pub average_utilization: Option<i32>,
    /// An amount, such as 500m or 1Gi.
    pub average_value: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum TargetType {
    Utilization,
    AverageValue,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Behavior {
    /// Omitted: at once, by up to 100% or 4 replicas in 15 seconds, whichever is more.
    pub scale_up: Option<ScalingRules>,
    /// Omitted: to the highest recommendation of the last 300 seconds.
    pub scale_down: Option<ScalingRules>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingRules {
    /// For how long every recommendation must have called for the change.
    #[schemars(range(min = 0, max = 3600))]
    pub stabilization_window_seconds: Option<i32>,
    /// Whether the policy that allows the largest or the smallest change applies, or no change is made. Defaults to Max.
    pub select_policy: Option<SelectPolicy>,
    /// The limits on the change within a period.
    pub policies: Option<Vec<ScalingPolicy>>,
    /// How far the usage may be from the target, as a fraction of it, with no change. Defaults to 0.1.
    pub tolerance: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum SelectPolicy {
    Max,
    Min,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingPolicy {
    /// The unit of `value`.
    pub r#type: PolicyType,
    /// The largest change.
    #[schemars(range(min = 1))]
    pub value: i32,
    /// The length of the period.
    #[schemars(range(min = 1, max = 1800))]
    pub period_seconds: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum PolicyType {
    Pods,
    Percent,
}

/// What the autoscaler has decided.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoscalingState {
    /// The total.
    pub replicas: i32,
    /// The `spec.replicas` from which it started. If that changes, it starts again from there.
    pub spec_replicas: Option<i32>,
    /// When it last changed the total.
    pub last_scale_time: Option<Timestamp>,
    /// Each metric's usage and target, such as `cpu 64%/80%`.
    pub usage: Option<String>,
    /// Which metrics are missing. While any are, the total is not lowered.
    pub missing_metrics: Option<String>,
}
