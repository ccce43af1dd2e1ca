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
    meta::{json, kinds},
    outcome::Result,
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use super::table::BackendTable;
use crate::model::{
    lease::{Author, HEARTBEAT},
    report::ReportData,
};

/// The first request is reported at once. What follows within this time shares the next write.
const BATCH_WINDOW: Duration = Duration::from_millis(20);
/// How often a busy service is checked. No event marks the moment when it has been quiet for long
/// enough, or has lost its last client.
const QUIET_CHECK: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// The task that writes this resolver's Leases.
pub struct Reporter {
    pub cluster: Cluster,
    pub author: Author,
    pub table: Arc<BackendTable>,
    pub ports: watch::Receiver<Option<BTreeSet<u16>>>,
    pub report_due: Arc<Notify>,
    /// Set after the first report. Until then the controller cannot use this resolver, so the pod
    /// is unready and a rolling restart waits.
    pub has_reported: Arc<AtomicBool>,
}

impl Reporter {
    /// Reports for ever, from the moment when every route's port has been tried.
    pub async fn run(&self) {
        let _ = self.ports.clone().wait_for(Option::is_some).await;
        let mut known = HashMap::new();
        let mut heartbeat = Instant::now();
        loop {
            let data = self.data();
            let is_busy = data
                .services
                .values()
                .any(|usage| usage.busy || usage.connected);
            if heartbeat.elapsed() >= HEARTBEAT {
                known.remove(&self.author.pod.name);
                heartbeat = Instant::now();
            }
            match self.write(data, &mut known).await {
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
            let _ = timeout(pause, self.report_due.notified()).await;
        }
    }

    fn data(&self) -> ReportData {
        let ports = self.ports.borrow().clone().unwrap_or_default();
        ReportData {
            ports,
            services: self.table.usage(Timestamp::now()),
            pages: 0,
        }
    }

    /// Writes the Leases that differ from what is `known` to be in them. Returns whether there were
    /// any.
    async fn write(
        &self,
        data: ReportData,
        known: &mut HashMap<String, ReportData>,
    ) -> Result<bool> {
        let pod = &self.author.pod;
        let mut has_written = false;
        for (name, data) in data.into_leases(&pod.name) {
            if known.get(&name) != Some(&data) {
                // A write that fails may still have landed.
                known.remove(&name);
                let lease = self.author.lease(&name, &data, Timestamp::now());
                self.cluster
                    .apply(kinds::LEASE, &pod.sibling(&name), &json::encode(&lease)?)
                    .await?;
                known.insert(name, data);
                has_written = true;
            }
        }
        self.has_reported.store(true, Ordering::Relaxed);
        Ok(has_written)
    }
}
