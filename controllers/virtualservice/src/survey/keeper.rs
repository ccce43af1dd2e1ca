//! Keeps a survey current on every replica.

use std::{sync::Arc, time::Duration};

use quintet::{App, Error, Result};
use tokio::{
    sync::watch,
    task::block_in_place,
    time::{Instant, sleep, timeout},
};

use super::{Remit, Survey};
use crate::{mesh::Mesh, settings::Settings};

/// Changes within this time of a survey go into the next one together.
const BATCH_WINDOW: Duration = Duration::from_millis(100);
/// However large and busy the mesh, surveys take a tenth of a core at most.
const REST_FACTOR: u32 = 9;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The newest survey, or why there is none. It is empty until the first attempt.
#[derive(Clone)]
pub struct Surveys(watch::Receiver<Option<Result<Arc<Survey>>>>);

impl Surveys {
    /// `announce` is given the survey before, and the one that has just replaced it.
    pub fn keep(
        app: &mut App,
        mesh: Mesh,
        settings: Settings,
        remit: Remit,
        announce: impl Fn(Option<&Survey>, &Survey) + Send + Sync + 'static,
    ) -> Self {
        let changed = mesh.attach(app, remit.releasing);
        let (current, receiver) = watch::channel(None);
        let shutdown = app.shutdown.clone();
        let keep = async move {
            let mut previous: Option<Arc<Survey>> = None;
            loop {
                let started = Instant::now();
                let taken = block_in_place(|| Ok(Arc::new(Survey::take(&settings, &remit, mesh.snapshot()?))));
                current.send_replace(Some(taken.clone()));
                if let Ok(survey) = taken {
                    announce(previous.replace(survey.clone()).as_deref(), &survey);
                    sleep(BATCH_WINDOW.max(started.elapsed() * REST_FACTOR)).await;
                    changed.notified().await;
                } else {
                    // Passes have failed meanwhile, so every caller is announced next time.
                    previous = None;
                    let _ = timeout(RETRY_PAUSE, changed.notified()).await;
                    sleep(BATCH_WINDOW).await;
                }
            }
        };
        app.serve(async move { shutdown.run_until_cancelled(keep).await.unwrap_or(Ok(())) });
        Self(receiver)
    }

    pub async fn current(&self) -> Result<Arc<Survey>> {
        self.settled().await;
        self.latest()
    }

    pub async fn settled(&self) {
        let _ = self.0.clone().wait_for(Option::is_some).await;
    }

    pub fn latest(&self) -> Result<Arc<Survey>> {
        self.0.borrow().clone().unwrap_or_else(|| Err(Error::reread("NoSurvey", "the mesh has not been surveyed yet")))
    }
}
