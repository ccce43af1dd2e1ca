//! The template on the hub, and its copies in the members.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use quintet::{Child, Meta, Result};
use serde::Deserialize;
use serde_json::{Value, json};

/// Its spec stays JSON, so that fields newer than this program travel too.
#[derive(Deserialize)]
pub struct Template {
    pub metadata: Meta,
    spec: Value,
}

impl Template {
    pub fn runs_on_hub(&self) -> bool {
        self.spec["replicas"] != 0
    }

    pub fn selector(&self) -> Option<String> {
        let selector: LabelSelector = serde_json::from_value(self.spec["selector"].clone()).ok()?;
        Some(Selector::try_from(selector).ok()?.to_string())
    }

    /// Annotations stay behind: they hold the hub's revision number and GitOps tracking.
    pub fn copy(&self, replicas: u32) -> Value {
        let mut copy = json!({"metadata": {"labels": self.metadata.labels}, "spec": self.spec});
        copy["spec"]["replicas"] = replicas.into();
        copy
    }
}

/// How a copy is doing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub wanted: i32,
    pub counters: Counters,
    /// The counters describe its present spec.
    observed: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Counters {
    observed_generation: i64,
    pub replicas: i32,
    pub updated_replicas: i32,
    pub ready_replicas: i32,
    pub available_replicas: i32,
}

impl Progress {
    pub fn of(copy: &Child) -> Result<Self> {
        #[derive(Deserialize)]
        struct Deployment {
            spec: Counters,
            #[serde(default)]
            status: Counters,
        }
        let Deployment { spec, status } = copy.decode()?;
        Ok(Self {
            wanted: spec.replicas,
            counters: status,
            observed: status.observed_generation >= copy.meta.generation,
        })
    }

    pub fn is_complete(&self) -> bool {
        let Counters { replicas, updated_replicas, available_replicas, .. } = self.counters;
        self.observed && [replicas, updated_replicas, available_replicas] == [self.wanted; 3]
    }
}
