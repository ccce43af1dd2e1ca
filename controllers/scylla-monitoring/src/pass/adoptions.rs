//! How a resource is held while it adopts.
//!
//! `kubectl delete --cascade=orphan` frees only the children that the garbage collector has seen, and the
//! collector then deletes the rest. So a resource has a finalizer while its adoptions may be news to the collector.
//!
//! Whoever finalizes it must know which kind of delete it was, however much later. So the resource is also made its
//! own dependent: the collector cannot see the delete without seeing that, and unties it if the delete orphans.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quintet::meta::{Key, Kind, Meta, json::on_version};
use serde_json::{Value, json};

pub const FINALIZER: &str = "quintet.dev/adopting";
/// The API server puts it on a resource whose dependents the collector has yet to untie.
const ORPHAN_FINALIZER: &str = "orphan";
/// Nothing tells how far behind the collector's watches are. It is usually milliseconds.
const SETTLING: Duration = Duration::from_secs(5);

/// Whether `resource` may adopt.
pub fn is_held(resource: &Meta) -> bool {
    resource.has_finalizer(FINALIZER)
        && resource
            .owner_references
            .iter()
            .any(|owner| owner.uid == resource.uid)
}

/// Whether the children of a deleted resource are to stay. In doubt they are.
pub fn keeps_its_children(resource: &Meta) -> bool {
    resource.has_finalizer(ORPHAN_FINALIZER) || !is_held(resource)
}

/// The patch that gives `resource` the finalizer and the reference to itself.
pub fn hold(kind: Kind, resource: &Meta) -> Value {
    let (mut finalizers, mut owners) = marks_of_others(resource);
    finalizers.push(FINALIZER);
    owners.push(json!({"apiVersion": kind.api_version, "kind": kind.name, "name": resource.name, "uid": resource.uid}));
    patch(resource, &finalizers, &owners)
}

/// The patch that undoes [`hold`].
pub fn let_go(resource: &Meta) -> Value {
    let (finalizers, owners) = marks_of_others(resource);
    patch(resource, &finalizers, &owners)
}

fn marks_of_others(resource: &Meta) -> (Vec<&str>, Vec<Value>) {
    let finalizers = resource
        .finalizers
        .iter()
        .map(String::as_str)
        .filter(|name| *name != FINALIZER);
    let owners = resource
        .owner_references
        .iter()
        .filter(|owner| owner.uid != resource.uid);
    (
        finalizers.collect(),
        owners.map(|owner| json!(owner)).collect(),
    )
}

fn patch(resource: &Meta, finalizers: &[&str], owners: &[Value]) -> Value {
    on_version(
        &resource.resource_version,
        json!({"metadata": {"finalizers": finalizers, "ownerReferences": owners}}),
    )
}

/// For each held resource, the time by which the collector will have seen its last adoption.
#[derive(Default)]
pub struct Adoptions(Mutex<HashMap<Key, Instant>>);

impl Adoptions {
    /// Starts the wait for a held resource, unless it is running, and says whether it is over. The first pass after
    /// an adoption starts it, however long the writes took.
    pub fn have_settled(&self, resource: &Key, now: Instant) -> bool {
        *self
            .0
            .lock()
            .entry(resource.clone())
            .or_insert(now + SETTLING)
            <= now
    }

    /// The rest of the wait. A pass that adopts has none: its writes or its backoff bring the next.
    pub fn settle_in(&self, resource: &Key, now: Instant) -> Option<Duration> {
        Some(self.0.lock().get(resource)?.saturating_duration_since(now))
    }

    /// Drops the wait, because there is more to adopt or the resource is no longer held.
    pub fn reset(&self, resource: &Key) {
        self.0.lock().remove(resource);
    }
}

#[cfg(test)]
mod tests {
    use quintet::meta::kinds::SERVICE;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn resource(metadata: &Value) -> Meta {
        Meta {
            uid: "1".into(),
            ..serde_json::from_value(metadata.clone()).unwrap()
        }
    }

    #[test]
    fn the_wait_runs_from_the_first_pass_after_the_last_adoption() {
        let adoptions = Adoptions::default();
        let key = Key::new("db", "main");
        let start = Instant::now();
        let have_settled = |seconds| adoptions.have_settled(&key, start + SECOND * seconds);
        assert_eq!([100, 104].map(have_settled), [false, false]);
        assert_eq!(
            adoptions.settle_in(&key, start + SECOND * 104),
            Some(SECOND)
        );
        adoptions.reset(&key);
        assert_eq!(
            adoptions.settle_in(&key, start),
            None,
            "an adoption that keeps failing is left to its backoff"
        );
        assert_eq!([200, 205, 206].map(have_settled), [false, true, true]);
    }

    #[test]
    fn a_hold_leaves_the_marks_of_others_as_they_were() {
        let parent = json!({"apiVersion": "v1", "kind": "Pod", "name": "parent", "uid": "2"});
        let free =
            resource(&json!({"finalizers": ["example.com/theirs"], "ownerReferences": [parent]}));
        let held = resource(&hold(SERVICE, &free)["metadata"]);
        assert!(is_held(&held) && !is_held(&free));
        assert_eq!(resource(&let_go(&held)["metadata"]), free);
    }

    #[test]
    fn children_stay_at_each_stage_of_an_orphaning_delete_and_after_no_other() {
        let held = resource(&hold(SERVICE, &resource(&json!({})))["metadata"]);
        let with = |finalizer: &str| Meta {
            finalizers: vec![FINALIZER.into(), finalizer.into()],
            ..held.clone()
        };
        assert!(!keeps_its_children(&held));
        assert!(!keeps_its_children(&with("foregroundDeletion")));
        assert!(keeps_its_children(&with(ORPHAN_FINALIZER)));
        assert!(keeps_its_children(&Meta {
            owner_references: [].into(),
            ..held.clone()
        }));
    }
}
