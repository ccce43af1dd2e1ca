//! Caches of projected objects, each kept current by a watch.
//!
//! A [`Cache`] stores a [`Projection`] of each object. One reflector for each watched namespace
//! lists and watches the API server, and writes to the cache's store. A [`MetadataWatch`] has the
//! same reflectors and no store.

mod cache_sync;
mod metadata_watch;
mod progress;
mod projection;
mod raw;
mod reflector;
mod store;
mod sync_state;
mod watch;

use std::sync::Arc;

use parking_lot::RwLock;
use serde::Serialize;
use serde_json::Value;

pub use metadata_watch::{MetadataWatch, WatchEvent};
pub use projection::{Change, Listing, Projection};
pub use sync_state::SyncState;
pub use watch::{Scope, Watch};

pub(crate) use cache_sync::CacheSync;
pub(crate) use sync_state::SyncSignal;

use reflector::{Reflectors, Sink};
use store::{Decoded, Store, Transition};

use crate::{
    client::{Cluster, StatusWrite, Subresource},
    meta::{Key, Kind, Meta, ObjectVersion, json},
    outcome::{CommonReason, Error, Result},
    queue::{Priority, Queue},
};

type ChangeHandler<T> = Arc<dyn Fn(&Change<T>) + Send + Sync>;

/// The objects of one kind. Reads fail until it has a complete list, so that nothing is decided or
/// pruned on half a list. A kind that is not installed reads as empty.
pub struct Cache<T> {
    contents: Arc<Contents<T>>,
    reflectors: Reflectors,
}

/// The part of a cache that its reflectors write to.
struct Contents<T> {
    kind: Kind,
    store: RwLock<Store<T>>,
    handlers: RwLock<Vec<ChangeHandler<T>>>,
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self {
            contents: self.contents.clone(),
            reflectors: self.reflectors.clone(),
        }
    }
}

// Starting and reading.
impl<T: Projection> Cache<T> {
    /// Starts watching. The watch runs until the last clone is dropped.
    pub fn start(watch: Watch) -> Self {
        let contents = Arc::new(Contents {
            kind: watch.kind,
            store: RwLock::new(Store::new()),
            handlers: RwLock::default(),
        });
        Self {
            reflectors: Reflectors::start(watch, &contents),
            contents,
        }
    }

    /// The kind of the cached objects.
    pub fn kind(&self) -> Kind {
        self.contents.kind
    }

    pub(crate) fn watch(&self) -> &Watch {
        &self.reflectors.progress.watch
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.watch().cluster
    }

    /// Whether the cache has a complete list.
    pub fn sync_state(&self) -> SyncState {
        self.reflectors.progress.sync_state()
    }

    pub(crate) fn sync_signal(&self) -> SyncSignal {
        self.reflectors.progress.sync_signal()
    }

    /// The object at `key`. Also fails if the object exists but does not decode.
    pub fn get(&self, key: &Key) -> Result<Option<Arc<T>>> {
        let entry = self.read(|store| store.get(key).cloned())?;
        entry.transpose().map_err(|why| {
            Error::wait(
                CommonReason::Unreadable,
                format!("cannot read {} {key}: {why}", self.kind().name),
            )
        })
    }

    /// The objects of one namespace, or of all. Those that do not decode are left out.
    pub fn list(&self, namespace: Option<&str>) -> Result<Listing<T>> {
        self.read(|store| store.within(namespace).filter_map(readable).collect())
    }

    /// The objects whose [`Projection::index`] has `term`.
    pub fn find(&self, term: &str) -> Result<Listing<T>> {
        self.read(|store| {
            store
                .indexed(term)
                .filter_map(|key| readable((key, store.get(key)?)))
                .collect()
        })
    }

    /// The keys that are known so far. They may be incomplete: enqueue them, but decide nothing.
    pub fn keys(&self, namespace: Option<&str>) -> Vec<Key> {
        let store = self.contents.store.read();
        store
            .within(namespace)
            .map(|(key, _)| Key::clone(key))
            .collect()
    }

    /// Like [`Self::keys`], for an index term.
    pub fn keys_with(&self, term: &str) -> Vec<Key> {
        let store = self.contents.store.read();
        store.indexed(term).map(|key| Key::clone(key)).collect()
    }

    fn read<R>(&self, reader: impl FnOnce(&Store<T>) -> R) -> Result<R> {
        let store = self.contents.store.read();
        self.sync_state().check_readable(self.kind())?;
        Ok(reader(&store))
    }
}

// Reacting to changes.
impl<T: Projection> Cache<T> {
    /// Calls `handler` for each object that is known now, and for every later change.
    pub fn on_change(&self, handler: impl Fn(&Change<T>) + Send + Sync + 'static) {
        let handler = Arc::new(handler);
        self.contents.handlers.write().push(handler.clone());
        // A copy, so that the handler runs without the lock.
        let known: Vec<_> = self
            .contents
            .store
            .read()
            .within(None)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        for (key, value) in known {
            handler(&Change {
                key: &key,
                old: None,
                new: value.as_deref().ok(),
                priority: Priority::Background,
            });
        }
    }

    /// Calls `handler` each time that the cache becomes readable: synced, or of an absent kind.
    pub fn on_synced(&self, handler: impl Fn() + Send + Sync + 'static) {
        self.reflectors.progress.on_synced(handler);
    }

    /// Calls `handler` whenever a read of the whole cache might give a new result.
    pub fn on_any_change(&self, handler: impl Fn() + Clone + Send + Sync + 'static) {
        self.on_synced(handler.clone());
        self.on_change(move |_| handler());
    }

    /// Adds to `queue` the key of each object that changes.
    pub fn enqueue_changed(&self, queue: &Queue) {
        self.enqueue(queue, |change| vec![change.key.clone()]);
    }

    /// Adds to `queue` the keys that each change affects.
    pub fn enqueue(
        &self,
        queue: &Queue,
        keys: impl Fn(&Change<T>) -> Vec<Key> + Send + Sync + 'static,
    ) {
        let queue = queue.clone();
        self.on_change(move |change| queue.add_all(keys(change), change.priority));
    }

    /// Adds to `queue` the `referrers` whose index has a changed object's [`Kind::reference`].
    pub fn enqueue_referrers<R: Projection>(&self, queue: &Queue, referrers: &Cache<R>) {
        let kind = self.kind();
        let referrers = referrers.clone();
        self.enqueue(queue, move |change| {
            referrers.keys_with(&kind.reference(change.key))
        });
    }
}

// Writing to the server. The cache itself is only ever fed by its watch.
impl<T: Projection> Cache<T> {
    /// [`Cluster::patch`], followed by [`Self::catch_up`].
    pub async fn patch(&self, at: &ObjectVersion, patch: Value) -> Result<Meta> {
        let written = self.cluster().patch(self.kind(), at, patch).await?;
        self.catch_up(&written).await;
        Ok(written)
    }

    /// [`Cluster::write_status`], followed by [`Self::catch_up`].
    pub async fn write_status<S: Serialize>(
        &self,
        at: &ObjectVersion,
        subresource: Subresource,
        old: &S,
        new: &S,
    ) -> Result<Option<StatusWrite>> {
        let written = self
            .cluster()
            .write_status(self.kind(), at, subresource, old, new)
            .await?;
        if let Some(written) = &written {
            self.catch_up(&written.metadata).await;
        }
        Ok(written)
    }

    /// Waits up to a second for the cache to show a write, so that the next reconcile does not
    /// repeat that write.
    pub async fn catch_up(&self, written: &Meta) {
        self.reflectors.progress.catch_up(written).await;
    }

    /// The object as it was `written`, or newer. Fails if the cache does not catch up.
    pub async fn read_back(&self, written: &Meta) -> Result<Arc<T>> {
        if self.reflectors.progress.catch_up(written).await
            && let Some(object) = self.get(&written.key())?
        {
            return Ok(object);
        }
        let message = format!(
            "the cache does not show the {} as written",
            self.kind().name
        );
        Err(Error::requeue(CommonReason::CacheBehind, message))
    }
}

fn readable<T>((key, value): (&Arc<Key>, &Decoded<T>)) -> Option<(Arc<Key>, Arc<T>)> {
    Some((key.clone(), value.clone().ok()?))
}

impl<T: Projection> Contents<T> {
    /// Edits the store, and then tells the handlers.
    fn update<I: IntoIterator<Item = Transition<T>>>(
        &self,
        priority: Priority,
        edit: impl FnOnce(&mut Store<T>) -> I,
    ) {
        // The lock ends with this statement: handlers may read any cache, this one included.
        let transitions = edit(&mut self.store.write());
        for Transition { key, old, new } in transitions {
            if let Some(Err(why)) = &new {
                tracing::warn!("cannot read {} {key}: {why}", self.kind.name);
            }
            let change = Change {
                key: &key,
                old: old.as_ref().and_then(|old| old.as_deref().ok()),
                new: new.as_ref().and_then(|new| new.as_deref().ok()),
                priority,
            };
            for handler in self.handlers.read().iter() {
                handler(&change);
            }
        }
    }
}

impl<T: Projection> Sink for Contents<T> {
    fn put(&self, key: Key, json: &str, list: u32, priority: Priority) {
        let value = json::decode(json).map(Arc::new).map_err(Arc::from);
        self.update(priority, |store| store.put(key, value, list));
    }

    fn remove(&self, key: &Key) {
        self.update(Priority::Change, |store| store.remove(key));
    }

    fn sweep(&self, namespace: Option<&str>, list: u32) {
        self.update(Priority::Change, |store| store.sweep(namespace, list));
    }
}
