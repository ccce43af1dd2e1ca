//! Apply and prune: keeps the objects that we write as a plan wants them.

mod admitted;
mod child;
mod ownership;
mod repairs;

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

pub use admitted::Scaler;
pub use child::Child;
pub use ownership::Ownership;
use repairs::Repairs;

use crate::{
    cache::{Cache, SyncState, Watch},
    meta::{Key, Kind, ManagedFields, Meta, Owner},
    outcome::{Error, Result},
    queue::Queue,
};

/// No stored object has this resource version. As a precondition, it lets an apply create an
/// object but never change one.
const ONLY_IF_ABSENT: &str = "1";

/// Our objects of one kind. Nothing is written for an owner that is paused.
#[derive(Clone)]
pub struct Children {
    cache: Cache<Child>,
    manager: Ownership,
    repairs: Arc<Mutex<Repairs>>,
}

impl Children {
    pub fn start(watch: Watch, manager: Ownership) -> Self {
        Self {
            cache: Cache::start(watch.labelled(manager.selector())),
            manager,
            repairs: Arc::default(),
        }
    }

    pub fn kind(&self) -> Kind {
        self.cache.kind()
    }

    pub fn cache(&self) -> &Cache<Child> {
        &self.cache
    }

    /// Adds a child's owner to `queue` when the child changes or goes.
    pub fn enqueue_owners(&self, queue: &Queue) {
        self.cache.enqueue(queue, |change| {
            change.sides().filter_map(Child::owner_key).collect()
        });
    }

    /// The cached children of `owner`.
    pub fn of(&self, owner: &Owner) -> Result<Vec<Arc<Child>>> {
        let children = self
            .cache
            .find(&owner.key.to_string())?
            .into_iter()
            .map(|(_, child)| child);
        Ok(children
            .filter(|child| self.manager.owns(owner, &child.meta))
            .collect())
    }

    /// Makes the object at `key` as `wanted`, which needs no type, name or namespace.
    /// Fails with [`Error::is_contested`] while another writer keeps undoing that.
    pub async fn apply(&self, owner: &Owner, key: Key, wanted: Value) -> Result<bool> {
        self.slot(owner, key, false).await?.apply(wanted).await
    }

    /// Whether the cache shows the child at `key` as `wanted`.
    pub fn is_applied(&self, owner: &Owner, key: &Key, wanted: &Value) -> Result<bool> {
        Ok(self.cache.get(key)?.is_some_and(|live| {
            live.matches(&self.manager.stamp(self.kind(), key, owner, wanted.clone()))
        }))
    }

    /// Marks the object at `key` as `owner`'s, if it is nobody's and `is_fit`. Says whether it did.
    pub async fn adopt(
        &self,
        owner: &Owner,
        key: &Key,
        is_fit: impl Fn(&Meta) -> bool,
    ) -> Result<bool> {
        let found = self
            .read(key)
            .await?
            .filter(|child| is_fit(&child.meta) && !owner.paused);
        let Some(patch) = found.and_then(|child| self.manager.adoption(owner, &child.meta)) else {
            return Ok(false);
        };
        self.cache
            .catch_up(
                &self
                    .cache
                    .watch()
                    .cluster
                    .merge(self.kind(), key, &patch)
                    .await?,
            )
            .await;
        tracing::info!("adopted {} {key}", self.kind().name);
        Ok(true)
    }

    /// Looks at the object at `key` first, for a child that is built from what it holds now.
    /// The cache's silence is not believed: the child may only have lost its label.
    pub async fn inspect<'a>(&'a self, owner: &'a Owner, key: Key) -> Result<Slot<'a>> {
        self.slot(owner, key, true).await
    }

    /// Deletes the children of `owner` that are not named in `keep`.
    pub async fn prune(&self, owner: &Owner, keep: &[&str]) -> Result<()> {
        self.retain(owner, |child| keep.contains(&child.name.as_str()))
            .await
    }

    /// Deletes the children of `owner` that are not wanted.
    pub async fn retain(&self, owner: &Owner, is_wanted: impl Fn(&Meta) -> bool) -> Result<()> {
        for child in self.of(owner)? {
            if !is_wanted(&child.meta) {
                self.delete(owner, &child).await?;
            }
        }
        Ok(())
    }

    /// Deletes the child at `key` even if the cache has not seen it. Leaves others' objects alone.
    pub async fn remove(&self, owner: &Owner, key: &Key) -> Result<()> {
        match self.read(key).await? {
            Some(child) if self.manager.owns(owner, &child.meta) => {
                self.delete(owner, &child).await
            }
            _ => Ok(()),
        }
    }

    async fn delete(&self, owner: &Owner, child: &Child) -> Result<()> {
        if owner.paused || child.meta.is_deleting() {
            return Ok(());
        }
        self.repairs.lock().forget(&child.meta.key());
        self.cache
            .watch()
            .cluster
            .delete_unchanged(self.kind(), &child.meta)
            .await
    }

    /// Deletes `object`, whatever its version and whether or not it has our marks. To make it again is no repair.
    pub async fn discard(&self, object: &Meta) -> Result<()> {
        self.repairs.lock().forget(&object.key());
        self.cache
            .watch()
            .cluster
            .delete(self.kind(), &object.key(), &object.uid)
            .await
    }

    /// Removes with a merge `patch` what others have added to `child`, and an apply would keep.
    pub async fn repair(&self, child: &Child, patch: Value) -> Result<()> {
        let key = child.meta.key();
        let hash = child
            .meta
            .annotation(Child::APPLIED_HASH)
            .unwrap_or_default();
        if self.repairs.lock().is_paused(&key, hash, Instant::now()) {
            return Err(self.contested(&key, &child.writers_against(&patch)));
        }
        let restored = self.restore(&child.meta, patch).await?;
        self.repairs.lock().record(&key, hash, Instant::now());
        self.cache.catch_up(&restored).await;
        Ok(())
    }

    fn contested(&self, key: &Key, writers: &[String]) -> Error {
        let kind = self.kind().name;
        let deed = match writers {
            [] => format!("something keeps deleting {kind} {key}, or fields of it"),
            writers => format!(
                "the field manager {} keeps changing {kind} {key}",
                writers.join(" or ")
            ),
        };
        Error::contested(format!(
            "{deed}; stop it. Until then we repair that object only now and then"
        ))
    }

    /// Undoes drift with a merge patch, where an apply cannot.
    ///
    /// The patch makes us the author of its fields a second time, which would keep a later apply
    /// from ever dropping them. So that record is removed again.
    async fn restore(&self, child: &Meta, mut patch: Value) -> Result<Meta> {
        let cluster = &self.cache.watch().cluster;
        let kind = self.kind();
        let key = child.key();
        patch["metadata"] = json!({"resourceVersion": child.resource_version});
        cluster.merge(kind, &key, &patch).await?;
        let mut metadata =
            cluster.get::<Value>(kind, &key).await?.unwrap_or_default()["metadata"].take();
        if let Some(entries) = metadata["managedFields"].as_array_mut() {
            entries.retain(|entry| {
                entry["manager"] != cluster.field_manager || entry["operation"] == "Apply"
            });
        }
        let metadata = json!({"resourceVersion": metadata["resourceVersion"], "managedFields": metadata["managedFields"]});
        cluster
            .merge(kind, &key, &json!({"metadata": metadata}))
            .await
    }

    async fn read(&self, key: &Key) -> Result<Option<Arc<Child>>> {
        self.cache.watch().cluster.get(self.kind(), key).await
    }

    /// Makes the fields that the replaced tool wrote ours, so that an apply drops the stale ones.
    /// Returns the new metadata, if there were any such fields.
    pub async fn take_over_fields(&self, key: &Key, predecessor: &str) -> Result<Option<Meta>> {
        let cluster = &self.cache.watch().cluster;
        let Some(live) = cluster.get::<Value>(self.kind(), key).await? else {
            return Ok(None);
        };
        let authors =
            ManagedFields::deserialize(&live["metadata"]["managedFields"]).unwrap_or_default();
        let Some(entries) = authors.handed_over(predecessor, cluster.field_manager) else {
            return Ok(None);
        };
        let metadata = json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries});
        cluster
            .merge(self.kind(), key, &json!({"metadata": metadata}))
            .await
            .map(Some)
    }

    /// Leaves `child` as it is, but no longer ours.
    pub async fn orphan(&self, child: &Meta) -> Result<()> {
        self.cache
            .watch()
            .cluster
            .merge(self.kind(), &child.key(), &Ownership::release(child))
            .await
            .map(drop)
    }

    async fn slot<'a>(&'a self, owner: &'a Owner, key: Key, confirm: bool) -> Result<Slot<'a>> {
        if let sync_state @ SyncState::Absent = self.cache.sync_state() {
            return Err(Error::wait(
                "MissingCRD",
                sync_state.problem(self.kind()).unwrap_or_default(),
            ));
        }
        let mut live = match self.cache.get(&key)? {
            None if confirm => self.read(&key).await?,
            cached => cached,
        };
        if live
            .as_ref()
            .is_some_and(|child| !self.manager.owns(owner, &child.meta))
        {
            let message = format!(
                "{} {key} exists and is not ours; rename or delete it",
                self.kind().name
            );
            return Err(Error::wait("NameTaken", message));
        }
        if let Some(predecessor) = self.manager.predecessor.filter(|_| !owner.paused)
            && live
                .as_ref()
                .is_some_and(|child| !child.was_applied_by_us())
        {
            self.take_over_fields(&key, predecessor).await?;
            live = self
                .read(&key)
                .await?
                .filter(|child| self.manager.owns(owner, &child.meta));
        }
        Ok(Slot {
            children: self,
            owner,
            key,
            live,
            confirmed: confirm,
        })
    }
}

/// A child's place, as it was when we looked.
pub struct Slot<'a> {
    children: &'a Children,
    owner: &'a Owner,
    key: Key,
    live: Option<Arc<Child>>,
    /// What is applied was derived from `live`, and must not land on anything else.
    confirmed: bool,
}

impl Slot<'_> {
    pub fn live(&self) -> Option<&Child> {
        self.live.as_deref()
    }

    /// Writes `wanted` unless the child already matches. Says whether it wrote.
    pub async fn apply(self, wanted: Value) -> Result<bool> {
        let conflict = match self.write(wanted.clone()).await {
            Err(error) if error.code == Some(409) && !self.confirmed => error,
            result => return result,
        };
        let Some(cached) = self.live.clone() else {
            // Something is there that the cache does not show. A read tells whose it is.
            return self
                .children
                .inspect(self.owner, self.key)
                .await?
                .write(wanted)
                .await;
        };
        // A busy status must not keep us out. A newer wish, perhaps a newer leader's, must.
        let live = self
            .children
            .read(&self.key)
            .await?
            .filter(|live| live.is_as_applied_in(&cached));
        Self {
            live: Some(live.ok_or(conflict)?),
            ..self
        }
        .write(wanted)
        .await
    }

    async fn write(&self, wanted: Value) -> Result<bool> {
        let Children {
            cache,
            manager,
            repairs,
        } = self.children;
        let mut object = manager.stamp(cache.kind(), &self.key, self.owner, wanted);
        if self.owner.paused || self.live().is_some_and(|live| live.matches(&object)) {
            return Ok(false);
        }
        let hash = child::hash_of(&object).to_owned();
        if repairs.lock().is_paused(&self.key, &hash, Instant::now()) {
            let writers = match self.live() {
                Some(live) => live.writers_against(&live.expected(&object)?),
                None => Vec::new(),
            };
            return Err(self.children.contested(&self.key, &writers));
        }
        let restored = match self
            .live()
            .and_then(|live| Some((live, live.restoration(&object)?)))
        {
            Some((live, patch)) => Some(self.children.restore(&live.meta, patch).await?),
            None => None,
        };
        // Counted now, as a quick rival gets in before the apply.
        if restored.is_some() {
            repairs.lock().record(&self.key, &hash, Instant::now());
        }
        match self.live() {
            // Without the version, an apply that was long in flight would undo a later one.
            Some(live) => {
                object["metadata"]["uid"] = live.meta.uid.as_str().into();
                object["metadata"]["resourceVersion"] = restored
                    .as_ref()
                    .unwrap_or(&live.meta)
                    .resource_version
                    .as_str()
                    .into();
            }
            None => object["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into(),
        }
        let written = cache
            .watch()
            .cluster
            .apply(cache.kind(), &self.key, &object)
            .await?;
        cache.catch_up(&written).await;
        let changed = self
            .live()
            .is_none_or(|live| live.meta.resource_version != written.resource_version);
        if changed && restored.is_none() {
            repairs.lock().record(&self.key, &hash, Instant::now());
        }
        if changed {
            tracing::info!("applied {} {}", cache.kind().name, self.key);
        }
        Ok(changed)
    }
}
