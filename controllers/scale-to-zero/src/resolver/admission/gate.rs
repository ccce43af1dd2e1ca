//! Admits or refuses one client, and lets it wait if the snapshot cannot tell yet.

use std::net::IpAddr;

use tokio::time::timeout;

use super::{snapshot::Decision, state::Admission};
use crate::resolver::{backend::Backend, metrics::METRICS, shared::Shared};

/// Whether `client` may use `backend`. A refusal is counted and logged.
pub async fn admits(shared: &Shared, backend: &Backend, client: IpAddr) -> bool {
    let Shared {
        admission, limits, ..
    } = shared;
    let route = backend.route();
    let mut decision = admission.snapshot.borrow().decide(&route, client);
    if matches!(decision, Decision::Loading | Decision::UnknownClient)
        && let Some(_permit) = backend.service.undecided.take(usize::MAX)
    {
        // Boxed, so that the many clients that need not wait do not carry these futures.
        let wait_while = |decision, limit| {
            Box::pin(timeout(
                limit,
                until_decision_changes(admission, backend, client, decision),
            ))
        };
        let _ = wait_while(Decision::Loading, limits.hold_timeout).await;
        let _ = wait_while(Decision::UnknownClient, limits.settle_time).await;
        decision = admission.snapshot.borrow().decide(&backend.route(), client);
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
    if admission.may_log() {
        tracing::info!(
            "refused {client} on port {} of {}: {why}",
            route.port.number,
            route.owner
        );
    }
    false
}

/// Waits until the snapshot's decision on `client` is no longer `decision`.
async fn until_decision_changes(
    admission: &Admission,
    backend: &Backend,
    client: IpAddr,
    decision: Decision,
) {
    let mut snapshots = admission.snapshot.subscribe();
    let mut states = backend.state.subscribe();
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
}
