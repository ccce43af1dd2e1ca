//! The Deployment on the hub that the members get copies of.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use quintet::meta::{Labels, Meta, sha256};
use serde::Deserialize;
use serde_json::Value;

/// A split's template, or a root.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Deployment")]
pub struct Template {
    pub meta: Meta,
    pub replicas: i32,
    /// The spec without `replicas`. It stays JSON, so that fields newer than this program are
    /// copied too.
    pub spec: Value,
    /// The hash of `spec`, as it was read from the hub.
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
    /// The same Deployment without the label `name`.
    pub fn without_label(&self, name: &str) -> Self {
        let mut labels = self.meta.labels.to_map();
        labels.remove(name);
        let mut template = self.clone();
        template.meta.labels = labels.into();
        template
    }

    /// The spec of the pods.
    pub fn pod_spec(&self) -> &Value {
        &self.spec["template"]["spec"]
    }

    /// Whether `kubectl rollout pause` holds it.
    pub fn is_paused(&self) -> bool {
        self.spec["paused"] == true
    }

    /// The labels of the pods.
    pub fn pod_labels(&self) -> Labels {
        Labels::deserialize(&self.spec["template"]["metadata"]["labels"]).unwrap_or_default()
    }

    /// `progressDeadlineSeconds`, or Kubernetes' default.
    pub fn progress_deadline(&self) -> Duration {
        Duration::from_secs(self.spec["progressDeadlineSeconds"].as_u64().unwrap_or(600))
    }

    /// The pod selector as text, which is the form that `/scale` serves.
    pub fn selector(&self) -> Option<String> {
        let selector = LabelSelector::deserialize(&self.spec["selector"]).ok()?;
        Some(Selector::try_from(selector).ok()?.to_string())
    }
}
