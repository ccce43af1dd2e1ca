//! A child as it is cached, and whether it is as we want it.

use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    admitted::{FieldOwners, Scaler},
    ownership::{ADOPTED, APPLIED_HASH, OWNER, SOURCE_CLUSTER},
};
use crate::{
    cache::Projection,
    meta::{Key, Meta, json},
    outcome::{Error, Result},
};

/// An object of a kind that we write, kept whole so that any drift shows.
#[derive(PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Child {
    pub meta: Meta,
    /// Everything but the metadata, as compressed JSON.
    body: Box<[u8]>,
    /// Its [`FieldOwners`], likewise. It is read only when the body differs from what we applied.
    field_owners: Box<[u8]>,
}

impl TryFrom<Value> for Child {
    type Error = serde_json::Error;

    fn try_from(mut object: Value) -> Result<Self, Self::Error> {
        let metadata = take_member(&mut object, "metadata");
        let field_owners = pack(&serde_json::to_vec(&FieldOwners::new(
            &metadata["managedFields"],
        ))?);
        let meta = serde_json::from_value(metadata)?;
        // Lists leave these out and watches put them in, which would make every relist a change.
        take_member(&mut object, "apiVersion");
        take_member(&mut object, "kind");
        Ok(Self {
            meta,
            body: pack(&serde_json::to_vec(&object)?),
            field_owners,
        })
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
    /// The annotation that names the cluster from which it was written.
    pub const SOURCE_CLUSTER: &str = SOURCE_CLUSTER;

    /// Decodes the fields beside `metadata`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        unpack(&self.body).map_err(|why| {
            Error::wait(
                "Unreadable",
                format!("cannot read {}: {why}", self.meta.key()),
            )
        })
    }

    pub fn owner_key(&self) -> Option<Key> {
        let by_reference = || {
            self.meta
                .controller()
                .map(|owner| Key::new(&self.meta.namespace, &owner.name))
        };
        self.meta
            .annotation(OWNER)
            .map(Key::from)
            .or_else(by_reference)
    }

    /// What it would hold had nobody edited it, if `applied` is what we applied last: that, with the changes
    /// of admission and the additions of the cluster's own controllers.
    pub fn expected(&self, applied: &Value) -> Result<Value> {
        Ok(self.field_owners().admitted(applied, &self.comparable()?))
    }

    /// What must be undone before an apply can work, if `stamped` is what we applied last.
    pub(super) fn restoration(&self, stamped: &Value) -> Option<Value> {
        if !self.has_hash_of(stamped) {
            return None;
        }
        let mut expected = self.expected(stamped).ok()?;
        take_member(&mut expected, "metadata");
        json::restoration(&expected, &self.decode().ok()?)
    }

    /// The field managers that have made it differ from `expected`. One who only removes leaves no trace.
    pub(super) fn writers_against(&self, expected: &Value) -> Vec<String> {
        let live = self.comparable().unwrap_or_default();
        self.field_owners()
            .writers(expected, &live)
            .into_iter()
            .map(Into::into)
            .collect()
    }

    /// Who has last set its replicas, if that was done through `/scale`.
    pub fn scaler(&self) -> Option<Scaler> {
        self.field_owners().scaler
    }

    /// It was there before us.
    pub fn is_adopted(&self) -> bool {
        self.meta.annotation(ADOPTED).is_some()
    }

    /// Whether it is the same object, and has been neither applied again nor let go of since.
    pub(super) fn is_as_applied_in(&self, earlier: &Self) -> bool {
        let marks = |child: &'_ Self| {
            [OWNER, APPLIED_HASH].map(|name| child.meta.annotation(name).map(str::to_owned))
        };
        self.meta.uid == earlier.meta.uid && marks(self) == marks(earlier)
    }

    pub(super) fn was_applied_by_us(&self) -> bool {
        self.meta.annotation(APPLIED_HASH).is_some()
    }

    /// The hash shows that what we want has changed, removed fields included. The comparison shows
    /// that someone else has changed what we wrote.
    pub(super) fn matches(&self, stamped: &Value) -> bool {
        let Ok(live) = self.comparable() else {
            return false;
        };
        let mut applied = stamped.clone();
        let mut metadata = take_member(&mut applied, "metadata");
        take_member(&mut applied, "apiVersion");
        take_member(&mut applied, "kind");
        applied["metadata"] = json!({"labels": metadata["labels"].take(), "annotations": metadata["annotations"].take()});
        let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        self.has_hash_of(stamped)
            && owners.all(|wanted| {
                self.meta
                    .owner_references
                    .iter()
                    .any(|owner| wanted["uid"] == *owner.uid)
            })
            && (json::is_subset(&applied, &live)
                || json::is_subset(&self.field_owners().admitted(&applied, &live), &live))
    }

    fn has_hash_of(&self, stamped: &Value) -> bool {
        self.meta.annotation(APPLIED_HASH) == Some(hash_of(stamped))
    }

    /// The body, with the labels and annotations.
    fn comparable(&self) -> Result<Value> {
        let mut object: Value = self.decode()?;
        object["metadata"] =
            json!({"labels": self.meta.labels, "annotations": self.meta.annotations});
        Ok(object)
    }

    fn field_owners(&self) -> FieldOwners {
        unpack(&self.field_owners).unwrap_or_default()
    }
}

pub(super) fn hash_of(stamped: &Value) -> &str {
    stamped["metadata"]["annotations"][APPLIED_HASH]
        .as_str()
        .unwrap_or_default()
}

fn pack(json: &[u8]) -> Box<[u8]> {
    // A copy, because the encoder's buffer, shrunk in place, would leave a hole in the heap.
    compress_prepend_size(json).as_slice().into()
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T, String> {
    let bytes = decompress_size_prepended(packed).map_err(|error| error.to_string())?;
    json::decode(str::from_utf8(&bytes).map_err(|error| error.to_string())?)
}

fn take_member(object: &mut Value, name: &str) -> Value {
    object
        .as_object_mut()
        .and_then(|members| members.remove(name))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_child_is_kept_small_and_read_back_whole() {
        let data = json!({"dashboard": "{\"title\": \"Latency in µs\"}".repeat(4000)});
        let child = Child::try_from(json!({"metadata": {}, "data": data})).unwrap();
        assert!(
            child.body.len() < 1000,
            "it takes {} bytes",
            child.body.len()
        );
        assert_eq!(child.decode::<Value>().unwrap(), json!({"data": data}));
    }
}
