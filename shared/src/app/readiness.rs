//! What the process waits for before it works, and before it says that it is ready.

use std::sync::Arc;

use tokio::sync::watch;

use crate::{cache::SyncState, meta::Kind};

/// Opens when its caches are filled.
#[derive(Clone, Default)]
pub(crate) struct CacheSync {
    pub required: Vec<(Kind, watch::Receiver<SyncState>)>,
    /// For these, a kind that is not installed counts as filled.
    pub optional: Vec<watch::Receiver<SyncState>>,
}

impl CacheSync {
    pub async fn opened(&mut self) {
        loop {
            let required = self
                .required
                .iter_mut()
                .map(|(_, sync_state)| (sync_state, false));
            let mut all = required.chain(
                self.optional
                    .iter_mut()
                    .map(|sync_state| (sync_state, true)),
            );
            let shut = all.find_map(|(sync_state, may_be_absent)| {
                let open = match *sync_state.borrow_and_update() {
                    SyncState::Loading(_) => false,
                    SyncState::Absent => may_be_absent,
                    SyncState::Ready => true,
                };
                (!open).then_some(sync_state)
            });
            let Some(sync_state) = shut else { return };
            if sync_state.changed().await.is_err() {
                // The cache is gone, and will never fill.
                return std::future::pending().await;
            }
        }
    }

    pub fn problems(&self) -> Vec<String> {
        self.required
            .iter()
            .filter_map(|(kind, sync_state)| sync_state.borrow().problem(*kind))
            .collect()
    }
}

/// Says what is wrong, or nothing.
pub(crate) type Check = Box<dyn Fn() -> Vec<String> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Readiness(pub Arc<Vec<Check>>);

impl Readiness {
    pub fn waiting_for(problem: &str) -> Self {
        let problems = vec![problem.to_owned()];
        Self(Arc::new(vec![Box::new(move || problems.clone())]))
    }

    pub fn problems(&self) -> Vec<String> {
        self.0.iter().flat_map(|check| check()).collect()
    }

    /// Logs each change, for those who look at the log and not at `/readyz`.
    pub async fn log_changes(self) {
        let mut logged = None;
        let mut ticks = tokio::time::interval(std::time::Duration::from_secs(1));
        ticks.tick().await;
        loop {
            ticks.tick().await;
            let problems = self.problems();
            match problems.as_slice() {
                _ if logged.as_ref() == Some(&problems) => {}
                [] => tracing::info!("ready"),
                problems => tracing::warn!("not ready: {}", problems.join("; ")),
            }
            logged = Some(problems);
        }
    }
}
