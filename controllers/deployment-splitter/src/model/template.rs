//! The Deployment on the hub that the members get copies of.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use quintet::meta::{Meta, sha256};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Deployment")]
pub struct Template {
    pub meta: Meta,
    pub replicas: i32,
    /// Without `replicas`. It stays JSON, so that fields newer than this program travel too.
    pub spec: Value,
    /// Of `spec`. A copy that carries it runs this version.
    pub hash: String,
}

#[derive(Deserialize)]
struct Deployment {
    metadata: Meta,
    spec: serde_json::Map<String, Value>,
}

impl From<Deployment> for Template {
    fn from(Deployment { metadata, mut spec }: Deployment) -> Self {
        let replicas = spec
            .remove("replicas")
            .and_then(|count| i32::deserialize(count).ok())
            .unwrap_or(1);
        let spec = Value::Object(spec);
        Self {
            meta: metadata,
            replicas,
            hash: sha256(spec.to_string())[..16].into(),
            spec,
        }
    }
}

impl Template {
    pub fn progress_deadline(&self) -> Duration {
        Duration::from_secs(self.spec["progressDeadlineSeconds"].as_u64().unwrap_or(600))
    }

    pub fn selector(&self) -> Option<String> {
        let selector = LabelSelector::deserialize(&self.spec["selector"]).ok()?;
        Some(Selector::try_from(selector).ok()?.to_string())
    }
}
