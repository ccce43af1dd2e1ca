//! Which callees the leader adds to a CallRecord, and which it drops.

use std::time::Duration;

use jiff::Timestamp;
use quintet::meta::elapsed;

use super::{index::MeshIndex, leftovers::Leftovers, timing::Timing};
use crate::api::{Call, Callee, Calls, MAX_CALLEES};

/// A callee that was called within this time may only be too new for the index.
const NEW_CALLEE_GRACE: Duration = Duration::from_mins(1);

/// The update that adds the `callees` which are not `stored` yet, as far as there is room.
pub fn additions(stored: &Calls, callees: Vec<Callee>, now: Timestamp) -> Calls {
    let room = MAX_CALLEES.saturating_sub(stored.callees.len());
    let new = callees
        .into_iter()
        .filter(|callee| !stored.callees.contains_key(callee));
    Calls {
        callees: new
            .take(room)
            .map(|callee| (callee, Call::at(now)))
            .collect(),
        ..Calls::default()
    }
}

/// The update that marks a record as seeded, and adds the `destinations` that Prometheus gave.
pub fn seed(
    index: &MeshIndex,
    namespace: &str,
    stored: &Calls,
    destinations: &[String],
    now: Timestamp,
) -> Calls {
    let callees = destinations
        .iter()
        .flat_map(|host| index.callees_of_metric(host, namespace));
    Calls {
        seeded: Some(now),
        // An empty answer may only mean that this Prometheus does not scrape the pods.
        connections_known: !destinations.is_empty(),
        ..additions(stored, callees.collect(), now)
    }
}

/// The callees to drop from the record of a caller in `namespace`: those that have expired and,
/// from a full record, those that no longer exist.
pub fn to_forget<'a>(
    index: &MeshIndex,
    namespace: &str,
    stored: &'a Calls,
    leftovers: &Leftovers,
    timing: Timing,
    now: Timestamp,
) -> Vec<&'a Callee> {
    // The next reconcile would copy the callees back from lazyxds' Sidecar.
    if leftovers.has_sidecar() {
        return Vec::new();
    }
    let mut forgotten: Vec<&Callee> = timing
        .expired(stored)
        .filter(|callee| index.is_logged_promptly(callee))
        .collect();
    if stored.callees.len() >= MAX_CALLEES {
        for (callee, call) in &stored.callees {
            if elapsed(call.seen, now) > NEW_CALLEE_GRACE && !index.is_live(callee, namespace) {
                forgotten.push(callee);
            }
        }
    }
    forgotten
}
