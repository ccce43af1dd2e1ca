//! What decides a Sidecar, apart from the objects in the cluster.

use quintet::meta::Key;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FirstCall {
    /// Unencrypted. Callees that would not survive that are always imported
    Passthrough,
    /// Encrypted, through a wildcard ServiceEntry. Callees that it cannot reach are always imported
    Mtls,
}

/// The controller's settings, from which `virtualservice explain` repeats its reasoning.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// How a call to a host that is not yet imported travels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_call: Option<FirstCall>,
    /// Where Istio's mesh-wide policies are.
    pub root_namespace: String,
    /// Where istiod and its mesh configuration are.
    pub istio_namespace: String,
    /// The cluster's DNS domain.
    pub domain: String,
    /// The Service that receives access logs.
    #[schemars(with = "String")]
    pub own_service: Key,
}

impl Settings {
    pub fn is_mtls(&self) -> bool {
        self.first_call == Some(FirstCall::Mtls)
    }

    /// The namespaces that every caller imports whole.
    pub fn istio_namespaces(&self) -> [&str; 2] {
        [&self.root_namespace, &self.istio_namespace]
    }
}
