//! The order in which RBAC objects can lose their finalizer.
//!
//! Each role grants the right to patch itself and its binding, so whichever of the two went first
//! would strand the other. The role therefore owns the binding, and is deleted in the foreground.
//! The garbage collector then keeps the role until the controller's last write has let the binding
//! go. The ServiceAccount is kept in the same way.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::meta::{Kind, Meta};

pub(super) const FINALIZER: &str = "quintet.dev/release";

/// A ServiceAccount, role, binding or Lease that has the finalizer, or should have it.
pub(super) struct RbacObject {
    pub kind: Kind,
    pub meta: Meta,
}

/// Objects whose finalizers can be removed only while all of them exist.
#[derive(Default)]
pub(super) struct RbacGroup {
    /// The role, and in the last group the ServiceAccount too.
    pub owners: Vec<RbacObject>,
    pub binding: Option<RbacObject>,
    /// The objects of a component, such as the resolver, which only this group's role may write.
    pub dependents: Vec<RbacObject>,
}

/// One write to an [`RbacObject`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Write {
    RemoveFinalizer,
    DeleteInForeground,
}

impl RbacObject {
    fn as_owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.kind.api_version.into(),
            kind: self.kind.name.into(),
            name: self.meta.name.clone(),
            uid: self.meta.uid.clone(),
            block_owner_deletion: Some(true),
            controller: None,
        }
    }
}

impl RbacGroup {
    fn members(&self) -> impl Iterator<Item = &RbacObject> {
        self.owners.iter().chain(&self.binding)
    }

    /// When the first of the group's objects was deleted.
    pub fn deleted_at(&self) -> Option<Timestamp> {
        self.members()
            .chain(&self.dependents)
            .filter_map(|object| object.meta.deletion_timestamp)
            .min()
    }

    /// The owner references of `member` that the controller did not add.
    pub fn foreign_references(&self, member: &Meta) -> Vec<OwnerReference> {
        let is_in_group = |reference: &OwnerReference| {
            self.owners
                .iter()
                .any(|owner| owner.meta.uid == reference.uid)
        };
        member
            .owner_references
            .iter()
            .filter(|reference| !is_in_group(reference))
            .cloned()
            .collect()
    }

    /// The owner references that `binding` must have while it has the finalizer.
    pub fn wanted_references(&self, binding: &Meta) -> Vec<OwnerReference> {
        let mut references = self.foreign_references(binding);
        references.extend(self.owners.iter().map(RbacObject::as_owner));
        references
    }

    /// The writes that remove the finalizers, in an order in which each write is still allowed.
    pub fn last_writes(&self) -> Vec<(Write, &RbacObject)> {
        let mut finalized: Vec<&RbacObject> = self
            .members()
            .filter(|object| object.meta.has_finalizer(FINALIZER))
            .collect();
        let mut writes = Vec::new();
        if self
            .members()
            .filter(|object| object.meta.is_deleting())
            .count()
            > 1
        {
            // The binding is deleted too. Otherwise the garbage collector would keep the binding for
            // an owner that stays, and free the other owners.
            let binding = self
                .binding
                .iter()
                .filter(|binding| !binding.meta.is_deleting());
            let owners = self.owners.iter().filter(|owner| owner.meta.is_deleting());
            writes.extend(
                binding
                    .chain(owners)
                    .map(|object| (Write::DeleteInForeground, object)),
            );
        } else {
            finalized.sort_by_key(|object| object.meta.is_deleting());
        }
        writes.extend(
            finalized
                .into_iter()
                .map(|object| (Write::RemoveFinalizer, object)),
        );
        writes
    }
}

#[cfg(test)]
mod tests {
    use super::{Write::*, *};
    use crate::meta::kinds;

    fn last_writes(deleted: &[&str]) -> Vec<(Write, &'static str)> {
        let object = |kind: Kind| {
            let deletion_timestamp = deleted
                .contains(&kind.name)
                .then_some(Timestamp::UNIX_EPOCH);
            RbacObject {
                kind,
                meta: Meta {
                    deletion_timestamp,
                    finalizers: vec![FINALIZER.into()],
                    ..Meta::default()
                },
            }
        };
        let owners = vec![object(kinds::ROLE), object(kinds::SERVICE_ACCOUNT)];
        let group = RbacGroup {
            owners,
            binding: Some(object(kinds::ROLE_BINDING)),
            dependents: Vec::new(),
        };
        group
            .last_writes()
            .into_iter()
            .map(|(write, object)| (write, object.kind.name))
            .collect()
    }

    #[test]
    fn the_one_object_that_is_deleted_goes_last() {
        assert_eq!(
            last_writes(&["Role"]),
            ["ServiceAccount", "RoleBinding", "Role"].map(|kind| (RemoveFinalizer, kind))
        );
    }

    #[test]
    fn of_several_the_binding_goes_last_and_the_others_wait_for_it() {
        let removals =
            ["Role", "ServiceAccount", "RoleBinding"].map(|kind| (RemoveFinalizer, kind));
        let deletions =
            ["RoleBinding", "Role", "ServiceAccount"].map(|kind| (DeleteInForeground, kind));
        assert_eq!(
            last_writes(&["Role", "ServiceAccount"]),
            [deletions, removals].concat()
        );
        assert_eq!(
            last_writes(&["Role", "ServiceAccount", "RoleBinding"]),
            [&deletions[1..], &removals].concat()
        );
    }
}
