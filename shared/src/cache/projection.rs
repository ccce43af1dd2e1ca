//! What a cache stores of an object, and how it announces a change.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::{
    meta::{Key, MetaOnly},
    queue::Priority,
};

/// The fields of an object that a plan reads. A change that leaves them equal is not announced.
pub trait Projection: DeserializeOwned + PartialEq + Send + Sync + 'static {
    /// The terms under which [`super::Cache::find`] finds this object.
    fn index(&self, _key: &Key) -> Vec<String> {
        Vec::new()
    }
}

impl Projection for MetaOnly {}

/// Objects in the order of their keys. They are shared with the cache, so a long list costs little.
pub type Listing<T> = Vec<(Arc<Key>, Arc<T>)>;

/// A change to one object, announced after the cache has stored it.
pub struct Change<'a, T> {
    pub key: &'a Key,
    /// `None` if the object did not exist, or did not decode.
    pub old: Option<&'a T>,
    /// `None` if the object has gone, or does not decode.
    pub new: Option<&'a T>,
    pub priority: Priority,
}

impl<'a, T> Change<'a, T> {
    /// The old object and the new one. Whatever depended on either is affected.
    pub fn sides(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.old.into_iter().chain(self.new)
    }
}
