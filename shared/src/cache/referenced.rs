//! Kinds in which any object might be referred to, though few are.

use serde::{Deserialize, de::DeserializeOwned};

use super::{Cache, Fill, Projection, Watch};
use crate::{Key, Queue, Result};

/// Watches metadata alone, to learn of changes, and fetches the objects that a pass asks for.
/// Their contents are never cached, which makes this the way to read other people's Secrets.
#[derive(Clone)]
pub struct Referenced(pub(crate) Cache<Revision>);

#[derive(PartialEq, Deserialize)]
pub(crate) struct Revision {
    metadata: Version,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: Box<str>,
}

impl Projection for Revision {}

impl Referenced {
    pub fn start(watch: Watch) -> Self {
        Self(Cache::start(watch.metadata_only()))
    }

    pub fn fill(&self) -> Fill {
        self.0.fill()
    }

    pub async fn fetch<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        let watch = self.0.watch();
        watch.cluster.get(watch.kind, key).await
    }

    /// See [`Cache::enqueue_referrers`].
    pub fn enqueue_referrers<T: Projection>(&self, queue: &Queue, referrers: &Cache<T>) {
        self.0.enqueue_referrers(queue, referrers);
    }

    /// Calls `handler` with the key of each object that changes.
    pub fn on_change(&self, handler: impl Fn(&Key) + Send + Sync + 'static) {
        self.0.on_change(move |change| handler(change.key));
    }

    /// See [`Cache::enqueue`].
    pub fn enqueue(&self, queue: &Queue, keys: impl Fn(&Key) -> Vec<Key> + Send + Sync + 'static) {
        self.0.enqueue(queue, move |change| keys(change.key));
    }
}
