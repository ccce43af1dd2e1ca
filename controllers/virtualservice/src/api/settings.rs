//! What decides a Sidecar, apart from the objects in the cluster.

use quintet::meta::Key;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The flag `--first-call`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum FirstCall {
    /// Callers are restricted, and a call to a Service that is not yet imported keeps mTLS
    Mtls,
    /// No caller is restricted, so no call is a first call
    None,
}

/// The controller's settings, from which the commands repeat its reasoning.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// Whether every caller is only observed, whatever its annotation says.
    #[serde(default)]
    pub observe_only: bool,
    /// Whether a host stays lazy under a route that sets only timeouts and retries.
    #[serde(default)]
    pub lazy_routes: bool,
    /// Whether restricted callers log their first calls alone.
    #[serde(default)]
    pub log_misses_only: bool,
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
    /// The controller's one EnvoyFilter. Its name tells the installations of a mesh apart.
    pub fn envoy_filter(&self) -> Key {
        let Key { namespace, name } = &self.own_service;
        Key::new(&self.root_namespace, format!("{name}.{namespace}"))
    }

    /// The namespaces that istiod reads whatever its `discoverySelectors` say.
    pub fn istio_namespaces(&self) -> [&str; 2] {
        [&self.root_namespace, &self.istio_namespace]
    }
}
