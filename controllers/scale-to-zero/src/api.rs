//! The ElastiService API, as KubeElasti defined it.

use std::time::Duration;

use jiff::Timestamp;
use kube::CustomResource;
use quintet::{
    Key, Kind,
    conditions::{Conclusion, Condition},
    kinds,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const ELASTI_SERVICE: Kind = Kind::new("elasti.truefoundry.com/v1alpha1", "ElastiService", "elastiservices");
pub const ROLLOUT: Kind = Kind::new("argoproj.io/v1alpha1", "Rollout", "rollouts");

pub type Managed = quintet::Object<Spec, Status>;

/// Lets the workload behind a Service sleep while it is idle.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(group = "elasti.truefoundry.com", version = "v1alpha1", kind = "ElastiService", namespaced, status = "Status")]
#[kube(doc = "Scales a workload to zero while it is idle, and wakes it on the next request.")]
#[kube(printcolumn = r#"{"name": "Mode", "type": "string", "jsonPath": ".status.mode"}"#)]
#[kube(printcolumn = r#"{"name": "Target", "type": "string", "jsonPath": ".spec.scaleTargetRef.name"}"#)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The Service that clients call, in this namespace.
    pub service: String,
    /// The workload behind that Service.
    pub scale_target_ref: ScaleTarget,
    /// How many replicas a wake-up starts. Defaults to 1.
    #[schemars(range(min = 1))]
    pub min_target_replicas: Option<i32>,
    /// Seconds without activity before the workload may sleep. Omitted or 0 means 900.
    #[schemars(range(min = 0, max = 604_800))]
    pub cooldown_period: Option<i32>,
    /// The workload is idle while every trigger is below its threshold. With none, it never sleeps by itself.
    pub triggers: Option<Vec<Trigger>>,
    /// An autoscaler of the same workload. An HPA needs nothing from us. KEDA is not supported.
    pub autoscaler: Option<Autoscaler>,
    /// When sleeping is allowed. Not supported: the workload stays awake.
    pub enabled_period: Option<EnabledPeriod>,
    /// Answers to health checks while asleep. Not supported: the workload stays awake.
    pub probe_response: Option<Vec<FreeForm>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScaleTarget {
    pub api_version: String,
    pub kind: TargetKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum TargetKind {
    Deployment,
    StatefulSet,
    Rollout,
    #[serde(rename = "deployments")]
    OldDeployment,
    #[serde(rename = "rollouts")]
    OldRollout,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Trigger {
    pub r#type: TriggerType,
    /// `query` and `threshold`; optionally `serverAddress`, `uptimeFilter` and `headers`.
    pub metadata: Option<FreeForm>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TriggerType {
    Prometheus,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Autoscaler {
    pub r#type: AutoscalerType,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AutoscalerType {
    Hpa,
    Keda,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct EnabledPeriod {
    pub schedule: Option<String>,
    pub duration: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct FreeForm {
    #[serde(flatten)]
    pub fields: serde_json::Map<String, Value>,
}

impl Spec {
    pub fn workload_kind(&self) -> Kind {
        match self.scale_target_ref.kind {
            TargetKind::Deployment | TargetKind::OldDeployment => kinds::DEPLOYMENT,
            TargetKind::StatefulSet => kinds::STATEFUL_SET,
            TargetKind::Rollout | TargetKind::OldRollout => ROLLOUT,
        }
    }

    pub fn awake_replicas(&self) -> i32 {
        self.min_target_replicas.unwrap_or(1).max(1)
    }

    pub fn cooldown(&self) -> Duration {
        let seconds = self.cooldown_period.and_then(|seconds| u64::try_from(seconds).ok());
        Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(900))
    }

    /// A field that restricts sleeping in a way that we do not implement.
    pub fn unsupported_field(&self) -> Option<&'static str> {
        let keda = self.autoscaler.as_ref().is_some_and(|autoscaler| autoscaler.r#type == AutoscalerType::Keda);
        let probes = self.probe_response.as_ref().is_some_and(|rules| !rules.is_empty());
        [("enabledPeriod", self.enabled_period.is_some()), ("probeResponse", probes), ("autoscaler.type keda", keda)]
            .into_iter()
            .find_map(|(field, is_set)| is_set.then_some(field))
    }
}

impl quintet::Spec for Spec {
    fn references(&self, own: &Key) -> Vec<String> {
        vec![
            kinds::SERVICE.reference(&own.sibling(&self.service)),
            self.workload_kind().reference(&own.sibling(&self.scale_target_ref.name)),
        ]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// `proxy` while requests go to the resolver, `serve` while they go straight to the pods.
    pub mode: Option<String>,
    /// When the mode last changed.
    pub last_reconciled_time: Option<Timestamp>,
    /// When the workload was last seen active. The cooldown runs from here.
    pub last_scaled_up_time: Option<Timestamp>,
    pub observed_generation: Option<i64>,
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

impl quintet::Status for Status {
    fn conclude(&mut self, conclusion: &Conclusion) {
        self.observed_generation = Some(conclusion.generation);
        conclusion.set_kstatus(&mut self.conditions);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn omitted_and_zero_values_have_their_documented_meaning() {
        let spec: Spec = serde_json::from_str(
            r#"{"service": "web", "cooldownPeriod": 0,
                "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "deployments", "name": "web"}}"#,
        )
        .unwrap();
        assert_eq!(spec.awake_replicas(), 1);
        assert_eq!(spec.cooldown(), Duration::from_mins(15));
        assert_eq!(spec.workload_kind(), kinds::DEPLOYMENT);
    }
}
