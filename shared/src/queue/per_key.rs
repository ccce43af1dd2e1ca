//! State that a controller holds in memory for each key of a queue.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::{Mutex, MutexGuard};

use crate::meta::Key;

/// A value for each key of a queue, made by [`super::Queue::per_key`].
///
/// A key's value is dropped when its object has gone. All values are dropped when this replica
/// loses the Lease, since another leader may then do anything. So nothing that must survive may be
/// kept here.
pub struct PerKey<T>(Arc<Mutex<BTreeMap<Key, T>>>);

/// A [`PerKey`] of any type, as its queue sees it.
pub(super) trait Forget: Send + Sync {
    fn forget(&self, key: &Key);
    fn forget_all(&self);
}

impl<T> PerKey<T> {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    /// A copy of the value of `key`.
    pub fn get(&self, key: &Key) -> Option<T>
    where
        T: Clone,
    {
        self.lock().get(key).cloned()
    }

    /// Sets the value of `key`, and returns the previous value.
    pub fn insert(&self, key: Key, value: T) -> Option<T> {
        self.lock().insert(key, value)
    }

    /// Removes the value of `key`, and returns it.
    pub fn remove(&self, key: &Key) -> Option<T> {
        self.lock().remove(key)
    }

    /// All values, to change one in place or to read several.
    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<Key, T>> {
        self.0.lock()
    }
}

impl<T> Clone for PerKey<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send> Forget for PerKey<T> {
    fn forget(&self, key: &Key) {
        self.remove(key);
    }

    fn forget_all(&self) {
        self.lock().clear();
    }
}
