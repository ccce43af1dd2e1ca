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
        rollout_status::{Counters, RolloutStatus},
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
pub fn of_leaf(leaf: &Child, copy: &RolloutStatus) -> Result<DeploymentStatus> {
    let RolloutStatus {
        wanted, revision, ..
    } = RolloutStatus::of(leaf)?;
    let mut status = with_counters(copy.counters_for(&revision), wanted);
    if copy.meets(wanted) && (wanted == 0 || copy.runs(&revision)) {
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

#[cfg(test)]
mod tests {
    use quintet::outcome::{Done, Outcome};
    use serde_json::{from_value, json};

    use super::*;
    use crate::{api::names::TEMPLATE_HASH_ANNOTATION, plan::tests::fixtures::template};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A root of generation 7 with 3 replicas.
    fn root() -> Template {
        let mut root = template();
        root.replicas = 3;
        root.meta.generation = 7;
        root
    }

    fn found(available_replicas: i32, outcome: Outcome) -> WorkloadStatus {
        WorkloadStatus {
            placements: Vec::new(),
            counters: Counters {
                available_replicas,
                ..Counters::default()
            },
            caught_up: true,
            outcome,
            warnings: Vec::new(),
            rollout: None,
            requeue_after: None,
        }
    }

    fn ready() -> WorkloadStatus {
        found(3, Ok(Done::ready(Reason::Connected, "")))
    }

    fn first_status(found: &WorkloadStatus) -> DeploymentStatus {
        of_scheduled(&DeploymentStatus::default(), &root(), found, at(1))
    }

    /// Each condition as `type=status reason`.
    fn conditions(status: &DeploymentStatus) -> Vec<String> {
        let describe = |condition: &DeploymentCondition| {
            let reason = condition.reason.as_deref().unwrap();
            format!("{}={} {reason}", condition.type_, condition.status)
        };
        status.conditions.iter().flatten().map(describe).collect()
    }

    #[test]
    fn the_conditions_are_those_of_a_deployment() {
        assert_eq!(
            conditions(&first_status(&ready())),
            [
                "Available=True MinimumReplicasAvailable",
                "Progressing=True NewReplicaSetAvailable"
            ]
        );
        let rolling = found(2, Ok(Done::pending(Reason::Connecting, "")));
        assert_eq!(
            conditions(&first_status(&rolling)),
            [
                "Available=False MinimumReplicasUnavailable",
                "Progressing=True ReplicaSetUpdated"
            ]
        );
        let failed = found(3, Err(Error::wait(Reason::CannotWatch, "")));
        assert_eq!(
            conditions(&first_status(&failed))[1],
            "Progressing=False CannotWatch"
        );
    }

    #[test]
    fn a_generation_is_observed_only_once_the_members_have_caught_up() {
        let old = DeploymentStatus {
            observed_generation: Some(6),
            ..DeploymentStatus::default()
        };
        let observed = |caught_up| {
            of_scheduled(
                &old,
                &root(),
                &WorkloadStatus {
                    caught_up,
                    ..ready()
                },
                at(1),
            )
            .observed_generation
        };
        assert_eq!(observed(false), Some(6));
        assert_eq!(observed(true), Some(7));
    }

    #[test]
    fn a_transition_time_moves_only_with_its_status() {
        let old = first_status(&ready());
        let degraded = found(2, Ok(Done::pending(Reason::Connecting, "")));
        let conditions = of_scheduled(&old, &root(), &degraded, at(2))
            .conditions
            .unwrap();
        assert_eq!(conditions[0].last_transition_time, Some(Time(at(2))));
        assert_eq!(conditions[1].last_transition_time, Some(Time(at(1))));
    }

    #[test]
    fn a_counter_of_zero_is_left_out() {
        let unavailable = |available_replicas| {
            with_counters(
                Counters {
                    available_replicas,
                    ..Counters::default()
                },
                3,
            )
            .unavailable_replicas
        };
        assert_eq!([1, 3, 4].map(unavailable), [Some(2), None, None]);
        assert_eq!(
            with_counters(Counters::default(), 0),
            DeploymentStatus::default()
        );
    }

    #[test]
    fn a_root_without_members_keeps_its_counters_and_gives_kcps_reason() {
        let error = Error::wait(Reason::NoEligibleTarget, "");
        let status = of_unscheduled(&first_status(&ready()), &error, at(2));
        assert_eq!(status.available_replicas, Some(3));
        assert_eq!(
            conditions(&status),
            ["Progressing=False NoRegisteredClusters"]
        );
    }

    #[test]
    fn a_leaf_is_observed_once_its_copy_has_its_replicas_and_its_template() {
        let is_observed = |replicas: i32, wanted, template: &str| {
            let metadata =
                json!({"generation": 4, "annotations": {TEMPLATE_HASH_ANNOTATION: "new"}});
            let leaf = from_value(json!({"metadata": metadata, "spec": {"replicas": replicas}}));
            let copy = RolloutStatus {
                wanted,
                observed: true,
                revision: template.into(),
                ..RolloutStatus::default()
            };
            of_leaf(&leaf.unwrap(), &copy).unwrap().observed_generation == Some(4)
        };
        assert!(is_observed(2, 2, "new"));
        assert!(!is_observed(2, 1, "new"));
        assert!(!is_observed(2, 2, "old"));
        assert!(is_observed(0, 0, ""));
    }
}
