//! The finalizer that keeps a controller's ServiceAccount, roles and Lease until its release is over.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use serde_json::json;

use super::rbac_group::{FINALIZER, RbacGroup, RbacObject, Write};
use crate::{
    client::Cluster,
    meta::{Key, Kind, elapsed, kinds},
    outcome::Result,
};

/// The ServiceAccount's annotation that lists its roles, each with a binding of the same name. The
/// last role grants access to the ServiceAccount itself.
const ROLES: &str = "quintet.dev/roles";
/// The ServiceAccount's annotation that names a component, such as the resolver, whose own account
/// and roles must last as long.
const COMPONENT: &str = "quintet.dev/component";
/// How long a deleted object keeps the finalizer when no release is under way. Some tools delete or
/// change the controller's Deployment only afterwards.
const GRACE: Duration = Duration::from_secs(10);
const CONCURRENT_ROLES: usize = 8;

/// Adds the finalizer to the objects without which a controller cannot release, and removes it.
pub(super) struct RbacFinalizer {
    cluster: Cluster,
    /// Names the ServiceAccount and the Lease.
    controller: Key,
    roles: Vec<Key>,
    component: Option<String>,
}

impl RbacFinalizer {
    /// Reads which roles the ServiceAccount named `controller` lists.
    pub async fn read(cluster: &Cluster, controller: &Key) -> Result<Self> {
        let account = cluster.get_meta(kinds::SERVICE_ACCOUNT, controller).await?;
        let annotation = |name| {
            account
                .as_ref()
                .and_then(|account| account.annotation(name))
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

    /// Adds the finalizer, and removes it from what someone has deleted unless a release is under
    /// way. Returns whether no deletion is left waiting.
    pub async fn reconcile(&self, is_releasing: bool) -> Result<bool> {
        let mut is_settled = true;
        for group in self.groups().await? {
            match group.deleted_at() {
                None => self.add_to(&group).await?,
                Some(deleted) if is_releasing || elapsed(deleted, Timestamp::now()) < GRACE => {
                    is_settled = false;
                }
                Some(_) => self.remove_from(&group).await?,
            }
        }
        Ok(is_settled)
    }

    /// Removes the finalizer from everything. Deleted objects then go, and the controller's
    /// permissions with them.
    pub async fn remove(&self) -> Result<()> {
        let mut groups = self.groups().await?;
        let last = groups.pop().unwrap_or_default();
        let writes: Vec<_> = groups.iter().map(|group| self.remove_from(group)).collect();
        let results: Vec<_> = stream::iter(writes)
            .buffer_unordered(CONCURRENT_ROLES)
            .collect()
            .await;
        results.into_iter().collect::<Result<()>>()?;
        self.remove_from(&last).await
    }

    /// Whether the ServiceAccount still lists the same roles, and no object is being deleted.
    pub async fn is_unchanged(&self) -> Result<bool> {
        Ok(
            Self::read(&self.cluster, &self.controller).await?.roles == self.roles
                && self
                    .groups()
                    .await?
                    .iter()
                    .all(|group| group.deleted_at().is_none()),
        )
    }

    /// Whether the ServiceAccount still has the finalizer.
    pub async fn is_present(&self) -> bool {
        let account = self.get(kinds::SERVICE_ACCOUNT, &self.controller).await;
        account.is_ok_and(|account| {
            account.is_some_and(|account| account.meta.has_finalizer(FINALIZER))
        })
    }

    /// Reads all groups: the Lease's first, and the ServiceAccount's last.
    async fn groups(&self) -> Result<Vec<RbacGroup>> {
        let lease = self.get(kinds::LEASE, &self.controller).await?;
        let mut groups = vec![RbacGroup {
            owners: Vec::from_iter(lease),
            ..RbacGroup::default()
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

    async fn group_of(&self, role: &Key) -> Result<RbacGroup> {
        let (role_kind, binding_kind) = match role.namespace.as_str() {
            "" => (kinds::CLUSTER_ROLE, kinds::CLUSTER_ROLE_BINDING),
            _ => (kinds::ROLE, kinds::ROLE_BINDING),
        };
        let mut owners = Vec::from_iter(self.get(role_kind, role).await?);
        let is_last = self.roles.last() == Some(role);
        if is_last {
            owners.extend(self.get(kinds::SERVICE_ACCOUNT, &self.controller).await?);
        }
        // The component has a role beside each of the controller's `-managed` and `-base` roles.
        let stem = role
            .name
            .strip_suffix(if is_last { "-base" } else { "-managed" });
        let mut dependents = Vec::new();
        if let Some((stem, component)) = stem.zip(self.component.as_ref()) {
            for kind in [role_kind, binding_kind] {
                dependents.extend(
                    self.get(kind, &role.sibling(format!("{stem}-{component}")))
                        .await?,
                );
            }
            if is_last {
                let account = role.sibling(format!("{}-{component}", self.controller.name));
                dependents.extend(self.get(kinds::SERVICE_ACCOUNT, &account).await?);
            }
        }
        Ok(RbacGroup {
            owners,
            binding: self.get(binding_kind, role).await?,
            dependents,
        })
    }

    /// Reads one object. A refusal means that the object has gone, with the role that allowed the read.
    async fn get(&self, kind: Kind, key: &Key) -> Result<Option<RbacObject>> {
        match self.cluster.get_meta(kind, key).await {
            Err(error) if matches!(error.code, Some(401 | 403)) => Ok(None),
            found => Ok(found?.map(|meta| RbacObject { kind, meta })),
        }
    }

    async fn add_to(&self, group: &RbacGroup) -> Result<()> {
        for object in group.owners.iter().chain(&group.dependents) {
            self.cluster
                .set_finalizer(object.kind, &object.meta, FINALIZER, true)
                .await?;
        }
        let Some(RbacObject { kind, meta }) = &group.binding else {
            return Ok(());
        };
        let references = group.wanted_references(meta);
        if !meta.has_finalizer(FINALIZER) || *meta.owner_references != *references {
            let mut patch = meta.finalizer_patch(FINALIZER, true);
            patch["metadata"]["ownerReferences"] = json!(references);
            self.cluster.patch(*kind, &meta.version(), patch).await?;
        }
        Ok(())
    }

    async fn remove_from(&self, group: &RbacGroup) -> Result<()> {
        for RbacObject { kind, meta } in &group.dependents {
            if let Some(RbacObject { meta, .. }) = self.get(*kind, &meta.key()).await? {
                self.cluster
                    .set_finalizer(*kind, &meta, FINALIZER, false)
                    .await?;
            }
        }
        for (write, RbacObject { kind, meta }) in group.last_writes() {
            if write == Write::DeleteInForeground {
                self.cluster.delete_in_foreground(*kind, meta).await?;
            } else if let Some(RbacObject { meta, .. }) = self.get(*kind, &meta.key()).await? {
                let mut patch = meta.finalizer_patch(FINALIZER, false);
                patch["metadata"]["ownerReferences"] = json!(group.foreign_references(&meta));
                self.cluster.patch(*kind, &meta.version(), patch).await?;
            }
        }
        Ok(())
    }
}
