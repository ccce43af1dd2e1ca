//! The spec of a ScyllaDBMonitoring: scylla-operator's, with more optional fields.

use std::num::NonZeroU16;

use k8s_openapi::{
    api::{
        core::v1::{
            NodeAffinity, PersistentVolumeClaimSpec, PodAffinity, PodAntiAffinity,
            ResourceRequirements, Toleration,
        },
        networking::v1::NetworkPolicyPeer,
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::CustomResource;
use quintet::meta::Labels;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::Status;

// The messages of the CRD's validation rules. The controller makes the same checks, because
// scylla-operator's CRD leaves them to a webhook.
pub const NEEDS_DATASOURCE: &str = "Prometheus mode External needs exactly one Grafana datasource";
pub const NEEDS_EXTERNAL: &str = "a Grafana datasource needs Prometheus mode External";
pub const NEEDS_TOKEN: &str = "the auth type BearerToken needs bearerTokenOptions.secretRef";

/// What to monitor, and with what.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "scylla.scylladb.com",
    version = "v1alpha1",
    kind = "ScyllaDBMonitoring",
    namespaced,
    status = "Status"
)]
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
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub endpoints_selector: LabelSelector,
    /// `Platform` has all dashboards, and `SaaS` the overview alone.
    #[schemars(extend("default" = "Platform"))]
    pub r#type: Option<Flavour>,
    /// Settings for Prometheus and Grafana. Omitted, both run with their defaults.
    pub components: Option<Components>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Flavour {
    Platform,
    SaaS,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.?prometheus.?mode.orValue('') != 'External' || self.?grafana.?disabled.orValue(false) || \
            size(self.?grafana.?datasources.orValue([])) == 1",
        "message": NEEDS_DATASOURCE,
    },
    {
        "rule": "self.?prometheus.?mode.orValue('') == 'External' || size(self.?grafana.?datasources.orValue([])) == 0",
        "message": NEEDS_EXTERNAL,
    },
]))]
pub struct Components {
    /// The Prometheus that scrapes the nodes and evaluates the rules.
    pub prometheus: Option<Prometheus>,
    /// The Grafana that shows the dashboards.
    pub grafana: Option<Grafana>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prometheus {
    /// `Managed` runs a Prometheus. `External` uses the one in Grafana's datasource.
    #[schemars(extend("default" = "Managed"))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "the mode cannot be changed"}]))]
    pub mode: Option<Mode>,
    /// Where its pod may run.
    pub placement: Option<Placement>,
    pub resources: Option<ResourceRequirements>,
    /// How it is reached from outside the cluster.
    pub expose_options: Option<ExposeOptions>,
    /// Who may query a managed Prometheus besides Grafana, as in a NetworkPolicy's `from`. With an Ingress, name its
    /// controller here, or leave this empty to admit every pod.
    pub allowed_clients: Option<Vec<NetworkPolicyPeer>>,
    /// A volume for the samples. Without one, they are lost with the pod.
    pub storage: Option<Storage>,
    /// How long a managed Prometheus keeps samples, such as `15d`. The default is `24h`.
    pub retention: Option<String>,
    /// From `1s` to `2m`; the default is `30s`. Grafana's datasource is told the same.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^(([1-9][0-9]?|1[01][0-9]|120) ?s(ec(ond)?s?)?|[12] ?m(in(ute)?s?)?|1m ?[0-5]?[0-9]s|2m0s)$')",
        "message": "must be from 1s to 2m, such as 30s or 1m30s",
    }]))]
    pub scrape_interval: Option<String>,
    /// For the ServiceMonitor and the PrometheusRules, so that an existing Prometheus selects them.
    pub extra_labels: Option<Labels>,
    /// Where a managed Prometheus sends alerts. The default is port `web` of the Service named after this resource.
    pub alertmanager: Option<Alertmanager>,
    /// Scrapes ScyllaDB Manager too, and adds its alerts and dashboard.
    pub manager: Option<Manager>,
    /// The names of alerts to leave out.
    pub disabled_alerts: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Alertmanager {
    /// The name of its Service.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The default is this namespace. In another, Prometheus' ServiceAccount needs to read endpoints, pods and Services.
    pub namespace: Option<String>,
    /// The name of the Service's port, or the number on which its pods listen. The default is `web`.
    pub port: Option<IntOrString>,
}

/// ScyllaDB Manager's Service.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Manager {
    /// The default is `scylla-manager`.
    pub name: Option<String>,
    /// The default is `scylla-manager`.
    pub namespace: Option<String>,
    /// The port of its metrics. The default is 5090.
    pub port: Option<NonZeroU16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Mode {
    Managed,
    External,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grafana {
    /// Runs no Grafana, and only publishes the dashboards as ConfigMaps for an existing one.
    pub disabled: Option<bool>,
    /// For those ConfigMaps. With `disabled`, the default is `grafana_dashboard: "1"`.
    pub dashboard_labels: Option<Labels>,
    /// Where its pod may run.
    pub placement: Option<Placement>,
    pub resources: Option<ResourceRequirements>,
    /// How it is reached from outside the cluster.
    pub expose_options: Option<ExposeOptions>,
    /// A Secret with `tls.crt` and `tls.key`, in place of a generated certificate.
    pub serving_cert_secret_name: Option<String>,
    /// Who may look without logging in.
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
    /// Taints that the pod tolerates.
    pub tolerations: Option<Vec<Toleration>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExposeOptions {
    /// Its web pages and HTTP API.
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
    /// Makes no Ingress, and removes one that the controller made.
    pub disabled: Option<bool>,
    /// The IngressClass that is to serve it.
    #[serde(rename = "ingressClassName")]
    pub class: Option<String>,
    /// For the Ingress, such as to tell its controller that the backend speaks HTTPS.
    pub annotations: Option<Labels>,
    /// The host names that lead to it.
    pub dns_domains: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// Accepted, and not used.
    pub labels: Option<Labels>,
    /// Accepted, and not used.
    pub annotations: Option<Labels>,
    /// The PersistentVolumeClaim for Prometheus' samples.
    pub volume_claim_template: Option<ClaimTemplate>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ClaimTemplate {
    /// Labels and annotations for the claim.
    pub metadata: Option<ClaimMetadata>,
    pub spec: PersistentVolumeClaimSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ClaimMetadata {
    /// Accepted, and not used: the claim is named after the resource.
    pub name: Option<String>,
    /// For the claim.
    pub labels: Option<Labels>,
    /// For the claim.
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
    /// Always `prometheus`, which the dashboards refer to.
    #[schemars(extend("default" = "prometheus", "enum" = ["prometheus"]))]
    pub name: Option<String>,
    /// Always `Prometheus`.
    #[schemars(extend("default" = "Prometheus", "enum" = ["Prometheus"]))]
    pub r#type: Option<String>,
    /// Where Grafana reaches your Prometheus.
    #[schemars(length(min = 1))]
    pub url: String,
    /// TLS and authentication. `{}` means neither.
    pub prometheus_options: DatasourceOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct DatasourceOptions {
    /// Whom Grafana trusts, and which certificate it shows.
    pub tls: Option<Tls>,
    /// How Grafana logs in to Prometheus.
    pub auth: Option<Auth>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// The CA of Prometheus' certificate. Without one, the system's roots are trusted.
    pub ca_cert_config_map_ref: Option<KeyRef>,
    /// A Secret with `tls.crt` and `tls.key`, for Grafana's client certificate.
    #[serde(rename = "clientTLSKeyPairSecretRef")]
    pub client_key_pair: Option<NameRef>,
    /// Accepts any certificate from Prometheus.
    #[schemars(extend("default" = false))]
    pub insecure_skip_verify: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.?type.orValue('') != 'BearerToken' || self.?bearerTokenOptions.?secretRef.hasValue()",
    "message": NEEDS_TOKEN,
}]))]
pub struct Auth {
    /// `BearerToken` needs `bearerTokenOptions`.
    #[schemars(extend("default" = "NoAuthentication"))]
    pub r#type: Option<AuthType>,
    /// Where the token comes from.
    pub bearer_token_options: Option<BearerTokenOptions>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum AuthType {
    NoAuthentication,
    BearerToken,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BearerTokenOptions {
    /// The Secret that holds the token.
    pub secret_ref: Option<KeyRef>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct KeyRef {
    /// Its name, in this namespace.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The key within it.
    #[schemars(length(min = 1))]
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct NameRef {
    /// Its name, in this namespace.
    #[schemars(length(min = 1))]
    pub name: String,
}
