//! Noticing that a user's pod has restarted, or would have.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use e2e::{Api, chart::in_checkout, scenarios::scylla_monitoring::name_of};
use serde_json::{Value, json};

/// The workloads that the upgrade restarts, each with the words of `CHANGELOG.md` that say so.
const ANNOUNCED: [(&str, &str); 1] = [("Deployment main-grafana", "Each Grafana restarts once")];

/// What some workloads looked like before the upgrade.
pub struct Workloads<'a> {
    api: &'a Api,
    query: String,
    before: BTreeMap<String, Value>,
}

impl<'a> Workloads<'a> {
    /// `query` has the arguments of `kubectl get` that pick the workloads.
    pub async fn note(api: &'a Api, query: &str) -> Result<Self> {
        let before = read(api, query).await?;
        ensure!(!before.is_empty(), "{query} finds nothing");
        Ok(Self {
            api,
            query: query.into(),
            before,
        })
    }

    pub async fn ensure_none_restarted(&self) -> Result<()> {
        let changelog = std::fs::read_to_string(in_checkout("CHANGELOG.md")?)?;
        let after = read(self.api, &self.query).await?;
        for (name, before) in &self.before {
            let is_announced = ANNOUNCED
                .iter()
                .any(|(workload, words)| workload == name && changelog.contains(words));
            let after = after.get(name).unwrap_or(&Value::Null);
            ensure!(
                after == before || is_announced,
                "{name} restarts, and CHANGELOG.md gives no reason: {}",
                json_patch::diff(before, after)
            );
        }
        Ok(())
    }
}

async fn read(api: &Api, query: &str) -> Result<BTreeMap<String, Value>> {
    let list: Value = serde_json::from_str(&api.kubectl(&format!("get {query} -o json")).await?)?;
    let objects = list["items"].as_array().into_iter().flatten();
    Ok(objects
        .map(|object| (name_of(object), incarnation(object)))
        .collect())
}

/// What changes when a pod restarts, or when a workload replaces its pods.
fn incarnation(object: &Value) -> Value {
    let details = match object["kind"].as_str() {
        Some("Pod") => {
            let containers = object["status"]["containerStatuses"].as_array();
            let restarts = containers.into_iter().flatten();
            restarts
                .map(|status| status["restartCount"].clone())
                .collect()
        }
        // Prometheus Operator does not run here. It makes the pods from the whole spec.
        Some("Prometheus") => object["spec"].clone(),
        _ => object["spec"]["template"].clone(),
    };
    json!({"uid": object["metadata"]["uid"], "details": details})
}
