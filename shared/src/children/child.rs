//! A child as it is cached, and whether it matches the wanted object.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    field_owners::{FieldOwners, Scaler},
    ownership::{ADOPTED, APPLIED_HASH, OWNER, SOURCE_CLUSTER},
    packed::Packed,
};
use crate::{
    cache::Projection,
    meta::{Key, Meta, json},
    outcome::{CommonReason, Error, Result},
};

/// An object of a kind that the controller writes. It is cached whole, so that any drift shows.
#[derive(PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Child {
    pub meta: Meta,
    /// Everything but the metadata.
    body: Packed,
    /// Its [`FieldOwners`], which are read only when the body differs from the apply.
    field_owners: Packed,
}

impl TryFrom<Value> for Child {
    type Error = serde_json::Error;

    fn try_from(mut object: Value) -> Result<Self, Self::Error> {
        let metadata = take_member(&mut object, "metadata");
        let field_owners = Packed::new(&FieldOwners::new(&metadata["managedFields"]))?;
        let meta = serde_json::from_value(metadata)?;
        // Lists leave these out and watches put them in, which would make every relist a change.
        take_member(&mut object, "apiVersion");
        take_member(&mut object, "kind");
        Ok(Self {
            meta,
            body: Packed::new(&object)?,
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
    /// The annotation that holds the hash of the last apply.
    pub const APPLIED_HASH: &str = APPLIED_HASH;
    /// The annotation that names the cluster from which a child was written.
    pub const SOURCE_CLUSTER: &str = SOURCE_CLUSTER;

    /// Decodes the fields beside `metadata`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        self.body.unpack().map_err(|why| {
            Error::wait(
                CommonReason::Unreadable,
                format!("cannot read {}: {why}", self.meta.key()),
            )
        })
    }

    /// The key of the child's owner, by its annotation or else by its controller reference.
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

    /// What the child would hold if nobody had edited it since `applied` was applied. That includes
    /// the changes of admission, and the additions of the cluster's own controllers.
    pub fn expected(&self, applied: &Value) -> Result<Value> {
        Ok(self.field_owners().admitted(applied, &self.comparable()?))
    }

    /// The merge patch that undoes the drift which an apply of `stamped` would keep, if `stamped` is
    /// also what was applied last.
    pub(super) fn restoring_patch(&self, stamped: &Value) -> Option<Value> {
        if !self.has_hash_of(stamped) {
            return None;
        }
        let mut expected = self.expected(stamped).ok()?;
        take_member(&mut expected, "metadata");
        json::restoring_patch(&expected, &self.decode().ok()?)
    }

    /// The field managers that have made the child differ from `expected`. A manager that only
    /// removes fields leaves no trace.
    pub(super) fn writers_against(&self, expected: &Value) -> Vec<String> {
        let live = self.comparable().unwrap_or_default();
        self.field_owners()
            .writers(expected, &live)
            .into_iter()
            .map(Into::into)
            .collect()
    }

    /// Who last set the child's replicas, if that was done through `/scale`.
    pub fn scaler(&self) -> Option<Scaler> {
        self.field_owners().scaler
    }

    /// Whether the object existed before it became a child.
    pub fn is_adopted(&self) -> bool {
        self.meta.annotation(ADOPTED).is_some()
    }

    /// Whether this is the same object as `earlier`, and has been neither applied nor orphaned since.
    pub(super) fn has_same_apply_as(&self, earlier: &Self) -> bool {
        self.meta.uid == earlier.meta.uid
            && self.applied_hash() == earlier.applied_hash()
            && self.meta.annotation(OWNER) == earlier.meta.annotation(OWNER)
    }

    /// The hash of the last apply. `None` if the controller has never applied this object.
    pub fn applied_hash(&self) -> Option<&str> {
        self.meta.annotation(APPLIED_HASH)
    }

    /// The applied hash of an object that `Ownership::stamp` has made.
    pub fn hash_of(stamped: &Value) -> &str {
        stamped["metadata"]["annotations"][APPLIED_HASH]
            .as_str()
            .unwrap_or_default()
    }

    /// Whether the child is as `stamped` wants it. A different hash shows that the wanted object has
    /// changed, even by losing a field. A different field shows that someone has edited the child.
    pub fn matches(&self, stamped: &Value) -> bool {
        if !self.has_hash_of(stamped) || !self.has_owners_of(stamped) {
            return false;
        }
        let Ok(live) = self.comparable() else {
            return false;
        };
        let mut applied = stamped.clone();
        let mut metadata = take_member(&mut applied, "metadata");
        take_member(&mut applied, "apiVersion");
        take_member(&mut applied, "kind");
        applied["metadata"] = json!({
            "labels": metadata["labels"].take(),
            "annotations": metadata["annotations"].take(),
        });
        json::is_subset(&applied, &live)
            || json::is_subset(&self.field_owners().admitted(&applied, &live), &live)
    }

    fn has_owners_of(&self, stamped: &Value) -> bool {
        let has_owner = |uid: &Value| {
            self.meta
                .owner_references
                .iter()
                .any(|owner| *uid == *owner.uid)
        };
        let wanted = stamped["metadata"]["ownerReferences"].as_array();
        wanted
            .into_iter()
            .flatten()
            .all(|owner| has_owner(&owner["uid"]))
    }

    fn has_hash_of(&self, stamped: &Value) -> bool {
        self.applied_hash() == Some(Self::hash_of(stamped))
    }

    /// The body, with the labels and annotations.
    fn comparable(&self) -> Result<Value> {
        let mut object: Value = self.decode()?;
        object["metadata"] =
            json!({"labels": self.meta.labels, "annotations": self.meta.annotations});
        Ok(object)
    }

    fn field_owners(&self) -> FieldOwners {
        self.field_owners.unpack().unwrap_or_default()
    }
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
            child.body.0.len() < 1000,
            "it takes {} bytes",
            child.body.0.len()
        );
        assert_eq!(child.decode::<Value>().unwrap(), json!({"data": data}));
    }
}
