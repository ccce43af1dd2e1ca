//! A stack's conditions, from the state of its two workloads. They are scylla-operator's nine:
//! `Available`, `Progressing` and `Degraded`, for each component and for the whole.

use quintet::{
    controller::{Report, conditions::ConditionUpdate},
    outcome::{AnyReason, Done, Error, Next, Outcome},
};
use strum::{Display, VariantArray};

use crate::{
    api::Reason,
    model::{NamespaceState, WorkloadCondition, WorkloadStatus},
};

/// The state of one component. The default is that of a component with nothing to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    unavailable: Option<Problem>,
    progressing: Option<Problem>,
    failure: Option<Error>,
}

/// Why a condition is not as it should be.
#[derive(Clone, Debug, PartialEq)]
struct Problem {
    reason: AnyReason,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
enum ConditionType {
    Available,
    Progressing,
    Degraded,
}

impl Problem {
    fn new(reason: impl Into<AnyReason>, message: &str) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
        }
    }

    /// A problem with the message of `condition`, unless the condition is true.
    fn unless_true(condition: &WorkloadCondition, reason: Reason) -> Option<Self> {
        if condition.status == "True" {
            None
        } else {
            Some(Self::new(reason, &condition.message))
        }
    }
}

impl Health {
    /// The health of a managed Prometheus.
    pub fn of_prometheus(status: Option<&WorkloadStatus>) -> Self {
        let Some(status) = status else {
            return Self::waiting(Reason::PrometheusNotFound, "there is no Prometheus object");
        };
        let current = |name| {
            status
                .condition(name)
                .filter(|condition| condition.observed_generation == Some(status.generation))
        };
        let (Some(available), Some(reconciled)) = (current("Available"), current("Reconciled"))
        else {
            let message = match status.condition("Reconciled") {
                Some(_) => {
                    "Prometheus Operator has not acted on the latest change to the Prometheus; is it running?"
                }
                None => {
                    "nothing has reconciled the Prometheus; does a Prometheus Operator watch this namespace?"
                }
            };
            return Self::waiting(Reason::AwaitingCondition, message);
        };
        Self {
            unavailable: Problem::unless_true(available, Reason::PrometheusNotAvailable),
            progressing: Problem::unless_true(reconciled, Reason::PrometheusNotReconciled),
            failure: None,
        }
    }

    /// The health of Grafana's Deployment.
    pub fn of_grafana(status: Option<&WorkloadStatus>) -> Self {
        let Some(status) = status else {
            return Self::waiting(Reason::DeploymentNotFound, "there is no Grafana Deployment");
        };
        let is_current = status.observed_generation == Some(status.generation);
        let (true, Some(available), Some(rollout)) = (
            is_current,
            status.condition("Available"),
            status.condition("Progressing"),
        ) else {
            return Self::waiting(
                Reason::AwaitingCondition,
                "the Grafana Deployment has not been acted on yet",
            );
        };

        let mut health = Self {
            unavailable: Problem::unless_true(available, Reason::DeploymentNotAvailable),
            ..Self::default()
        };
        if health.unavailable.is_none() && status.available_replicas < 1 {
            health.unavailable = Some(Problem::new(
                Reason::DeploymentNotAvailable,
                "the Grafana Deployment has no available pod",
            ));
        }
        if rollout.status == "False" {
            health.failure = Some(Error::wait(
                Reason::ProgressDeadlineExceeded,
                &rollout.message,
            ));
        } else if rollout.reason != "NewReplicaSetAvailable" {
            health.progressing = Some(Problem::new(
                Reason::DeploymentProgressing,
                &rollout.message,
            ));
        }
        health
    }

    /// The same, with the `error` of the component's reconcile, if that failed.
    pub fn with_error(self, error: Option<Error>) -> Self {
        Self {
            failure: error.or(self.failure),
            ..self
        }
    }

    fn waiting(reason: Reason, message: &str) -> Self {
        let problem = Some(Problem::new(reason, message));
        Self {
            unavailable: problem.clone(),
            progressing: problem,
            failure: None,
        }
    }

    /// What is wrong with this component's condition of one type.
    fn problem(&self, condition_type: ConditionType) -> Option<Problem> {
        match (condition_type, &self.failure) {
            (ConditionType::Available, _) => self.unavailable.clone(),
            (ConditionType::Progressing, Some(error)) if is_transient(error) => {
                Some(Problem::new(error.reason, &error.message))
            }
            (ConditionType::Progressing, _) => self.progressing.clone(),
            (ConditionType::Degraded, Some(error))
                if error.reason == Reason::ProgressDeadlineExceeded =>
            {
                Some(Problem::new(error.reason, &error.message))
            }
            (ConditionType::Degraded, Some(error)) if !is_transient(error) => {
                Some(Problem::new(Reason::Error, &error.message))
            }
            (ConditionType::Degraded, _) => None,
        }
    }
}

/// Whether `error` is only a wait: for an object that the user has yet to create, or for a write
/// that is tried again at once.
fn is_transient(error: &Error) -> bool {
    error.reason == Reason::WaitingForSecret
        || error.reason == Reason::WaitingForConfigMap
        || error.next == Next::Requeue
}

/// The outcome of a reconcile that has reached both components, with all conditions.
pub fn report(prometheus: &Health, grafana: &Health, namespace: &NamespaceState) -> Report {
    let mut conditions = vec![services_matched(namespace)];
    for &condition_type in ConditionType::VARIANTS {
        conditions.extend(conditions_of(
            condition_type,
            [("Prometheus", prometheus), ("Grafana", grafana)],
        ));
    }
    Report {
        outcome: outcome([prometheus, grafana]),
        conditions,
    }
}

fn outcome(components: [&Health; 2]) -> Outcome {
    // An error that is retried comes first, so that it does not wait with the other component's.
    let failures = components
        .iter()
        .filter_map(|health| health.failure.as_ref());
    if let Some(error) = failures.min_by_key(|error| matches!(error.next, Next::Wait | Next::Stall))
    {
        return Err(error.clone());
    }
    Ok(
        match components
            .iter()
            .find_map(|health| health.unavailable.as_ref().or(health.progressing.as_ref()))
        {
            Some(problem) => Done::pending(problem.reason, &problem.message),
            None => Done::ready(Reason::AsExpected, "all that this stack runs is available"),
        },
    )
}

fn services_matched(namespace: &NamespaceState) -> ConditionUpdate {
    let NamespaceState {
        services,
        scrapable,
        ..
    } = *namespace;
    let reason = if scrapable > 0 {
        Reason::AsExpected
    } else {
        Reason::NoServices
    };
    let message = format!(
        "endpointsSelector matches {services} Services, {scrapable} of them with a port named prometheus"
    );
    ConditionUpdate::new("ServicesMatched", scrapable > 0, reason, message)
}

/// The conditions of one type: each component's, and then the whole stack's, which joins their
/// reasons and their messages.
fn conditions_of(
    condition_type: ConditionType,
    components: [(&str, &Health); 2],
) -> Vec<ConditionUpdate> {
    let good_status = condition_type == ConditionType::Available;
    let as_expected = |name| ConditionUpdate::new(name, good_status, Reason::AsExpected, "");

    let mut conditions = Vec::new();
    let mut reasons = Vec::new();
    let mut messages = Vec::new();
    for (component, health) in components {
        let name = format!("{component}Controller{condition_type}");
        if let Some(Problem { reason, message }) = health.problem(condition_type) {
            reasons.push(reason.name());
            messages.push(format!("{name}: {message}"));
            conditions.push(ConditionUpdate::new(name, !good_status, reason, message));
        } else {
            conditions.push(as_expected(name));
        }
    }
    reasons.dedup();

    let name = condition_type.to_string();
    conditions.push(if reasons.is_empty() {
        as_expected(name)
    } else {
        ConditionUpdate {
            name,
            status: Some(!good_status),
            reason: reasons.join(","),
            message: messages.join("\n"),
        }
    });
    conditions
}

#[cfg(test)]
mod tests {
    use quintet::{children::Child, outcome::CommonReason};
    use serde_json::{Value, json};

    use super::*;

    fn status(status: &Value) -> Option<WorkloadStatus> {
        WorkloadStatus::of(
            &Child::try_from(json!({"metadata": {"generation": 2}, "status": status})).unwrap(),
        )
    }

    fn grafana(observed_generation: i64, pods: i64, rollout: (&str, &str)) -> Outcome {
        let conditions = json!([{"type": "Available", "status": "True"}, {"type": "Progressing", "status": rollout.0, "reason": rollout.1}]);
        let status = status(
            &json!({"observedGeneration": observed_generation, "availableReplicas": pods, "conditions": conditions}),
        );
        outcome([&Health::default(), &Health::of_grafana(status.as_ref())])
    }

    fn failed(error: Error) -> Health {
        Health::default().with_error(Some(error))
    }

    #[test]
    fn prometheus_is_believed_only_about_its_current_generation() {
        for (observed, reason) in [(2, None), (1, Some(Reason::AwaitingCondition.into()))] {
            let conditions = ["Available", "Reconciled"].map(
                |name| json!({"type": name, "status": "True", "observedGeneration": observed}),
            );
            let health = Health::of_prometheus(status(&json!({"conditions": conditions})).as_ref());
            assert_eq!(health.unavailable.map(|problem| problem.reason), reason);
        }
    }

    #[test]
    fn a_component_that_can_be_retried_does_not_wait_with_the_other() {
        let waits = failed(Error::wait(Reason::WaitingForSecret, ""));
        let retries = failed(Error::retry(CommonReason::ApiError, ""));
        assert_eq!(
            outcome([&waits, &retries]).unwrap_err().reason,
            CommonReason::ApiError
        );
    }

    #[test]
    fn a_missing_secret_is_progress_and_any_other_failure_degrades() {
        let prometheus = failed(Error::retry(CommonReason::ApiError, "refused")).with_error(None);
        let grafana = failed(Error::wait(Reason::WaitingForSecret, "no token"));
        let conditions = report(&prometheus, &grafana, &NamespaceState::default()).conditions;
        let true_ones: Vec<_> = conditions
            .iter()
            .filter(|condition| condition.status == Some(true))
            .map(|condition| format!("{} {}", condition.name, condition.reason))
            .collect();
        assert_eq!(
            true_ones,
            [
                "PrometheusControllerAvailable AsExpected",
                "GrafanaControllerAvailable AsExpected",
                "Available AsExpected",
                "GrafanaControllerProgressing WaitingForSecret",
                "Progressing WaitingForSecret",
                "PrometheusControllerDegraded Error",
                "Degraded Error",
            ]
        );
    }

    #[test]
    fn ready_needs_a_finished_rollout_of_the_current_generation() {
        assert!(
            grafana(2, 1, ("True", "NewReplicaSetAvailable"))
                .unwrap()
                .ready
        );
        assert_eq!(
            grafana(2, 0, ("True", "NewReplicaSetAvailable"))
                .unwrap()
                .reason,
            Reason::DeploymentNotAvailable
        );
        assert_eq!(
            grafana(1, 1, ("True", "NewReplicaSetAvailable"))
                .unwrap()
                .reason,
            Reason::AwaitingCondition
        );
        assert_eq!(
            grafana(2, 1, ("True", "ReplicaSetUpdated")).unwrap().reason,
            Reason::DeploymentProgressing
        );
        assert_eq!(
            grafana(2, 1, ("False", "ProgressDeadlineExceeded"))
                .unwrap_err()
                .reason,
            Reason::ProgressDeadlineExceeded
        );
    }
}
