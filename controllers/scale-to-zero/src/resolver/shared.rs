//! The state that all connections share, and the drain at shutdown.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{admission::state::Admission, buffer_charge::PAGE, limits::Limits, quota::Quota};
use crate::watches::SourcePods;

/// How long a shutdown with no clients waits for the controller to take this resolver out of its
/// slices. The controller may be down, or have no other resolver to put there.
const UNROUTE_LIMIT: Duration = Duration::from_mins(5);

const DRAIN_POLL: Duration = Duration::from_millis(100);

/// The limits, quotas and signals of the whole process.
pub struct Shared {
    pub limits: Limits,
    pub admission: Admission,
    pub source_pods: SourcePods,
    /// Limits the requests that wait for a pod.
    pub held: Arc<Quota>,
    /// Limits the clients' connections.
    pub connections: Arc<Quota>,
    /// Limits the buffered bytes, in units of [`PAGE`].
    pub pages: Arc<Quota>,
    /// Tells the reporter that there may be something to report.
    pub report_due: Arc<Notify>,
    /// Cancelled at SIGTERM. From then on, clients are asked to connect again.
    pub shutting_down: CancellationToken,
    /// Cancelled once no new client can be sent here, which closes the ports.
    pub closing: CancellationToken,
    /// The tasks that serve the open connections.
    pub open: TaskTracker,
}

impl Shared {
    /// Sets up the quotas that `limits` ask for.
    pub fn new(limits: Limits, shutting_down: CancellationToken) -> Arc<Self> {
        let held = Quota::new(limits.max_held);
        let connections = Quota::new(limits.max_connections);
        let pages = Quota::new(limits.max_buffered_mib.saturating_mul((1 << 20) / PAGE));
        let closing = CancellationToken::new();
        let open = TaskTracker::new();
        let admission = Admission::new(&limits);
        Arc::new(Self {
            limits,
            admission,
            source_pods: SourcePods::default(),
            held,
            connections,
            pages,
            report_due: Arc::default(),
            shutting_down,
            closing,
            open,
        })
    }

    /// Waits for SIGTERM, then for `is_routed` to stay false for the settle time, and then for the
    /// open connections to end.
    pub async fn drain(&self, is_routed: impl Fn() -> bool) {
        self.shutting_down.cancelled().await;
        let limit = Instant::now() + UNROUTE_LIMIT;
        let is_needed = || is_routed() && (Instant::now() < limit || !self.open.is_empty());
        loop {
            until(|| !is_needed()).await;
            if timeout(self.limits.settle_time, until(is_needed))
                .await
                .is_err()
            {
                break;
            }
        }
        self.closing.cancel();
        self.open.close();
        let Some(drain_timeout) = self.limits.drain_timeout else {
            return self.open.wait().await;
        };
        loop {
            until(|| self.held.used() == 0).await;
            if timeout(drain_timeout, self.open.wait()).await.is_ok() {
                return;
            }
            if self.held.used() == 0 {
                return tracing::warn!(
                    "closing {} connections that outlasted --drain-timeout",
                    self.connections.used()
                );
            }
        }
    }
}

/// Polls `holds` until it is true.
pub async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(DRAIN_POLL).await;
    }
}
