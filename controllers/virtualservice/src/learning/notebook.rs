//! Turns logged calls into edges between Services, and publishes the new ones in batches.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{Cluster, Error, Events, Key, Owner, Result, kinds};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use super::wire;
use crate::{
    api::{CALL_RECORD, Call, CallRecord, Calls},
    mesh::{
        Mesh,
        hosts::service_of,
        workloads::{Mode, Pod},
    },
};

const BATCH_WINDOW: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Keeps a CallRecord well below the size limit of an object.
const MAX_CALLEES: usize = 2000;

pub struct Notebook {
    pub mesh: Mesh,
    domain: String,
    events: Events,
    unpublished: Mutex<HashMap<Owner, BTreeMap<Key, Call>>>,
    has_news: Notify,
}

impl Notebook {
    pub fn new(mesh: Mesh, domain: String, events: Events) -> Self {
        Self { mesh, domain, events, unpublished: Mutex::default(), has_news: Notify::new() }
    }

    /// Credits `calls` to every caller that selects the pod, whether or not it is ready yet.
    pub fn note(&self, namespace: &str, pod: &Pod, calls: impl Iterator<Item = wire::Call>) -> Result<()> {
        let callees: Vec<Key> = calls.filter_map(|call| self.callee(&call, namespace)).collect();
        for (key, service) in self.mesh.services.list(Some(namespace))? {
            if !service.selects(pod) || self.mesh.mode(&key, &service)? == Mode::Off {
                continue;
            }
            let record = self.mesh.records.get(&key).ok().flatten();
            let known = record.as_ref().map(|record| &record.spec.callees);
            let caller = Owner { kind: kinds::SERVICE, key, uid: service.uid.clone(), paused: false };
            for callee in callees.iter().filter(|callee| known.is_none_or(|known| !known.contains_key(callee))) {
                let mut unpublished = self.unpublished.lock();
                let new = unpublished.entry(caller.clone()).or_default();
                if known.map_or(0, BTreeMap::len) + new.len() >= MAX_CALLEES {
                    self.events.warning(&caller, "TooManyCallees", &format!("only {MAX_CALLEES} callees are learned"));
                    break;
                }
                new.entry(callee.clone()).or_insert_with(|| Call { seen: Timestamp::now() });
                self.has_news.notify_one();
            }
        }
        Ok(())
    }

    /// Only Services that exist are learned. The dialled address is surer than the Host header.
    fn callee(&self, call: &wire::Call, namespace: &str) -> Option<Key> {
        let services = &self.mesh.services;
        let by_address = call.dialled.and_then(|address| services.keys_with(&address.to_string()).pop());
        by_address.or_else(|| {
            let named = service_of(call.authority.as_deref()?, namespace, &self.domain)?;
            services.get(&named).ok()?.map(|_| named)
        })
    }

    pub async fn keep_publishing(&self, cluster: &Cluster) {
        loop {
            self.has_news.notified().await;
            sleep(BATCH_WINDOW).await;
            if !self.publish(cluster).await {
                sleep(RETRY_PAUSE).await;
                self.has_news.notify_one();
            }
        }
    }

    /// Says whether all went out. What did not is kept for the next time.
    pub async fn publish(&self, cluster: &Cluster) -> bool {
        let (batch, mut complete) = (self.unpublished.lock().clone(), true);
        for (caller, callees) in batch {
            if let Err(error) = self.add_to_record(cluster, &caller.key, callees.clone()).await {
                tracing::warn!("{error}");
                self.events.failure(&caller, &error);
                complete = false;
                continue;
            }
            let mut unpublished = self.unpublished.lock();
            if let Some(mut rest) = unpublished.remove(&caller) {
                rest.retain(|callee, _| !callees.contains_key(callee));
                unpublished.extend((!rest.is_empty()).then_some((caller, rest)));
            }
        }
        complete
    }

    async fn add_to_record(&self, cluster: &Cluster, caller: &Key, callees: BTreeMap<Key, Call>) -> Result<(), Error> {
        if callees.is_empty() || self.mesh.services.get(caller)?.is_none() {
            return Ok(());
        }
        let calls = Calls { callees };
        match cluster.merge(CALL_RECORD, caller, &json!({"spec": calls})).await {
            Err(error) if error.is_not_found() => {
                cluster.create(CALL_RECORD, caller, &CallRecord::new(&caller.name, calls)).await.map(|IgnoredAny| ())
            }
            result => result.map(drop),
        }
    }
}
