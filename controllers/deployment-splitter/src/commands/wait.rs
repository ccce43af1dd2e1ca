//! How the commands wait for the controller.

use std::time::Duration;

use anyhow::bail;
use quintet::outcome::{CommonReason, Result};
use tokio::time::{Instant, sleep};

use crate::plan::progress::Progress;

const POLL_PERIOD: Duration = Duration::from_millis(250);
/// How long a failure must last to count. A status shows an old failure until its retry has ended.
const FAILURE_CONFIRMED_AFTER: Duration = Duration::from_secs(3);

/// Repeats `check` until it is done, and prints each new message to the standard error. Fails if the
/// check does, or once the `timeout` is over.
pub async fn wait(
    timeout: Duration,
    check: impl AsyncFn() -> Result<Progress>,
) -> anyhow::Result<()> {
    let start = Instant::now();
    let mut last_sound = start;
    let mut last_message = String::new();
    loop {
        let progress = match check().await {
            Ok(progress) => progress,
            Err(error) if error.reason == CommonReason::Forbidden => return Err(error.into()),
            Err(error) => Progress::Waiting(error.message),
        };
        let message = match progress {
            Progress::Done => return Ok(()),
            Progress::Failed(message) if last_sound.elapsed() >= FAILURE_CONFIRMED_AFTER => {
                bail!(message)
            }
            Progress::Failed(message) => message,
            Progress::Waiting(message) => {
                last_sound = Instant::now();
                message
            }
        };
        if start.elapsed() >= timeout {
            bail!("--timeout is over: {message}");
        }
        if message != last_message {
            eprintln!("waiting: {message}");
            last_message = message;
        }
        sleep(POLL_PERIOD).await;
    }
}
