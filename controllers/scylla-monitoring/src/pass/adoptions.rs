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

    /// Starts a pass, and says whether `resource` needs the finalizer for it.
    pub fn begin_pass(&self, resource: &Meta, now: Instant) -> bool {
        let mut adoptions = self.0.lock();
        let known = adoptions.remove(&resource.key()).filter(|adoption| adoption.uid == resource.uid);
        let settled_at = match (known.map(|adoption| adoption.settled_at), resource.has_finalizer(FINALIZER)) {
            (Some(None), false) => None,
            (_, false) => return false,
            (Some(Some(time)), true) => Some(time),
            // Also for a finalizer that an earlier leader added.
            (_, true) => Some(now + SETTLING),
        };
        adoptions.insert(resource.key(), Adoption { uid: resource.uid.clone(), settled_at });
        settled_at.is_none_or(|time| time > now)
    }

    /// When to return for the finalizer. A pass that adopts needs no timer: its writes or its backoff bring the next.
    pub fn settles_in(&self, resource: &Meta, now: Instant) -> Option<Duration> {
        let settled_at = self.0.lock().get(&resource.key())?.settled_at?;
        resource.has_finalizer(FINALIZER).then(|| settled_at.saturating_duration_since(now))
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
        let needs = |resource, seconds| adoptions.begin_pass(resource, start + SECOND * seconds);
        assert!(!needs(&free, 0));
        adoptions.note(&free.owner(SERVICE));
        assert!(needs(&free, 0) && needs(&free, 60), "the wish outlasts a long queue");
        assert!(needs(&held, 100) && needs(&held, 104));
        adoptions.note(&held.owner(SERVICE));
        assert!(needs(&held, 200));
        assert!(!needs(&held, 205) && !needs(&held, 206), "a removal that failed is tried again at once");
        assert!(!needs(&free, 207));
    }

    #[test]
    fn an_adoption_that_keeps_failing_is_left_to_its_backoff() {
        let (adoptions, now, held) = (Adoptions::default(), Instant::now(), resource("1", &[FINALIZER]));
        adoptions.begin_pass(&held, now);
        assert_eq!(adoptions.settles_in(&held, now + SECOND * 4), Some(SECOND));
        assert_eq!(adoptions.settles_in(&resource("1", &[]), now), None);
        adoptions.note(&held.owner(SERVICE));
        assert_eq!(adoptions.settles_in(&held, now), None);
    }

    #[test]
    fn an_earlier_leaders_adoptions_count_and_a_namesakes_do_not() {
        let (adoptions, now) = (Adoptions::default(), Instant::now());
        assert!(adoptions.begin_pass(&resource("1", &[FINALIZER]), now));
        adoptions.note(&resource("1", &[]).owner(SERVICE));
        assert!(!adoptions.begin_pass(&resource("2", &[]), now));
    }
}
