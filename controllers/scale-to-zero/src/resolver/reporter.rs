//! Writes this resolver's report whenever it would read differently, and as a heartbeat.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use quintet::{Cluster, Key, Result, kinds};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use super::table::Table;
use crate::report::{Facts, HEARTBEAT, Report};

/// The first request is reported at once. What follows within this time shares the next write.
const BATCH_WINDOW: Duration = Duration::from_millis(20);
/// Nothing announces that a service has been quiet for long enough to be called so.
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
        let (mut known, mut written) = (None, Instant::now());
        loop {
            let facts = self.facts();
            let is_busy = facts.services.values().any(|usage| usage.busy);
            if known.as_ref() != Some(&facts) || written.elapsed() >= HEARTBEAT {
                // A write that fails may still have landed.
                known = None;
                if let Err(error) = self.write(facts.clone()).await {
                    tracing::warn!("{error}");
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
                (known, written) = (Some(facts), Instant::now());
                sleep(BATCH_WINDOW).await;
            }
            let pause = if is_busy { QUIET_CHECK } else { HEARTBEAT.saturating_sub(written.elapsed()) };
            let _ = timeout(pause, self.news.notified()).await;
        }
    }

    fn facts(&self) -> Facts {
        Facts { ports: self.ports.borrow().clone().unwrap_or_default(), services: self.table.usage(Timestamp::now()) }
    }

    async fn write(&self, facts: Facts) -> Result<()> {
        let lease = Report { written: Timestamp::now(), facts }.lease(&self.instance, &self.lease.name, &self.pod_uid);
        self.cluster.apply(kinds::LEASE, &self.lease, &lease).await?;
        self.has_reported.store(true, Ordering::Relaxed);
        Ok(())
    }
}
