//! The projection of Deployments, StatefulSets, DaemonSets, Jobs and CronJobs.

use std::sync::Arc;

use quintet::{
    cache::Projection,
    meta::{Labels, Meta, PackedLabels, PartialObject},
};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    candidate::{Candidate, Mode, Namespace},
    environment::{Environment, PodSpec},
};

/// The label that Kubernetes gives a Job's pods. Unlike the Job's own selector, it is the same when
/// the Job is made again.
const JOB_NAME: &str = "batch.kubernetes.io/job-name";
/// The label that Istio's injector adds. On a pod with no labels, it has the workload's name.
const CANONICAL_NAME: &str = "service.istio.io/canonical-name";

/// An object that makes pods from a template.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "PartialObject<Spec, Status>")]
pub struct Workload {
    pub candidate: Arc<Candidate>,
    /// The template's labels, if they are more than the selector.
    more_labels: Option<PackedLabels>,
    pub environment: Environment,
    /// Whether the workload is a Job that has ended.
    pub is_finished: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    selector: Selector,
    template: Template,
    job_template: Option<Box<JobTemplate>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Selector {
    match_labels: PackedLabels,
    match_expressions: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMeta,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMeta {
    labels: PackedLabels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

impl From<PartialObject<Spec, Status>> for Workload {
    fn from(
        PartialObject {
            metadata,
            spec,
            status,
        }: PartialObject<Spec, Status>,
    ) -> Self {
        let spec = match spec.job_template {
            Some(job) => job.spec,
            None => spec,
        };
        let selector = selector_of(&metadata, &spec);
        let labels = spec.template.metadata.labels;
        let has_ended = |condition: &Condition| {
            ["Complete", "Failed"].contains(&&*condition.kind) && condition.status == "True"
        };
        Self {
            more_labels: (!labels.is_empty() && labels != selector).then_some(labels),
            candidate: Arc::new(Candidate::new(&metadata, selector)),
            environment: spec.template.spec.environment(),
            is_finished: status.conditions.iter().any(has_ended),
        }
    }
}

/// The labels that the pods of a workload keep from one version of its template to the next.
fn selector_of(workload: &Meta, spec: &Spec) -> PackedLabels {
    let only = |name: &str, value: &str| Labels::from([(name.into(), value.into())]).into();
    let labels = &spec.template.metadata.labels;
    let Selector {
        match_labels,
        match_expressions,
    } = &spec.selector;
    if workload
        .controller()
        .is_some_and(|owner| owner.kind == "CronJob")
    {
        // The CronJob is the caller, so that what one Job learns serves the next.
        PackedLabels::default()
    } else if let Some(name) = labels.get(JOB_NAME) {
        only(JOB_NAME, name)
    } else if !match_labels.is_empty() && match_expressions.is_empty() {
        match_labels.clone()
    } else if labels.is_empty() {
        only(CANONICAL_NAME, &workload.name)
    } else {
        labels.clone()
    }
}

impl Workload {
    /// The labels of the workload's pods. Empty for the Job of a CronJob.
    pub fn pod_labels(&self) -> &PackedLabels {
        let selector = &self.candidate.selector;
        match &self.more_labels {
            Some(labels) if !selector.is_empty() => labels,
            _ => selector,
        }
    }

    /// The mode in force. A workload that `has_service` inherits none, as its Service is the caller.
    pub fn mode_in(&self, namespace: Option<&Namespace>, has_service: bool) -> Option<Mode> {
        let inherits = !has_service && !self.is_finished;
        self.candidate.mode_in(namespace.filter(|_| inherits))
    }
}

impl Projection for Workload {}
