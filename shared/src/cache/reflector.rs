//! Feeds a cache from one watch, for as long as the cache lives and whatever goes wrong.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use tokio::sync::Notify;

use super::{SyncState, raw::Raw, reflectors::Progress};
use crate::{
    client::{cluster::api_resource, transport},
    meta::Key,
    outcome::Error,
    queue::Priority,
};

/// A watch that died silently is noticed five seconds after this.
const WATCH_SECONDS: u32 = 30;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(8);

/// What a feed feeds.
pub(super) trait Sink: Send + Sync {
    fn listed(&self, key: Key, json: &str, list: u32, priority: Priority) {
        self.put(key, json, list, priority);
    }
    fn put(&self, key: Key, json: &str, list: u32, priority: Priority);
    fn remove(&self, key: &Key);
    /// A list has ended. What it did not contain is gone.
    fn sweep(&self, namespace: Option<&str>, list: u32);
}

pub(super) struct Reflector {
    progress: Arc<Progress>,
    sink: Arc<dyn Sink>,
    number: usize,
    namespace: Option<String>,
    sync_state: SyncState,
    /// Counts lists, so that a sweep can tell what the latest one left out.
    list: u32,
    newest_listed: u64,
    /// `Background` until the first list is through.
    priority: Priority,
    backoff: Duration,
}

impl Reflector {
    pub fn new(
        progress: Arc<Progress>,
        sink: Arc<dyn Sink>,
        number: usize,
        namespace: Option<String>,
    ) -> Self {
        let sync_state = SyncState::listing(progress.watch.kind);
        let priority = Priority::Background;
        Self {
            progress,
            sink,
            number,
            namespace,
            sync_state,
            list: 0,
            newest_listed: 0,
            priority,
            backoff: FIRST_BACKOFF,
        }
    }

    pub async fn run<const METADATA_ONLY: bool>(mut self) {
        let started = Arc::new(Notify::new());
        let client = transport::reporting_watches(
            self.progress.watch.cluster.client.clone(),
            started.clone(),
        );
        let resource = api_resource(self.progress.watch.kind);
        let api: Api<Raw<METADATA_ONLY>> = match &self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        let mut config = watcher::Config::default()
            .page_size(self.progress.watch.page_size)
            .timeout(WATCH_SECONDS);
        config
            .label_selector
            .clone_from(&self.progress.watch.labels);
        config
            .field_selector
            .clone_from(&self.progress.watch.fields);
        loop {
            let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
            loop {
                tokio::select! {
                    biased;
                    // Only this resets the backoff: a list that works is no use without its watch.
                    () = started.notified() => {
                        self.backoff = FIRST_BACKOFF;
                        self.set_fill(SyncState::Ready);
                    }
                    Some(event) = events.next() => match event {
                        Ok(event) => self.take(event),
                        Err(error) => if self.endure(error).await == Recovery::Relist {
                            break;
                        },
                    },
                }
            }
        }
    }

    fn take<const METADATA_ONLY: bool>(&mut self, event: Event<Raw<METADATA_ONLY>>) {
        let version = |raw: &Raw<METADATA_ONLY>| {
            parse_version(raw.meta().resource_version.as_deref().unwrap_or(""))
        };
        if self.sync_state == SyncState::Absent && !matches!(event, Event::Init) {
            self.set_fill(SyncState::listing(self.progress.watch.kind));
        }
        match event {
            Event::Init => (self.list, self.newest_listed) = (self.list.wrapping_add(1), 0),
            Event::InitApply(raw) => {
                self.newest_listed = self.newest_listed.max(version(&raw));
                self.sink
                    .listed(raw.key(), raw.json(), self.list, self.priority);
            }
            Event::InitDone => {
                self.sink.sweep(self.namespace.as_deref(), self.list);
                self.progress.set_version(self.number, self.newest_listed);
                self.priority = Priority::Change;
            }
            Event::Apply(raw) => {
                self.sink
                    .put(raw.key(), raw.json(), self.list, Priority::Change);
                self.progress.set_version(self.number, version(&raw));
            }
            Event::Delete(raw) => {
                self.sink.remove(&raw.key());
                self.progress.set_version(self.number, version(&raw));
            }
        }
    }

    async fn endure(&mut self, error: watcher::Error) -> Recovery {
        use watcher::Error::{
            InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed,
        };
        let error = match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
                Error::from(error)
            }
            WatchError(status) => status.as_ref().into(),
            NoResourceVersion => Error::retry("ApiError", error.to_string()),
        };
        let problem = format!(
            "cannot watch {}: {error}",
            self.progress.watch.kind.resource()
        );
        match error.code {
            Some(410) => tracing::debug!("{problem}"),
            // A 429 says that the server is still filling its own cache, as for every new CRD.
            Some(429) if self.sync_state == SyncState::Absent => {
                self.set_fill(SyncState::listing(self.progress.watch.kind))
            }
            Some(404) if self.sync_state == SyncState::Absent => {}
            Some(404) => {
                self.set_fill(SyncState::Absent);
                self.list = self.list.wrapping_add(1);
                self.sink.sweep(self.namespace.as_deref(), self.list);
            }
            // An outage leaves a filled cache usable. A refusal would leave it stale for good.
            code if self.sync_state == SyncState::Ready && !matches!(code, Some(401 | 403)) => {
                tracing::warn!("{problem}")
            }
            _ => self.set_fill(SyncState::Loading(problem)),
        }
        tokio::time::sleep(
            self.backoff
                .mul_f64(0.5 + fastrand::f64() / 2.0)
                .max(error.retry_after),
        )
        .await;
        self.backoff = (self.backoff * 2).min(MAX_BACKOFF);
        match error.code {
            None | Some(401 | 403 | 429) => Recovery::Resume,
            // kube would resume from the same version for ever, even one that the server has lost.
            Some(_) => Recovery::Relist,
        }
    }

    fn set_fill(&mut self, sync_state: SyncState) {
        if sync_state != self.sync_state {
            self.sync_state = sync_state.clone();
            self.progress.set_fill(self.number, sync_state);
        }
    }
}

#[derive(PartialEq)]
enum Recovery {
    Resume,
    Relist,
}

// If a feed ever panics, its cache must not go on looking current.
impl Drop for Reflector {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.set_fill(SyncState::Loading(format!(
                "the watch of {} panicked",
                self.progress.watch.kind.resource()
            )));
        }
    }
}

/// Within one kind, resource versions are increasing integers.
pub(super) fn parse_version(version: &str) -> u64 {
    version.parse().unwrap_or(0)
}
