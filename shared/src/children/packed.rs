//! JSON as a cache keeps it: compressed, and stored once however many objects have the same.
//!
//! Children that are made from one source, such as a ConfigMap's copies in several clusters, have
//! the same content. And most children of one kind have the same managed fields.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use crate::meta::json;

/// The bytes of every [`Packed`] value that exists.
static IN_USE: LazyLock<Mutex<HashSet<Arc<[u8]>>>> = LazyLock::new(Mutex::default);

/// A value in its packed form.
#[derive(PartialEq)]
pub(super) struct Packed(pub(super) Arc<[u8]>);

impl Packed {
    pub fn new(value: &impl Serialize) -> serde_json::Result<Self> {
        let bytes = compress_prepend_size(&serde_json::to_vec(value)?);
        let mut in_use = IN_USE.lock();
        if let Some(known) = in_use.get(bytes.as_slice()) {
            return Ok(Self(known.clone()));
        }
        let bytes = Arc::<[u8]>::from(bytes);
        in_use.insert(bytes.clone());
        Ok(Self(bytes))
    }

    pub fn unpack<T: DeserializeOwned>(&self) -> Result<T, String> {
        let bytes = decompress_size_prepended(&self.0).map_err(|error| error.to_string())?;
        json::decode(str::from_utf8(&bytes).map_err(|error| error.to_string())?)
    }
}

impl Drop for Packed {
    fn drop(&mut self) {
        let mut in_use = IN_USE.lock();
        // The reference is given up under the lock, so that of two last holders one sees itself last.
        let bytes = std::mem::take(&mut self.0);
        if Arc::strong_count(&bytes) == 2 {
            in_use.remove(&bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_share_their_bytes_until_the_last_is_dropped() {
        let [first, second] = [(); 2].map(|()| Packed::new(&"only in this test").unwrap());
        assert!(Arc::ptr_eq(&first.0, &second.0));
        let bytes = Arc::downgrade(&first.0);
        drop(first);
        assert_eq!(second.unpack::<String>().unwrap(), "only in this test");
        drop(second);
        assert!(bytes.upgrade().is_none());
    }
}
