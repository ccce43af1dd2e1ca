//! Which of a component's objects are deleted.

use std::sync::Arc;

use quintet::meta::{Meta, Owner};
use serde_json::Value;

use crate::{
    api::names::{COMPONENT_LABEL, STACK_LABEL},
    model::{Component, Labelled},
};

/// What is wanted of one kind, for one component of a stack.
pub struct Pruning<'a> {
    pub owner: &'a Owner,
    pub component: Component,
    /// The names of the objects that must stay.
    pub wanted: Vec<&'a str>,
}

impl Pruning<'_> {
    /// Those of the objects with the stack's label that are to be deleted.
    pub fn to_delete<'a>(&self, labelled: &'a [Arc<Labelled>]) -> Vec<&'a Meta> {
        labelled
            .iter()
            .filter(|object| is_deletable(self.owner, object))
            .map(|object| &object.meta)
            .filter(|meta| self.is_unwanted(meta))
            .collect()
    }

    /// Whether a `child` is to be orphaned. To take the stack's label off a child is how a user
    /// keeps it.
    pub fn is_to_be_orphaned(&self, child: &Meta) -> bool {
        self.is_unwanted(child) && child.label(STACK_LABEL) != Some(&self.owner.key.name)
    }

    fn is_unwanted(&self, object: &Meta) -> bool {
        !self.owner.paused
            && object.label(COMPONENT_LABEL) == Some(self.component.name())
            && !object.is_deleting()
            && !self.wanted.contains(&object.name.as_str())
    }
}

/// Whether an existing RoleBinding must be deleted before the `wanted` one is applied. `applied` is
/// the existing binding, if the controller has applied it.
///
/// A binding cannot change its role. RBAC also lets nobody patch a binding to a role that they may
/// not bind, so a binding that someone else made is always replaced.
pub fn is_binding_replaced(owner: &Owner, applied: Option<&Value>, wanted: &Value) -> bool {
    !owner.paused && applied.is_none_or(|applied| applied["roleRef"] != wanted["roleRef"])
}

/// Whether an object with the stack's label is the stack's own, or nobody's.
pub fn is_deletable(owner: &Owner, object: &Labelled) -> bool {
    object.is_orphan() || object.is_controlled_by(owner)
}

#[cfg(test)]
mod tests {
    use quintet::meta::PackedLabels;
    use serde_json::json;

    use super::*;
    use crate::plan::fixtures::{labelled, owner};

    fn deleted(owner: &Owner, component: Component) -> Vec<String> {
        let objects = [
            labelled("wanted", Some("own"), json!({})),
            labelled("spare", Some("own"), json!({})),
            labelled("orphan", None, json!({})),
            labelled("anothers", Some("other"), json!({})),
            labelled(
                "going",
                Some("own"),
                json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
            ),
        ];
        let pruning = Pruning {
            owner,
            component,
            wanted: vec!["wanted"],
        };
        pruning
            .to_delete(&objects)
            .iter()
            .map(|meta| meta.name.clone())
            .collect()
    }

    #[test]
    fn only_what_is_unwanted_and_not_anothers_is_deleted() {
        assert_eq!(deleted(&owner(), Component::Grafana), ["spare", "orphan"]);
    }

    #[test]
    fn nothing_is_deleted_for_the_other_component_or_during_a_pause() {
        assert!(deleted(&owner(), Component::Prometheus).is_empty());
        assert!(
            deleted(
                &Owner {
                    paused: true,
                    ..owner()
                },
                Component::Grafana
            )
            .is_empty()
        );
    }

    #[test]
    fn a_binding_is_replaced_unless_it_was_applied_with_the_same_role() {
        let binding = |role| json!({"roleRef": {"name": role}});
        let wanted = binding("own");
        assert!(!is_binding_replaced(
            &owner(),
            Some(&binding("own")),
            &wanted
        ));
        assert!(is_binding_replaced(
            &owner(),
            Some(&binding("other")),
            &wanted
        ));
        assert!(is_binding_replaced(&owner(), None, &wanted));
        assert!(!is_binding_replaced(
            &Owner {
                paused: true,
                ..owner()
            },
            None,
            &wanted
        ));
    }

    #[test]
    fn a_child_without_the_stacks_label_is_orphaned_unless_it_is_wanted() {
        let child = labelled("child", Some("own"), json!({})).meta.clone();
        let labels: PackedLabels =
            serde_json::from_value(json!({COMPONENT_LABEL: "grafana"})).unwrap();
        let unlabelled = Meta {
            labels,
            ..child.clone()
        };
        let is_orphaned = |child, wanted| {
            Pruning {
                owner: &owner(),
                component: Component::Grafana,
                wanted,
            }
            .is_to_be_orphaned(child)
        };
        assert!(is_orphaned(&unlabelled, vec![]));
        assert!(!is_orphaned(&unlabelled, vec!["child"]));
        assert!(!is_orphaned(&child, vec![]));
    }
}
