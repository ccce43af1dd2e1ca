//! A child as it is cached, and the decisions about it: whose it is, and whether to write it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Error, Key, Kind, Meta, Owner, Projection, Result, json};

const MANAGED_BY: &str = "quintet.dev/managed-by";
const INSTANCE: &str = "quintet.dev/instance";
const OWNER: &str = "quintet.dev/owner";
const ADOPTED: &str = "quintet.dev/adopted";
const APPLIED_HASH: &str = "quintet.dev/applied-hash";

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

/// Two groups may have a kind of the same name.
fn is_of_kind(reference: &OwnerReference, kind: Kind) -> bool {
    reference.kind == kind.name && reference.api_version.split_once('/').map_or("", |(group, _)| group) == kind.group()
}

fn take_member(object: &mut Value, name: &str) -> Value {
    object.as_object_mut().and_then(|members| members.remove(name)).unwrap_or_default()
}

/// Who writes a set of children. It marks them, and knows them again by those marks.
#[derive(Clone, Debug)]
pub struct Manager {
    name: &'static str,
    /// Set for children that live where their owner cannot be referred to.
    instance: Option<String>,
    /// The field manager of the tool that we replace.
    pub(super) predecessor: Option<&'static str>,
}

impl Manager {
    /// For children in their owner's namespace. They get an owner reference, and go with the owner.
    pub fn beside_owner(name: &'static str) -> Self {
        Self { name, instance: None, predecessor: None }
    }

    /// For children in another namespace or cluster, which the controller must delete itself.
    /// `instance` tells apart the installations that share that place.
    pub fn away_from_owner(name: &'static str, instance: impl Into<String>) -> Self {
        Self { name, instance: Some(instance.into()), predecessor: None }
    }

    /// Children that the field manager `predecessor` made for the same owner lose what it wrote.
    pub fn succeeding(self, predecessor: &'static str) -> Self {
        Self { predecessor: Some(predecessor), ..self }
    }

    /// The label selector of these children.
    pub fn selector(&self) -> String {
        match &self.instance {
            Some(instance) => format!("{MANAGED_BY}={},{INSTANCE}={instance}", self.name),
            None => format!("{MANAGED_BY}={}", self.name),
        }
    }

    /// Whether this controller, in any installation, has marked `object` as a child.
    pub fn has_marked(&self, object: &Meta) -> bool {
        object.label(MANAGED_BY) == Some(self.name)
    }

    /// An owner that was deleted and made again under its name inherits its children.
    pub(super) fn owns(&self, owner: &Owner, child: &Meta) -> bool {
        let marked = child.annotation(OWNER) == Some(&owner.key.to_string())
            && child.label(MANAGED_BY).is_none_or(|name| name == self.name)
            && child.label(INSTANCE).is_none_or(|instance| Some(instance) == self.instance.as_deref());
        match child.controller() {
            Some(controller) if controller.uid == owner.uid => true,
            Some(it) => marked && is_of_kind(it, owner.kind) && it.name == owner.key.name,
            None => marked,
        }
    }

    /// The patch that makes `child` ours and changes nothing else, unless another owner has it.
    pub(super) fn adoption(&self, owner: &Owner, child: &Meta) -> Option<Value> {
        let metadata = json!({
            "resourceVersion": child.resource_version,
            "labels": {MANAGED_BY: self.name, INSTANCE: self.instance},
            "annotations": {OWNER: owner.key, ADOPTED: "true"},
        });
        (child.controller().is_none() && child.annotation(OWNER).is_none()).then(|| json!({"metadata": metadata}))
    }

    /// The patch that takes our marks and our owner reference off `child`.
    pub(super) fn release(child: &Meta) -> Value {
        let others: Vec<_> = child.owner_references.iter().filter(|owner| owner.controller != Some(true)).collect();
        json!({"metadata": {
            "resourceVersion": child.resource_version,
            "ownerReferences": others,
            "labels": {MANAGED_BY: null, INSTANCE: null},
            "annotations": {OWNER: null, APPLIED_HASH: null},
        }})
    }

    /// Adds identity, marks and hash to the object that a plan wants.
    pub(super) fn stamp(&self, kind: Kind, key: &Key, owner: &Owner, mut wanted: Value) -> Value {
        wanted["apiVersion"] = kind.api_version.into();
        wanted["kind"] = kind.name.into();
        let metadata = &mut wanted["metadata"];
        metadata["name"] = json!(key.name);
        metadata["namespace"] = json!(key.namespace);
        metadata["labels"][MANAGED_BY] = self.name.into();
        metadata["labels"][INSTANCE] = json!(self.instance);
        metadata["annotations"][OWNER] = json!(owner.key);
        if self.instance.is_none() {
            metadata["ownerReferences"] = json!([owner.as_controller()]);
        }
        json::drop_nulls(&mut wanted);
        wanted["metadata"]["annotations"][APPLIED_HASH] = json::sha256(wanted.to_string())[..32].into();
        wanted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::{CONFIG_MAP, SERVICE};

    fn owner(key: &str, uid: &str) -> Owner {
        Owner { kind: SERVICE, key: key.into(), uid: uid.into(), paused: false }
    }

    fn stamped(manager: &Manager, data: Value) -> Value {
        manager.stamp(CONFIG_MAP, &"ns/child".into(), &owner("ns/web", "1"), Value::from_iter([("data", data)]))
    }

    #[test]
    fn a_child_is_written_when_our_wish_or_our_fields_changed() {
        let manager = Manager::beside_owner("test");
        let wanted = stamped(&manager, json!({"a": "1", "b": "2"}));
        let live = |edit: fn(&mut Value)| {
            let mut object = wanted.clone();
            edit(&mut object);
            Child::try_from(object).unwrap()
        };
        assert!(live(|_| {}).matches(&wanted));
        assert!(live(|object| object["metadata"]["labels"]["theirs"] = "x".into()).matches(&wanted));
        assert!(!live(|object| object["data"]["a"] = "edited".into()).matches(&wanted));
        assert!(!live(|object| object["metadata"]["ownerReferences"] = json!([])).matches(&wanted));
        assert!(!live(|_| {}).matches(&stamped(&manager, json!({"a": "1"}))), "a dropped field is a change");
    }

    #[test]
    fn a_large_child_is_kept_small_and_read_back_whole() {
        let data = json!({"dashboard": "{\"title\": \"Latency in µs\"}".repeat(4000)});
        let child = Child::try_from(stamped(&Manager::beside_owner("test"), data.clone())).unwrap();
        assert!(child.body.len() < 1000, "it takes {} bytes", child.body.len());
        assert_eq!(child.decode::<Value>().unwrap(), json!({"data": data}));
    }

    #[test]
    fn ownership_goes_by_name_and_instance() {
        let local = Manager::beside_owner("test");
        let child = Child::try_from(stamped(&local, json!({}))).unwrap().meta;
        assert!(local.owns(&owner("ns/web", "1"), &child));
        assert!(local.owns(&owner("ns/web", "recreated"), &child));
        assert!(!local.owns(&owner("ns/other", "2"), &child));
        assert!(!local.owns(&owner("ns/web", "1"), &Meta::default()));
        let namesake = Owner { kind: Kind::new("example.com/v1", "Service", "services"), ..owner("ns/web", "2") };
        assert!(!local.owns(&namesake, &child));

        let east = Manager::away_from_owner("test", "east");
        let copy = Child::try_from(stamped(&east, json!({}))).unwrap().meta;
        assert!(copy.owner_references.is_empty());
        assert!(east.owns(&owner("ns/web", "rebuilt"), &copy));
        assert!(!Manager::away_from_owner("test", "west").owns(&owner("ns/web", "1"), &copy));
    }
}
