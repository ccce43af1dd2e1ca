//! Collects the callees in access logs, and adds them to the callers' CallRecords in batches.

use std::{
    collections::{BTreeSet, HashMap},
    future::ready,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{
    app::App, cache::Cache, client::Cluster, controller::Events, meta::Key, outcome::Result,
};
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use crate::{
    api::{Callee, Calls, MAX_CALLEES, Reason, kinds::CALL_RECORD},
    metrics::METRICS,
    model::{logged_call::LoggedCalls, pod::Pod, record::Record},
    plan::{
        attribution::attribute,
        pending::{PendingCalls, counts_as_heard, probe_counts_as_heard},
        timing::Timing,
    },
    watches::{Indexer, MeshCaches, Watches},
};

const BATCH_WINDOW: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const CONCURRENT_WRITES: usize = 8;

/// The calls that this replica has seen, and has not yet written.
pub struct CallBuffer {
    pub mesh: MeshCaches,
    pub indexer: Indexer,
    records: Cache<Record>,
    cluster: Cluster,
    events: Events,
    timing: Timing,
    /// An entry for each caller that has been heard since its last write. It is no `PerKey`,
    /// because followers fill it too, and it must outlast a change of leader.
    pending: Arc<Mutex<HashMap<Key, PendingCalls>>>,
    write_due: Arc<Notify>,
    /// How many streams each pod has open.
    streams: Mutex<HashMap<Key, usize>>,
}

/// Counts a pod's stream as open until it is dropped.
pub struct OpenStream<'a> {
    buffer: &'a CallBuffer,
    pod: &'a Key,
}

impl Drop for OpenStream<'_> {
    fn drop(&mut self) {
        let mut streams = self.buffer.streams.lock();
        match streams.get_mut(self.pod) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                streams.remove(self.pod);
            }
        }
        METRICS.log_streams.dec();
    }
}

impl CallBuffer {
    pub fn new(app: &App, watches: Watches, timing: Timing) -> Self {
        let buffer = Self {
            mesh: watches.mesh,
            indexer: watches.indexer,
            records: watches.records,
            cluster: app.cluster.unfenced(),
            events: app.events.clone(),
            timing,
            pending: Arc::default(),
            write_due: Arc::default(),
            streams: Mutex::default(),
        };
        let pending = buffer.pending.clone();
        let write_due = buffer.write_due.clone();
        buffer
            .records
            .on_change(move |change| match (change.old, change.new) {
                // Only the leader creates records. Calls wait in the buffer until it has.
                (None, _) => write_due.notify_one(),
                (Some(old), Some(new)) if old.uid == new.uid => {}
                // The pending calls leave out what the lost record had, so they must not make its
                // successor count as heard.
                (Some(_), _) => {
                    pending.lock().remove(change.key);
                }
            });
        buffer
    }

    pub fn open_stream<'a>(&'a self, pod: &'a Key) -> OpenStream<'a> {
        *self.streams.lock().entry(pod.clone()).or_default() += 1;
        METRICS.log_streams.inc();
        OpenStream { buffer: self, pod }
    }

    /// Credits `calls` to every caller that selects the pod, whether or not the pod is ready yet.
    pub fn add(&self, namespace: &str, pod: &Pod, calls: &LoggedCalls) -> Result<()> {
        let index = self.indexer.latest()?;
        METRICS.log_entries.inc_by(calls.values().sum());
        let attribution = attribute(&index, &self.mesh, namespace, calls);
        for (key, candidate) in self.mesh.callers_of(&index, namespace, pod)? {
            let record = self.records.get(&key).ok().flatten().unwrap_or_default();
            if !counts_as_heard(&record.calls, calls.is_empty()) {
                continue;
            }
            if !self.add_pending(&key, &record.calls, &attribution.called) {
                let message = format!(
                    "only {MAX_CALLEES} callees are learned, so the caller is only observed"
                );
                self.events
                    .warning(&candidate.owner(&key), Reason::TooManyCallees, &message);
            }
            if attribution.unencrypted > 0 {
                METRICS.count_unencrypted(&key, attribution.unencrypted);
            }
            for (&reason, message) in &attribution.warnings {
                self.events.warning(&candidate.owner(&key), reason, message);
            }
        }
        Ok(())
    }

    /// Notes that the sidecar of `pod` has reached the controller. That makes the pod's callers heard,
    /// if a log is all that they lack to be restricted.
    pub fn add_probe(&self, namespace: &str, pod: &Pod) -> Result<()> {
        let index = self.indexer.latest()?;
        for (key, _) in self.mesh.callers_of(&index, namespace, pod)? {
            if let Some(record) = self.records.get(&key)?
                && probe_counts_as_heard(
                    &record,
                    index.callers.get(&key),
                    self.timing,
                    Timestamp::now(),
                )
            {
                self.add_pending(&key, &record.calls, &BTreeSet::new());
            }
        }
        Ok(())
    }

    /// Returns whether there was room for all the callees that were `seen`.
    fn add_pending(&self, caller: &Key, stored: &Calls, seen: &BTreeSet<Callee>) -> bool {
        let now = Timestamp::now();
        let mut by_caller = self.pending.lock();
        let pending = by_caller.entry(caller.clone()).or_default();
        let all_fit = pending.add(stored, seen, self.timing, now);
        if pending.is_due(stored, self.timing, now) {
            self.write_due.notify_one();
        }
        all_fit
    }

    /// Writes calls and heartbeats as they become due. Never returns.
    pub async fn run(&self) {
        tokio::join!(self.flush_when_due(), self.hear_open_streams());
    }

    async fn flush_when_due(&self) {
        loop {
            self.write_due.notified().await;
            sleep(BATCH_WINDOW).await;
            if !self.flush().await {
                sleep(RETRY_PAUSE).await;
                self.write_due.notify_one();
            }
        }
    }

    /// Adds an empty batch for each open stream. A pod with an open stream and no calls is idle,
    /// and must not count as silent.
    async fn hear_open_streams(&self) {
        loop {
            sleep(self.timing.heartbeat() / 2).await;
            let pods: Vec<Key> = self.streams.lock().keys().cloned().collect();
            for key in pods {
                if let Ok(Some(pod)) = self.mesh.pods.get(&key) {
                    // If a cache is loading, the next round makes up for this one.
                    let _ = self.add(&key.namespace, &pod, &LoggedCalls::new());
                }
            }
        }
    }

    /// Writes all that is due, and returns whether every write succeeded. What failed stays
    /// pending.
    pub async fn flush(&self) -> bool {
        let callers: Vec<Key> = self.pending.lock().keys().cloned().collect();
        let results = stream::iter(callers).map(|caller| async move {
            let Err(error) = self.flush_caller(&caller).await else {
                return true;
            };
            tracing::warn!("{error}");
            if let Ok(Some(candidate)) = self.mesh.candidate(&caller) {
                self.events.failure(&candidate.owner(&caller), &error);
            }
            false
        });
        results
            .buffer_unordered(CONCURRENT_WRITES)
            .fold(true, |all, one| ready(all && one))
            .await
    }

    async fn flush_caller(&self, caller: &Key) -> Result<()> {
        let Some(record) = self.records.get(caller)? else {
            if !self.mesh.is_caller(&*self.indexer.latest()?, caller)? {
                self.pending.lock().remove(caller);
            }
            return Ok(());
        };
        let Some(update) = self.due_update(caller, &record.calls) else {
            return Ok(());
        };
        // The update leaves out what this record has, so it must not reach a successor.
        let patch = json!({"metadata": {"uid": record.uid}, "spec": update});
        match self.cluster.merge(CALL_RECORD, caller, &patch).await {
            Ok(written) => self.records.catch_up(&written).await,
            Err(error) if error.is_not_found() => return Ok(()),
            Err(error) => return Err(error),
        }
        METRICS.count_write(CALL_RECORD, true);

        let mut by_caller = self.pending.lock();
        if let Some(pending) = by_caller.get_mut(caller) {
            pending.remove_written(&update);
            if pending.is_empty() {
                by_caller.remove(caller);
            }
        }
        Ok(())
    }

    fn due_update(&self, caller: &Key, stored: &Calls) -> Option<Calls> {
        self.pending
            .lock()
            .get(caller)?
            .due_update(stored, self.timing, Timestamp::now())
    }
}
