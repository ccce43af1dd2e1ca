//! scylla-operator's nine conditions, from the state of the two workloads.

use quintet::{
    children::Child,
    controller::conditions::{Conclusion, Condition},
    outcome::{Done, Error, Next, Outcome},
};
use serde_json::Value;

use crate::surroundings::Surroundings;

const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";

/// A reason and a message.
type Complaint = Option<(&'static str, String)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    unavailable: Complaint,
    progressing: Complaint,
    pub failure: Option<Error>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Findings {
    pub prometheus: Health,
    pub grafana: Health,
    pub surroundings: Surroundings,
}

impl Health {
    pub fn of_prometheus(prometheus: Option<&Child>) -> Self {
        let Some((generation, object)) = open(prometheus) else {
            return Self::waiting("PrometheusNotFound", "there is no Prometheus object");
        };
        let current = |name| {
            condition(&object, name).filter(|found| found["observedGeneration"] == generation)
        };
        let (Some(available), Some(reconciled)) = (current("Available"), current("Reconciled"))
        else {
            let message = match condition(&object, "Reconciled") {
                Some(_) => {
                    "Prometheus Operator has not acted on the latest change to the Prometheus; is it running?"
                }
                None => {
                    "nothing has reconciled the Prometheus; does a Prometheus Operator watch this namespace?"
                }
            };
            return Self::waiting("AwaitingCondition", message);
        };
        let unless_true =
            |found: &Value, reason| (found["status"] != "True").then(|| (reason, message(found)));
        Self {
            unavailable: unless_true(available, "PrometheusNotAvailable"),
            progressing: unless_true(reconciled, "PrometheusNotReconciled"),
            failure: None,
        }
    }

    pub fn of_grafana(deployment: Option<&Child>) -> Self {
        let Some((generation, object)) = open(deployment) else {
            return Self::waiting("DeploymentNotFound", "there is no Grafana Deployment");
        };
        let current = |name| {
            condition(&object, name)
                .filter(|_| object["status"]["observedGeneration"] == generation)
        };
        let (Some(available), Some(rollout)) = (current("Available"), current("Progressing"))
        else {
            return Self::waiting(
                "AwaitingCondition",
                "the Grafana Deployment has not been acted on yet",
            );
        };
        let stuck = rollout["status"] == "False";
        Self {
            unavailable: match (
                available["status"] == "True",
                object["status"]["availableReplicas"].as_u64(),
            ) {
                (true, Some(1..)) => None,
                (true, _) => Some((
                    "DeploymentNotAvailable",
                    "the Grafana Deployment has no available pod".into(),
                )),
                (false, _) => Some(("DeploymentNotAvailable", message(available))),
            },
            progressing: (!stuck && rollout["reason"] != "NewReplicaSetAvailable")
                .then(|| ("DeploymentProgressing", message(rollout))),
            failure: stuck.then(|| Error::wait(DEADLINE_EXCEEDED, message(rollout))),
        }
    }

    fn waiting(reason: &'static str, message: &str) -> Self {
        let complaint = Some((reason, message.to_owned()));
        Self {
            unavailable: complaint.clone(),
            progressing: complaint,
            failure: None,
        }
    }

    fn complaint(&self, aspect: &str) -> Complaint {
        let failure = self
            .failure
            .as_ref()
            .map(|error| (error.reason.name(), error.message.clone()));
        // What a user has yet to create, or a write that is tried again at once, is no fault.
        let is_on_its_way = |error: &Error| {
            error.reason.name().starts_with("WaitingFor") || error.next == Next::Requeue
        };
        match (aspect, self.failure.as_ref().is_some_and(is_on_its_way)) {
            ("Available", _) => self.unavailable.clone(),
            ("Progressing", true) => failure,
            ("Progressing", false) => self.progressing.clone(),
            (_, true) => None,
            (_, false) => failure.map(|(reason, text)| {
                (
                    if reason == DEADLINE_EXCEEDED {
                        reason
                    } else {
                        "Error"
                    },
                    text,
                )
            }),
        }
    }
}

impl Findings {
    pub fn outcome(&self) -> Outcome {
        let sides = [&self.prometheus, &self.grafana];
        // One side that can be retried must not be left to rest because the other has to wait.
        let failures = sides.iter().filter_map(|side| side.failure.as_ref());
        if let Some(error) =
            failures.min_by_key(|error| matches!(error.next, Next::Wait | Next::Stall))
        {
            return Err(error.clone());
        }
        Ok(
            match sides
                .iter()
                .find_map(|side| side.unavailable.as_ref().or(side.progressing.as_ref()))
            {
                Some((reason, message)) => Done::pending(*reason, message),
                None => Done::ready("AsExpected", "all that this stack runs is available"),
            },
        )
    }
}

/// Without `findings`, the pass failed before it looked at either side.
pub fn set_conditions(
    conditions: &mut Vec<Condition>,
    findings: Option<Findings>,
    conclusion: &Conclusion,
) {
    let Some(Findings {
        prometheus,
        grafana,
        surroundings,
    }) = findings
    else {
        conclusion.set(
            conditions,
            &quintet::controller::conditions::ConditionUpdate::new(
                "Available",
                None,
                conclusion.reason(),
                conclusion.message(),
            ),
        );
        conclusion.set(
            conditions,
            &quintet::controller::conditions::ConditionUpdate::new(
                "Progressing",
                Some(false),
                conclusion.reason(),
                conclusion.message(),
            ),
        );
        return conclusion.set(
            conditions,
            &quintet::controller::conditions::ConditionUpdate::new(
                "Degraded",
                Some(true),
                conclusion.reason(),
                conclusion.message(),
            ),
        );
    };
    let Surroundings {
        services,
        scrapable,
        ..
    } = surroundings;
    let reason = if scrapable > 0 {
        "AsExpected"
    } else {
        "NoServices"
    };
    let message = format!(
        "endpointsSelector matches {services} Services, {scrapable} of them with a port named prometheus"
    );
    conclusion.set(
        conditions,
        &quintet::controller::conditions::ConditionUpdate::new(
            "ServicesMatched",
            Some(scrapable > 0),
            reason,
            &message,
        ),
    );
    for aspect in ["Available", "Progressing", "Degraded"] {
        let mut set = |name: &str, complaint: Option<(&str, &str)>| {
            let holds = complaint.is_some() != (aspect == "Available");
            let (reason, message) = complaint.unwrap_or(("AsExpected", ""));
            conclusion.set(
                conditions,
                &quintet::controller::conditions::ConditionUpdate {
                    name: name.into(),
                    status: Some(holds),
                    reason: reason.into(),
                    message: message.into(),
                },
            );
        };
        let mut reasons = Vec::new();
        let mut messages = Vec::new();
        for (side, health) in [("Prometheus", &prometheus), ("Grafana", &grafana)] {
            let name = format!("{side}Controller{aspect}");
            let complaint = health.complaint(aspect);
            set(
                &name,
                complaint
                    .as_ref()
                    .map(|(reason, message)| (*reason, message.as_str())),
            );
            if let Some((reason, message)) = complaint {
                reasons.push(reason);
                messages.push(format!("{name}: {message}"));
            }
        }
        reasons.dedup();
        set(
            aspect,
            (!reasons.is_empty()).then_some((&reasons.join(","), &messages.join("\n"))),
        );
    }
}

fn open(child: Option<&Child>) -> Option<(i64, Value)> {
    child.and_then(|child| Some((child.meta.generation, child.decode().ok()?)))
}

fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|condition| condition["type"] == name)
}

fn message(condition: &Value) -> String {
    condition["message"].as_str().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn grafana(observed_generation: i64, pods: i64, rollout: (&str, &str)) -> Outcome {
        let deployment = Child::try_from(json!({
            "metadata": {"generation": 2},
            "status": {"observedGeneration": observed_generation, "availableReplicas": pods, "conditions": [
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": rollout.0, "reason": rollout.1},
            ]},
        }));
        let grafana = Health::of_grafana(deployment.ok().as_ref());
        Findings {
            prometheus: Health::default(),
            grafana,
            surroundings: Surroundings::default(),
        }
        .outcome()
    }

    #[test]
    fn prometheus_is_believed_only_about_its_current_generation() {
        for (observed, complaint) in [(2, None), (1, Some("AwaitingCondition"))] {
            let conditions = ["Available", "Reconciled"].map(
                |name| json!({"type": name, "status": "True", "observedGeneration": observed}),
            );
            let child = Child::try_from(
                json!({"metadata": {"generation": 2}, "status": {"conditions": conditions}}),
            );
            assert_eq!(
                Health::of_prometheus(child.ok().as_ref())
                    .unavailable
                    .map(|it| it.0),
                complaint
            );
        }
    }

    #[test]
    fn a_side_that_can_be_retried_does_not_rest_with_one_that_waits() {
        let failed = |error| Health {
            failure: Some(error),
            ..Health::default()
        };
        let prometheus = failed(Error::wait("Waits", ""));
        let grafana = failed(Error::retry("Retries", ""));
        let findings = Findings {
            prometheus,
            grafana,
            surroundings: Surroundings::default(),
        };
        assert_eq!(findings.outcome().unwrap_err().reason, "Retries");
    }

    #[test]
    fn case_08_ready_needs_a_finished_rollout_of_the_current_generation() {
        assert!(
            grafana(2, 1, ("True", "NewReplicaSetAvailable"))
                .unwrap()
                .ready
        );
        assert_eq!(
            grafana(2, 0, ("True", "NewReplicaSetAvailable"))
                .unwrap()
                .reason,
            "DeploymentNotAvailable"
        );
        assert_eq!(
            grafana(1, 1, ("True", "NewReplicaSetAvailable"))
                .unwrap()
                .reason,
            "AwaitingCondition"
        );
        assert_eq!(
            grafana(2, 1, ("True", "ReplicaSetUpdated")).unwrap().reason,
            "DeploymentProgressing"
        );
        assert_eq!(
            grafana(2, 1, ("False", "ProgressDeadlineExceeded"))
                .unwrap_err()
                .reason,
            "ProgressDeadlineExceeded"
        );
    }
}
