//! Whether a split or a root is placed, finalized or refused.

use quintet::{
    meta::{Key, ManagedFields, Meta},
    outcome::{Error, Result},
    parse::parse_bool,
};

use crate::{
    api::{
        Reason,
        names::ROOT_LABEL,
        split::{DeletionPolicy, Spec},
    },
    model::template::Template,
};

/// The most characters in a label's value.
const LABEL_LIMIT: usize = 63;

/// Fails if `workload` is in a namespace that holds the hub's own credentials.
pub fn check_namespace(workload: &Key, controller_namespace: &str) -> Result<()> {
    if workload.namespace.starts_with("kube-") || workload.namespace == controller_namespace {
        return Err(Error::stall(
            Reason::NamespaceRefused,
            "nothing is copied from kube-* or the controller's namespace",
        ));
    }
    Ok(())
}

/// Fails unless the template was `found`, and runs no pods on the hub that `spec` does not allow.
pub fn check_template(spec: &Spec, found: Option<Template>) -> Result<Template> {
    let name = &spec.template_ref.name;
    let may_run = spec.allow_hub_replicas == Some(true);
    match found {
        None => Err(Error::wait(
            Reason::TemplateNotFound,
            format!("Deployment {name} does not exist"),
        )),
        Some(template) if template.replicas > 0 && !may_run => Err(Error::wait(
            Reason::TemplateHasReplicas,
            format!("Deployment {name} must have replicas: 0, unless spec.allowHubReplicas is set"),
        )),
        Some(template) => Ok(template),
    }
}

/// Whether a split is being deleted and leaves its copies running. `spec` is `None` if it does not
/// decode.
pub fn orphans_copies(split: &Meta, spec: Option<&Spec>) -> bool {
    let policy = spec.and_then(|spec| spec.deletion_policy);
    split.is_deleting() && policy == Some(DeletionPolicy::Orphan)
}

/// What a reconcile does with a Deployment that is, or was, a root.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RootAction {
    /// Divide its replicas over the members.
    Split,
    /// Delete its copies and its leaves.
    Finalize,
    /// Remove its finalizer, and touch no member.
    Release,
}

/// Chooses the action for `root`. A label that cannot be read deletes nothing.
pub fn root_action(root: &Meta, is_releasing: bool) -> Result<RootAction> {
    if is_releasing {
        return Ok(RootAction::Release);
    }
    if root.is_deleting() {
        return Ok(RootAction::Finalize);
    }
    match root.label(ROOT_LABEL).map(parse_bool) {
        Some(Ok(true)) => Ok(RootAction::Split),
        Some(Ok(false)) | None => Ok(RootAction::Finalize),
        Some(Err(why)) => Err(Error::invalid_spec(format!("the label {ROOT_LABEL} {why}"))),
    }
}

/// Fails if a root's managed fields show that the hub runs a Deployment controller.
pub fn check_hub_runs_no_deployments(root: &ManagedFields) -> Result<()> {
    if root.manager_of(&["status", "observedGeneration"]) == Some("kube-controller-manager") {
        return Err(Error::stall(
            Reason::HubRunsDeployments,
            "this hub runs Deployments itself; use a DeploymentSplit",
        ));
    }
    Ok(())
}

/// Fails if the leaves' labels could not hold the name of `root`.
pub fn check_root_name(root: &Meta) -> Result<()> {
    if root.name.len() > LABEL_LIMIT {
        return Err(Error::invalid_spec(
            "the name of a root must fit in a label, which holds 63 characters",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::{from_value, json};

    use super::*;

    fn deleted(meta: Meta) -> Meta {
        Meta {
            deletion_timestamp: Some(Timestamp::UNIX_EPOCH),
            ..meta
        }
    }

    #[test]
    fn a_root_is_finalized_only_if_it_is_deleted_or_clearly_no_root() {
        let labelled =
            |value: &str| -> Meta { from_value(json!({"labels": {ROOT_LABEL: value}})).unwrap() };
        assert_eq!(root_action(&labelled("true"), false), Ok(RootAction::Split));
        assert!(root_action(&labelled("perhaps"), false).is_err());
        for root in [
            labelled("false"),
            Meta::default(),
            deleted(labelled("true")),
        ] {
            assert_eq!(root_action(&root, false), Ok(RootAction::Finalize));
            assert_eq!(root_action(&root, true), Ok(RootAction::Release));
        }
    }

    #[test]
    fn only_a_deletion_with_the_policy_orphan_leaves_the_copies() {
        let spec = |policy: &str| -> Spec {
            from_value(json!({"templateRef": {"name": "web"}, "deletionPolicy": policy})).unwrap()
        };
        let split = deleted(Meta::default());
        assert!(orphans_copies(&split, Some(&spec("Orphan"))));
        assert!(!orphans_copies(&split, Some(&spec("Delete"))));
        assert!(!orphans_copies(&split, None));
        assert!(!orphans_copies(&Meta::default(), Some(&spec("Orphan"))));
    }

    #[test]
    fn nothing_is_copied_from_a_system_namespace_or_the_controllers_own() {
        let is_allowed =
            |namespace| check_namespace(&Key::new(namespace, "web"), "quintet").is_ok();
        assert_eq!(
            ["apps", "kube-system", "quintet"].map(is_allowed),
            [true, false, false]
        );
    }
}
