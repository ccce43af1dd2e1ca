//! Whether a command that waits for a split or a member is done.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quintet::{
    controller::conditions::{self, Condition},
    outcome::{CommonReason, ReasonEnum},
};

use crate::api::{
    Reason,
    split::CachedSplit,
    target::{CachedTarget, DRAINED, PERMITTED},
};

/// How far something that a command waits for has come, and why it is not done.
#[derive(Debug, PartialEq)]
pub enum Progress {
    Waiting(String),
    Done,
    Failed(String),
}

/// How far `split` is with the template that has this generation.
pub fn of_split(split: &CachedSplit, template_generation: i64) -> Progress {
    let status = &split.status;
    let is_current = status.observed_generation == Some(split.meta.generation)
        && status.template_generation >= Some(template_generation);
    let ready = conditions::find(&status.conditions, "Ready").filter(|_| is_current);
    let Some(ready) = ready else {
        return Progress::Waiting("the controller has not seen the last change yet".into());
    };
    let message = format!("{}: {}", ready.reason, ready.message);
    if conditions::is_true(&status.conditions, "Stalled") || needs_the_user(&ready.reason) {
        Progress::Failed(message)
    } else if ready.status == "True" {
        Progress::Done
    } else {
        Progress::Waiting(message)
    }
}

/// Whether the controller has connected to `target` with the token that has this `expiry`, and has
/// its rights there.
pub fn of_joined(target: Option<&CachedTarget>, expiry: Option<&Time>) -> Progress {
    let Some(CachedTarget { status, .. }) = target else {
        return Progress::Failed("the SyncTarget has been deleted".into());
    };
    // kcp's own CRD has no room for the expiry.
    if status.credential_expiry.is_some() && status.credential_expiry.as_ref() < expiry {
        return Progress::Waiting("the controller has not read the new token yet".into());
    }
    of_conditions(&status.conditions, &["Ready", PERMITTED])
}

/// Whether `target` is drained.
pub fn of_drain(target: Option<&CachedTarget>) -> Progress {
    match target {
        Some(target) => of_conditions(&target.status.conditions, &[DRAINED]),
        None => Progress::Failed("the SyncTarget has been deleted".into()),
    }
}

fn of_conditions(all: &[Condition], names: &[&str]) -> Progress {
    for name in names {
        match conditions::find(all, name) {
            None => return Progress::Waiting("the controller has not reported on it yet".into()),
            Some(found) if found.status != "True" => {
                return Progress::Waiting(format!("{}: {}", found.reason, found.message));
            }
            Some(_) => {}
        }
    }
    Progress::Done
}

/// Whether a split that gives this `reason` stays as it is until someone changes something.
fn needs_the_user(reason: &str) -> bool {
    [
        CommonReason::NameTaken.name(),
        CommonReason::Paused.name(),
        CommonReason::Rejected.name(),
        Reason::DependencyNotFound.name(),
        Reason::MinimumsExceedTotal.name(),
        Reason::NoEligibleTarget.name(),
        Reason::OverrideFailed.name(),
        Reason::Released.name(),
        Reason::TemplateHasReplicas.name(),
        Reason::UnusableTarget.name(),
    ]
    .contains(&reason)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn progress(generations: [i64; 2], status: &str, reason: &str) -> Progress {
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = json!({"observedGeneration": generations[0], "templateGeneration": generations[1], "conditions": [ready]});
        let split = json!({"metadata": {"generation": 2}, "status": status});
        of_split(&serde_json::from_str(&split.to_string()).unwrap(), 5)
    }

    #[test]
    fn only_a_status_of_the_present_spec_and_template_ends_a_wait() {
        assert!(matches!(
            progress([2, 5], "True", "Available"),
            Progress::Done
        ));
        assert!(matches!(
            progress([2, 5], "False", "Rejected"),
            Progress::Failed(_)
        ));
        for waiting in [
            progress([2, 5], "False", "Progressing"),
            progress([1, 5], "True", "Available"),
            progress([2, 4], "True", "Available"),
            progress([2, 4], "False", "Rejected"),
        ] {
            assert!(matches!(waiting, Progress::Waiting(_)), "{waiting:?}");
        }
    }
}
