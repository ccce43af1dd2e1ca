//! Admits only the clients that the workload's `NetworkPolicies` would let reach its pods.

mod client_index;
mod gateways;
mod snapshot;
mod updater;

use std::{net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use self::snapshot::{Decision, Snapshot};
use super::{backend::Backend, metrics::METRICS, options::Limits, quota::Quota};

pub use self::updater::SnapshotUpdater;

/// The shortest time between two log lines about refused clients.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// Decides on each new client, from what the [`SnapshotUpdater`] last saw.
pub struct Admission {
    pub snapshot: watch::Sender<Snapshot>,
    /// For the clients that wait for a verdict.
    pub undecided: Arc<Quota>,
    settle_time: Duration,
    hold_timeout: Duration,
    last_logged: Mutex<Option<Instant>>,
}

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        Self {
            snapshot: watch::Sender::default(),
            undecided: Quota::new(limits.max_connections.div_ceil(10)),
            settle_time: limits.settle_time,
            hold_timeout: limits.hold_timeout,
            last_logged: Mutex::default(),
        }
    }

    /// Whether `client` may use `backend`. A refusal is counted and logged.
    pub async fn admits(&self, backend: &Backend, client: IpAddr) -> bool {
        let route = backend.route();
        let mut decision = self.snapshot.borrow().decide(&route, client);
        if matches!(decision, Decision::Loading | Decision::UnknownClient)
            && let Some(_permit) = backend.service.undecided.take(usize::MAX)
        {
            Box::pin(self.wait_while(Decision::Loading, self.hold_timeout, backend, client)).await;
            Box::pin(self.wait_while(Decision::UnknownClient, self.settle_time, backend, client))
                .await;
            decision = self.snapshot.borrow().decide(&backend.route(), client);
        }
        let why = match decision {
            Decision::Admitted => return true,
            Decision::Refused => "no NetworkPolicy admits that pod",
            Decision::UnknownClient => "it is no known pod or node, and no ipBlock admits it",
            Decision::Loading => {
                "NetworkPolicies, pods, namespaces, nodes or the pod template are not known yet"
            }
        };
        METRICS.denied(&route);
        if self.may_log() {
            tracing::info!(
                "refused {client} on port {} of {}: {why}",
                route.port.number,
                route.owner
            );
        }
        false
    }

    async fn wait_while(
        &self,
        decision: Decision,
        limit: Duration,
        backend: &Backend,
        client: IpAddr,
    ) {
        let mut snapshots = self.snapshot.subscribe();
        let mut states = backend.state.subscribe();
        let wait = async {
            while snapshots
                .borrow_and_update()
                .decide(&backend.route(), client)
                == decision
            {
                tokio::select! {
                    _ = snapshots.changed() => {}
                    _ = states.changed() => {}
                }
            }
        };
        let _ = timeout(limit, wait).await;
    }

    fn may_log(&self) -> bool {
        let mut last_logged = self.last_logged.lock();
        let is_due = last_logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL);
        if is_due {
            *last_logged = Some(Instant::now());
        }
        is_due
    }
}
