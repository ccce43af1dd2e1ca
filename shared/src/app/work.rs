//! The passes of a process, which run while it leads.

use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    app::{
        leader::Elector,
        readiness::CacheSync,
        shutdown::{DRAIN_LIMIT, drain},
    },
    cache::SyncState,
    controller::run_loop::RunLoop,
};

pub(crate) struct Work {
    pub loops: Vec<(Arc<RunLoop>, watch::Receiver<SyncState>)>,
    pub cache_sync: CacheSync,
    pub workers: u16,
    pub shutdown: CancellationToken,
}

impl Work {
    /// A leader that loses its lease abandons its passes, forgets what they remembered, and becomes a standby.
    pub async fn run(&self, elector: Option<Elector>) {
        let Some(mut elector) = elector else {
            return self.term().await;
        };
        loop {
            let elected = async {
                // A replica that could not work must not take the lease from one that can.
                self.cache_sync.clone().opened().await;
                elector.acquire().await;
            };
            if self.shutdown.run_until_cancelled(elected).await.is_none() {
                break;
            }
            tokio::select! {
                () = self.term() => break,
                () = elector.hold() => {}
            }
            for (run_loop, _) in &self.loops {
                run_loop.forget_all().await;
            }
        }
        elector.release().await;
    }

    async fn term(&self) {
        let loops = self.loops.iter().map(|(run_loop, objects)| {
            let cache_sync = CacheSync {
                optional: vec![objects.clone()],
                ..self.cache_sync.clone()
            };
            run_loop
                .clone()
                .run(self.workers, cache_sync, self.shutdown.clone())
        });
        drain(&self.shutdown, DRAIN_LIMIT, join_all(loops)).await;
    }

    /// Gives every key a pass.
    pub fn resync(&self) {
        self.loops
            .iter()
            .for_each(|(run_loop, _)| run_loop.resync());
    }

    /// A cache that fills with no objects enqueues no key, though passes may have failed on it.
    pub async fn resync_when_filled(&self, filled: &Notify) {
        loop {
            filled.notified().await;
            self.resync();
        }
    }

    /// Keys that failed for want of a permission may be deep in backoff when it is granted.
    pub async fn resync_when_permitted(&self, mut missing: watch::Receiver<Vec<String>>) {
        let mut was_missing = false;
        while missing.changed().await.is_ok() {
            let is_missing = !missing.borrow().is_empty();
            if was_missing && !is_missing {
                self.resync();
            }
            was_missing = is_missing;
        }
    }
}
