//! The status of a root and of its leaves, in the form that `kubectl rollout status` reads.

use jiff::Timestamp;
use k8s_openapi::{
    api::apps::v1::{DeploymentCondition, DeploymentStatus},
    apimachinery::pkg::apis::meta::v1::Time,
};
use quintet::{
    children::Child,
    controller::conditions::ConditionUpdate,
    outcome::{Error, Result},
};

use super::status::WorkloadStatus;
use crate::{
    api::Reason,
    model::{
        progress::{Counters, Progress},
        template::Template,
    },
};

const AVAILABLE: &str = "Available";
const PROGRESSING: &str = "Progressing";

/// The status of a root that has been scheduled.
pub fn of_scheduled(
    old: &DeploymentStatus,
    root: &Template,
    status: &WorkloadStatus,
    now: Timestamp,
) -> DeploymentStatus {
    let available = if status.counters.available_replicas >= root.replicas {
        ConditionUpdate::new(AVAILABLE, true, Reason::MinimumReplicasAvailable, "")
    } else {
        ConditionUpdate::new(AVAILABLE, false, Reason::MinimumReplicasUnavailable, "")
    };
    let progressing = match &status.outcome {
        Ok(done) if done.ready => ConditionUpdate::new(
            PROGRESSING,
            true,
            Reason::NewReplicaSetAvailable,
            &done.message,
        ),
        Ok(done) => {
            ConditionUpdate::new(PROGRESSING, true, Reason::ReplicaSetUpdated, &done.message)
        }
        Err(error) => ConditionUpdate::new(PROGRESSING, false, error.reason, &error.message),
    };
    DeploymentStatus {
        observed_generation: if status.caught_up {
            Some(root.meta.generation)
        } else {
            old.observed_generation
        },
        conditions: Some(vec![
            condition(old, available, now),
            condition(old, progressing, now),
        ]),
        ..with_counters(status.counters, root.replicas)
    }
}

/// The status of a root that could not be scheduled. It keeps its counters.
pub fn of_unscheduled(old: &DeploymentStatus, error: &Error, now: Timestamp) -> DeploymentStatus {
    let reason = if error.reason == Reason::NoEligibleTarget {
        Reason::NoRegisteredClusters.into()
    } else {
        error.reason
    };
    let progressing = ConditionUpdate::new(PROGRESSING, false, reason, &error.message);
    DeploymentStatus {
        conditions: Some(vec![condition(old, progressing, now)]),
        ..old.clone()
    }
}

/// The status of a leaf whose `copy` the controller pushes.
pub fn of_leaf(leaf: &Child, copy: &Progress) -> Result<DeploymentStatus> {
    let Progress {
        wanted, template, ..
    } = Progress::of(leaf)?;
    let mut status = with_counters(copy.counters_for(&template), wanted);
    if copy.meets(wanted) && (wanted == 0 || copy.runs(&template)) {
        status.observed_generation = Some(leaf.meta.generation);
    }
    Ok(status)
}

/// A Deployment's form of `update`. The transition time moves only when the status does.
fn condition(
    old: &DeploymentStatus,
    update: ConditionUpdate,
    now: Timestamp,
) -> DeploymentCondition {
    let status = if update.status == Some(true) {
        "True"
    } else {
        "False"
    };
    let unchanged = old
        .conditions
        .iter()
        .flatten()
        .find(|old| old.type_ == update.name && old.status == status);
    DeploymentCondition {
        type_: update.name,
        status: status.into(),
        reason: Some(update.reason),
        message: if update.message.is_empty() {
            None
        } else {
            Some(update.message)
        },
        last_transition_time: unchanged
            .map_or(Some(Time(now)), |old| old.last_transition_time.clone()),
        last_update_time: None,
    }
}

/// A status with nothing but counters. The server leaves zeros out, so a zero would look like a
/// change every time.
fn with_counters(counters: Counters, wanted: i32) -> DeploymentStatus {
    let unless_zero = |count: i32| if count > 0 { Some(count) } else { None };
    DeploymentStatus {
        replicas: unless_zero(counters.replicas),
        updated_replicas: unless_zero(counters.updated_replicas),
        ready_replicas: unless_zero(counters.ready_replicas),
        available_replicas: unless_zero(counters.available_replicas),
        unavailable_replicas: unless_zero(wanted.saturating_sub(counters.available_replicas)),
        ..DeploymentStatus::default()
    }
}
