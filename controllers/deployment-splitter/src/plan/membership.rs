//! Which members a workload may use, and who takes the workload there.

use std::time::Duration;

use quintet::meta::Meta;

use crate::{
    api::{Reason, names::NAMESPACES_ANNOTATION},
    model::{
        leaves::{Form, LeafSync},
        member::{Contact, Membership, ObservedMember, granted_namespaces},
        workload::{Record, Workload},
    },
};

/// Whether the controller itself has put the workload into `member`. A syncer cleans up after a
/// leaf that the syncer took there.
pub fn is_placed_in(member: &str, form: Form, record: &Record) -> bool {
    let is_pushed = match form {
        Form::Split => true,
        Form::Root(leaves) => matches!(leaves.get(member), Some(LeafSync::Pushed)),
    };
    is_pushed && record.placement(member).is_some()
}

/// The membership that a member's SyncTarget, if there is one, gives a workload in `namespace`.
pub fn membership(target: Option<&Meta>, namespace: &str, is_placed: bool) -> Membership {
    match target.map(granted_namespaces) {
        None => Membership::Deleted,
        Some(Ok(granted)) if granted.contains(namespace) => Membership::Granted,
        // A list that cannot be read takes nothing away.
        Some(Err(_)) if is_placed => Membership::Granted,
        Some(_) => Membership::Withdrawn,
    }
}

/// Whether `workload` takes over a Deployment of the same name in `member`.
pub fn may_adopt(workload: &Workload, member: &ObservedMember) -> bool {
    workload.choices.adopt
        && !workload.owner.paused
        && member.is_granted()
        && workload.targets.matches(member)
}

/// `member` as a root's leaf shows it, if a syncer and not the controller takes the leaf there.
pub fn seen_through_leaf(
    member: &ObservedMember,
    target: &Meta,
    form: Form,
) -> Option<ObservedMember> {
    let Form::Root(leaves) = form else {
        return None;
    };
    let has_no_secret =
        matches!(&member.contact, Contact::NoKubeconfig(why) if why.reason == Reason::NoKubeconfig);
    // kcp's own SyncTargets have no annotation, and the controller writes nothing into them.
    let is_granted = member.is_granted() || target.annotation(NAMESPACES_ANNOTATION).is_none();
    if !has_no_secret || !is_granted {
        return None;
    }
    let copy = match leaves.get(&member.name) {
        Some(LeafSync::Pushed) => return None,
        Some(LeafSync::External(progress)) => Some(*progress.clone()),
        None => None,
    };
    Some(ObservedMember {
        membership: Membership::Granted,
        contact: Contact::Up(Duration::MAX),
        copy,
        ..member.clone()
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use quintet::outcome::Error;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_of_namespaces_that_cannot_be_read_neither_drains_nor_grants() {
        let with_list = |list: &str, is_placed| {
            let target = json!({"annotations": {NAMESPACES_ANNOTATION: list}});
            membership(
                Some(&serde_json::from_value(target).unwrap()),
                "apps",
                is_placed,
            )
        };
        assert_eq!(with_list("apps", false), Membership::Granted);
        assert_eq!(with_list("other", true), Membership::Withdrawn);
        assert_eq!(with_list("not/a/name", true), Membership::Granted);
        assert_eq!(with_list("not/a/name", false), Membership::Withdrawn);
        assert_eq!(membership(None, "apps", true), Membership::Deleted);
    }

    #[test]
    fn a_leaf_that_the_controller_pushed_is_not_left_to_a_syncer() {
        let member = ObservedMember {
            name: "east".into(),
            contact: Contact::NoKubeconfig(Error::wait(Reason::NoKubeconfig, "")),
            ..ObservedMember::default()
        };
        let has_syncer = |form| seen_through_leaf(&member, &Meta::default(), form).is_some();
        let none = BTreeMap::new();
        let pushed = BTreeMap::from([("east".into(), LeafSync::Pushed)]);
        assert!(has_syncer(Form::Root(&none)));
        assert!(!has_syncer(Form::Root(&pushed)));
        assert!(!has_syncer(Form::Split));
    }
}
