//! The checks behind `/readyz`.

use std::{sync::Arc, time::Duration};

/// How often the checks are run for the log.
const LOG_PERIOD: Duration = Duration::from_secs(1);

/// Returns one line for each thing that is wrong.
type Check = Arc<dyn Fn() -> Vec<String> + Send + Sync>;

/// A list of checks. The process is ready while none of them finds a problem.
#[derive(Clone, Default)]
pub(super) struct Readiness(Vec<Check>);

impl Readiness {
    /// A readiness that always fails with `problem`.
    pub fn waiting_for(problem: &str) -> Self {
        let problems = vec![problem.to_owned()];
        Self(vec![Arc::new(move || problems.clone())])
    }

    pub fn add(&mut self, check: impl Fn() -> Vec<String> + Send + Sync + 'static) {
        self.0.push(Arc::new(check));
    }

    /// Runs all checks.
    pub fn problems(&self) -> Vec<String> {
        self.0.iter().flat_map(|check| check()).collect()
    }

    /// Logs each change, for those who look at the log and not at `/readyz`. Never returns.
    pub async fn log_changes(&self) {
        let mut logged = None;
        loop {
            tokio::time::sleep(LOG_PERIOD).await;
            let problems = self.problems();
            if logged.as_ref() == Some(&problems) {
                continue;
            }
            if problems.is_empty() {
                tracing::info!("ready");
            } else {
                tracing::warn!("not ready: {}", problems.join("; "));
            }
            logged = Some(problems);
        }
    }
}
