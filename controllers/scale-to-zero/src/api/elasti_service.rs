//! The ElastiService API, as KubeElasti defined it, with the `traffic` trigger, `awakeHours` and a
//! fuller status added.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use quintet::{
    controller::conditions::{Conclusion, Condition},
    meta::{Key, Kind, kinds},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    kinds::{ROLLOUT, SCALED_OBJECT},
    names::WARNING_CONDITION,
    probe_response::ProbeRule,
    savings::{Savings, Sleep},
};

/// An ElastiService as it is cached.
pub type CachedElastiService = quintet::controller::Object<Spec, Status>;

/// The CRD that the chart installs.
pub fn crd() -> CustomResourceDefinition {
    let mut crd = ElastiService::crd();
    // KubeElasti's schema accepts an object with no spec, and this schema must accept all that it does.
    for schema in crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
    {
        schema.required = None;
    }
    crd
}

/// Lets the workload behind a Service sleep while it is idle.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "elasti.truefoundry.com",
    version = "v1alpha1",
    kind = "ElastiService",
    namespaced,
    status = "Status"
)]
#[kube(doc = "Scales a workload to zero while it is idle, and wakes it on the next request.")]
#[kube(printcolumn = r#"{"name": "Mode", "type": "string", "jsonPath": ".status.mode"}"#)]
#[kube(
    printcolumn = r#"{"name": "Target", "type": "string", "jsonPath": ".spec.scaleTargetRef.name"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Sleeps at", "type": "string", "jsonPath": ".status.sleepsAt"}"#,
    printcolumn = r#"{"name": "Asleep for", "type": "date", "jsonPath": ".status.sleep.since"}"#,
    printcolumn = r#"{"name": "Kept awake by", "type": "string", "jsonPath": ".status.keptAwakeBy", "priority": 1}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The Service that clients call, in this namespace.
    pub service: String,
    /// The workload behind that Service.
    pub scale_target_ref: ScaleTarget,
    /// How many replicas a wake-up starts. Omitted means as many as the workload had before it slept.
    #[schemars(range(min = 1))]
    pub min_target_replicas: Option<i32>,
    /// Seconds without activity before the workload may sleep. Omitted or 0 means 900.
    #[schemars(range(min = 0, max = 604_800), extend("default" = 900))]
    pub cooldown_period: Option<i32>,
    /// The workload is idle while every trigger is below its threshold. With none, it sleeps by its schedule alone, or else not by itself.
    pub triggers: Option<Vec<Trigger>>,
    /// An autoscaler of the same workload. KEDA is paused during sleep, and otherwise kept from scaling to zero. An HPA needs no entry here.
    pub autoscaler: Option<Autoscaler>,
    /// When sleeping is allowed. At other times the workload is kept awake. Omitted means always.
    pub enabled_period: Option<EnabledPeriod>,
    /// When the workload is kept awake, such as `Mon-Fri 08:00-19:00 Europe/Berlin`. At other times it may sleep.
    pub awake_hours: Option<String>,
    /// Requests that the resolver answers itself, and that neither wake the workload nor keep it awake.
    /// The first rule that matches wins.
    #[schemars(length(max = 32))]
    pub probe_response: Option<Vec<ProbeRule>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScaleTarget {
    /// Such as `apps/v1`. The kind alone decides which API is used.
    pub api_version: String,
    /// `deployments` and `rollouts` are older spellings.
    pub kind: TargetKind,
    /// Its name, in this namespace.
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
    /// `prometheus` asks a query. `traffic` watches the pods' connections, or for a Service with no selector, counts requests in the resolver.
    pub r#type: TriggerType,
    /// For `prometheus`: `query` and `threshold`; optionally `serverAddress`, `uptimeFilter` and `headers`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "anything")]
    pub metadata: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TriggerType {
    Prometheus,
    Traffic,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Autoscaler {
    /// Which kind of autoscaler it is.
    pub r#type: AutoscalerType,
    /// The name of its ScaledObject or HorizontalPodAutoscaler.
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
    /// When each period starts: five cron fields, in UTC unless prefixed with `CRON_TZ=<zone>`.
    #[schemars(extend("default" = "0 0 * * *"))]
    pub schedule: Option<String>,
    /// How long it lasts, such as `90m` or `12h`.
    #[schemars(extend("default" = "24h"))]
    pub duration: Option<String>,
}

/// A schema that accepts any value. Without it, the API server would empty nested objects, such as `headers`.
fn anything(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

impl Spec {
    /// The fewest replicas of an awake workload.
    pub fn awake_replicas(&self) -> i32 {
        self.min_target_replicas.unwrap_or(1).max(1)
    }

    /// How long the workload must be idle before it may sleep.
    pub fn cooldown(&self) -> Duration {
        let seconds = self
            .cooldown_period
            .and_then(|seconds| u64::try_from(seconds).ok());
        Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(900))
    }

    pub fn triggers(&self) -> &[Trigger] {
        self.triggers.as_deref().unwrap_or_default()
    }

    /// Whether there is a trigger of type `traffic`.
    pub fn measures_traffic(&self) -> bool {
        self.triggers()
            .iter()
            .any(|trigger| trigger.r#type == TriggerType::Traffic)
    }

    /// Whether a trigger or a schedule says when the workload sleeps.
    pub fn starts_sleeps(&self) -> bool {
        !self.triggers().is_empty() || self.enabled_period.is_some() || self.awake_hours.is_some()
    }

    /// Whether the workload sleeps by its traffic or by a schedule alone. The controller must then
    /// mind scrapers and other ways to the pods itself, where a query would be the user's to get
    /// right.
    pub fn is_unqueried(&self) -> bool {
        self.measures_traffic() || (self.triggers().is_empty() && self.starts_sleeps())
    }

    /// The index term of the ElastiServices of a namespace that are [unqueried](Self::is_unqueried).
    pub fn unqueried_in(namespace: &str) -> String {
        format!("unqueried/{namespace}")
    }

    /// The name of KEDA's ScaledObject.
    pub fn scaled_object(&self) -> Option<&str> {
        let keda = self
            .autoscaler
            .as_ref()
            .filter(|autoscaler| autoscaler.r#type == AutoscalerType::Keda);
        keda.map(|autoscaler| autoscaler.name.as_str())
    }
}

impl TargetKind {
    /// One spelling of each kind.
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::Rollout];

    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment | Self::OldDeployment => kinds::DEPLOYMENT,
            Self::StatefulSet => kinds::STATEFUL_SET,
            Self::Rollout | Self::OldRollout => ROLLOUT,
        }
    }
}

impl ScaleTarget {
    pub fn new(kind: TargetKind, name: &str) -> Self {
        Self {
            api_version: kind.kind().api_version.into(),
            kind,
            name: name.into(),
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind.kind()
    }

    /// Whether `other` is the same workload, in whichever spelling.
    pub fn is(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.name == other.name
    }

    /// The index term of the ElastiServices that share this workload.
    pub fn reference(&self, beside: &Key) -> String {
        self.kind().reference(&beside.sibling(&self.name))
    }
}

impl std::fmt::Display for ScaleTarget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind().name, self.name)
    }
}

impl quintet::controller::Spec for Spec {
    fn references(&self, own: &Key) -> Vec<String> {
        let keda = self
            .scaled_object()
            .map(|name| SCALED_OBJECT.reference(&own.sibling(name)));
        let service = kinds::SERVICE.reference(&own.sibling(&self.service));
        let unqueried = self
            .is_unqueried()
            .then(|| Self::unqueried_in(&own.namespace));
        [service, self.scale_target_ref.reference(own)]
            .into_iter()
            .chain(keda)
            .chain(unqueried)
            .collect()
    }
}

/// Whether the workload sleeps, and why.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// `proxy` while the resolver stands in for the pods, and `serve` while they are up.
    pub mode: Option<String>,
    /// When the mode last changed.
    pub last_reconciled_time: Option<Timestamp>,
    /// When the workload was last seen active. The cooldown runs from here.
    pub last_scaled_up_time: Option<Timestamp>,
    /// When the workload will begin to fall asleep, unless it is used before then.
    pub sleeps_at: Option<Timestamp>,
    /// Who or what keeps the workload awake.
    pub kept_awake_by: Option<String>,
    /// The present sleep.
    pub sleep: Option<Sleep>,
    /// The sum of the sleeps that have ended. `scale-to-zero report` adds the present sleep.
    pub savings: Option<Savings>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Ready, and Reconciling or Stalled while one of them holds. Warning reports what stops nothing.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

/// The values of `status.mode`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The resolver stands in for the pods.
    Proxy,
    /// The pods are up.
    Serve,
}

impl Mode {
    /// The mode as the status stores it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Proxy => "proxy",
            Self::Serve => "serve",
        }
    }
}

impl Status {
    /// Whether the status records `mode`.
    pub fn is_in(&self, mode: Mode) -> bool {
        self.mode.as_deref() == Some(mode.name())
    }
}

impl quintet::controller::Status for Status {
    fn conclude(&mut self, conclusion: &Conclusion) {
        self.observed_generation = Some(conclusion.generation);
        conclusion.set_kstatus(&mut self.conditions);
        conclusion.set_reported(&mut self.conditions);
        if conclusion.conditions.is_empty() {
            self.conditions
                .retain(|condition| condition.type_ != WARNING_CONDITION);
        }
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
        assert_eq!(spec.scale_target_ref.kind(), kinds::DEPLOYMENT);
    }
}
