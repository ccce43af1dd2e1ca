//! Whether a caller's open connections are known.
//!
//! Envoy logs a TCP connection only when it closes, and closes the connections to a Service that
//! its Sidecar ceases to import. So a caller holds every TCP Service while it may have a connection
//! that nothing has shown yet.

use std::time::Duration;

use jiff::Timestamp;
use quintet::meta::elapsed;

use super::index::caller::Caller;
use crate::{api::Calls, model::record::Record};

/// An older answer of Prometheus is not enough to restrict a caller by.
const SEED_LIFETIME: Duration = Duration::from_mins(5);

/// Whether the caller may have open connections that are not known. `records` are those of its
/// group.
pub fn may_be_unknown<'a>(caller: &Caller, mut records: impl Iterator<Item = &'a Calls>) -> bool {
    caller
        .group
        .has_unread_settings_since
        .is_some_and(|oldest_pod| {
            !records.any(|calls| {
                calls.connections_known || calls.pods_seen.is_some_and(|seen| oldest_pod > seen)
            })
        })
}

/// The update that starts the wait for the caller's present pods to go, if that wait is due. Their
/// connections are logged then, provided that their logs arrive.
pub fn start_of_wait(caller: &Caller, stored: &Calls, now: Timestamp) -> Option<Calls> {
    let is_due = stored.heard.is_some()
        && stored.pods_seen.is_none()
        && may_be_unknown(caller, [stored].into_iter());
    is_due.then(|| Calls {
        pods_seen: Some(now),
        ..Calls::default()
    })
}

/// Whether to ask Prometheus: once at the start, and again just before the caller is restricted.
pub fn needs_seed(caller: &Caller, record: &Record, now: Timestamp) -> bool {
    let is_about_to_be_restricted =
        caller.can_be_restricted() && record.calls.heard.is_some() && !record.is_restricted();
    !caller.workloads.is_empty()
        && record
            .calls
            .seeded
            .is_none_or(|seeded| is_about_to_be_restricted && elapsed(seeded, now) > SEED_LIFETIME)
}
