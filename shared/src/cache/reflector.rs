//! Reflectors, which list and watch for as long as their cache lives, whatever goes wrong.

use std::{pin::pin, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::{
    Api,
    runtime::watcher::{self, Event},
};
use tokio::{sync::Notify, task::JoinSet};

use super::{
    progress::{WatchProgress, parse_version},
    raw::Raw,
    sync_state::SyncState,
    watch::Watch,
};
use crate::{
    client::{api_resource, reporting_watches},
    meta::Key,
    outcome::{CommonReason, Error},
    queue::Priority,
};

/// The server ends each watch after this. kube notices a silently dead one five seconds later.
const WATCH_SECONDS: u32 = 30;
/// The jitter can double each delay, so the longest is 8 seconds.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(4))
    .with_jitter()
    .without_max_times();

/// What a reflector writes to. `list` is the number of the reflector's latest list.
pub(super) trait Sink: Send + Sync {
    /// A list contains this object.
    fn listed(&self, key: Key, json: &str, list: u32, priority: Priority) {
        self.put(key, json, list, priority);
    }
    /// The watch reports this object as new or changed.
    fn put(&self, key: Key, json: &str, list: u32, priority: Priority);
    /// The watch reports this object as deleted.
    fn remove(&self, key: &Key);
    /// A list has ended. The objects of `namespace` that it did not contain have gone.
    fn sweep(&self, namespace: Option<&str>, list: u32);
}

/// The reflectors of one watch: one for each namespace, or one for the whole cluster. They stop
/// when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Reflectors {
    pub progress: Arc<WatchProgress>,
    _tasks: Arc<JoinSet<()>>,
}

impl Reflectors {
    /// Starts the reflectors, which all write to `sink`.
    pub fn start(watch: Watch, sink: &Arc<impl Sink + 'static>) -> Self {
        let progress = Arc::new(WatchProgress::new(watch));
        let mut tasks = JoinSet::new();
        for (index, namespace) in progress.watch.scope.parts().into_iter().enumerate() {
            let reflector = Reflector {
                progress: progress.clone(),
                sink: sink.clone(),
                index,
                namespace,
                state: SyncState::Syncing,
                list: 0,
                newest_listed: 0,
                priority: Priority::Background,
            };
            if progress.watch.metadata_only {
                tasks.spawn(reflector.run::<true>());
            } else {
                tasks.spawn(reflector.run::<false>());
            }
        }
        Self {
            progress,
            _tasks: Arc::new(tasks),
        }
    }
}

/// Copies one list and watch into a [`Sink`].
struct Reflector {
    progress: Arc<WatchProgress>,
    sink: Arc<dyn Sink>,
    /// This reflector's index in `progress`.
    index: usize,
    namespace: Option<String>,
    state: SyncState,
    /// Counts lists, so that a sweep can tell what the latest list left out.
    list: u32,
    /// The highest resource version in the current list.
    newest_listed: u64,
    /// The priority of listed objects, which is `Background` during the first list.
    priority: Priority,
}

impl Reflector {
    /// Never returns.
    async fn run<const METADATA_ONLY: bool>(mut self) {
        let watch_started = Arc::new(Notify::new());
        let api = self.api::<METADATA_ONLY>(watch_started.clone());
        let mut backoff = BACKOFF.build();
        let mut events = pin!(watcher::watcher(api.clone(), self.config()));
        loop {
            tokio::select! {
                biased;
                // Only this resets the backoff: a list that works is of no use without its watch.
                () = watch_started.notified() => {
                    backoff = BACKOFF.build();
                    self.set_state(SyncState::Synced);
                }
                Some(event) = events.next() => match event.map_err(api_error) {
                    Ok(event) => self.handle_event(event),
                    Err(error) => {
                        self.handle_error(&error);
                        let delay = backoff.next().unwrap_or_default();
                        tokio::time::sleep(delay.max(error.retry_after)).await;
                        if needs_relist(&error) {
                            events.set(watcher::watcher(api.clone(), self.config()));
                        }
                    }
                },
            }
        }
    }

    fn api<const METADATA_ONLY: bool>(
        &self,
        watch_started: Arc<Notify>,
    ) -> Api<Raw<METADATA_ONLY>> {
        let watch = &self.progress.watch;
        let client = reporting_watches(watch.cluster.client.clone(), watch_started);
        let resource = api_resource(watch.kind);
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        }
    }

    fn config(&self) -> watcher::Config {
        let watch = &self.progress.watch;
        let mut config = watcher::Config::default()
            .page_size(watch.page_size)
            .timeout(WATCH_SECONDS);
        config.label_selector.clone_from(&watch.labels);
        config.field_selector.clone_from(&watch.fields);
        config
    }

    fn handle_event<const METADATA_ONLY: bool>(&mut self, event: Event<Raw<METADATA_ONLY>>) {
        // `Init` comes before the request. Any other event shows that the kind is now served.
        if self.state == SyncState::Absent && !matches!(event, Event::Init) {
            self.set_state(SyncState::Syncing);
        }
        match event {
            Event::Init => {
                self.list = self.list.wrapping_add(1);
                self.newest_listed = 0;
            }
            Event::InitApply(raw) => {
                self.newest_listed = self.newest_listed.max(parse_version(raw.version()));
                self.sink
                    .listed(raw.key(), raw.json(), self.list, self.priority);
            }
            Event::InitDone => {
                self.sink.sweep(self.namespace.as_deref(), self.list);
                self.progress.set_version(self.index, self.newest_listed);
                self.priority = Priority::Change;
            }
            Event::Apply(raw) => {
                self.sink
                    .put(raw.key(), raw.json(), self.list, Priority::Change);
                self.progress
                    .set_version(self.index, parse_version(raw.version()));
            }
            Event::Delete(raw) => {
                self.sink.remove(&raw.key());
                self.progress
                    .set_version(self.index, parse_version(raw.version()));
            }
        }
    }

    fn handle_error(&mut self, error: &Error) {
        let problem = format!(
            "cannot watch {}: {error}",
            self.progress.watch.kind.resource()
        );
        match (error.code, &self.state) {
            // The version is too old, which the next list mends.
            (Some(410), _) => tracing::debug!("{problem}"),
            // The server is still filling its own cache, as it does for every new CRD.
            (Some(429), SyncState::Absent) => self.set_state(SyncState::Syncing),
            (Some(404), SyncState::Absent) => {}
            (Some(404), _) => {
                self.set_state(SyncState::Absent);
                self.list = self.list.wrapping_add(1);
                self.sink.sweep(self.namespace.as_deref(), self.list);
            }
            (Some(403), _) => self.set_state(SyncState::Forbidden(problem)),
            // A synced cache stays usable through an outage. A refusal would leave it stale for good.
            (code, SyncState::Synced) if code != Some(401) => {
                tracing::warn!("{problem}");
            }
            _ => self.set_state(SyncState::Failed(problem)),
        }
    }

    fn set_state(&mut self, state: SyncState) {
        if state != self.state {
            self.state = state.clone();
            self.progress.set_sync_state(self.index, state);
        }
    }
}

// If a reflector ever panics, its cache must not go on looking current.
impl Drop for Reflector {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let resource = self.progress.watch.kind.resource();
            self.set_state(SyncState::Failed(format!(
                "the watch of {resource} panicked"
            )));
        }
    }
}

fn api_error(error: watcher::Error) -> Error {
    use watcher::Error::{
        InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed,
    };
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => status.as_ref().into(),
        NoResourceVersion => Error::retry(CommonReason::ApiError, error.to_string()),
    }
}

/// Whether to list again after `error`. Left alone, kube resumes from the same resource version for
/// ever, even one that the server has lost.
fn needs_relist(error: &Error) -> bool {
    !matches!(error.code, None | Some(401 | 403 | 429))
}
