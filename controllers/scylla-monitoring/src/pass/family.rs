//! The objects of one kind that belong to stacks, whoever made them, and how they become ours.

use std::{collections::HashMap, sync::Arc, time::Duration};

use quintet::{
    app::App,
    cache::{Cache, Projection, SyncState},
    children::{Children, Ownership},
    client::Cluster,
    meta::{Key, Kind, Meta, MetaWithManagedFields, Owner, json::on_version, kinds},
    outcome::{Error, Result},
    queue::Queue,
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    NAME,
    api::{NETWORK_POLICY, PROMETHEUS, PROMETHEUS_RULE, SERVICE_MONITOR},
    plan::NAME_LABEL,
};

/// scylla-operator puts it on all that it writes.
const THEIR_MARK: &str = "scylla-operator.scylladb.com/managed-hash";
/// Dashboards and rules are large.
const PAGE_SIZE: u32 = 20;

pub struct Family {
    pub children: Children,
    /// Everything with a stack's label.
    labelled: Cache<Labelled>,
    pub reasons: Reasons,
}

/// Of the Events for each deed: that it was done, and that it failed.
pub struct Reasons {
    pub create: [&'static str; 2],
    pub update: [&'static str; 2],
    pub delete: [&'static str; 2],
}

macro_rules! with_reasons {
    ($($kind:expr => $name:literal),* $(,)?) => {
        [$(($kind, Reasons {
            create: [concat!($name, "Created"), concat!("Create", $name, "Failed")],
            update: [concat!($name, "Updated"), concat!("Update", $name, "Failed")],
            delete: [concat!($name, "Deleted"), concat!("Delete", $name, "Failed")],
        })),*]
    };
}

pub fn watch_all(app: &mut App, queue: &Queue) -> HashMap<Kind, Family> {
    let all = with_reasons! {
        kinds::SERVICE_ACCOUNT => "ServiceAccount",
        kinds::ROLE => "Role",
        kinds::ROLE_BINDING => "RoleBinding",
        NETWORK_POLICY => "NetworkPolicy",
        kinds::SERVICE => "Service",
        kinds::INGRESS => "Ingress",
        kinds::DEPLOYMENT => "Deployment",
        kinds::DISRUPTION_BUDGET => "PodDisruptionBudget",
        kinds::CONFIG_MAP => "ConfigMap",
        kinds::SECRET => "Secret",
        PROMETHEUS => "Prometheus",
        SERVICE_MONITOR => "ServiceMonitor",
        PROMETHEUS_RULE => "PrometheusRule",
    };
    let families = all.into_iter().map(|(kind, reasons)| {
        let children = app.optional_children(
            app.watch(kind).in_pages_of(PAGE_SIZE),
            Ownership::by_owner_reference(NAME),
            queue,
        );
        let labelled =
            app.optional_cache::<Labelled>(app.watch(kind).labelled(NAME_LABEL).metadata_only());
        labelled.enqueue(queue, |change| {
            change.sides().map(Labelled::stack).collect()
        });
        let family = Family {
            children,
            labelled,
            reasons,
        };
        if !family.is_optional() {
            app.add_required(family.children.cache());
            app.add_required(&family.labelled);
        }
        (kind, family)
    });
    families.collect()
}

#[derive(PartialEq, Deserialize)]
#[serde(from = "Source")]
pub struct Labelled {
    pub meta: Meta,
    /// The field manager of scylla-operator's mark. After a restore, that is the backup tool.
    predecessor: Option<String>,
}

#[derive(Deserialize)]
struct Source {
    metadata: MetaWithManagedFields,
}

impl From<Source> for Labelled {
    fn from(
        Source {
            metadata:
                MetaWithManagedFields {
                    managed_fields,
                    meta,
                },
        }: Source,
    ) -> Self {
        Self {
            predecessor: managed_fields
                .manager_of(&["metadata", "annotations", THEIR_MARK])
                .map(Into::into),
            meta,
        }
    }
}

impl Projection for Labelled {
    fn index(&self, _: &Key) -> Vec<String> {
        vec![self.stack().to_string()]
    }
}

impl Labelled {
    fn stack(&self) -> Key {
        Key::new(
            &self.meta.namespace,
            self.meta.label(NAME_LABEL).unwrap_or_default(),
        )
    }

    pub fn was_last_written_by_scylla_operator(&self) -> bool {
        self.meta.annotation(THEIR_MARK).is_some()
    }

    fn is_controlled_by(&self, owner: &Owner) -> bool {
        self.meta
            .controller()
            .is_some_and(|controller| controller.uid == owner.uid)
    }

    pub fn is_to_be_claimed_by(&self, owner: &Owner) -> bool {
        let is_inherited =
            self.is_controlled_by(owner) && self.was_last_written_by_scylla_operator();
        !self.meta.is_deleting() && (self.meta.controller().is_none() || is_inherited)
    }
}

impl Family {
    /// Without Prometheus Operator, the Grafana side still works and the status says what is missing.
    pub fn is_optional(&self) -> bool {
        self.children.kind().group() == PROMETHEUS.group()
    }

    /// RBAC lets nobody touch a binding to a role that they may not bind, and no binding can change its role.
    pub fn is_replaced_when_claimed(&self) -> bool {
        self.children.kind() == kinds::ROLE_BINDING
    }

    pub fn labelled_for(&self, stack: &Key) -> Result<Vec<Arc<Labelled>>> {
        Ok(self
            .labelled
            .find(&stack.to_string())?
            .into_iter()
            .map(|(_, object)| object)
            .collect())
    }

    /// Adopts an orphan, and makes scylla-operator's fields ours, so that an apply drops the stale ones.
    pub async fn claim(&self, cluster: &Cluster, owner: &Owner, object: &Labelled) -> Result<Meta> {
        let mut meta = object.meta.clone();
        if let Some(predecessor) = &object.predecessor {
            meta = self
                .children
                .take_over_fields(&meta.key(), predecessor)
                .await?
                .unwrap_or(meta);
        }
        let mut metadata = json!({"annotations": {THEIR_MARK: null}});
        // One that has only just been orphaned waits for a pass that is prepared for it.
        if object.meta.controller().is_none() && meta.controller().is_none() {
            let others = meta
                .owner_references
                .iter()
                .filter(|other| other.uid != owner.uid)
                .map(|other| json!(other));
            metadata["ownerReferences"] = others.chain([json!(owner.as_controller())]).collect();
        }
        let patch = on_version(&meta.resource_version, json!({"metadata": metadata}));
        cluster
            .merge(self.children.kind(), &meta.key(), &patch)
            .await
    }

    /// What has the label of `stack`. The server is asked, as the cache may not show the last adoption.
    pub async fn list_labelled(&self, cluster: &Cluster, stack: &Key) -> Result<Vec<Labelled>> {
        if matches!(self.labelled.sync_state(), SyncState::Absent) {
            return Ok(Vec::new());
        }
        cluster
            .list(
                self.children.kind(),
                &stack.namespace,
                &format!("{NAME_LABEL}={}", stack.name),
            )
            .await
    }

    /// Unties what we have tied to `owner`.
    pub async fn orphan(&self, cluster: &Cluster, owner: &Owner) -> Result<()> {
        let kind = self.children.kind();
        for object in self.list_labelled(cluster, &owner.key).await? {
            if object.is_controlled_by(owner) && !object.was_last_written_by_scylla_operator() {
                let others: Vec<_> = object
                    .meta
                    .owner_references
                    .iter()
                    .filter(|it| it.uid != owner.uid)
                    .collect();
                let patch = json!({"metadata": {"ownerReferences": others}});
                cluster
                    .merge(
                        kind,
                        &object.meta.key(),
                        &on_version(&object.meta.resource_version, patch),
                    )
                    .await?;
            }
        }
        Ok(())
    }

    pub async fn catch_up(&self, written: &Meta) -> Result<()> {
        self.labelled.catch_up(written).await;
        if self.children.cache().get(&written.key())?.is_some() {
            self.children.cache().catch_up(written).await;
        }
        Ok(())
    }

    /// Waits briefly for the caches to show a delete, so that nothing is done twice.
    pub async fn until_gone(&self, child: &Meta) -> Result<()> {
        let is_it = |meta: &Meta| meta.uid == child.uid && !meta.is_deleting();
        for _ in 0..100 {
            let ours = self.children.cache().get(&child.key())?;
            let labelled = self.labelled.get(&child.key())?;
            if !ours.is_some_and(|it| is_it(&it.meta))
                && !labelled.is_some_and(|it| is_it(&it.meta))
            {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Err(Error::requeue(
            "CacheBehind",
            format!("the cache still shows {}", child.key()),
        ))
    }
}
