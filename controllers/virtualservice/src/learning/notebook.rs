//! Turns logged calls into callees, and adds them to the callers' records in batches.

use std::{
    collections::{BTreeMap, HashMap},
    future::ready,
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{
    app::App,
    cache::Cache,
    client::Cluster,
    controller::Events,
    meta::{Key, elapsed},
    outcome::Result,
};
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use super::wire;
use crate::{
    api::{CALL_RECORD, Call, Callee, Calls},
    host,
    mesh::{Mesh, pod::Pod, workloads::Service},
    metrics::METRICS,
    record::{MAX_CALLEES, Record, Timing},
    survey::{Survey, keeper::Surveys, wildcard},
};

const BATCH_WINDOW: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const CONCURRENT_WRITES: usize = 8;

/// Callees, each with whether a request named it by its ClusterIP.
type Named = BTreeMap<Callee, bool>;

type Pages = HashMap<Key, BTreeMap<Callee, Call>>;

pub struct Notebook {
    pub mesh: Mesh,
    pub surveys: Surveys,
    records: Cache<Record>,
    cluster: Cluster,
    events: Events,
    timing: Timing,
    /// For each caller that has been heard, the calls that its record lacks or shows as old.
    unpublished: Arc<Mutex<Pages>>,
    has_news: Arc<Notify>,
    /// How many streams each pod has open.
    streams: Mutex<HashMap<Key, usize>>,
}

pub struct OpenStream<'a>(&'a Notebook, &'a Key);

impl Drop for OpenStream<'_> {
    fn drop(&mut self) {
        let Self(notebook, pod) = *self;
        let mut streams = notebook.streams.lock();
        if let Some(count @ 2..) = streams.remove(pod) {
            streams.insert(pod.clone(), count - 1);
        }
        METRICS.log_streams.dec();
    }
}

impl Notebook {
    pub fn new(
        app: &App,
        mesh: Mesh,
        surveys: Surveys,
        records: Cache<Record>,
        timing: Timing,
    ) -> Self {
        let has_news = Arc::new(Notify::new());
        let unpublished = Arc::<Mutex<Pages>>::default();
        let record_made = has_news.clone();
        let pages = unpublished.clone();
        records.on_change(move |change| match (change.old, change.new) {
            // Only the leader makes records. Calls wait here until it has.
            (None, _) => record_made.notify_one(),
            (Some(old), Some(new)) if old.uid == new.uid => {}
            // The page leaves out what the lost record had, and must not make its successor count as heard.
            (Some(_), _) => drop(pages.lock().remove(change.key)),
        });
        let cluster = app.cluster.unfenced();
        let events = app.events.clone();
        Self {
            mesh,
            surveys,
            records,
            cluster,
            events,
            timing,
            unpublished,
            has_news,
            streams: Mutex::default(),
        }
    }

    pub fn open_stream<'a>(&'a self, pod: &'a Key) -> OpenStream<'a> {
        *self.streams.lock().entry(pod.clone()).or_default() += 1;
        METRICS.log_streams.inc();
        OpenStream(self, pod)
    }

    /// Credits `calls` to every caller that selects the pod, whether or not it is ready yet.
    pub fn note(&self, namespace: &str, pod: &Pod, calls: HashMap<wire::Call, u64>) -> Result<()> {
        let survey = self.surveys.latest()?;
        let wildcard = wildcard::host(&survey.settings);
        let is_idle = calls.is_empty();
        let mut callees = Named::new();
        let mut unencrypted = 0;
        let mut warnings = BTreeMap::new();
        for (call, count) in calls {
            METRICS.log_entries.inc_by(count);
            let found = self.resolve(&survey, &call, namespace);
            match found.iter().find(|callee| {
                matches!(callee, Callee::Service(_)) && survey.offers(callee, namespace)
            }) {
                Some(callee) if is_passed_through(call.cluster()) => {
                    unencrypted += count;
                    warnings.insert(
                        "UnencryptedCall",
                        format!("a call to {callee}, which was not imported, went without mTLS"),
                    );
                }
                None if host::of_cluster(call.cluster()) == Some(&wildcard) => {
                    let host = host::of_authority(call.authority());
                    let message = format!(
                        "{host:.253?} is no Service, but was called with mTLS; a ServiceEntry prevents that"
                    );
                    warnings.insert("MistakenForService", message);
                }
                _ => {}
            }
            let addressed = self
                .service_at(&host::of_authority(call.authority()))
                .map(|(key, _)| Callee::Service(key));
            for callee in found {
                let by_address = addressed.as_ref() == Some(&callee);
                *callees.entry(callee).or_default() |= by_address;
            }
        }
        let now = Timestamp::now();
        for (key, service) in self.mesh.callers_of(namespace, pod)? {
            let record = self.records.get(&key).ok().flatten().unwrap_or_default();
            // An open stream keeps a caller heard, but says nothing of what it calls.
            if is_idle && record.calls.heard.is_none() {
                continue;
            }
            if !self.jot(&key, &record.calls, &callees, now) {
                let message = format!(
                    "only {MAX_CALLEES} callees are learned, so the caller is only observed"
                );
                self.events
                    .warning(&service.owner(&key), "TooManyCallees", &message);
            }
            if unencrypted > 0 {
                METRICS.count_unencrypted(&key, unencrypted);
            }
            for (reason, message) in &warnings {
                self.events.warning(&service.owner(&key), *reason, message);
            }
        }
        Ok(())
    }

    /// Says whether there was room for all `callees`.
    fn jot(&self, caller: &Key, known: &Calls, callees: &Named, now: Timestamp) -> bool {
        let mut unpublished = self.unpublished.lock();
        let page = unpublished.entry(caller.clone()).or_default();
        let waiting = page
            .keys()
            .filter(|callee| !known.callees.contains_key(callee))
            .count();
        let mut room = MAX_CALLEES.saturating_sub(known.callees.len() + waiting);
        let mut all_fit = true;
        for (callee, &by_address) in callees {
            // The mark takes the address out of the wildcard, so the import must have come first.
            let by_address = by_address && known.callees.contains_key(callee);
            match known.callees.get(callee) {
                Some(call) if by_address && !call.by_address => {}
                Some(call) if elapsed(call.seen, now) < self.timing.heartbeat() => continue,
                None if !page.contains_key(callee) && room == 0 => {
                    all_fit = false;
                    continue;
                }
                None if !page.contains_key(callee) => room -= 1,
                _ => {}
            }
            let call = page.entry(callee.clone()).or_insert(Call::at(now));
            call.seen = now;
            call.by_address |= by_address;
        }
        if self.is_due(known, page, now) {
            self.has_news.notify_one();
        }
        all_fit
    }

    /// A new callee goes out at once. All else waits for the caller's next heartbeat.
    fn is_due(&self, known: &Calls, page: &BTreeMap<Callee, Call>, now: Timestamp) -> bool {
        known
            .heard
            .is_none_or(|heard| elapsed(heard, now) >= self.timing.heartbeat())
            || page.iter().any(|(callee, call)| {
                known.callees.get(callee).is_none_or(|known| {
                    // Another replica's heartbeats must not put this one's off for ever.
                    elapsed(known.seen, call.seen) > self.timing.heartbeat() * 2
                        || (call.by_address && !known.by_address)
                })
            })
    }

    /// Only what exists is learned. The dialled address is surer than the Host header, and that is
    /// surer than the cluster, which routing has chosen.
    fn resolve(&self, survey: &Survey, call: &wire::Call, namespace: &str) -> Vec<Callee> {
        if call.cluster().starts_with("inbound|")
            || call.cluster().starts_with("InboundPassthrough")
        {
            return Vec::new();
        }
        let services = &self.mesh.services;
        let dialled = self.service_at(call.dialled());
        // On an HTTP port a sidecar goes by the Host header, whichever Service was dialled.
        let goes_by_host = dialled
            .as_ref()
            .is_none_or(|(_, service)| service.ports.iter().any(|port| port.is_http()));
        let named = Some(host::of_authority(call.authority()))
            .filter(|_| goes_by_host)
            .and_then(|host| {
                let named = host::service_of(&host, namespace, &survey.settings.domain);
                let named = named.filter(|key| matches!(services.get(key), Ok(Some(_))));
                self.service_at(&host)
                    .map(|(key, _)| key)
                    .or(named)
                    .map(Callee::Service)
                    .or_else(|| survey.callee_named(&host, namespace))
            });
        let mut callees: Vec<Callee> = dialled
            .map(|(key, _)| Callee::Service(key))
            .into_iter()
            .chain(named)
            .collect();
        callees.dedup();
        let Some(destination) = host::of_cluster(call.cluster()) else {
            return callees;
        };
        // With no authority in the log, only the cluster shows that the Host named another Service.
        if callees.is_empty() || call.authority().is_empty() {
            let behind = survey.callees_behind(destination, namespace);
            let direct = survey.callee_named(destination, namespace);
            if !behind
                .iter()
                .chain(&direct)
                .any(|callee| callees.contains(callee))
            {
                callees.extend(behind);
            }
        }
        // istiod has a cluster only for what exists somewhere.
        if callees.is_empty() && survey.may_be_remote(destination) {
            callees.push(Callee::Entry(destination.into()));
        }
        callees
    }

    fn service_at(&self, address: &str) -> Option<(Key, Arc<Service>)> {
        let address = address.parse::<IpAddr>().ok()?.to_canonical();
        let (key, service) = self.mesh.services.find(&address.to_string()).ok()?.pop()?;
        Some((Key::clone(&key), service))
    }

    pub async fn keep(&self) {
        let publishing = async {
            loop {
                self.has_news.notified().await;
                sleep(BATCH_WINDOW).await;
                if !self.publish().await {
                    sleep(RETRY_PAUSE).await;
                    self.has_news.notify_one();
                }
            }
        };
        // A pod with an open stream and nothing to say is idle, not silent.
        let listening = async {
            loop {
                sleep(self.timing.heartbeat() / 2).await;
                let pods: Vec<Key> = self.streams.lock().keys().cloned().collect();
                for key in pods {
                    let _ = self
                        .mesh
                        .pods
                        .get(&key)
                        .map(|pod| Some(self.note(&key.namespace, &*pod?, HashMap::new())));
                }
            }
        };
        tokio::join!(publishing, listening);
    }

    /// Says whether all that was due went out. What did not is kept for the next time.
    pub async fn publish(&self) -> bool {
        let callers: Vec<Key> = self.unpublished.lock().keys().cloned().collect();
        let results = stream::iter(callers).map(|caller| async move {
            let Err(error) = self.publish_one(&caller).await else {
                return true;
            };
            tracing::warn!("{error}");
            if let Ok(Some(service)) = self.mesh.services.get(&caller) {
                self.events.failure(&service.owner(&caller), &error);
            }
            false
        });
        results
            .buffer_unordered(CONCURRENT_WRITES)
            .fold(true, |all, one| ready(all && one))
            .await
    }

    async fn publish_one(&self, caller: &Key) -> Result<()> {
        let Some(record) = self.records.get(caller)? else {
            if !self.mesh.is_caller(caller)? {
                self.unpublished.lock().remove(caller);
            }
            return Ok(());
        };
        let now = Timestamp::now();
        let due = self
            .unpublished
            .lock()
            .get(caller)
            .filter(|page| self.is_due(&record.calls, page, now))
            .cloned();
        let Some(callees) = due else { return Ok(()) };
        let heard_since = self.timing.ends_a_break(&record.calls, now).then_some(now);
        let news = Calls {
            callees,
            heard: Some(now),
            heard_since,
            seeded: None,
        };
        // The news leave out what this record has, so they must not reach a successor.
        let patch = json!({"metadata": {"uid": record.uid}, "spec": news});
        match self.cluster.merge(CALL_RECORD, caller, &patch).await {
            Ok(written) => self.records.catch_up(&written).await,
            Err(error) if error.is_not_found() => return Ok(()),
            Err(error) => return Err(error),
        }
        METRICS.count_write(CALL_RECORD, true);
        let mut unpublished = self.unpublished.lock();
        if let Some(mut rest) = unpublished.remove(caller) {
            rest.retain(|callee, _| !news.callees.contains_key(callee));
            unpublished.extend((!rest.is_empty()).then(|| (caller.clone(), rest)));
        }
        Ok(())
    }
}

/// Whether a call that went to this cluster left without mTLS, for want of a route.
fn is_passed_through(cluster: &str) -> bool {
    cluster.starts_with("PassthroughCluster")
        || host::of_cluster(cluster) == Some(wildcard::PLAIN_HOST)
}
