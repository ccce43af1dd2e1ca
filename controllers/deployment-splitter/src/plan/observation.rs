//! Which members a reconcile observes, in which way, and how soon again.

use std::time::Duration;

use quintet::{
    cache::Scope,
    meta::Meta,
    outcome::{Error, Next},
};

use super::membership::{is_placed_in, seen_through_leaf};
use crate::{
    api::Reason,
    model::{
        leaves::Form,
        member::{Contact, ObservedMember, granted_namespaces},
        workload::Record,
    },
};

/// How often a workload is reconciled while a member is connecting. The member's answer enqueues
/// the workload, but the end of the wait for that answer does not.
const CONNECTING_RECHECK: Duration = Duration::from_secs(1);
/// How often a workload is reconciled while it has a copy in a member that it may no longer use.
/// Such a member is watched only while a workload keeps reading it.
const FORMER_RECHECK: Duration = Duration::from_secs(10);

/// How one member is observed.
#[derive(Debug)]
pub enum Observation {
    /// A syncer takes the root's leaf to the member. This is the member as the leaf shows it.
    ThroughLeaf(Box<ObservedMember>),
    /// The member's caches are read, if the member is connected. Its SyncTarget grants this scope.
    ThroughCaches(Scope),
    /// The SyncTarget's list of namespaces cannot be read, for this reason.
    Denied(Error),
    /// Likewise, but the member is also down. It stays down, so that it can fail over.
    Down,
    /// The workload may not use the member, and has no placement there. Nothing is read.
    Unused,
    /// The workload may no longer use the member, and a syncer took it there. The member is left
    /// out of the plan.
    Omitted,
}

/// The members in which the controller may have left a copy or a Service. They are observed even without a
/// SyncTarget, so that those can be removed.
pub fn members_with_copies<'a>(form: Form, record: &Record<'a>) -> Vec<&'a str> {
    record
        .placements
        .iter()
        .filter(|placement| {
            (placement.may_have_a_copy() || placement.keeps_services)
                && is_placed_in(&placement.target, form, record)
        })
        .map(|placement| placement.target.as_str())
        .collect()
}

/// Chooses how `member` is observed. `target` is its SyncTarget, if there is one.
pub fn choose(
    member: &ObservedMember,
    target: Option<&Meta>,
    form: Form,
    record: &Record,
) -> Observation {
    if let Some(target) = target
        && let Some(member) = seen_through_leaf(member, target, form)
    {
        return Observation::ThroughLeaf(Box::new(member));
    }
    let is_down = matches!(member.contact, Contact::Down { .. });
    let is_used = member.is_granted() || is_placed_in(&member.name, form, record);
    let is_recorded = record.placement(&member.name).is_some();
    match target.map_or(Ok(Scope::NONE), granted_namespaces) {
        Err(error) if !is_down => Observation::Denied(error),
        Err(_) if is_used => Observation::Down,
        Ok(granted) if is_used => Observation::ThroughCaches(granted),
        _ if is_recorded => Observation::Omitted,
        _ => Observation::Unused,
    }
}

/// Records in `member` the `problem` of its session for `namespace`.
pub fn record_problem(
    member: &mut ObservedMember,
    problem: Error,
    namespace: &str,
    lacks_namespace: bool,
) {
    if problem.next == Next::Requeue {
        member.contact = Contact::Connecting;
    } else if lacks_namespace {
        let message = format!("it has no namespace {namespace}");
        member.contact = Contact::Denied(Error::wait(Reason::NoNamespace, message));
        member.lacks_namespace = true;
    } else {
        member.contact = Contact::Denied(problem);
    }
}

/// When a workload must observe `member` again, even if nothing enqueues the workload.
pub fn recheck_after(member: &ObservedMember) -> Option<Duration> {
    if member.contact == Contact::Connecting {
        Some(CONNECTING_RECHECK)
    } else if member.is_granted() {
        None
    } else {
        Some(FORMER_RECHECK)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{from_value, json};

    use super::*;
    use crate::{
        api::{names::NAMESPACES_ANNOTATION, split::Placement},
        model::member::Membership,
        plan::membership::membership,
    };

    const UP: Contact = Contact::Up(Duration::ZERO);
    const DOWN: Contact = Contact::Down {
        lasted: Duration::ZERO,
        counted: Duration::ZERO,
    };

    fn record(placements: &[Placement]) -> Record<'_> {
        Record {
            placements,
            basis: Some(""),
            revision: None,
            abandoned: Vec::new(),
        }
    }

    fn placed() -> [Placement; 1] {
        [Placement {
            target: "east".into(),
            replicas: 2,
            ..Placement::default()
        }]
    }

    /// How a workload in `apps` observes `east`, whose SyncTarget has `list` or is gone.
    fn observe(
        list: Option<&str>,
        contact: Contact,
        form: Form,
        placements: &[Placement],
    ) -> Observation {
        let target: Option<Meta> = list
            .map(|list| from_value(json!({"annotations": {NAMESPACES_ANNOTATION: list}})).unwrap());
        let record = record(placements);
        let member = ObservedMember {
            name: "east".into(),
            membership: membership(target.as_ref(), "apps", is_placed_in("east", form, &record)),
            contact,
            ..ObservedMember::default()
        };
        choose(&member, target.as_ref(), form, &record)
    }

    #[test]
    fn a_member_is_read_only_if_it_is_granted_or_has_a_placement() {
        let of_split = |list, placements: &[Placement]| observe(list, UP, Form::Split, placements);
        assert!(matches!(
            of_split(Some("apps"), &[]),
            Observation::ThroughCaches(_)
        ));
        assert!(matches!(of_split(Some("other"), &[]), Observation::Unused));
        for list in [Some("other"), None] {
            assert!(
                matches!(of_split(list, &placed()), Observation::ThroughCaches(granted) if !granted.contains("apps"))
            );
        }
    }

    #[test]
    fn a_list_of_namespaces_that_cannot_be_read_does_not_hide_an_outage() {
        let with_bad_list = |contact, placements: &[Placement]| {
            observe(Some("not/a/name"), contact, Form::Split, placements)
        };
        assert!(matches!(
            with_bad_list(UP, &placed()),
            Observation::Denied(_)
        ));
        assert!(matches!(with_bad_list(UP, &[]), Observation::Denied(_)));
        assert!(matches!(with_bad_list(DOWN, &placed()), Observation::Down));
        assert!(matches!(with_bad_list(DOWN, &[]), Observation::Unused));
    }

    #[test]
    fn a_member_with_a_syncer_is_seen_through_its_leaf_and_omitted_once_withdrawn() {
        let no_secret = Contact::NoKubeconfig(Error::wait(Reason::NoKubeconfig, ""));
        let leaves = BTreeMap::new();
        let of_root = |list| {
            observe(
                Some(list),
                no_secret.clone(),
                Form::Root(&leaves),
                &placed(),
            )
        };
        assert!(matches!(of_root("apps"), Observation::ThroughLeaf(_)));
        assert!(matches!(of_root("other"), Observation::Omitted));
    }

    #[test]
    fn only_the_controllers_own_copies_keep_a_former_member_observed() {
        let placements = placed();
        let record = record(&placements);
        assert_eq!(members_with_copies(Form::Split, &record), ["east"]);
        assert!(members_with_copies(Form::Root(&BTreeMap::new()), &record).is_empty());
    }

    #[test]
    fn only_a_missing_namespace_proves_that_an_unreadable_member_has_no_copy() {
        let after = |problem: &Error, lacks_namespace| {
            let mut member = ObservedMember {
                contact: UP,
                ..ObservedMember::default()
            };
            record_problem(&mut member, problem.clone(), "apps", lacks_namespace);
            member
        };
        let forbidden = Error::wait(Reason::CannotWatch, "");
        assert!(after(&forbidden, true).lacks_namespace);
        assert!(!after(&forbidden, false).lacks_namespace);
        assert_eq!(after(&forbidden, false).contact, Contact::Denied(forbidden));
        let listing = after(&Error::requeue(Reason::Connecting, ""), true);
        assert_eq!(listing.contact, Contact::Connecting);
        assert!(!listing.lacks_namespace);
    }

    #[test]
    fn a_connecting_or_former_member_is_observed_again() {
        let delay = |contact, membership| {
            recheck_after(&ObservedMember {
                membership,
                contact,
                ..ObservedMember::default()
            })
        };
        assert_eq!(delay(UP, Membership::Granted), None);
        assert_eq!(delay(UP, Membership::Deleted), Some(FORMER_RECHECK));
        assert_eq!(
            delay(Contact::Connecting, Membership::Deleted),
            Some(CONNECTING_RECHECK)
        );
    }
}
