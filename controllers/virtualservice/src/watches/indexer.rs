//! Keeps the index of the mesh current, on every replica.

use std::{sync::Arc, time::Duration};

use quintet::{
    app::App,
    cache::Scope,
    controller::Releasing,
    outcome::{Error, Result},
};
use rustix::time::{ClockId, clock_gettime};
use tokio::{
    join, select,
    sync::{Notify, watch},
    task::spawn_blocking,
    time::sleep,
};

use super::caches::MeshCaches;
use crate::{
    api::{Reason, Settings},
    plan::index::{CallerScope, MeshIndex},
};

/// Changes within this time of a rebuild go into the next rebuild together.
const BATCH_WINDOW: Duration = Duration::from_millis(100);
/// The pause after a rebuild, as a multiple of its CPU time. However large and busy the mesh,
/// rebuilds take a tenth of a core at most.
const REST_FACTOR: u32 = 9;

/// A handle to the index, which a background task rebuilds whenever the mesh changes.
#[derive(Clone)]
pub struct Indexer(watch::Receiver<State>);

#[derive(Default)]
struct State {
    latest: Option<Arc<MeshIndex>>,
    /// Why there is no newer index: some cache is loading, or cannot be filled.
    failure: Option<Error>,
}

impl Indexer {
    /// Starts the task. `on_rebuild` is given the previous index and the new one. After a failure
    /// it is given no previous index, since reconciles may have been lost.
    pub fn start(
        app: &mut App,
        mesh: MeshCaches,
        settings: Settings,
        on_rebuild: impl Fn(Option<&MeshIndex>, &MeshIndex) + Send + Sync + 'static,
    ) -> Self {
        let changed = mesh.register(app, app.releasing.kept() == Scope::NONE);

        let (state, receiver) = watch::channel(State::default());
        let releasing = app.releasing.clone();
        let task = Arc::new(Task {
            mesh,
            settings,
            watched: app.scope.clone(),
            releasing: releasing.clone(),
            state,
            on_rebuild,
        });
        let shutdown = app.shutdown.clone();
        app.serve(async move {
            select! {
                biased;
                // First, so that no change of the release is missed after the first rebuild.
                () = releasing.on_change(|| changed.notify_one()) => Ok(()),
                () = shutdown.cancelled() => Ok(()),
                result = task.run(&changed) => result,
            }
        });

        let state = receiver.clone();
        app.unready_while(move || {
            let state = state.borrow();
            if state.latest.is_some() {
                return None;
            }
            Some(state.failure.clone().unwrap_or_else(no_index).message)
        });
        Self(receiver)
    }

    /// The index for a decision to write. Fails if the last rebuild failed.
    pub async fn current(&self) -> Result<Arc<MeshIndex>> {
        self.first_built().await;
        let state = self.0.borrow();
        match &state.failure {
            Some(failure) => Err(failure.clone()),
            None => state.latest.clone().ok_or_else(no_index),
        }
    }

    /// The index for learning, which an old index serves better than none.
    pub fn latest(&self) -> Result<Arc<MeshIndex>> {
        self.0.borrow().latest.clone().ok_or_else(no_index)
    }

    /// Waits until there is an index.
    pub async fn first_built(&self) {
        let _ = self
            .0
            .clone()
            .wait_for(|state| state.latest.is_some())
            .await;
    }
}

/// The background task.
struct Task<F> {
    mesh: MeshCaches,
    settings: Settings,
    watched: Scope,
    releasing: Releasing,
    state: watch::Sender<State>,
    on_rebuild: F,
}

impl<F: Fn(Option<&MeshIndex>, &MeshIndex) + Send + Sync + 'static> Task<F> {
    /// Rebuilds the index after each change. A failed rebuild is retried without waiting for a
    /// change.
    async fn run(self: Arc<Self>, changed: &Notify) -> anyhow::Result<()> {
        loop {
            let task = self.clone();
            let batch_window = sleep(BATCH_WINDOW);
            let cpu_time = spawn_blocking(move || task.rebuild()).await?;
            join!(
                batch_window,
                sleep(cpu_time.unwrap_or_default() * REST_FACTOR)
            );
            if cpu_time.is_some() {
                changed.notified().await;
            }
        }
    }

    /// Returns the CPU time that the rebuild took, or `None` if it failed.
    fn rebuild(&self) -> Option<Duration> {
        let before = thread_cpu_time();
        let scope = CallerScope {
            watched: self.watched.clone(),
            kept: self.releasing.kept(),
        };
        let snapshot = match self.mesh.snapshot() {
            Ok(snapshot) => snapshot,
            Err(error) => {
                self.state.send_modify(|state| state.failure = Some(error));
                return None;
            }
        };
        let index = Arc::new(MeshIndex::new(&self.settings, &scope, snapshot));
        let old = self.state.send_replace(State {
            latest: Some(index.clone()),
            failure: None,
        });
        let previous = if old.failure.is_none() {
            old.latest
        } else {
            None
        };
        (self.on_rebuild)(previous.as_deref(), &index);
        // Freeing an index is part of the cost.
        drop(previous);
        Some(thread_cpu_time().saturating_sub(before))
    }
}

/// This thread's CPU time. By the wall clock, a rebuild that had to wait for a busy machine would
/// put off the next rebuild too.
fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

fn no_index() -> Error {
    Error::requeue(Reason::NoIndex, "the mesh has not been indexed yet")
}
