//! The status of a root and of its leaves, in the form that `kubectl rollout status` reads.

use jiff::Timestamp;
use k8s_openapi::{
    api::apps::v1::{DeploymentCondition, DeploymentStatus},
    apimachinery::pkg::apis::meta::v1::Time,
};
use quintet::{
    children::Child,
    outcome::{Error, Result},
};

use crate::{
    model::{
        progress::{Counters, Progress},
        template::Template,
    },
    plan::Report,
};

pub fn of_root(
    old: &DeploymentStatus,
    root: &Template,
    report: Result<&Report, &Error>,
    now: Timestamp,
) -> DeploymentStatus {
    let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
        let mut new = DeploymentCondition {
            type_: kind.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: Some(reason.into()),
            message: Some(message.into()).filter(|text: &String| !text.is_empty()),
            ..DeploymentCondition::default()
        };
        let old = old
            .conditions
            .iter()
            .flatten()
            .find(|old| old.type_ == kind && old.status == new.status);
        new.last_transition_time =
            old.map_or(Some(Time(now)), |old| old.last_transition_time.clone());
        new
    };
    let report = match report {
        Ok(report) => report,
        Err(error) => {
            let reason = if error.reason == "NoEligibleTarget" {
                "NoRegisteredClusters"
            } else {
                error.reason.name()
            };
            return DeploymentStatus {
                conditions: Some(vec![condition(
                    "Progressing",
                    false,
                    reason,
                    &error.message,
                )]),
                ..old.clone()
            };
        }
    };
    let progressing = match &report.outcome {
        Err(error) => condition("Progressing", false, error.reason.name(), &error.message),
        Ok(done) if done.ready => {
            condition("Progressing", true, "NewReplicaSetAvailable", &done.message)
        }
        Ok(done) => condition("Progressing", true, "ReplicaSetUpdated", &done.message),
    };
    let is_available = report.counters.available_replicas >= root.replicas;
    let reason = if is_available {
        "MinimumReplicasAvailable"
    } else {
        "MinimumReplicasUnavailable"
    };
    DeploymentStatus {
        observed_generation: if report.caught_up {
            Some(root.meta.generation)
        } else {
            old.observed_generation
        },
        conditions: Some(vec![
            condition("Available", is_available, reason, ""),
            progressing,
        ]),
        ..counted(report.counters, root.replicas)
    }
}

/// For a leaf whose `copy` we push ourselves.
pub fn of_leaf(leaf: &Child, copy: &Progress) -> Result<DeploymentStatus> {
    let asked = Progress::of(leaf)?;
    let caught_up = copy.meets(asked.wanted) && (asked.wanted == 0 || copy.runs(&asked.template));
    let observed_generation = caught_up.then_some(leaf.meta.generation);
    Ok(DeploymentStatus {
        observed_generation,
        ..counted(copy.counters_for(&asked.template), asked.wanted)
    })
}

/// The server leaves zeros out, so writing one would look like a change every time.
fn counted(counters: Counters, wanted: i32) -> DeploymentStatus {
    let some = |count: i32| (count > 0).then_some(count);
    DeploymentStatus {
        replicas: some(counters.replicas),
        updated_replicas: some(counters.updated_replicas),
        ready_replicas: some(counters.ready_replicas),
        available_replicas: some(counters.available_replicas),
        unavailable_replicas: some(wanted.saturating_sub(counters.available_replicas)),
        ..DeploymentStatus::default()
    }
}
