//! Why a workload's pods do not start, and whether it is still worth waiting for them.

mod events;

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use quintet::meta::elapsed;

pub use self::events::current_warning;

/// How long no problem counts as fatal. The kubelet tries again after 10 seconds, and a registry or
/// a database may be back by then.
const STARTUP_GRACE: Duration = Duration::from_secs(30);
/// A container that has ended this often is not going to stay up.
const CRASH_LIMIT: i32 = 3;
/// A container that ran for longer had started well.
const SHORT_RUN: Duration = Duration::from_mins(1);

/// Why pods do not start.
#[derive(Clone, Debug, PartialEq)]
pub struct StartupProblem {
    pub message: String,
    /// No pod is going to be ready unless someone steps in.
    pub is_fatal: bool,
}

/// Why the `pods` are not ready. `warnings` are by the name of the pod. `refusal` is why the
/// workload's controller cannot create pods, as under a quota.
pub fn diagnose(
    pods: &[Pod],
    warnings: &HashMap<&str, StartupProblem>,
    refusal: Option<&str>,
    waited: Duration,
    now: Timestamp,
) -> Option<StartupProblem> {
    let pods = pods.iter().filter(|pod| is_current(pod));
    let problems: Vec<Option<StartupProblem>> =
        pods.map(|pod| problem_of_pod(pod, warnings, now)).collect();
    let is_fatal = waited >= STARTUP_GRACE
        && problems
            .iter()
            .all(|problem| problem.as_ref().is_some_and(|problem| problem.is_fatal));
    let message = problems
        .into_iter()
        .flatten()
        .min_by_key(|problem| !problem.is_fatal)
        .map(|problem| problem.message);
    Some(StartupProblem {
        message: message.or(refusal.map(Into::into))?,
        is_fatal,
    })
}

/// Whether `pod` is neither stopping nor finished. An evicted pod is finished.
pub fn is_current(pod: &Pod) -> bool {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    pod.metadata.deletion_timestamp.is_none() && !matches!(phase, Some("Succeeded" | "Failed"))
}

/// Whether `pod` is current, and one of its containers runs.
pub fn has_started(pod: &Pod) -> bool {
    let is_running = |container: &ContainerStatus| {
        container
            .state
            .as_ref()
            .is_some_and(|state| state.running.is_some())
    };
    is_current(pod) && containers(pod).any(is_running)
}

/// Whether `pod` is late for a reason that its status does not give.
pub fn is_unexplained(pod: &Pod, now: Timestamp) -> bool {
    let is_late =
        is_current(pod) && is_old(pod, now) && containers(pod).any(|container| !container.ready);
    is_late && containers(pod).all(|container| problem_of_container(container).is_none())
}

fn is_old(pod: &Pod, now: Timestamp) -> bool {
    pod.metadata
        .creation_timestamp
        .as_ref()
        .is_some_and(|created| elapsed(created.0, now) >= STARTUP_GRACE)
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| {
            status
                .init_container_statuses
                .iter()
                .chain(&status.container_statuses)
        })
        .flatten()
}

fn problem_of_pod(
    pod: &Pod,
    warnings: &HashMap<&str, StartupProblem>,
    now: Timestamp,
) -> Option<StartupProblem> {
    let name = pod.metadata.name.as_deref()?;
    let status = pod.status.as_ref()?;
    let is_old = is_old(pod, now);
    let failing =
        containers(pod).find_map(|container| Some((container, problem_of_container(container)?)));
    let late = containers(pod)
        .find(|container| is_old && !container.ready)
        .map(|container| (container, why_late(container, warnings.get(name))));
    if let Some((container, problem)) = failing.or(late) {
        let message = format!(
            "pod {name}, container {}: {}",
            container.name, problem.message
        );
        return Some(StartupProblem {
            message,
            is_fatal: problem.is_fatal && is_old,
        });
    }
    let unscheduled = status
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")?;
    let why = explained(
        unscheduled.reason.as_deref()?,
        unscheduled.message.as_deref(),
    );
    // For any other reason, a node may be on its way.
    let is_fatal = is_old && is_not_found("persistentvolumeclaim", &why);
    Some(StartupProblem {
        message: format!("pod {name}: {why}"),
        is_fatal,
    })
}

fn problem_of_container(container: &ContainerStatus) -> Option<StartupProblem> {
    let state = container.state.as_ref()?;
    let waiting = state
        .waiting
        .as_ref()
        .and_then(|waiting| Some((waiting.reason.as_deref()?, waiting.message.as_deref())));
    let crash = match waiting {
        Some(("ContainerCreating" | "PodInitializing", _)) => return None,
        Some(("CrashLoopBackOff", _)) => container.last_state.as_ref()?.terminated.as_ref()?,
        Some((reason, message)) => {
            return Some(StartupProblem {
                message: explained(reason, message),
                is_fatal: true,
            });
        }
        // An init container that has done its work has ended too.
        None => state
            .terminated
            .as_ref()
            .filter(|ended| ended.exit_code != 0 || !container.ready)?,
    };
    let run = crash.started_at.as_ref().zip(crash.finished_at.as_ref());
    let was_short = crash.reason.as_deref() == Some("StartError")
        || run.is_none_or(|(from, to)| elapsed(from.0, to.0) < SHORT_RUN);
    let end = format!(
        "{} with exit code {}",
        crash.reason.as_deref().unwrap_or("Error"),
        crash.exit_code
    );
    // Its termination message may quote its logs, which are not for everyone who can read Events.
    let message = if container.restart_count > 0 {
        explained("CrashLoopBackOff", Some(&end))
    } else {
        end
    };
    Some(StartupProblem {
        message,
        is_fatal: was_short && container.restart_count + 1 >= CRASH_LIMIT,
    })
}

fn why_late(container: &ContainerStatus, warning: Option<&StartupProblem>) -> StartupProblem {
    let is_running = container
        .state
        .as_ref()
        .is_some_and(|state| state.running.is_some());
    let state = if is_running {
        "it runs, but has not yet finished or passed its probe"
    } else {
        "it has not been created yet"
    };
    let message = warning.map_or_else(
        || state.into(),
        |warning| format!("{state}; {}", warning.message),
    );
    StartupProblem {
        message,
        is_fatal: !is_running && warning.is_some_and(|warning| warning.is_fatal),
    }
}

/// Whether `message` says `kind "name" not found`.
fn is_not_found(kind: &str, message: &str) -> bool {
    message
        .split_once(&format!("{kind} \""))
        .is_some_and(|(_, rest)| rest.contains("\" not found"))
}

fn explained(reason: &str, message: Option<&str>) -> String {
    message.map_or_else(
        || reason.to_owned(),
        |message| format!("{reason}: {message}"),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(status: &Value) -> Pod {
        let metadata = json!({"name": "web-0", "creationTimestamp": "1970-01-01T00:00:00Z"});
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    fn in_state(state: &Value, restarts: i32, ran_until: &str) -> Pod {
        let ended = json!({
            "reason": "OOMKilled", "exitCode": 137,
            "startedAt": "1970-01-01T00:00:00Z", "finishedAt": format!("1970-01-01T00:{ran_until}Z"),
        });
        pod(&json!({"containerStatuses": [{
            "name": "app", "image": "", "imageID": "", "ready": false, "restartCount": restarts,
            "state": state, "lastState": {"terminated": ended},
        }]}))
    }

    fn waiting(reason: &str, restarts: i32) -> Pod {
        in_state(
            &json!({"waiting": {"reason": reason, "message": "why"}}),
            restarts,
            "00:01",
        )
    }

    fn after(seconds: u32, pods: &[Pod]) -> Option<StartupProblem> {
        let now = Timestamp::from_second(seconds.into()).unwrap();
        diagnose(
            pods,
            &HashMap::new(),
            None,
            Duration::from_secs(seconds.into()),
            now,
        )
    }

    #[test]
    fn the_pods_own_reason_shows_at_once_and_is_fatal_after_the_kubelets_retries() {
        for (pod, message) in [
            (waiting("ImagePullBackOff", 0), "ImagePullBackOff: why"),
            (
                waiting("CreateContainerConfigError", 0),
                "CreateContainerConfigError: why",
            ),
            (
                waiting("CrashLoopBackOff", 2),
                "CrashLoopBackOff: OOMKilled with exit code 137",
            ),
        ] {
            let pods = [pod];
            let message = format!("pod web-0, container app: {message}");
            assert_eq!(
                after(29, &pods),
                Some(StartupProblem {
                    message: message.clone(),
                    is_fatal: false
                })
            );
            assert_eq!(
                after(30, &pods),
                Some(StartupProblem {
                    message,
                    is_fatal: true
                })
            );
        }
    }

    #[test]
    fn a_pod_that_may_yet_start_is_waited_for() {
        let unscheduled =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        for pods in [
            vec![pod(&json!({"conditions": [unscheduled]}))],
            vec![waiting("CrashLoopBackOff", 1)],
            vec![in_state(
                &json!({"waiting": {"reason": "CrashLoopBackOff"}}),
                9,
                "30:00",
            )],
            vec![
                waiting("ImagePullBackOff", 0),
                waiting("ContainerCreating", 0),
            ],
        ] {
            assert!(!after(600, &pods).unwrap().is_fatal, "{pods:?}");
        }
        assert_eq!(after(600, &[]), None);
    }

    #[test]
    fn a_pod_that_is_merely_late_is_described_and_waited_for() {
        let running = in_state(&json!({"running": {}}), 9, "00:01");
        for (pod, words) in [
            (waiting("ContainerCreating", 0), "created"),
            (running, "probe"),
        ] {
            let pods = [pod];
            assert_eq!(after(29, &pods), None);
            assert!(
                after(30, &pods)
                    .is_some_and(|problem| problem.message.contains(words) && !problem.is_fatal)
            );
        }
        let beside_a_failure = [
            waiting("ContainerCreating", 0),
            waiting("ImagePullBackOff", 0),
        ];
        assert!(
            after(30, &beside_a_failure)
                .unwrap()
                .message
                .contains("ImagePullBackOff")
        );
    }

    #[test]
    fn a_warning_is_quoted_and_is_fatal_only_to_its_own_pod_before_that_runs() {
        let stuck = waiting("ContainerCreating", 0);
        let running = in_state(&json!({"running": {}}), 0, "00:01");
        let mut sibling = stuck.clone();
        sibling.metadata.name = Some("web-1".into());
        let warnings = [(
            "web-0",
            StartupProblem {
                message: "FailedMount: why".into(),
                is_fatal: true,
            },
        )]
        .into();
        for (pods, is_fatal) in [
            (vec![stuck.clone()], true),
            (vec![stuck, sibling], false),
            (vec![running], false),
        ] {
            let problem = diagnose(
                &pods,
                &warnings,
                None,
                STARTUP_GRACE,
                Timestamp::UNIX_EPOCH + STARTUP_GRACE,
            )
            .unwrap();
            assert_eq!(
                (
                    problem.message.ends_with("; FailedMount: why"),
                    problem.is_fatal
                ),
                (true, is_fatal)
            );
        }
    }

    #[test]
    fn a_missing_claim_is_fatal() {
        let message = r#"0/3 nodes are available: persistentvolumeclaim "data" not found."#;
        let unscheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        assert!(
            after(30, &[pod(&json!({"conditions": [unscheduled]}))])
                .unwrap()
                .is_fatal
        );
    }

    #[test]
    fn a_finished_pod_hides_no_failure() {
        let pods = [
            pod(&json!({"phase": "Failed", "reason": "Evicted"})),
            waiting("ImagePullBackOff", 0),
        ];
        assert!(after(30, &pods).unwrap().is_fatal);
    }

    #[test]
    fn a_quota_that_admits_no_pod_is_fatal() {
        let problem = diagnose(
            &[],
            &HashMap::new(),
            Some("exceeded quota"),
            STARTUP_GRACE,
            Timestamp::UNIX_EPOCH,
        );
        assert_eq!(
            problem,
            Some(StartupProblem {
                message: "exceeded quota".into(),
                is_fatal: true
            })
        );
    }
}
