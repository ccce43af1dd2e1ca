//! The feeds of one watch, one for each namespace, and how far they have come.

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use tokio::{sync::watch as signal, task::JoinSet};

use super::{
    SyncState, Watch,
    reflector::{Reflector, Sink, parse_version},
};
use crate::meta::Meta;

/// How long a writer waits to see its own write come back.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(1);

/// They run until the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Reflectors {
    progress: Arc<Progress>,
    _tasks: Arc<JoinSet<()>>,
}

pub(super) struct Progress {
    pub watch: Watch,
    on_synced: RwLock<Vec<Box<dyn Fn() + Send + Sync>>>,
    fills: RwLock<Vec<SyncState>>,
    sync_state: signal::Sender<SyncState>,
    /// The newest resource version that each feed has delivered.
    versions: signal::Sender<Vec<u64>>,
}

impl Reflectors {
    pub(super) fn start(watch: Watch, sink: &Arc<impl Sink + 'static>) -> Self {
        let namespaces = watch.scope.parts();
        let fills = vec![SyncState::listing(watch.kind); namespaces.len()];
        let progress = Arc::new(Progress {
            watch,
            on_synced: RwLock::default(),
            sync_state: signal::Sender::new(overall(&fills)),
            fills: RwLock::new(fills),
            versions: signal::Sender::new(vec![0; namespaces.len()]),
        });
        let mut tasks = JoinSet::new();
        for (number, namespace) in namespaces.into_iter().enumerate() {
            let feed = Reflector::new(progress.clone(), sink.clone(), number, namespace);
            if progress.watch.metadata_only {
                tasks.spawn(feed.run::<true>());
            } else {
                tasks.spawn(feed.run::<false>());
            }
        }
        Self {
            progress,
            _tasks: Arc::new(tasks),
        }
    }

    pub fn watch(&self) -> &Watch {
        &self.progress.watch
    }

    pub fn sync_state(&self) -> SyncState {
        self.progress.sync_state.borrow().clone()
    }

    pub fn sync_signal(&self) -> signal::Receiver<SyncState> {
        self.progress.sync_state.subscribe()
    }

    pub fn on_synced(&self, handler: impl Fn() + Send + Sync + 'static) {
        self.progress.on_synced.write().push(Box::new(handler));
    }

    pub async fn catch_up(&self, written: &Meta) {
        let version = parse_version(&written.resource_version);
        let covers = |part: &Option<String>| {
            part.as_ref()
                .is_none_or(|namespace| *namespace == written.namespace)
        };
        if let Some(feed) = self.watch().scope.parts().iter().position(covers) {
            let mut versions = self.progress.versions.subscribe();
            let _ = tokio::time::timeout(
                CATCH_UP_LIMIT,
                versions.wait_for(|seen| seen[feed] >= version),
            )
            .await;
        }
    }
}

impl Progress {
    pub fn set_fill(&self, feed: usize, sync_state: SyncState) {
        let mut fills = self.fills.write();
        fills[feed] = sync_state;
        let sync_state = overall(&fills);
        let changed = self.sync_state.send_replace(sync_state.clone()) != sync_state;
        drop(fills);
        match sync_state {
            _ if !changed => {}
            SyncState::Loading(why) => tracing::info!("{why}"),
            SyncState::Absent | SyncState::Ready => {
                self.on_synced.read().iter().for_each(|handler| handler())
            }
        }
    }

    pub fn set_version(&self, feed: usize, version: u64) {
        self.versions
            .send_modify(|versions| versions[feed] = version);
    }
}

/// A watch is as good as its worst feed.
fn overall(fills: &[SyncState]) -> SyncState {
    let loading = fills
        .iter()
        .find(|sync_state| matches!(sync_state, SyncState::Loading(_)));
    loading
        .or_else(|| {
            fills
                .iter()
                .find(|sync_state| **sync_state == SyncState::Absent)
        })
        .cloned()
        .unwrap_or(SyncState::Ready)
}
