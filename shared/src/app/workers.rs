//! The workers of all queues, which run while this replica leads.

use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{
    leader::Elector,
    shutdown::{DRAIN_TIMEOUT, drain},
};
use crate::{
    cache::{Cache, CacheSync, Projection, SyncSignal},
    controller::RunLoop,
};

/// The run loops of a process, and the caches that they wait for.
pub(super) struct Workers {
    /// How many reconciles each queue runs at once.
    pub per_queue: u16,
    /// The required caches.
    pub cache_sync: CacheSync,
    /// Each run loop, with the state of the cache that holds its objects.
    run_loops: Vec<(Arc<RunLoop>, SyncSignal)>,
    /// Notified when an optional cache becomes readable.
    synced: Arc<Notify>,
    shutdown: CancellationToken,
}

impl Workers {
    pub fn new(per_queue: u16, shutdown: CancellationToken) -> Self {
        Self {
            per_queue,
            cache_sync: CacheSync::default(),
            run_loops: Vec::new(),
            synced: Arc::default(),
            shutdown,
        }
    }

    /// Adds a run loop, which also waits for the cache of its `objects`.
    pub fn add(&mut self, run_loop: RunLoop, objects: SyncSignal) {
        self.run_loops.push((Arc::new(run_loop), objects));
    }

    pub fn is_empty(&self) -> bool {
        self.run_loops.is_empty()
    }

    /// Runs until shutdown. A leader that loses the Lease aborts its reconciles, forgets what they
    /// held in memory, and becomes a standby.
    pub async fn run(&self, elector: Option<Elector>) {
        let Some(mut elector) = elector else {
            return self.lead().await;
        };
        loop {
            let elected = async {
                // A replica that could not work must not take the Lease from one that can.
                self.cache_sync.clone().wait().await;
                elector.acquire().await;
            };
            if self.shutdown.run_until_cancelled(elected).await.is_none() {
                break;
            }
            tokio::select! {
                () = self.lead() => break,
                () = elector.hold() => {}
            }
            for (run_loop, _) in &self.run_loops {
                run_loop.forget_all().await;
            }
        }
        elector.step_down().await;
    }

    /// Runs all run loops until shutdown.
    async fn lead(&self) {
        let run_loops = self.run_loops.iter().map(|(run_loop, objects)| {
            let cache_sync = CacheSync {
                optional: vec![objects.clone()],
                ..self.cache_sync.clone()
            };
            run_loop
                .clone()
                .run(self.per_queue, cache_sync, self.shutdown.clone())
        });
        drain(&self.shutdown, DRAIN_TIMEOUT, join_all(run_loops)).await;
    }

    /// Enqueues every key of every queue.
    pub fn resync(&self) {
        for (run_loop, _) in &self.run_loops {
            run_loop.resync();
        }
    }

    /// Asks for a resync whenever `cache` becomes readable. Reconciles may have failed on the cache
    /// until then, and if it is empty, no change would enqueue them again.
    pub fn resync_when_synced<T: Projection>(&self, cache: &Cache<T>) {
        let synced = self.synced.clone();
        cache.on_synced(move || synced.notify_one());
    }

    /// Carries out the resyncs of [`Self::resync_when_synced`], and never returns.
    pub async fn resync_after_syncs(&self) {
        loop {
            self.synced.notified().await;
            self.resync();
        }
    }

    /// Resyncs when the last `denied` permission is granted, since the keys that failed without it
    /// may be deep in backoff.
    pub async fn resync_when_permitted(&self, mut denied: watch::Receiver<Vec<String>>) {
        let mut was_denied = false;
        while denied.changed().await.is_ok() {
            let is_denied = !denied.borrow().is_empty();
            if was_denied && !is_denied {
                self.resync();
            }
            was_denied = is_denied;
        }
    }
}
