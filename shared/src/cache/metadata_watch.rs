//! Watches of kinds in which any object might be referred to, though few are.

use std::sync::Arc;

use parking_lot::RwLock;
use serde::de::DeserializeOwned;

use super::{
    Cache,
    projection::Projection,
    reflector::{Reflectors, Sink},
    sync_state::SyncSignal,
    watch::Watch,
};
use crate::{
    meta::Key,
    outcome::Result,
    queue::{Priority, Queue},
};

/// A watch of metadata alone, which announces changes and stores nothing. A reconcile fetches the
/// few objects that it needs. It costs the same in a cluster of any size, and is how a controller
/// reads Secrets that are not its own.
#[derive(Clone)]
pub struct MetadataWatch {
    handlers: Arc<Handlers>,
    reflectors: Reflectors,
}

/// What a [`MetadataWatch`] announces.
#[derive(Clone, Copy)]
pub enum WatchEvent<'a> {
    /// This object was created, changed or deleted.
    Changed(&'a Key),
    /// The watch begins, or has had a gap. Anything may have changed in this namespace, or in all.
    Listed(Option<&'a str>),
}

type Handler = Box<dyn Fn(WatchEvent) + Send + Sync>;

#[derive(Default)]
struct Handlers(RwLock<Vec<Handler>>);

impl MetadataWatch {
    /// Starts watching. The watch runs until the last clone is dropped.
    pub fn start(watch: Watch) -> Self {
        let handlers = Arc::<Handlers>::default();
        Self {
            reflectors: Reflectors::start(watch.metadata_only(), &handlers),
            handlers,
        }
    }

    pub(crate) fn sync_signal(&self) -> SyncSignal {
        self.reflectors.progress.sync_signal()
    }

    /// Reads the whole object at `key` from the server.
    pub async fn fetch<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        let watch = &self.reflectors.progress.watch;
        watch.cluster.get(watch.kind, key).await
    }

    /// Like [`Cache::enqueue_referrers`]. After a gap, it adds every referrer.
    pub fn enqueue_referrers<T: Projection>(&self, queue: &Queue, referrers: &Cache<T>) {
        let kind = self.reflectors.progress.watch.kind;
        let queue = queue.clone();
        let referrers = referrers.clone();
        self.on_event(move |event| match event {
            WatchEvent::Changed(key) => {
                queue.add_all(referrers.keys_with(&kind.reference(key)), Priority::Change);
            }
            WatchEvent::Listed(namespace) => {
                queue.add_all(referrers.keys(namespace), Priority::Background);
            }
        });
    }

    /// Calls `handler` for every later event.
    pub fn on_event(&self, handler: impl Fn(WatchEvent) + Send + Sync + 'static) {
        self.handlers.0.write().push(Box::new(handler));
    }
}

impl Handlers {
    fn announce(&self, event: WatchEvent) {
        for handler in self.0.read().iter() {
            handler(event);
        }
    }
}

impl Sink for Handlers {
    fn listed(&self, _: Key, _: &str, _: u32, _: Priority) {}

    fn put(&self, key: Key, _: &str, _: u32, _: Priority) {
        self.announce(WatchEvent::Changed(&key));
    }

    fn remove(&self, key: &Key) {
        self.announce(WatchEvent::Changed(key));
    }

    fn sweep(&self, namespace: Option<&str>, _: u32) {
        self.announce(WatchEvent::Listed(namespace));
    }
}
