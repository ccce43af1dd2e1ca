//! The labels, annotations and owner reference that say whose a child is. Together they are its
//! marks.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use crate::meta::{Key, Kind, Meta, Owner, json, sha256};

const MANAGED_BY: &str = "quintet.dev/managed-by";
const INSTANCE: &str = "quintet.dev/instance";
pub(super) const OWNER: &str = "quintet.dev/owner";
pub(super) const ADOPTED: &str = "quintet.dev/adopted";
pub(super) const APPLIED_HASH: &str = "quintet.dev/applied-hash";
pub(super) const SOURCE_CLUSTER: &str = "quintet.dev/source-cluster";

/// How a controller marks a set of children, and recognises them again.
#[derive(Clone, Debug)]
pub struct Ownership {
    name: &'static str,
    /// The installation's name, for children that cannot have an owner reference.
    instance: Option<String>,
    /// The identity of the owners' cluster, for children in another cluster.
    source_cluster: Option<String>,
    /// The field manager of the replaced tool.
    pub(super) predecessor: Option<&'static str>,
}

impl Ownership {
    /// For children in their owner's namespace. They get an owner reference, and go with the owner.
    pub fn by_owner_reference(name: &'static str) -> Self {
        Self {
            name,
            instance: None,
            source_cluster: None,
            predecessor: None,
        }
    }

    /// For children in another namespace or cluster, which the controller must delete itself.
    /// `instance` tells apart the installations that share that place.
    pub fn by_instance_label(name: &'static str, instance: impl Into<String>) -> Self {
        Self {
            instance: Some(instance.into()),
            ..Self::by_owner_reference(name)
        }
    }

    /// Leaves alone the children that were written from another cluster, even under the same names.
    pub fn in_source_cluster(self, identity: impl Into<String>) -> Self {
        Self {
            source_cluster: Some(identity.into()),
            ..self
        }
    }

    /// Whether `child` was written from a cluster other than the owners'.
    pub fn is_from_another_cluster(&self, child: &Meta) -> bool {
        child
            .annotation(SOURCE_CLUSTER)
            .is_some_and(|source| Some(source) != self.source_cluster.as_deref())
    }

    /// Takes over the children that the field manager `predecessor` made for the same owner. Their
    /// first apply removes the fields that only `predecessor` wanted.
    pub fn taking_over_from(self, predecessor: &'static str) -> Self {
        Self {
            predecessor: Some(predecessor),
            ..self
        }
    }

    /// The label selector of these children.
    pub fn selector(&self) -> String {
        match &self.instance {
            Some(instance) => format!("{MANAGED_BY}={},{INSTANCE}={instance}", self.name),
            None => format!("{MANAGED_BY}={}", self.name),
        }
    }

    /// The label selector of the objects that are no controller's children.
    pub fn unmarked() -> String {
        format!("!{MANAGED_BY}")
    }

    /// Whether this controller, in any installation, has marked `object` as a child.
    pub fn has_marked(&self, object: &Meta) -> bool {
        object.label(MANAGED_BY) == Some(self.name)
    }

    /// The owner that the marks of `child` name.
    pub fn owner_of(child: &Meta) -> Option<Key> {
        child.annotation(OWNER).map(Key::from)
    }

    /// Whether `child` belongs to `owner`. An owner that was deleted and created again under the same
    /// name keeps its children.
    pub(super) fn owns(&self, owner: &Owner, child: &Meta) -> bool {
        let is_marked = child.annotation(OWNER) == Some(&owner.key.to_string())
            && child.label(MANAGED_BY).is_none_or(|name| name == self.name)
            && child
                .label(INSTANCE)
                .is_none_or(|instance| Some(instance) == self.instance.as_deref())
            && !self.is_from_another_cluster(child);
        match child.controller() {
            Some(controller) if controller.uid == owner.uid => true,
            Some(controller) => {
                is_marked && is_of_kind(controller, owner.kind) && controller.name == owner.key.name
            }
            None => is_marked,
        }
    }

    /// Whether `object` has neither a controller reference nor an owner annotation.
    pub(super) fn is_unowned(object: &Meta) -> bool {
        object.controller().is_none() && object.annotation(OWNER).is_none()
    }

    /// The merge patch that marks an object as a child of `owner`, and changes nothing else.
    pub(super) fn adoption_patch(&self, owner: &Owner) -> Value {
        json!({"metadata": {
            "labels": {MANAGED_BY: self.name, INSTANCE: self.instance},
            "annotations": {OWNER: owner.key, ADOPTED: "true", SOURCE_CLUSTER: self.source_cluster},
        }})
    }

    /// The merge patch that takes the marks off `child`.
    pub(super) fn orphan_patch(child: &Meta) -> Value {
        let mut other_owners = child.owner_references.to_vec();
        other_owners.retain(|owner| owner.controller != Some(true));
        json!({"metadata": {
            "ownerReferences": other_owners,
            "labels": {MANAGED_BY: null, INSTANCE: null},
            "annotations": {OWNER: null, APPLIED_HASH: null, SOURCE_CLUSTER: null},
        }})
    }

    /// Adds to the object that a plan wants its type, its name, the marks and the applied hash.
    pub fn stamp(&self, kind: Kind, key: &Key, owner: &Owner, mut wanted: Value) -> Value {
        wanted["apiVersion"] = kind.api_version.into();
        wanted["kind"] = kind.name.into();
        let metadata = &mut wanted["metadata"];
        metadata["name"] = json!(key.name);
        metadata["namespace"] = json!(key.namespace);
        metadata["labels"][MANAGED_BY] = self.name.into();
        metadata["labels"][INSTANCE] = json!(self.instance);
        metadata["annotations"][OWNER] = json!(owner.key);
        metadata["annotations"][SOURCE_CLUSTER] = json!(self.source_cluster);
        if self.instance.is_none() {
            metadata["ownerReferences"] = json!([owner.as_controller()]);
        }
        json::drop_nulls(&mut wanted);
        wanted["metadata"]["annotations"][APPLIED_HASH] = sha256(wanted.to_string())[..32].into();
        wanted
    }
}

/// Whether `reference` names `kind`. It compares the group too, since two groups may have a kind of
/// the same name.
fn is_of_kind(reference: &OwnerReference, kind: Kind) -> bool {
    reference.kind == kind.name
        && reference
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
            == kind.group()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        children::Child,
        meta::kinds::{CONFIG_MAP, SERVICE},
    };

    fn owner(key: &str, uid: &str) -> Owner {
        Owner {
            kind: SERVICE,
            key: key.into(),
            uid: uid.into(),
            paused: false,
        }
    }

    fn stamped(ownership: &Ownership, data: Value) -> Value {
        ownership.stamp(
            CONFIG_MAP,
            &"ns/child".into(),
            &owner("ns/web", "1"),
            Value::from_iter([("data", data)]),
        )
    }

    #[test]
    fn a_child_is_written_when_the_wanted_object_or_an_applied_field_changed() {
        let ownership = Ownership::by_owner_reference("test");
        let wanted = stamped(&ownership, json!({"a": "1", "b": "2"}));
        let live = |edit: fn(&mut Value)| {
            let mut object = wanted.clone();
            edit(&mut object);
            Child::try_from(object).unwrap()
        };
        assert!(live(|_| {}).matches(&wanted));
        assert!(
            live(|object| object["metadata"]["labels"]["theirs"] = "x".into()).matches(&wanted)
        );
        assert!(!live(|object| object["data"]["a"] = "edited".into()).matches(&wanted));
        assert!(!live(|object| object["metadata"]["ownerReferences"] = json!([])).matches(&wanted));
        assert!(
            !live(|_| {}).matches(&stamped(&ownership, json!({"a": "1"}))),
            "a dropped field is a change"
        );
    }

    #[test]
    fn ownership_goes_by_name_and_instance() {
        let local = Ownership::by_owner_reference("test");
        let child = Child::try_from(stamped(&local, json!({}))).unwrap().meta;
        assert!(local.owns(&owner("ns/web", "1"), &child));
        assert!(local.owns(&owner("ns/web", "recreated"), &child));
        assert!(!local.owns(&owner("ns/other", "2"), &child));
        assert!(!local.owns(&owner("ns/web", "1"), &Meta::default()));
        let namesake = Owner {
            kind: Kind::new("example.com/v1", "Service", "services"),
            ..owner("ns/web", "2")
        };
        assert!(!local.owns(&namesake, &child));

        let east = Ownership::by_instance_label("test", "east");
        let copy = Child::try_from(stamped(&east, json!({}))).unwrap().meta;
        assert!(copy.owner_references.is_empty());
        assert!(east.owns(&owner("ns/web", "rebuilt"), &copy));
        assert!(!Ownership::by_instance_label("test", "west").owns(&owner("ns/web", "1"), &copy));

        let [here, there] =
            ["here", "there"].map(|identity| east.clone().in_source_cluster(identity));
        let from_here = Child::try_from(stamped(&here, json!({}))).unwrap().meta;
        assert!(
            here.owns(&owner("ns/web", "1"), &from_here) && here.owns(&owner("ns/web", "1"), &copy)
        );
        assert!(!there.owns(&owner("ns/web", "1"), &from_here));
    }
}
