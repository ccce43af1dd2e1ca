//! Adds and removes the guard that [`crate::plan::adoption`] describes.

use std::time::{Duration, Instant};

use quintet::{
    client::Cluster,
    meta::{Key, Kind, Meta, Owner},
    outcome::{Error, Result},
    queue::{PerKey, Queue},
};

use crate::{
    api::{Reason, names::FINALIZER},
    plan::adoption,
};

/// How long the garbage collector is given to see an adoption. Nothing says how far behind its
/// watches are, but it is usually milliseconds.
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// Guards each ScyllaDBMonitoring from before its first adoption until its last one has settled.
pub(super) struct Guard {
    cluster: Cluster,
    kind: Kind,
    queue: Queue,
    timers: SettlingTimers,
}

/// For each guarded ScyllaDBMonitoring, when its last adoption will have settled.
struct SettlingTimers(PerKey<Instant>);

impl Guard {
    pub fn new(cluster: Cluster, kind: Kind, queue: &Queue) -> Self {
        Self {
            cluster,
            kind,
            queue: queue.clone(),
            timers: SettlingTimers(queue.per_key()),
        }
    }

    /// Must succeed before each adoption by `owner`. If the guard is missing, it adds the guard and
    /// fails, since the reconcile's copy of the ScyllaDBMonitoring is then stale.
    ///
    /// It makes a live read, because an object that is adopted by a deleted owner is lost.
    pub async fn require(&self, owner: &Owner) -> Result<()> {
        if owner.paused {
            return Ok(());
        }
        self.timers.reset(&owner.key);
        let live = match self.cluster.get_meta(self.kind, &owner.key).await? {
            Some(live) if live.uid == owner.uid && !live.is_deleting() => live,
            _ => {
                return Err(Error::requeue(
                    Reason::OwnerGone,
                    "the resource is being deleted",
                ));
            }
        };
        if adoption::is_guarded(&live) {
            return Ok(());
        }
        self.set(&live, true).await?;
        Err(Error::requeue(
            Reason::Adopting,
            "the resource was read before it had its finalizer",
        ))
    }

    /// Removes the guard from `monitoring` once its adoptions have settled. Returns whether it did.
    pub async fn remove_if_settled(&self, monitoring: &Meta) -> Result<bool> {
        if !monitoring.has_finalizer(FINALIZER) {
            self.timers.reset(&monitoring.key());
            return Ok(false);
        }
        if !self.timers.has_settled(&monitoring.key(), Instant::now()) {
            return Ok(false);
        }
        self.set(monitoring, false).await?;
        Ok(true)
    }

    /// Schedules the reconcile that will remove the guard.
    pub fn requeue_when_settled(&self, key: &Key) {
        if let Some(rest) = self.timers.remaining(key, Instant::now()) {
            self.queue.add_after(key.clone(), rest);
        }
    }

    async fn set(&self, monitoring: &Meta, is_guarded: bool) -> Result<()> {
        let patch = adoption::guard_patch(self.kind, monitoring, is_guarded);
        self.cluster
            .patch(self.kind, &monitoring.version(), patch)
            .await?;
        Ok(())
    }
}

impl SettlingTimers {
    /// Starts the timer unless it is running, and returns whether it has run out. So the time counts
    /// from the first reconcile after an adoption, however long the adoption's writes took.
    fn has_settled(&self, key: &Key, now: Instant) -> bool {
        *self
            .0
            .lock()
            .entry(key.clone())
            .or_insert(now + SETTLING_TIME)
            <= now
    }

    /// The rest of a running timer. After a reconcile that adopts, no timer runs: that reconcile's
    /// writes, or its backoff, bring the next one.
    fn remaining(&self, key: &Key, now: Instant) -> Option<Duration> {
        Some(self.0.get(key)?.saturating_duration_since(now))
    }

    fn reset(&self, key: &Key) {
        self.0.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_runs_from_the_first_reconcile_after_the_last_adoption() {
        let timers = SettlingTimers(Queue::new("test").per_key());
        let key = Key::new("db", "main");
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let has_settled = |seconds| timers.has_settled(&key, at(seconds));
        assert_eq!([100, 104].map(has_settled), [false, false]);
        assert_eq!(
            timers.remaining(&key, at(104)),
            Some(Duration::from_secs(1))
        );
        timers.reset(&key);
        assert_eq!(
            timers.remaining(&key, start),
            None,
            "an adoption that keeps failing is left to its backoff"
        );
        assert_eq!([200, 205, 206].map(has_settled), [false, true, true]);
    }
}
