//! Waiting for several caches to sync.

use super::sync_state::{SyncSignal, SyncState};
use crate::meta::Kind;

/// The caches that must be synced before work starts.
#[derive(Clone, Default)]
pub(crate) struct CacheSync {
    pub required: Vec<(Kind, SyncSignal)>,
    /// For these caches, a kind that is not installed counts as synced.
    pub optional: Vec<SyncSignal>,
}

impl CacheSync {
    /// Returns once all caches are synced at the same time.
    pub async fn wait(&mut self) {
        while let Some(signal) = self.first_unsynced() {
            if signal.changed().await.is_err() {
                // The cache has been dropped, and will never sync.
                return std::future::pending().await;
            }
        }
    }

    fn first_unsynced(&mut self) -> Option<&mut SyncSignal> {
        let required = self.required.iter_mut().map(|(_, signal)| (signal, false));
        let optional = self.optional.iter_mut().map(|signal| (signal, true));
        for (signal, may_be_absent) in required.chain(optional) {
            let is_synced = match *signal.borrow_and_update() {
                SyncState::Synced => true,
                SyncState::Absent => may_be_absent,
                SyncState::Syncing | SyncState::Failed(_) | SyncState::Forbidden(_) => false,
            };
            if !is_synced {
                return Some(signal);
            }
        }
        None
    }

    /// One line for each required cache that is not synced, which says why.
    pub fn problems(&self) -> Vec<String> {
        self.required
            .iter()
            .filter_map(|(kind, signal)| signal.borrow().problem(*kind))
            .collect()
    }
}
