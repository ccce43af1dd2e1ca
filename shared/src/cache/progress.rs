//! How far the reflectors of one watch have come.

use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::watch::Sender;

use super::{
    sync_state::{SyncSignal, SyncState},
    watch::Watch,
};
use crate::meta::Meta;

/// How long a writer waits to see its own write come back.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

/// What the reflectors of one watch report. Each reflector is known by its index.
pub(super) struct WatchProgress {
    pub watch: Watch,
    on_synced: RwLock<Vec<Box<dyn Fn() + Send + Sync>>>,
    /// The state of each reflector.
    states: RwLock<Vec<SyncState>>,
    combined: Sender<SyncState>,
    /// The newest resource version that each reflector has delivered.
    versions: Sender<Vec<u64>>,
}

impl WatchProgress {
    pub fn new(watch: Watch) -> Self {
        let reflectors = watch.scope.parts().len();
        let states = vec![SyncState::Syncing; reflectors];
        Self {
            watch,
            on_synced: RwLock::default(),
            combined: Sender::new(SyncState::combined(&states)),
            states: RwLock::new(states),
            versions: Sender::new(vec![0; reflectors]),
        }
    }

    pub fn sync_state(&self) -> SyncState {
        self.combined.borrow().clone()
    }

    pub fn sync_signal(&self) -> SyncSignal {
        self.combined.subscribe()
    }

    /// Calls `handler` each time that the combined state becomes readable.
    pub fn on_synced(&self, handler: impl Fn() + Send + Sync + 'static) {
        self.on_synced.write().push(Box::new(handler));
    }

    /// Records the state of one reflector.
    pub fn set_sync_state(&self, reflector: usize, state: SyncState) {
        let mut states = self.states.write();
        states[reflector] = state;
        let combined = SyncState::combined(&states);
        let previous = self.combined.send_replace(combined.clone());
        drop(states);

        if combined == previous {
            return;
        }
        if combined.is_readable() {
            for handler in self.on_synced.read().iter() {
                handler();
            }
        } else if let Some(problem) = combined.problem(self.watch.kind) {
            tracing::info!("{problem}");
        }
    }

    /// Records that one reflector has delivered everything up to `version`.
    pub fn set_version(&self, reflector: usize, version: u64) {
        self.versions
            .send_modify(|versions| versions[reflector] = version);
    }

    /// Waits briefly for the version that was `written` to be delivered. Returns whether it was.
    pub async fn catch_up(&self, written: &Meta) -> bool {
        let covers = |part: &Option<String>| {
            part.as_ref()
                .is_none_or(|namespace| *namespace == written.namespace)
        };
        let Some(reflector) = self.watch.scope.parts().iter().position(covers) else {
            return false;
        };
        let version = parse_version(&written.resource_version);
        let mut versions = self.versions.subscribe();
        let delivered = versions.wait_for(|versions| versions[reflector] >= version);
        tokio::time::timeout(CATCH_UP_TIMEOUT, delivered)
            .await
            .is_ok()
    }
}

/// A resource version as a number. Within one kind, resource versions are increasing integers.
pub(super) fn parse_version(version: &str) -> u64 {
    version.parse().unwrap_or(0)
}
