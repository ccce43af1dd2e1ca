//! Apply and prune: keeps the objects that a controller writes, its children, as a plan wants them.
//!
//! | File | Answers |
//! |---|---|
//! | `ownership` | Whose is a child? |
//! | `child` | Does a live child match the wanted one? |
//! | `packed` | How is a child kept in little memory? |
//! | `field_owners` | Was a difference made by admission, or by an edit? |
//! | `repairs` | Is another writer fighting over the child? |

mod child;
mod field_owners;
mod ownership;
mod packed;
mod repairs;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

pub use child::Child;
pub use field_owners::Scaler;
pub use ownership::Ownership;
use repairs::Repairs;

use crate::{
    cache::{Cache, SyncState, Watch},
    client::Cluster,
    meta::{Key, Kind, ManagedFields, Meta, MetaWithManagedFields, Owner},
    outcome::{CommonReason, Error, Result},
    queue::Queue,
};

/// A resource version that no stored object has. As a precondition, it lets an apply create an
/// object but never change one.
const ONLY_IF_ABSENT: &str = "1";

/// A controller's children of one kind. Nothing is written for an owner that is paused.
#[derive(Clone)]
pub struct Children {
    cache: Cache<Child>,
    ownership: Ownership,
    repairs: Arc<Mutex<Repairs>>,
}

// Reading.
impl Children {
    /// Starts a cache of the objects in `watch` that have the labels of `ownership`.
    pub fn start(watch: Watch, ownership: Ownership) -> Self {
        Self {
            cache: Cache::start(watch.labelled(ownership.selector())),
            ownership,
            repairs: Arc::default(),
        }
    }

    /// The kind of the children.
    pub fn kind(&self) -> Kind {
        self.cache.kind()
    }

    /// The children of all owners.
    pub fn cache(&self) -> &Cache<Child> {
        &self.cache
    }

    fn cluster(&self) -> &Cluster {
        self.cache.cluster()
    }

    /// Adds a child's owner to `queue` whenever the child changes or is deleted.
    pub fn enqueue_owners(&self, queue: &Queue) {
        self.cache.enqueue(queue, |change| {
            change.sides().filter_map(Child::owner_key).collect()
        });
    }

    /// The cached children of `owner`.
    pub fn of(&self, owner: &Owner) -> Result<Vec<Arc<Child>>> {
        let found = self.cache.find(&owner.key.to_string())?;
        let children = found.into_iter().map(|(_, child)| child);
        Ok(children
            .filter(|child| self.ownership.owns(owner, &child.meta))
            .collect())
    }

    async fn read_live(&self, key: &Key) -> Result<Option<Arc<Child>>> {
        self.cluster().get(self.kind(), key).await
    }
}

// Applying.
impl Children {
    /// Makes the object at `key` as `wanted`, which needs no type, name or namespace. Returns
    /// whether that changed it. Fails with [`Error::contested`] while another writer keeps undoing
    /// the change.
    pub async fn apply(&self, owner: &Owner, key: Key, wanted: Value) -> Result<bool> {
        let cached = self.cached_for_apply(&key)?;
        let slot = self.slot(owner, key, cached).await?;
        let conflict = match slot.apply(wanted.clone()).await {
            Err(error) if error.code == Some(409) => error,
            result => return result,
        };
        let Some(cached) = &slot.live else {
            // An object exists that the cache does not show. A live read tells whose it is.
            return self.inspect(owner, slot.key).await?.apply(wanted).await;
        };
        // Retry the conflict only if the applied hash is unchanged, as after a status update. A new
        // hash means that a newer apply has won.
        match self.read_live(&slot.key).await? {
            Some(live) if live.has_same_apply_as(cached) => {
                Slot {
                    live: Some(live),
                    ..slot
                }
                .apply(wanted)
                .await
            }
            _ => Err(conflict),
        }
    }

    /// Reads the child at `key` before it is applied, for a child that is built from what it holds
    /// now. One that is not in the cache is read from the server: it may only have lost its label.
    pub async fn inspect<'a>(&'a self, owner: &'a Owner, key: Key) -> Result<Slot<'a>> {
        let live = match self.cached_for_apply(&key)? {
            Some(cached) => Some(cached),
            None => self.read_live(&key).await?,
        };
        self.slot(owner, key, live).await
    }

    /// The cached object at `key`. Fails if the kind is not installed.
    fn cached_for_apply(&self, key: &Key) -> Result<Option<Arc<Child>>> {
        let state = self.cache.sync_state();
        if state == SyncState::Absent {
            let problem = state.problem(self.kind()).unwrap_or_default();
            return Err(Error::wait(CommonReason::MissingCrd, problem));
        }
        self.cache.get(key)
    }

    /// Checks that `live` belongs to `owner`, and takes it over if the replaced tool wrote it.
    async fn slot<'a>(
        &'a self,
        owner: &'a Owner,
        key: Key,
        mut live: Option<Arc<Child>>,
    ) -> Result<Slot<'a>> {
        let is_owned = |child: &Arc<Child>| self.ownership.owns(owner, &child.meta);
        if let Some(child) = &live {
            if !is_owned(child) {
                let message = format!(
                    "{} {key} exists and is not the controller's; rename or delete it",
                    self.kind().name
                );
                return Err(Error::wait(CommonReason::NameTaken, message));
            }
            if let Some(predecessor) = self.ownership.predecessor
                && !owner.paused
                && child.applied_hash().is_none()
            {
                self.take_over_fields(&key, predecessor).await?;
                live = self.read_live(&key).await?.filter(is_owned);
            }
        }
        Ok(Slot {
            children: self,
            owner,
            key,
            live,
        })
    }

    /// Removes with a merge `patch` what others have added to `child`, and an apply would keep.
    pub async fn repair(&self, child: &Child, patch: Value) -> Result<()> {
        let key = child.meta.key();
        let hash = child.applied_hash().unwrap_or_default();
        if self.is_backing_off(&key, hash) {
            return Err(self.contested(&key, &child.writers_against(&patch)));
        }
        let restored = self.restore(&child.meta, patch).await?;
        self.record_write(&key, hash);
        self.cache.catch_up(&restored).await;
        Ok(())
    }

    /// Undoes drift with a merge patch, where an apply cannot.
    ///
    /// The patch gives the controller a second entry in the managed fields, which would keep a
    /// later apply from ever dropping those fields. So that entry is removed again.
    async fn restore(&self, child: &Meta, mut patch: Value) -> Result<Meta> {
        // A merge patch would replace the lists in the metadata, such as the owner references.
        patch["metadata"] = json!({});
        let patched = self
            .cluster()
            .patch(self.kind(), &child.version(), patch)
            .await?;
        let field_manager = self.cluster().field_manager;
        let edit = |fields: ManagedFields| Some(fields.without_updates_by(field_manager));
        let cleaned = self.edit_managed_fields(&child.key(), edit).await?;
        Ok(cleaned.unwrap_or(patched))
    }

    /// Reads the managed fields of the object at `key`, and writes what `edit` makes of them.
    async fn edit_managed_fields(
        &self,
        key: &Key,
        edit: impl FnOnce(ManagedFields) -> Option<Vec<Value>>,
    ) -> Result<Option<Meta>> {
        #[derive(Deserialize)]
        struct Live {
            metadata: MetaWithManagedFields,
        }
        let Some(Live { metadata }) = self.cluster().get(self.kind(), key).await? else {
            return Ok(None);
        };
        let Some(entries) = edit(metadata.managed_fields) else {
            return Ok(None);
        };
        let patch = json!({"metadata": {"managedFields": entries}});
        let written = self
            .cluster()
            .patch(self.kind(), &metadata.meta.version(), patch)
            .await?;
        Ok(Some(written))
    }

    fn is_backing_off(&self, key: &Key, hash: &str) -> bool {
        self.repairs
            .lock()
            .is_backing_off(key, hash, Instant::now())
    }

    fn record_write(&self, key: &Key, hash: &str) {
        self.repairs.lock().record(key, hash, Instant::now());
    }

    fn contested(&self, key: &Key, writers: &[String]) -> Error {
        let kind = self.kind().name;
        let what = match writers {
            [] => format!("something keeps deleting {kind} {key}, or fields of it"),
            writers => format!(
                "the field manager {} keeps changing {kind} {key}",
                writers.join(" or ")
            ),
        };
        Error::contested(format!(
            "{what}; stop it. Until then the controller repairs that object only now and then"
        ))
    }
}

// Adopting and orphaning.
impl Children {
    /// Marks the object at `key` as a child of `owner`, if it has no owner and `is_suitable`.
    /// Returns whether it did.
    pub async fn adopt(
        &self,
        owner: &Owner,
        key: &Key,
        is_suitable: impl Fn(&Meta) -> bool,
    ) -> Result<bool> {
        let Some(object) = self.cluster().get_meta(self.kind(), key).await? else {
            return Ok(false);
        };
        if owner.paused || !is_suitable(&object) || !Ownership::is_unowned(&object) {
            return Ok(false);
        }
        self.cache
            .patch(&object.version(), self.ownership.adoption_patch(owner))
            .await?;
        tracing::info!("adopted {} {key}", self.kind().name);
        Ok(true)
    }

    /// Makes the controller the manager of the fields that `predecessor` wrote, so that the next
    /// apply drops the stale ones. Returns the new metadata, if there were any such fields.
    pub async fn take_over_fields(&self, key: &Key, predecessor: &str) -> Result<Option<Meta>> {
        let field_manager = self.cluster().field_manager;
        self.edit_managed_fields(key, |fields| fields.transferred(predecessor, field_manager))
            .await
    }

    /// Makes `owner` the controller of `object`, and changes nothing else. Unlike [`Self::adopt`], this
    /// takes effect for the garbage collector at once.
    pub async fn add_owner_reference(&self, owner: &Owner, object: &Meta) -> Result<Meta> {
        self.set_owner_reference(owner, object, Some(owner.as_controller()))
            .await
    }

    /// Undoes [`Self::add_owner_reference`].
    pub async fn remove_owner_reference(&self, owner: &Owner, object: &Meta) -> Result<Meta> {
        self.set_owner_reference(owner, object, None).await
    }

    async fn set_owner_reference(
        &self,
        owner: &Owner,
        object: &Meta,
        reference: Option<OwnerReference>,
    ) -> Result<Meta> {
        let mut references = object.owner_references.to_vec();
        references.retain(|other| other.uid != owner.uid);
        references.extend(reference);
        let patch = json!({"metadata": {"ownerReferences": references}});
        self.cluster()
            .patch(self.kind(), &object.version(), patch)
            .await
    }

    /// Removes the marks and the owner reference from `child`, and leaves the rest as it is.
    pub async fn orphan(&self, child: &Meta) -> Result<()> {
        self.cluster()
            .patch(
                self.kind(),
                &child.version(),
                Ownership::orphan_patch(child),
            )
            .await?;
        Ok(())
    }
}

// Deleting.
impl Children {
    /// Deletes the children of `owner` that are not named in `keep`.
    pub async fn prune(&self, owner: &Owner, keep: &[&str]) -> Result<()> {
        self.retain(owner, |child| keep.contains(&child.name.as_str()))
            .await
    }

    /// Deletes the children of `owner` that are not wanted.
    pub async fn retain(&self, owner: &Owner, is_wanted: impl Fn(&Meta) -> bool) -> Result<()> {
        for child in self.of(owner)? {
            if !is_wanted(&child.meta) {
                self.delete(owner, &child.meta).await?;
            }
        }
        Ok(())
    }

    /// Deletes the child of `owner` at `key`, even if the cache has not seen it.
    pub async fn remove(&self, owner: &Owner, key: &Key) -> Result<()> {
        match self.cluster().get_meta(self.kind(), key).await? {
            Some(child) if self.ownership.owns(owner, &child) => self.delete(owner, &child).await,
            _ => Ok(()),
        }
    }

    async fn delete(&self, owner: &Owner, child: &Meta) -> Result<()> {
        if owner.paused || child.is_deleting() {
            return Ok(());
        }
        self.repairs.lock().forget(&child.key());
        self.cluster().delete_unchanged(self.kind(), child).await
    }

    /// Deletes `object`, whatever its version and whether or not it is marked as a child. To create
    /// it again afterwards does not count as a repair.
    pub async fn discard(&self, object: &Meta) -> Result<()> {
        self.repairs.lock().forget(&object.key());
        self.cluster()
            .delete(self.kind(), &object.key(), &object.uid)
            .await
    }
}

/// The key of one child, with the object that was read there, if any.
pub struct Slot<'a> {
    children: &'a Children,
    owner: &'a Owner,
    key: Key,
    live: Option<Arc<Child>>,
}

impl Slot<'_> {
    /// The object that was read.
    pub fn live(&self) -> Option<&Child> {
        self.live.as_deref()
    }

    /// Applies `wanted`, unless the child matches already. Returns whether that changed the child.
    /// Fails with a conflict if the child is no longer as it was read.
    pub async fn apply(&self, wanted: Value) -> Result<bool> {
        let children = self.children;
        let mut object = children
            .ownership
            .stamp(children.kind(), &self.key, self.owner, wanted);
        if self.owner.paused || self.live().is_some_and(|live| live.matches(&object)) {
            return Ok(false);
        }
        let hash = Child::hash_of(&object).to_owned();
        if children.is_backing_off(&self.key, &hash) {
            let writers = match self.live() {
                Some(live) => live.writers_against(&live.expected(&object)?),
                None => Vec::new(),
            };
            return Err(children.contested(&self.key, &writers));
        }

        let mut restored = None;
        if let Some(live) = self.live()
            && let Some(patch) = live.restoring_patch(&object)
        {
            restored = Some(children.restore(&live.meta, patch).await?);
            // The repair is counted now, since another writer can make the apply below fail.
            children.record_write(&self.key, &hash);
        }
        let current = restored.as_ref().or(self.live().map(|live| &live.meta));
        add_preconditions(&mut object, current);
        let written = children
            .cluster()
            .apply(children.kind(), &self.key, &object)
            .await?;
        children.cache.catch_up(&written).await;

        if self
            .live()
            .is_some_and(|live| live.meta.resource_version == written.resource_version)
        {
            return Ok(false);
        }
        if restored.is_none() {
            children.record_write(&self.key, &hash);
        }
        tracing::info!("applied {} {}", children.kind().name, self.key);
        Ok(true)
    }
}

/// Lets an apply of `object` land only on `current`, or only create if there is none. Otherwise an
/// apply that was long in flight could undo a later one.
fn add_preconditions(object: &mut Value, current: Option<&Meta>) {
    let metadata = &mut object["metadata"];
    if let Some(current) = current {
        metadata["uid"] = current.uid.as_str().into();
        metadata["resourceVersion"] = current.resource_version.as_str().into();
    } else {
        metadata["resourceVersion"] = ONLY_IF_ABSENT.into();
    }
}
