//! When a resource must hold our finalizer.
//!
//! `kubectl delete --cascade=orphan` frees only the children that the garbage collector has seen, and the
//! collector then deletes the rest. So a resource cannot go while its adoptions may be news to the collector.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quintet::{Key, Meta, Owner};

pub const FINALIZER: &str = "quintet.dev/adopting";
/// Nothing tells how far behind the collector's watches are. It is usually milliseconds.
const SETTLING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Adoptions(Mutex<HashMap<Key, Adoption>>);

struct Adoption {
    uid: String,
    /// Set by the first pass that follows the writes, however long those took.
    settled_at: Option<Instant>,
}

impl Adoptions {
    /// Records that `owner` has an orphan to adopt.
    pub fn note(&self, owner: &Owner) {
        self.0.lock().insert(owner.key.clone(), Adoption { uid: owner.uid.clone(), settled_at: None });
    }

    /// For how much longer `resource` needs the finalizer, at the start of a pass.
    pub fn hold(&self, resource: &Meta, now: Instant) -> Option<Duration> {
        let mut adoptions = self.0.lock();
        let known = adoptions.remove(&resource.key()).filter(|adoption| adoption.uid == resource.uid);
        let is_held = resource.has_finalizer(FINALIZER);
        let settled_at = match known.as_ref().map(|adoption| adoption.settled_at) {
            Some(None) if !is_held => None,
            Some(Some(time)) if is_held => Some(time),
            // Also for a finalizer that an earlier leader added.
            _ if is_held => Some(now + SETTLING),
            _ => return None,
        };
        adoptions.insert(resource.key(), Adoption { uid: resource.uid.clone(), settled_at });
        settled_at.map_or(Some(SETTLING), |time| (time > now).then(|| time - now))
    }

    pub fn forget(&self, stack: &Key) {
        self.0.lock().remove(stack);
    }
}

#[cfg(test)]
mod tests {
    use quintet::kinds::SERVICE;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn resource(uid: &str, finalizers: &[&str]) -> Meta {
        let finalizers = finalizers.iter().map(ToString::to_string).collect();
        Meta { name: "main".into(), uid: uid.into(), finalizers, ..Meta::default() }
    }

    #[test]
    fn the_finalizer_is_held_from_the_first_orphan_until_the_last_has_settled() {
        let (adoptions, start) = (Adoptions::default(), Instant::now());
        let (free, held) = (resource("1", &[]), resource("1", &[FINALIZER]));
        let hold = |resource, seconds| adoptions.hold(resource, start + SECOND * seconds);
        assert_eq!(hold(&free, 0), None);
        adoptions.note(&free.owner(SERVICE));
        assert_eq!([hold(&free, 0), hold(&free, 60)], [Some(SETTLING); 2], "the wish outlasts a long queue");
        assert_eq!([hold(&held, 100), hold(&held, 104)], [Some(SETTLING), Some(SECOND)]);
        adoptions.note(&held.owner(SERVICE));
        assert_eq!(hold(&held, 200), Some(SETTLING));
        assert_eq!([hold(&held, 205), hold(&held, 206)], [None; 2], "a removal that failed is tried again at once");
        assert_eq!(hold(&free, 207), None);
    }

    #[test]
    fn an_earlier_leaders_adoptions_count_and_a_namesakes_do_not() {
        let (adoptions, now) = (Adoptions::default(), Instant::now());
        assert_eq!(adoptions.hold(&resource("1", &[FINALIZER]), now), Some(SETTLING));
        adoptions.note(&resource("1", &[]).owner(SERVICE));
        assert_eq!(adoptions.hold(&resource("2", &[]), now), None);
    }
}
