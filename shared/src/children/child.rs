//! A child as it is cached, and whether it is as we want it.

use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::manager::{ADOPTED, APPLIED_HASH, OWNER};
use crate::{Error, Key, Meta, Projection, Result, json};

/// An object of a kind that we write, kept whole so that any drift shows.
#[derive(PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Child {
    pub meta: Meta,
    /// Everything but the metadata, as compressed JSON.
    body: Box<[u8]>,
}

impl TryFrom<Value> for Child {
    type Error = serde_json::Error;

    fn try_from(mut object: Value) -> Result<Self, Self::Error> {
        let meta = serde_json::from_value(take_member(&mut object, "metadata"))?;
        // Lists leave these out and watches put them in, which would make every relist a change.
        take_member(&mut object, "apiVersion");
        take_member(&mut object, "kind");
        // A copy, because the encoder's buffer, shrunk in place, would leave a hole in the heap.
        Ok(Self { meta, body: compress_prepend_size(object.to_string().as_bytes()).as_slice().into() })
    }
}

impl Projection for Child {
    fn index(&self, _: &Key) -> Vec<String> {
        self.owner_key().iter().map(Key::to_string).collect()
    }
}

impl Child {
    /// The annotation of an object that we have applied.
    pub const APPLIED_HASH: &str = APPLIED_HASH;

    /// Decodes the fields beside `metadata`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        let bytes = decompress_size_prepended(&self.body).map_err(|error| error.to_string());
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).map_err(|error| error.to_string()));
        text.and_then(|text| json::decode(&text))
            .map_err(|why| Error::wait("Unreadable", format!("cannot read {}: {why}", self.meta.key())))
    }

    pub fn owner_key(&self) -> Option<Key> {
        let by_reference = || self.meta.controller().map(|owner| Key::new(&self.meta.namespace, &owner.name));
        self.meta.annotation(OWNER).map(Key::from).or_else(by_reference)
    }

    /// What must be undone before an apply can work, if `stamped` is what we applied last.
    pub(super) fn restoration(&self, stamped: &Value) -> Option<Value> {
        let is_current =
            stamped["metadata"]["annotations"][APPLIED_HASH].as_str() == self.meta.annotation(APPLIED_HASH);
        let mut body = stamped.clone();
        take_member(&mut body, "metadata");
        json::restoration(&body, &self.decode().ok()?).filter(|_| is_current)
    }

    /// It was there before us.
    pub fn is_adopted(&self) -> bool {
        self.meta.annotation(ADOPTED).is_some()
    }

    /// Whether it is the same object, and has been neither applied again nor let go of since.
    pub(super) fn is_as_applied_in(&self, earlier: &Self) -> bool {
        let marks = |child: &'_ Self| [OWNER, APPLIED_HASH].map(|name| child.meta.annotation(name).map(str::to_owned));
        self.meta.uid == earlier.meta.uid && marks(self) == marks(earlier)
    }

    pub(super) fn was_applied_by_us(&self) -> bool {
        self.meta.annotation(APPLIED_HASH).is_some()
    }

    /// The hash shows that what we want has changed, removed fields included. The comparison shows
    /// that someone else has changed what we wrote.
    pub(super) fn matches(&self, stamped: &Value) -> bool {
        let mut body = stamped.clone();
        let metadata = take_member(&mut body, "metadata");
        take_member(&mut body, "apiVersion");
        take_member(&mut body, "kind");
        json::is_subset(&metadata["labels"], &json!(self.meta.labels))
            && json::is_subset(&metadata["annotations"], &json!(self.meta.annotations))
            && metadata["ownerReferences"]
                .as_array()
                .into_iter()
                .flatten()
                .all(|wanted| self.meta.owner_references.iter().any(|owner| wanted["uid"] == *owner.uid))
            && self.decode().is_ok_and(|live: Value| json::is_subset(&body, &live))
    }
}

fn take_member(object: &mut Value, name: &str) -> Value {
    object.as_object_mut().and_then(|members| members.remove(name)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_child_is_kept_small_and_read_back_whole() {
        let data = json!({"dashboard": "{\"title\": \"Latency in µs\"}".repeat(4000)});
        let child = Child::try_from(json!({"metadata": {}, "data": data})).unwrap();
        assert!(child.body.len() < 1000, "it takes {} bytes", child.body.len());
        assert_eq!(child.decode::<Value>().unwrap(), json!({"data": data}));
    }
}
