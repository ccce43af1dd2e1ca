//! The latest result of each ElastiService's triggers.

use std::time::Instant;

use quintet::{
    meta::{Key, Meta},
    queue::{PerKey, Priority, Queue},
};

use crate::plan::triggers::TriggerResult;

/// The results, which the poller writes and the reconcile reads.
#[derive(Clone)]
pub struct TriggerResults {
    entries: PerKey<Entry>,
    /// The ElastiServices whose triggers are due to be polled.
    pub(super) queue: Queue,
}

struct Entry {
    uid: String,
    generation: i64,
    expires: Instant,
    result: TriggerResult,
}

impl TriggerResults {
    /// An empty set of results, which stays empty unless [`super::poll`] is called.
    pub fn new() -> Self {
        let queue = Queue::new("scale-to-zero-triggers");
        Self {
            entries: queue.per_key(),
            queue,
        }
    }

    /// The result for an ElastiService. A result that has expired, or is of another spec, counts as
    /// unknown.
    pub fn current(&self, meta: &Meta) -> TriggerResult {
        match self.entries.lock().get(&meta.key()) {
            Some(entry)
                if entry.uid == meta.uid
                    && entry.generation == meta.generation
                    && Instant::now() < entry.expires =>
            {
                entry.result.clone()
            }
            _ => TriggerResult::default(),
        }
    }

    /// Drops the result, so that the triggers are polled at once and their answer counts as news.
    pub fn poll_again(&self, key: &Key) {
        self.entries.remove(key);
        self.queue.add(key.clone(), Priority::Change);
    }

    pub(super) fn insert(&self, meta: &Meta, result: TriggerResult, expires: Instant) {
        self.entries.insert(
            meta.key(),
            Entry {
                uid: meta.uid.clone(),
                generation: meta.generation,
                expires,
                result,
            },
        );
    }
}
