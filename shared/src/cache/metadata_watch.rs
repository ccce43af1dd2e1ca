//! Kinds in which any object might be referred to, though few are.

use std::sync::Arc;

use parking_lot::RwLock;
use serde::de::DeserializeOwned;

use super::{Cache, Projection, Watch, reflector::Sink, reflectors::Reflectors};
use crate::{
    meta::Key,
    outcome::Result,
    queue::{Priority, Queue},
};

/// Watches metadata alone, to learn of changes, and fetches the objects that a pass asks for. It keeps
/// nothing, so it costs the same in any cluster, and is the way to read other people's Secrets.
#[derive(Clone)]
pub struct MetadataWatch {
    handlers: Arc<Handlers>,
    pub(crate) reflectors: Reflectors,
}

#[derive(Clone, Copy)]
pub enum WatchEvent<'a> {
    Changed(&'a Key),
    /// The watch begins, or has had a gap. Anything may have changed in this namespace, or in all.
    Listed(Option<&'a str>),
}

type Handler = Box<dyn Fn(WatchEvent) + Send + Sync>;

#[derive(Default)]
struct Handlers(RwLock<Vec<Handler>>);

impl MetadataWatch {
    pub fn start(watch: Watch) -> Self {
        let handlers = Arc::<Handlers>::default();
        Self {
            reflectors: Reflectors::start(watch.metadata_only(), &handlers),
            handlers,
        }
    }

    pub async fn fetch<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        let watch = self.reflectors.watch();
        watch.cluster.get(watch.kind, key).await
    }

    /// See [`Cache::enqueue_referrers`].
    pub fn enqueue_referrers<T: Projection>(&self, queue: &Queue, referrers: &Cache<T>) {
        let kind = self.reflectors.watch().kind;
        let queue = queue.clone();
        let referrers = referrers.clone();
        self.on_event(move |news| match news {
            WatchEvent::Changed(key) => {
                queue.add_all(referrers.keys_with(&kind.reference(key)), Priority::Change)
            }
            WatchEvent::Listed(namespace) => {
                queue.add_all(referrers.keys(namespace), Priority::Background)
            }
        });
    }

    pub fn on_event(&self, handler: impl Fn(WatchEvent) + Send + Sync + 'static) {
        self.handlers.0.write().push(Box::new(handler));
    }
}

impl Handlers {
    fn tell(&self, news: WatchEvent) {
        self.0.read().iter().for_each(|handler| handler(news));
    }
}

impl Sink for Handlers {
    fn listed(&self, _: Key, _: &str, _: u32, _: Priority) {}

    fn put(&self, key: Key, _: &str, _: u32, _: Priority) {
        self.tell(WatchEvent::Changed(&key));
    }

    fn remove(&self, key: &Key) {
        self.tell(WatchEvent::Changed(key));
    }

    fn sweep(&self, namespace: Option<&str>, _: u32) {
        self.tell(WatchEvent::Listed(namespace));
    }
}
