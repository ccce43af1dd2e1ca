//! The SyncTarget API, as kcp defined it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::Time};
use kube::CustomResource;
use quintet::{
    controller::conditions::{Conclusion, Condition},
    meta::Kind,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SYNC_TARGET: Kind = Kind::new("workload.kcp.dev/v1alpha1", "SyncTarget", "synctargets");

/// The condition that says whether the controller may use every kind that it copies.
pub const PERMITTED: &str = "Permitted";
/// The condition that says whether the credential has enough of its lifetime left.
pub const CREDENTIAL_VALID: &str = "CredentialValid";
/// The condition that says whether a drain is over. It exists only while `evictAfter` is set.
pub const DRAINED: &str = "Drained";

/// A SyncTarget as it is cached.
pub type CachedTarget = quintet::controller::Object<Spec, Status>;
/// Quantities by resource, such as `cpu`.
pub type Resources = BTreeMap<String, Quantity>;

/// Whether this member takes work.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "workload.kcp.dev",
    version = "v1alpha1",
    kind = "SyncTarget",
    status = "Status"
)]
#[kube(
    doc = "A member cluster. Its kubeconfig is the Secret <name>-kubeconfig in the controller's namespace."
)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Drained", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Drained\")].status"}"#,
    printcolumn = r#"{"name": "Credential Expiry", "type": "string", "jsonPath": ".status.credentialExpiry", "priority": 1}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Cordons the member: it keeps the replicas that it has, and gets no more.
    #[serde(default)]
    pub unschedulable: bool,
    /// From this time on, its replicas are moved to other members.
    pub evict_after: Option<Time>,
    /// Ignored. Old examples have it; the kubeconfig belongs in a Secret.
    pub kubeconfig: Option<String>,
    /// Used by kcp only.
    pub cells: Option<BTreeMap<String, String>>,
    /// Used by kcp only.
    #[serde(rename = "supportedAPIExports")]
    pub supported_api_exports: Option<Vec<ApiExport>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ApiExport {
    /// Used by kcp only.
    pub workspace: Option<BTreeMap<String, String>>,
}

impl quintet::controller::Spec for Spec {}

/// Whether the member answers, and how much it can run.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// When the member last answered.
    pub last_syncer_heartbeat_time: Option<Time>,
    /// The CPU, memory and pods of its nodes, if the controller may list them.
    pub capacity: Option<Resources>,
    /// The part of that which is for pods, on nodes that are not cordoned.
    pub allocatable: Option<Resources>,
    /// When the token or the client certificate in its kubeconfig ends.
    pub credential_expiry: Option<Time>,
    /// Ready, and Reconciling or Stalled while one of them holds. Also Permitted, CredentialValid and Drained.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

/// What `join` has made in a member.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Joined {
    /// The name of the hub's ServiceAccount there.
    pub account: String,
    pub copy_secrets: bool,
    pub copy_roles: bool,
}

impl quintet::controller::Status for Status {
    fn conclude(&mut self, conclusion: &Conclusion) {
        conclusion.set_kstatus(&mut self.conditions);
        conclusion.set_reported(&mut self.conditions);
        for name in [PERMITTED, CREDENTIAL_VALID, DRAINED] {
            if !conclusion.conditions.iter().any(|new| new.name == name) {
                self.conditions.retain(|old| old.type_ != name);
            }
        }
        // kcp's schema has no such field.
        for condition in &mut self.conditions {
            condition.observed_generation = None;
        }
    }
}
