//! The last checks before a copy is written, scaled or deleted.

use quintet::{
    meta::{Meta, kinds},
    outcome::{CommonReason, Error, Result},
};
use serde_json::Value;

use super::assignment::Assignment;
use crate::api::Reason;

/// What a reconcile asks of the writer of a connected member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriterAction {
    /// Work towards the desired copy.
    Submit,
    /// Send nothing, and keep the workload's last request.
    Hold,
    /// Send nothing, and drop the workload's last request.
    Forget,
}

/// Chooses the action for the member of `assignment`.
pub fn writer_action(assignment: &Assignment, is_paused: bool) -> WriterAction {
    if !assignment.is_writable() {
        WriterAction::Forget
    } else if is_paused {
        WriterAction::Hold
    } else {
        WriterAction::Submit
    }
}

/// Fails if the Deployment that was `found` under the copy's name is the template.
pub fn check_not_template(found: Option<&Meta>, template_uid: &str) -> Result<()> {
    if found.is_some_and(|found| found.uid == template_uid) {
        let message = "it is the hub itself, where the template has the copy's name; leave it out \
                       of spec.targets";
        return Err(Error::wait(CommonReason::NameTaken, message));
    }
    Ok(())
}

/// The HorizontalPodAutoscaler among `autoscalers` that scales the Deployment `name`.
pub fn autoscaler_of<'a>(name: &str, autoscalers: &'a [Value]) -> Option<&'a Value> {
    autoscalers.iter().find(|autoscaler| {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        target["kind"] == kinds::DEPLOYMENT.name && target["name"] == name
    })
}

/// Fails unless the `listed` autoscalers show that none of them scales the Deployment `copy`.
pub fn check_not_autoscaled(copy: &str, listed: Result<Vec<Value>>) -> Result<()> {
    let remedy = match listed {
        Ok(autoscalers) => {
            let Some(autoscaler) = autoscaler_of(copy, &autoscalers) else {
                return Ok(());
            };
            let name = autoscaler["metadata"]["name"].as_str().unwrap_or_default();
            format!("delete the autoscaler {name}")
        }
        Err(error) if error.code == Some(403) => {
            "delete the autoscaler and scale the copy once by hand".into()
        }
        Err(error) => return Err(error),
    };
    let message = format!(
        "a HorizontalPodAutoscaler sets the copy's replicas; set spec.memberAutoscaling, or \
         {remedy}"
    );
    Err(Error::wait(Reason::MemberAutoscaler, message))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::{
        model::member::{Contact, ObservedMember},
        plan::tests::fixtures::deletion_schedule,
    };

    #[test]
    fn nothing_is_submitted_for_a_paused_workload_or_to_a_member_that_is_not_writable() {
        let action = |contact, is_paused| {
            let member = ObservedMember {
                contact,
                ..ObservedMember::default()
            };
            writer_action(&deletion_schedule(vec![member]).assignments[0], is_paused)
        };
        let up = Contact::Up(Duration::MAX);
        assert_eq!(action(up.clone(), false), WriterAction::Submit);
        assert_eq!(action(up, true), WriterAction::Hold);
        assert_eq!(action(Contact::Connecting, true), WriterAction::Forget);
    }

    #[test]
    fn the_template_is_never_taken_for_a_copy() {
        let found = Meta {
            uid: "a".into(),
            ..Meta::default()
        };
        assert!(check_not_template(Some(&found), "a").is_err());
        assert!(check_not_template(Some(&found), "b").is_ok());
        assert!(check_not_template(None, "a").is_ok());
    }

    #[test]
    fn a_copy_is_scaled_only_once_its_autoscaler_is_known_to_be_gone() {
        let beside = |kind: &str, name: &str| {
            let spec = json!({"maxReplicas": 3, "scaleTargetRef": {"kind": kind, "name": name}});
            check_not_autoscaled("web", Ok(vec![json!({"spec": spec})]))
        };
        assert!(beside("Deployment", "web").is_err());
        assert!(beside("Deployment", "api").is_ok());
        assert!(beside("StatefulSet", "web").is_ok());

        let refused_with = |code| {
            let mut error = Error::retry(CommonReason::ApiError, "");
            error.code = Some(code);
            check_not_autoscaled("web", Err(error)).unwrap_err().reason
        };
        assert_eq!(refused_with(403), Reason::MemberAutoscaler);
        assert_eq!(refused_with(500), CommonReason::ApiError);
    }
}
