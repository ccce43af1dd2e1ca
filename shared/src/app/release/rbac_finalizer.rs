//! The finalizer that keeps a controller's account, roles and Lease working while it releases.
//!
//! Each role grants the right to patch itself and its binding, so whichever of the two went first would strand the
//! other. The role therefore owns the binding and is deleted in the foreground: the garbage collector then keeps it
//! until our last write has let the binding go. The account is kept in the same way.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use crate::{
    client::Cluster,
    meta::{Key, Kind, Meta, MetaOnly, elapsed, kinds},
    outcome::Result,
};

const FINALIZER: &str = "quintet.dev/release";
/// On the account: its roles, each with a binding of the same name. The last has the rights to the account itself.
const ROLES: &str = "quintet.dev/roles";
/// On the account: a component, such as the resolver, whose own account and roles must last as long.
const COMPONENT: &str = "quintet.dev/component";
/// How long a deletion waits for that of our Deployment, or for its change, which some tools send afterwards.
const GRACE: Duration = Duration::from_secs(10);
const CONCURRENT_ROLES: usize = 8;

/// What a controller needs in order to release.
pub(crate) struct RbacFinalizer {
    cluster: Cluster,
    /// Names the account and the Lease.
    controller: Key,
    roles: Vec<Key>,
    component: Option<String>,
}

/// An object that carries the finalizer, or should.
struct Held {
    kind: Kind,
    meta: Meta,
}

/// Objects whose finalizers can be removed only while all of them exist.
#[derive(Default)]
struct Group {
    owners: Vec<Held>,
    binding: Option<Held>,
    /// The component's objects, which only this group's role lets us write.
    dependents: Vec<Held>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Write {
    RemoveFinalizer,
    DeleteInForeground,
}

impl RbacFinalizer {
    /// Those that the account named `controller` lists.
    pub async fn of(cluster: &Cluster, controller: &Key) -> Result<Self> {
        let account = cluster
            .get::<MetaOnly>(kinds::SERVICE_ACCOUNT, controller)
            .await?;
        let annotation = |name| {
            account
                .as_ref()
                .and_then(|account| account.metadata.annotation(name))
        };
        let roles = annotation(ROLES)
            .unwrap_or_default()
            .split_terminator(',')
            .map(Key::from)
            .collect();
        let component = annotation(COMPONENT).map(Into::into);
        Ok(Self {
            cluster: cluster.clone(),
            controller: controller.clone(),
            roles,
            component,
        })
    }

    /// Adds the finalizer, and lets go of what someone has deleted, unless it `is_needed` for a release.
    /// Says whether no deletion is left waiting.
    pub async fn review(&self, is_needed: bool) -> Result<bool> {
        let mut is_settled = true;
        for group in self.groups().await? {
            match group.deleted_at() {
                None => self.hold(&group).await?,
                Some(deleted) if is_needed || elapsed(deleted, Timestamp::now()) < GRACE => {
                    is_settled = false
                }
                Some(_) => self.let_go(&group).await?,
            }
        }
        Ok(is_settled)
    }

    /// Removes the finalizer from everything. What has been deleted then goes, and our rights with it.
    pub async fn hand_back(&self) -> Result<()> {
        let mut groups = self.groups().await?;
        let last = groups.pop().unwrap_or_default();
        let writes: Vec<_> = groups.iter().map(|group| self.let_go(group)).collect();
        let results: Vec<_> = stream::iter(writes)
            .buffer_unordered(CONCURRENT_ROLES)
            .collect()
            .await;
        results.into_iter().collect::<Result<()>>()?;
        self.let_go(&last).await
    }

    /// Whether the account still lists the same roles, and nothing of them is being deleted.
    pub async fn are_unchanged(&self) -> Result<bool> {
        Ok(
            Self::of(&self.cluster, &self.controller).await?.roles == self.roles
                && self
                    .groups()
                    .await?
                    .iter()
                    .all(|group| group.deleted_at().is_none()),
        )
    }

    /// Whether some leader has yet to hand them back.
    pub async fn are_held(&self) -> bool {
        let account = self.read(kinds::SERVICE_ACCOUNT, &self.controller).await;
        account.is_ok_and(|account| {
            account.is_some_and(|account| account.meta.has_finalizer(FINALIZER))
        })
    }

    /// The Lease comes first, and the account last.
    async fn groups(&self) -> Result<Vec<Group>> {
        let lease = self.read(kinds::LEASE, &self.controller).await?;
        let mut groups = vec![Group {
            owners: Vec::from_iter(lease),
            ..Group::default()
        }];
        let reads: Vec<_> = self.roles.iter().map(|role| self.group_of(role)).collect();
        for group in stream::iter(reads)
            .buffered(CONCURRENT_ROLES)
            .collect::<Vec<_>>()
            .await
        {
            groups.push(group?);
        }
        Ok(groups)
    }

    async fn group_of(&self, role: &Key) -> Result<Group> {
        let (role_kind, binding_kind) = match role.namespace.as_str() {
            "" => (kinds::CLUSTER_ROLE, kinds::CLUSTER_ROLE_BINDING),
            _ => (kinds::ROLE, kinds::ROLE_BINDING),
        };
        let mut owners = Vec::from_iter(self.read(role_kind, role).await?);
        let is_last = self.roles.last() == Some(role);
        if is_last {
            owners.extend(self.read(kinds::SERVICE_ACCOUNT, &self.controller).await?);
        }
        // The component has one role in each managed namespace and one in ours, named like our own there.
        let stem = role
            .name
            .strip_suffix(if is_last { "-base" } else { "-managed" });
        let mut dependents = Vec::new();
        if let Some((stem, component)) = stem.zip(self.component.as_ref()) {
            for kind in [role_kind, binding_kind] {
                dependents.extend(
                    self.read(kind, &role.sibling(format!("{stem}-{component}")))
                        .await?,
                );
            }
            if is_last {
                let account = role.sibling(format!("{}-{component}", self.controller.name));
                dependents.extend(self.read(kinds::SERVICE_ACCOUNT, &account).await?);
            }
        }
        Ok(Group {
            owners,
            binding: self.read(binding_kind, role).await?,
            dependents,
        })
    }

    /// An object that we may no longer read has gone with the role that let us.
    async fn read(&self, kind: Kind, key: &Key) -> Result<Option<Held>> {
        match self.cluster.get::<MetaOnly>(kind, key).await {
            Err(error) if matches!(error.code, Some(401 | 403)) => Ok(None),
            found => Ok(found?.map(|found| Held {
                kind,
                meta: found.metadata,
            })),
        }
    }

    async fn hold(&self, group: &Group) -> Result<()> {
        for held in group.owners.iter().chain(&group.dependents) {
            self.cluster
                .set_finalizer(held.kind, &held.meta, FINALIZER, true)
                .await?;
        }
        let Some(Held { kind, meta }) = &group.binding else {
            return Ok(());
        };
        let references = [
            group.foreign_references(meta),
            group.owners.iter().map(Held::as_owner).collect(),
        ]
        .concat();
        if !meta.has_finalizer(FINALIZER) || *meta.owner_references != *references {
            let mut patch = meta.finalizer_patch(FINALIZER, true);
            patch["metadata"]["ownerReferences"] = json!(references);
            self.cluster.merge(*kind, &meta.key(), &patch).await?;
        }
        Ok(())
    }

    async fn let_go(&self, group: &Group) -> Result<()> {
        for Held { kind, meta } in &group.dependents {
            if let Some(Held { meta, .. }) = self.read(*kind, &meta.key()).await? {
                self.cluster
                    .set_finalizer(*kind, &meta, FINALIZER, false)
                    .await?;
            }
        }
        for (write, Held { kind, meta }) in group.last_writes() {
            if write == Write::DeleteInForeground {
                self.cluster.delete_in_foreground(*kind, meta).await?;
            } else if let Some(Held { meta, .. }) = self.read(*kind, &meta.key()).await? {
                let mut patch = meta.finalizer_patch(FINALIZER, false);
                patch["metadata"]["ownerReferences"] = json!(group.foreign_references(&meta));
                self.cluster.merge(*kind, &meta.key(), &patch).await?;
            }
        }
        Ok(())
    }
}

impl Held {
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

impl Group {
    fn members(&self) -> impl Iterator<Item = &Held> {
        self.owners.iter().chain(&self.binding)
    }

    fn deleted_at(&self) -> Option<Timestamp> {
        self.members()
            .chain(&self.dependents)
            .filter_map(|held| held.meta.deletion_timestamp)
            .min()
    }

    /// The owner references of `member` that are not our doing.
    fn foreign_references(&self, member: &Meta) -> Vec<OwnerReference> {
        let is_ours = |reference: &OwnerReference| {
            self.owners
                .iter()
                .any(|owner| owner.meta.uid == reference.uid)
        };
        member
            .owner_references
            .iter()
            .filter(|reference| !is_ours(reference))
            .cloned()
            .collect()
    }

    /// The writes that remove the finalizers, in an order in which each is still allowed.
    fn last_writes(&self) -> Vec<(Write, &Held)> {
        let mut held: Vec<&Held> = self
            .members()
            .filter(|held| held.meta.has_finalizer(FINALIZER))
            .collect();
        let mut writes = Vec::new();
        if self
            .members()
            .filter(|held| held.meta.is_deleting())
            .count()
            > 1
        {
            // The binding goes too, or the collector would keep it for an owner that stays and free the others.
            let binding = self
                .binding
                .iter()
                .filter(|binding| !binding.meta.is_deleting());
            let owners = self.owners.iter().filter(|owner| owner.meta.is_deleting());
            writes.extend(
                binding
                    .chain(owners)
                    .map(|held| (Write::DeleteInForeground, held)),
            );
        } else {
            held.sort_by_key(|held| held.meta.is_deleting());
        }
        writes.extend(held.into_iter().map(|held| (Write::RemoveFinalizer, held)));
        writes
    }
}

#[cfg(test)]
mod tests {
    use super::{Write::*, *};

    fn last_writes(deleted: &[&str]) -> Vec<(Write, &'static str)> {
        let held = |kind: Kind| {
            let deletion_timestamp = deleted
                .contains(&kind.name)
                .then_some(Timestamp::UNIX_EPOCH);
            Held {
                kind,
                meta: Meta {
                    deletion_timestamp,
                    finalizers: vec![FINALIZER.into()],
                    ..Meta::default()
                },
            }
        };
        let owners = vec![held(kinds::ROLE), held(kinds::SERVICE_ACCOUNT)];
        let group = Group {
            owners,
            binding: Some(held(kinds::ROLE_BINDING)),
            dependents: Vec::new(),
        };
        group
            .last_writes()
            .into_iter()
            .map(|(write, held)| (write, held.kind.name))
            .collect()
    }

    #[test]
    fn the_one_object_that_is_deleted_goes_last() {
        assert_eq!(
            last_writes(&["Role"]),
            ["ServiceAccount", "RoleBinding", "Role"].map(|it| (RemoveFinalizer, it))
        );
    }

    #[test]
    fn of_several_the_binding_goes_last_and_the_others_wait_for_it() {
        let removals = ["Role", "ServiceAccount", "RoleBinding"].map(|it| (RemoveFinalizer, it));
        let deletions =
            ["RoleBinding", "Role", "ServiceAccount"].map(|it| (DeleteInForeground, it));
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
