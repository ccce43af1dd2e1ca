//! Keeps a survey current on every replica.

use std::{sync::Arc, time::Duration};

use quintet::{
    app::App,
    cache::{Cache, Scope},
    outcome::{Error, Result},
};
use rustix::time::{ClockId, clock_gettime};
use tokio::{
    join, select,
    sync::{Notify, watch},
    task::spawn_blocking,
    time::sleep,
};

use super::{Remit, Survey};
use crate::{mesh::Mesh, record::Record, settings::Settings};

/// Changes within this time of a survey go into the next one together.
const BATCH_WINDOW: Duration = Duration::from_millis(100);
/// However large and busy the mesh, surveys take a tenth of a core at most.
const REST_FACTOR: u32 = 9;

#[derive(Clone)]
pub struct Surveys(watch::Receiver<State>);

#[derive(Default)]
struct State {
    latest: Option<Arc<Survey>>,
    /// Why there is no newer one: some cache is loading, or cannot be filled.
    failure: Option<Error>,
}

impl Surveys {
    /// `announce` is given the survey before, and the one that has just replaced it. After a
    /// failure it is given none before, as passes may have been lost.
    pub fn keep(
        app: &mut App,
        mesh: Mesh,
        records: Cache<Record>,
        settings: Settings,
        announce: impl Fn(Option<&Survey>, &Survey) + Send + Sync + 'static,
    ) -> Self {
        let changed = mesh.attach(app, app.releasing.kept() == Scope::NONE);
        follow_addresses(&records, &changed);
        let scope = app.scope.clone();
        let releasing = app.releasing.clone();
        let (state, receiver) = watch::channel(State::default());
        // Says what it cost, unless it failed.
        let renew = Arc::new(move || {
            let before = thread_cpu_time();
            let failed = |error| state.send_modify(|state| state.failure = Some(error));
            let remit = Remit {
                scope: scope.clone(),
                kept: releasing.kept(),
            };
            let survey = Arc::new(Survey::take(
                &settings,
                &remit,
                mesh.snapshot(&records).map_err(failed).ok()?,
            ));
            let old = state.send_replace(State {
                latest: Some(survey.clone()),
                failure: None,
            });
            announce(
                old.latest.filter(|_| old.failure.is_none()).as_deref(),
                &survey,
            );
            Some(thread_cpu_time().saturating_sub(before))
        });
        let releasing = app.releasing.clone();
        let wake = changed.clone();
        let follow_release = async move { releasing.on_change(|| wake.notify_one()).await };
        let keep = async move {
            loop {
                let renew = renew.clone();
                let next_window = sleep(BATCH_WINDOW);
                let cost = spawn_blocking(move || renew()).await?;
                join!(next_window, sleep(cost.unwrap_or_default() * REST_FACTOR));
                if cost.is_some() {
                    changed.notified().await;
                }
            }
        };
        let shutdown = app.shutdown.clone();
        let state = receiver.clone();
        app.serve(async move {
            // First, so that it misses no change that follows the first survey.
            select! {
                biased;
                () = follow_release => Ok(()),
                () = shutdown.cancelled() => Ok(()),
                result = keep => result,
            }
        });
        app.unready_while(move || match &*state.borrow() {
            State {
                latest: Some(_), ..
            } => None,
            State { failure, .. } => Some(failure.clone().unwrap_or_else(none_yet).message),
        });
        Self(receiver)
    }

    /// For a decision to write, which must not rest on an old survey.
    pub async fn current(&self) -> Result<Arc<Survey>> {
        self.begun().await;
        let State { latest, failure } = &*self.0.borrow();
        failure
            .clone()
            .map_or_else(|| latest.clone().ok_or_else(none_yet), Err)
    }

    /// For learning, which an old survey serves better than none.
    pub fn latest(&self) -> Result<Arc<Survey>> {
        self.0.borrow().latest.clone().ok_or_else(none_yet)
    }

    /// Waits for the first.
    pub async fn begun(&self) {
        let _ = self
            .0
            .clone()
            .wait_for(|state| state.latest.is_some())
            .await;
    }
}

/// Notifies `changed` of the one thing in the records that a survey reads.
fn follow_addresses(records: &Cache<Record>, changed: &Arc<Notify>) {
    let changed = changed.clone();
    records.on_change(move |change| {
        let old = change
            .old
            .into_iter()
            .flat_map(|record| record.calls.by_address());
        let new = change
            .new
            .into_iter()
            .flat_map(|record| record.calls.by_address());
        if old.ne(new) {
            changed.notify_one();
        }
    });
}

/// By the wall clock, a survey that had to wait for a busy machine would put off the next one too.
fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

fn none_yet() -> Error {
    Error::requeue("NoSurvey", "the mesh has not been surveyed yet")
}
