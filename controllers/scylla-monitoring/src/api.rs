//! The ScyllaDBMonitoring API, as scylla-operator defined it.

use k8s_openapi::{
    api::core::v1::{
        NodeAffinity, PersistentVolumeClaimSpec, PodAffinity, PodAntiAffinity, ResourceRequirements, Toleration,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::CustomResource;
use quintet::{
    Key, Kind, Labels,
    conditions::{Conclusion, Condition},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    health::{self, Findings},
    stack::Stack,
};

const OPERATOR: &str = "monitoring.coreos.com/v1";

pub const MONITORING: Kind = Kind::new("scylla.scylladb.com/v1alpha1", "ScyllaDBMonitoring", "scylladbmonitorings");
pub const PROMETHEUS: Kind = Kind::new(OPERATOR, "Prometheus", "prometheuses");
pub const SERVICE_MONITOR: Kind = Kind::new(OPERATOR, "ServiceMonitor", "servicemonitors");
pub const PROMETHEUS_RULE: Kind = Kind::new(OPERATOR, "PrometheusRule", "prometheusrules");

pub type Managed = quintet::Object<Spec, Status>;

/// What to monitor, and with what.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(group = "scylla.scylladb.com", version = "v1alpha1", kind = "ScyllaDBMonitoring", namespaced, status = "Status")]
#[kube(doc = "Prometheus and Grafana for the ScyllaDB clusters of one namespace.")]
#[kube(
    printcolumn = r#"{"name": "Available", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Available\")].status"}"#,
    printcolumn = r#"{"name": "Progressing", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Progressing\")].status"}"#,
    printcolumn = r#"{"name": "Degraded", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Degraded\")].status"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Selects the Services of the ScyllaDB nodes, in this namespace.
    pub endpoints_selector: LabelSelector,
    /// The family of dashboards. Both get the same overview.
    pub r#type: Option<Flavour>,
    pub components: Option<Components>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Flavour {
    Platform,
    SaaS,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Components {
    pub prometheus: Option<Prometheus>,
    pub grafana: Option<Grafana>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prometheus {
    /// `Managed`, the default, runs a Prometheus. `External` uses the one in Grafana's datasource.
    pub mode: Option<Mode>,
    pub placement: Option<Placement>,
    pub resources: Option<ResourceRequirements>,
    pub expose_options: Option<ExposeOptions>,
    /// Without it, samples are lost when the pod is.
    pub storage: Option<Storage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Mode {
    Managed,
    External,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grafana {
    pub placement: Option<Placement>,
    pub resources: Option<ResourceRequirements>,
    pub expose_options: Option<ExposeOptions>,
    /// A Secret with `tls.crt` and `tls.key`, in place of a generated certificate.
    pub serving_cert_secret_name: Option<String>,
    pub authentication: Option<Authentication>,
    /// Exactly one in External mode, and none otherwise.
    #[schemars(length(max = 1))]
    pub datasources: Option<Vec<Datasource>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub node_affinity: Option<NodeAffinity>,
    pub pod_affinity: Option<PodAffinity>,
    pub pod_anti_affinity: Option<PodAntiAffinity>,
    pub tolerations: Option<Vec<Toleration>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExposeOptions {
    pub web_interface: Option<WebInterface>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct WebInterface {
    pub ingress: Option<Ingress>,
}

/// An Ingress is made if there is a domain and it is not disabled. Its backend speaks HTTPS.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ingress {
    pub disabled: Option<bool>,
    #[serde(rename = "ingressClassName")]
    pub class: Option<String>,
    pub annotations: Option<Labels>,
    pub dns_domains: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// Accepted, and not used.
    pub labels: Option<Labels>,
    /// Accepted, and not used.
    pub annotations: Option<Labels>,
    pub volume_claim_template: Option<ClaimTemplate>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ClaimTemplate {
    pub metadata: Option<ClaimMetadata>,
    pub spec: PersistentVolumeClaimSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ClaimMetadata {
    /// Accepted, and not used: the claim is named after the resource.
    pub name: Option<String>,
    pub labels: Option<Labels>,
    pub annotations: Option<Labels>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authentication {
    /// Lets anyone who can reach Grafana view it.
    pub insecure_enable_anonymous_access: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Datasource {
    /// Always `prometheus`.
    pub name: Option<String>,
    /// Always `Prometheus`.
    pub r#type: Option<String>,
    #[schemars(length(min = 1))]
    pub url: String,
    pub prometheus_options: Option<DatasourceOptions>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct DatasourceOptions {
    pub tls: Option<Tls>,
    pub auth: Option<Auth>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// Without it, the system's roots are trusted.
    pub ca_cert_config_map_ref: Option<KeyRef>,
    #[serde(rename = "clientTLSKeyPairSecretRef")]
    pub client_key_pair: Option<NameRef>,
    pub insecure_skip_verify: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Auth {
    /// `NoAuthentication`, the default, or `BearerToken`.
    pub r#type: Option<String>,
    pub bearer_token_options: Option<BearerTokenOptions>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BearerTokenOptions {
    pub secret_ref: Option<KeyRef>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct KeyRef {
    #[schemars(length(min = 1))]
    pub name: String,
    #[schemars(length(min = 1))]
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct NameRef {
    #[schemars(length(min = 1))]
    pub name: String,
}

impl quintet::Spec for Spec {
    fn references(&self, own: &Key) -> Vec<String> {
        let mounts = Stack::new(own, self).map(|stack| stack.mounts()).unwrap_or_default();
        mounts.iter().map(|mount| mount.kind.reference(&own.sibling(&mount.object))).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// Passed from a pass to its conclusion, and never stored.
    #[serde(skip)]
    pub findings: Option<Findings>,
}

impl quintet::Status for Status {
    fn conclude(&mut self, conclusion: &Conclusion) {
        self.observed_generation = Some(conclusion.generation);
        health::set_conditions(&mut self.conditions, self.findings.take(), conclusion);
        conclusion.set_kstatus(&mut self.conditions);
    }
}
