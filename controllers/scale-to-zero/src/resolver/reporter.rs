//! Writes this resolver's report whenever it would read differently, and as a heartbeat.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use quintet::{
    client::Cluster,
    meta::{Key, kinds},
    outcome::Result,
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use super::table::Table;
use crate::model::report::{Facts, HEARTBEAT};

/// The first request is reported at once. What follows within this time shares the next write.
const BATCH_WINDOW: Duration = Duration::from_millis(20);
/// Nothing announces that a service has been quiet for long enough to be called so, or has lost its last client.
const QUIET_CHECK: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct Reporter {
    pub cluster: Cluster,
    pub lease: Key,
    pub pod_uid: String,
    pub instance: String,
    pub table: Arc<Table>,
    pub ports: watch::Receiver<Option<BTreeSet<u16>>>,
    pub news: Arc<Notify>,
    /// Until then the controller could not use us, so a rolling restart must not go on.
    pub has_reported: Arc<AtomicBool>,
}

impl Reporter {
    pub async fn run(&self) {
        let _ = self.ports.clone().wait_for(Option::is_some).await;
        let mut known = HashMap::new();
        let mut heartbeat = Instant::now();
        loop {
            let facts = self.facts();
            let is_busy = facts
                .services
                .values()
                .any(|usage| usage.busy || usage.connected);
            if heartbeat.elapsed() >= HEARTBEAT {
                known.remove(&self.lease.name);
                heartbeat = Instant::now();
            }
            match self.write(facts, &mut known).await {
                Ok(true) => sleep(BATCH_WINDOW).await,
                Ok(false) => {}
                Err(error) => {
                    tracing::warn!("{error}");
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
            }
            let pause = if is_busy {
                QUIET_CHECK
            } else {
                HEARTBEAT.saturating_sub(heartbeat.elapsed())
            };
            let _ = timeout(pause, self.news.notified()).await;
        }
    }

    fn facts(&self) -> Facts {
        let ports = self.ports.borrow().clone().unwrap_or_default();
        Facts {
            ports,
            services: self.table.usage(Timestamp::now()),
            pages: 0,
        }
    }

    /// Writes the Leases that differ from what is `known` to be in them. Says whether there were any.
    async fn write(&self, facts: Facts, known: &mut HashMap<String, Facts>) -> Result<bool> {
        let pod = &self.lease.name;
        let mut has_written = false;
        for (name, facts) in facts.into_leases(pod) {
            if known.get(&name) != Some(&facts) {
                // A write that fails may still have landed.
                known.remove(&name);
                let lease =
                    facts.lease(&name, &self.instance, pod, &self.pod_uid, Timestamp::now());
                self.cluster
                    .apply(kinds::LEASE, &self.lease.sibling(&name), &lease)
                    .await?;
                known.insert(name, facts);
                has_written = true;
            }
        }
        self.has_reported.store(true, Ordering::Relaxed);
        Ok(has_written)
    }
}
