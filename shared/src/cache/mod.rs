//! Projected, indexed caches over kube's watcher.

mod metadata_watch;
mod raw;
mod reflector;
mod reflectors;
mod store;
mod watch;

use std::sync::Arc;

use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tokio::sync::watch as signal;

pub use metadata_watch::{MetadataWatch, WatchEvent};
use reflector::Sink;
use reflectors::Reflectors;
use store::{Decoded, Store, Transition};
pub use watch::{Scope, Watch};

use crate::{
    meta::{Key, Kind, Meta, json},
    outcome::{Error, Result},
    queue::{Priority, Queue},
};

/// The fields of an object that a plan reads. A change that leaves them equal wakes nobody.
pub trait Projection: DeserializeOwned + PartialEq + Send + Sync + 'static {
    /// The terms under which [`Cache::find`] finds this object.
    fn index(&self, _key: &Key) -> Vec<String> {
        Vec::new()
    }
}

/// How far a cache can be trusted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncState {
    /// Not at all, for the reason given.
    Loading(String),
    /// The cluster does not serve the kind.
    Absent,
    Ready,
}

impl SyncState {
    /// Nothing has gone wrong, but the first list is not through yet.
    pub fn listing(kind: Kind) -> Self {
        Self::Loading(format!("still listing {}", kind.resource()))
    }

    /// What keeps a cache of `kind` from being ready.
    pub fn problem(&self, kind: Kind) -> Option<String> {
        match self {
            Self::Loading(why) => Some(why.clone()),
            Self::Absent => Some(format!(
                "the CRD {} ({}) is not installed",
                kind.resource(),
                kind.version()
            )),
            Self::Ready => None,
        }
    }
}

/// One object's change, announced after the cache has taken it. A side is `None` if the object
/// did not exist or did not decode.
pub struct Change<'a, T> {
    pub key: &'a Key,
    pub old: Option<&'a T>,
    pub new: Option<&'a T>,
    pub priority: Priority,
}

impl<'a, T> Change<'a, T> {
    /// The old object and the new. Whoever depended on either is affected.
    pub fn sides(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.old.into_iter().chain(self.new)
    }
}

/// Objects in key order. It shares them with the cache, so a long one costs little.
pub type Listing<T> = Vec<(Arc<Key>, Arc<T>)>;

type ChangeHandler<T> = Arc<dyn Fn(&Change<T>) + Send + Sync>;

/// The objects of one kind. Reads fail while it is loading, so nothing can be decided, or pruned,
/// on half a list. A kind that is not installed reads as empty.
pub struct Cache<T> {
    shared: Arc<Shared<T>>,
    reflectors: Reflectors,
}

struct Shared<T> {
    kind: Kind,
    store: RwLock<Store<T>>,
    on_change: RwLock<Vec<ChangeHandler<T>>>,
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            reflectors: self.reflectors.clone(),
        }
    }
}

impl<T: Projection> Cache<T> {
    /// Starts watching, until the last clone is dropped.
    pub fn start(watch: Watch) -> Self {
        let shared = Arc::new(Shared {
            kind: watch.kind,
            store: RwLock::new(Store::new()),
            on_change: RwLock::default(),
        });
        Self {
            reflectors: Reflectors::start(watch, &shared),
            shared,
        }
    }

    pub fn kind(&self) -> Kind {
        self.shared.kind
    }

    pub(crate) fn watch(&self) -> &Watch {
        self.reflectors.watch()
    }

    pub fn sync_state(&self) -> SyncState {
        self.reflectors.sync_state()
    }

    pub(crate) fn sync_signal(&self) -> signal::Receiver<SyncState> {
        self.reflectors.sync_signal()
    }

    /// Also fails if the object exists but does not decode.
    pub fn get(&self, key: &Key) -> Result<Option<Arc<T>>> {
        let unreadable = |why| {
            Error::wait(
                "Unreadable",
                format!("cannot read {} {key}: {why}", self.kind().name),
            )
        };
        self.read(|store| store.get(key).cloned())?
            .transpose()
            .map_err(unreadable)
    }

    /// The readable objects of one namespace, or of all.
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

    /// The keys known so far. Enough for enqueueing, but not for deciding.
    pub fn keys(&self, namespace: Option<&str>) -> Vec<Key> {
        self.shared
            .store
            .read()
            .within(namespace)
            .map(|(key, _)| Key::clone(key))
            .collect()
    }

    /// Like [`Self::keys`], for an index term.
    pub fn keys_with(&self, term: &str) -> Vec<Key> {
        self.shared
            .store
            .read()
            .indexed(term)
            .map(|key| Key::clone(key))
            .collect()
    }

    /// Calls `handler` for each object known now, and for every later change.
    pub fn on_change(&self, handler: impl Fn(&Change<T>) + Send + Sync + 'static) {
        let handler = Arc::new(handler);
        self.shared.on_change.write().push(handler.clone());
        let known: Vec<_> = self
            .shared
            .store
            .read()
            .within(None)
            .map(|(k, v)| (k.clone(), v.clone()))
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

    /// Calls `handler` each time that the cache turns ready or absent.
    pub fn on_synced(&self, handler: impl Fn() + Send + Sync + 'static) {
        self.reflectors.on_synced(handler);
    }

    /// For one who reads the whole cache: calls `handler` whenever that might give something else.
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

    /// Adds to `queue` the `referrers` that index a changed object's [`Kind::reference`].
    pub fn enqueue_referrers<R: Projection>(&self, queue: &Queue, referrers: &Cache<R>) {
        let kind = self.kind();
        let referrers = referrers.clone();
        self.enqueue(queue, move |change| {
            referrers.keys_with(&kind.reference(change.key))
        });
    }

    /// Waits briefly for the cache to show a write of ours, so that the next pass does not repeat it.
    pub async fn catch_up(&self, written: &Meta) {
        self.reflectors.catch_up(written).await;
    }

    fn read<R>(&self, look: impl FnOnce(&Store<T>) -> R) -> Result<R> {
        let store = self.shared.store.read();
        match self.sync_state() {
            // A first list is over in moments, and is nothing to tell users about.
            SyncState::Loading(why) if self.sync_state() == SyncState::listing(self.kind()) => {
                Err(Error::requeue("CacheLoading", why))
            }
            SyncState::Loading(why) => Err(Error::wait("CacheLoading", why)),
            SyncState::Absent | SyncState::Ready => Ok(look(&store)),
        }
    }
}

fn readable<T>((key, value): (&Arc<Key>, &Decoded<T>)) -> Option<(Arc<Key>, Arc<T>)> {
    Some((key.clone(), value.clone().ok()?))
}

impl<T: Projection> Shared<T> {
    fn update<I: IntoIterator<Item = Transition<T>>>(
        &self,
        priority: Priority,
        edit: impl FnOnce(&mut Store<T>) -> I,
    ) {
        // The lock is released here: handlers may read any cache, this one included.
        let transitions = edit(&mut self.store.write());
        for Transition { key, old, new } in transitions {
            if let Some(Err(why)) = &new {
                tracing::warn!("cannot read {} {key}: {why}", self.kind.name);
            }
            let [old, new] = [&old, &new].map(|side| side.as_ref()?.as_deref().ok());
            let change = Change {
                key: &key,
                old,
                new,
                priority,
            };
            self.on_change
                .read()
                .iter()
                .for_each(|handler| handler(&change));
        }
    }
}

impl<T: Projection> Sink for Shared<T> {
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
