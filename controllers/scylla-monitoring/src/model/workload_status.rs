//! The status of Grafana's Deployment, or of a Prometheus.

use quintet::{
    children::Child,
    meta::{Ignored, PartialObject},
};
use serde::Deserialize;

/// The fields that the two kinds' statuses have in common.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadStatus {
    /// The workload's `metadata.generation`.
    #[serde(skip)]
    pub generation: i64,
    pub observed_generation: Option<i64>,
    pub available_replicas: i64,
    conditions: Vec<WorkloadCondition>,
}

/// One condition of a workload.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadCondition {
    r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    /// Only a Prometheus has this in each condition.
    pub observed_generation: Option<i64>,
}

impl WorkloadStatus {
    /// The status of `workload`, unless it does not decode.
    pub fn of(workload: &Child) -> Option<Self> {
        let object: PartialObject<Ignored, Self> = workload.decode().ok()?;
        Some(Self {
            generation: workload.meta.generation,
            ..object.status
        })
    }

    /// The condition of the type `name`.
    pub fn condition(&self, name: &str) -> Option<&WorkloadCondition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == name)
    }
}
