//! How a process ends: on a signal or when a service stops, and after a bounded wait.

use std::time::Duration;

use anyhow::anyhow;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

/// How long work may go on after shutdown. With the release of the Lease and the last Events, this
/// fits into a pod's default grace period of 30 seconds.
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

/// The process was told to stop before it had begun, which is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stopped")]
pub(super) struct Stopped;

/// A token that SIGTERM and SIGINT cancel.
pub fn on_signal() -> std::io::Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind)?;
        let shutdown = shutdown.clone();
        tokio::spawn(async move {
            signals.recv().await;
            tracing::info!("shutting down");
            shutdown.cancel();
        });
    }
    Ok(shutdown)
}

/// Runs `work`, but for no longer than `limit` after shutdown.
pub(super) async fn drain<T>(
    shutdown: &CancellationToken,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        result = work => Some(result),
        () = async { shutdown.cancelled().await; sleep(limit).await } => {
            tracing::warn!("abandoning work that did not finish within {limit:?} of shutdown");
            None
        }
    }
}

/// Waits for the shutdown and for `services`. The end of any service starts the shutdown.
pub(super) async fn supervise(
    mut services: JoinSet<anyhow::Result<()>>,
    shutdown: &CancellationToken,
    limit: Duration,
) -> anyhow::Result<()> {
    let all = async {
        let mut result = Ok(());
        while let Some(ended) = services.join_next().await {
            shutdown.cancel();
            result = result.and(ended.unwrap_or_else(|panic| Err(anyhow!(panic))));
        }
        shutdown.cancelled().await;
        result
    };
    drain(shutdown, limit, all).await.unwrap_or(Ok(()))
}
