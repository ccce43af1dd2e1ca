//! What we read of a Deployment, StatefulSet or Rollout.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use quintet::{Labels, SignedMeta};
use serde::Deserialize;
use serde_json::Value;

use crate::{NAME, api::Warning};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    metadata: SignedMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Option<i32>,
    selector: LabelSelector,
    template: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    ready_replicas: i32,
}

impl Workload {
    pub fn version(&self) -> &str {
        &self.metadata.meta.resource_version
    }

    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(1)
    }

    pub fn has_ready_pods(&self) -> bool {
        self.replicas() > 0 && self.status.ready_replicas > 0
    }

    /// Its selector, if a Service can say the same.
    pub fn match_labels(&self) -> Option<&Labels> {
        let LabelSelector { match_labels, match_expressions } = &self.spec.selector;
        match_labels
            .as_ref()
            .filter(|labels| !labels.is_empty() && match_expressions.as_ref().is_none_or(Vec::is_empty))
    }

    /// A Rollout that borrows its template has no containers to judge.
    pub fn pre_stop_warning(&self) -> Option<Warning> {
        let containers = self.spec.template["spec"]["containers"].as_array()?;
        let message = "no container has a preStop hook, so Kubernetes may drop requests when a pod stops; \
                       add lifecycle.preStop.sleep.seconds: 3";
        let lacks_hook = containers.iter().all(|container| container["lifecycle"]["preStop"].is_null());
        lacks_hook.then(|| Warning { reason: "NoPreStopHook", message: message.into() })
    }

    /// A zero that was set through `/scale`, as ours are, has no author.
    pub fn scaled_by(&self) -> &str {
        let unknown = if self.replicas() == 0 { NAME } else { "another writer" };
        self.metadata.authors.of(&["spec", "replicas"]).unwrap_or(unknown)
    }
}
