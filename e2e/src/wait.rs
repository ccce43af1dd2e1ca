//! Waiting on conditions.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

const PATIENCE: &str = "2m";
pub(crate) const POLL: Duration = Duration::from_millis(100);

/// Runs `check` until it succeeds. After two minutes, or `E2E_PATIENCE`, fails with the last error.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let patience = std::env::var("E2E_PATIENCE").unwrap_or_else(|_| PATIENCE.into());
    let deadline =
        Instant::now() + quintet::parse::parse_duration(&patience).map_err(anyhow::Error::msg)?;
    loop {
        match check().await {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => {
                return Err(error.context(format!("gave up waiting until {what}")));
            }
            Err(_) => sleep(POLL).await,
        }
    }
}

/// Like `assert_eq!`, but returns an error, so that [`eventually`] can try again.
#[macro_export]
macro_rules! ensure_eq {
    ($actual:expr, $expected:expr) => {
        match (&$actual, &$expected) {
            (actual, expected) => anyhow::ensure!(
                actual == expected,
                "{}:{}: {} is {actual:?}, not {expected:?}",
                file!(),
                line!(),
                stringify!($actual)
            ),
        }
    };
}
