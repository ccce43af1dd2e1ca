//! Which objects a ScyllaDBMonitoring takes over, and how a delete during an adoption stays safe.
//!
//! `kubectl delete --cascade=orphan` orphans only the children that the garbage collector has seen.
//! The collector then deletes the rest, among them any child that was adopted a moment before. So a
//! ScyllaDBMonitoring is guarded until the collector has seen its adoptions. The guard has two parts:
//!
//! - a finalizer, so that the controller can orphan those children itself;
//! - an owner reference to the ScyllaDBMonitoring itself. The collector removes that reference only
//!   in an orphaning delete, so the controller can tell the kind of delete however much later.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use quintet::{
    meta::{Kind, Meta, Owner},
    outcome::Error,
};
use serde_json::{Value, json};

use crate::{
    api::names::FINALIZER,
    model::{Component, Labelled},
};

/// The finalizer that an object has until the garbage collector has orphaned its dependents.
const ORPHAN_FINALIZER: &str = "orphan";

/// Whether `owner` is to take `object` over for `component`: an orphan, or a child of its own that
/// scylla-operator wrote last.
pub fn is_to_be_taken_over(owner: &Owner, component: Component, object: &Labelled) -> bool {
    let is_inherited = object.is_controlled_by(owner) && object.is_written_by_operator();
    (object.is_orphan() || is_inherited)
        && Component::of(&object.meta) == component
        && !object.meta.is_deleting()
        && !owner.paused
}

/// Whether `monitoring` has both parts of the guard, and so may adopt.
pub fn is_guarded(monitoring: &Meta) -> bool {
    monitoring.has_finalizer(FINALIZER)
        && monitoring
            .owner_references
            .iter()
            .any(|owner| owner.uid == monitoring.uid)
}

/// Whether the children of a deleted ScyllaDBMonitoring are to stay. In doubt they are.
pub fn keeps_its_children(monitoring: &Meta) -> bool {
    monitoring.has_finalizer(ORPHAN_FINALIZER) || !is_guarded(monitoring)
}

/// What the delete of a guarded ScyllaDBMonitoring does to an object with its label.
#[derive(Debug, PartialEq)]
pub enum OnDelete {
    /// The controller removes the owner reference.
    Orphan,
    /// The controller deletes the object.
    Delete,
    /// The object is the garbage collector's concern, or someone else's.
    Leave,
}

/// What becomes of `object` when `owner` is deleted, with or without [`keeps_its_children`].
pub fn on_delete(owner: &Owner, keeps_children: bool, object: &Labelled) -> OnDelete {
    let may_be_adopted = object.is_controlled_by(owner) && !object.is_written_by_operator();
    if keeps_children && may_be_adopted {
        OnDelete::Orphan
    } else if !keeps_children && object.is_orphan() {
        // It would have gone with its owner if the adoption had ended.
        OnDelete::Delete
    } else {
        OnDelete::Leave
    }
}

/// Whether an orphan is left behind after its delete failed with `error`. That is so if a policy
/// protects the orphan, since a retry would then keep the finalizer for good.
pub fn gives_up_on_orphan(error: &Error) -> bool {
    matches!(error.code, Some(400 | 403 | 422))
}

/// The merge patch that adds the guard to `monitoring`, or removes it.
pub fn guard_patch(kind: Kind, monitoring: &Meta, is_guarded: bool) -> Value {
    let mut finalizers = monitoring.finalizers.clone();
    let mut owners = monitoring.owner_references.to_vec();
    finalizers.retain(|name| name != FINALIZER);
    owners.retain(|owner| owner.uid != monitoring.uid);
    if is_guarded {
        finalizers.push(FINALIZER.into());
        owners.push(OwnerReference {
            api_version: kind.api_version.into(),
            kind: kind.name.into(),
            name: monitoring.name.clone(),
            uid: monitoring.uid.clone(),
            ..OwnerReference::default()
        });
    }
    json!({"metadata": {"finalizers": finalizers, "ownerReferences": owners}})
}

#[cfg(test)]
mod tests {
    use super::{OnDelete::*, *};
    use crate::{
        api::{Reason, names::OPERATOR_HASH},
        plan::fixtures::{labelled, owner},
    };

    fn patched(monitoring: &Meta, is_guarded: bool) -> Meta {
        let mut patch = guard_patch(owner().kind, monitoring, is_guarded);
        Meta {
            uid: monitoring.uid.clone(),
            ..serde_json::from_value(patch["metadata"].take()).unwrap()
        }
    }

    #[test]
    fn who_controls_an_object_decides_its_takeover_and_what_a_delete_does_to_it() {
        let by_operator = json!({"annotations": {OPERATOR_HASH: "hash"}});
        for (object, is_taken_over, if_kept, if_not_kept) in [
            (labelled("orphan", None, json!({})), true, Leave, Delete),
            (
                labelled("inherited", Some("own"), by_operator.clone()),
                true,
                Leave,
                Leave,
            ),
            (
                labelled("child", Some("own"), json!({})),
                false,
                Orphan,
                Leave,
            ),
            (
                labelled("anothers", Some("other"), by_operator),
                false,
                Leave,
                Leave,
            ),
            (
                labelled(
                    "going",
                    None,
                    json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
                ),
                false,
                Leave,
                Delete,
            ),
        ] {
            let name = &object.meta.name;
            assert_eq!(
                is_to_be_taken_over(&owner(), Component::Grafana, &object),
                is_taken_over,
                "{name}"
            );
            assert!(
                !is_to_be_taken_over(&owner(), Component::Prometheus, &object),
                "{name}"
            );
            assert_eq!(on_delete(&owner(), true, &object), if_kept, "{name}");
            assert_eq!(on_delete(&owner(), false, &object), if_not_kept, "{name}");
        }
    }

    #[test]
    fn an_orphan_is_left_behind_only_if_a_policy_refuses_its_delete() {
        let gives_up = |code| {
            gives_up_on_orphan(&Error {
                code,
                ..Error::retry(Reason::ChildKept, "")
            })
        };
        for refusal in [400, 403, 422] {
            assert!(gives_up(Some(refusal)), "{refusal}");
        }
        for failure in [None, Some(401), Some(409), Some(429), Some(500)] {
            assert!(!gives_up(failure), "{failure:?}");
        }
    }

    #[test]
    fn the_guard_leaves_other_finalizers_and_owners_as_they_were() {
        let parent = json!({"apiVersion": "v1", "kind": "Pod", "name": "parent", "uid": "2"});
        let plain: Meta = serde_json::from_value(
            json!({"uid": "1", "finalizers": ["example.com/theirs"], "ownerReferences": [parent]}),
        )
        .unwrap();
        let guarded = patched(&plain, true);
        assert!(is_guarded(&guarded) && !is_guarded(&plain));
        assert_eq!(patched(&guarded, false), plain);
    }

    #[test]
    fn children_stay_at_each_stage_of_an_orphaning_delete_and_after_no_other() {
        let guarded = patched(&Meta::default(), true);
        let with = |finalizer: &str| Meta {
            finalizers: vec![FINALIZER.into(), finalizer.into()],
            ..guarded.clone()
        };
        assert!(!keeps_its_children(&guarded));
        assert!(!keeps_its_children(&with("foregroundDeletion")));
        assert!(keeps_its_children(&with(ORPHAN_FINALIZER)));
        assert!(keeps_its_children(&Meta {
            owner_references: [].into(),
            ..guarded.clone()
        }));
    }
}
