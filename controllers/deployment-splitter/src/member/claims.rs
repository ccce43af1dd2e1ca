//! Settles whose a copy is, when two hubs have the same `hubId` and a workload of the same name.
//!
//! A hub that was rebuilt from Git looks exactly like a second hub, except that the first is no longer there. So the
//! newcomer puts a claim on the copy. A hub that still has the workload refuses it, and that is final. A claim that
//! nobody refuses in time takes the copy over.

use std::{convert::Infallible, time::Duration};

use jiff::Timestamp;
use quintet::{
    children::Child,
    meta::{Meta, elapsed, json, kinds},
    outcome::Result,
};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use super::{Session, connection::Connection};
use crate::plan::Rival;

/// Followed by the claimant's identity. The value is the time of the claim, until it is refused.
const PREFIX: &str = "claim.quintet.dev/";
const REFUSED: &str = "refused";
/// Longer than a restart or a change of leader takes.
const WAIT: Duration = Duration::from_secs(30);
const PERIOD: Duration = Duration::from_secs(2);

/// What `hub` is to make of a copy that another has made.
pub(super) fn rival(copy: &Meta, hub: &str) -> Rival {
    let claim = format!("{PREFIX}{hub}");
    if copy.annotation(&claim) == Some(REFUSED) {
        Rival::Alive(claim)
    } else {
        Rival::Silent
    }
}

/// The annotations with which the owner of `copy` answers the claims on it.
fn refusals(copy: &Meta) -> Option<Value> {
    let open = copy
        .annotations
        .pairs()
        .filter(|(name, value)| name.starts_with(PREFIX) && *value != REFUSED);
    let refusals: Map<String, Value> = open
        .map(|(name, _)| (name.into(), REFUSED.into()))
        .collect();
    (!refusals.is_empty()).then(|| refusals.into())
}

/// The annotations with which `hub` claims `copy`, or takes it. Time in which the member may have been down,
/// and its owner could not answer, does not count.
fn next_move(copy: &Meta, hub: &str, up_for: Duration, now: Timestamp) -> Option<Value> {
    let claim = format!("{PREFIX}{hub}");
    match copy.annotation(&claim).map(str::parse::<Timestamp>) {
        _ if rival(copy, hub) != Rival::Silent => None,
        Some(Ok(made)) if elapsed(made, now).min(up_for) < WAIT => None,
        Some(Ok(_)) => Some(json!({Child::SOURCE_CLUSTER: hub, claim: null})),
        Some(Err(_)) | None => Some(json!({claim: now})),
    }
}

/// Runs apart from the passes, so that a workload that is paused or cannot be planned still keeps its copies.
pub(super) async fn settle(connection: &Connection, up_since: Instant) -> Infallible {
    loop {
        for session in connection.sessions() {
            for (key, copy) in session.copies.cache().list(None).unwrap_or_default() {
                if let Err(error) = settle_one(&session, &copy, up_since.elapsed()).await {
                    tracing::info!(
                        "cannot settle whose {key} is in {}: {error}",
                        session.link.target
                    );
                }
            }
        }
        sleep(PERIOD).await;
    }
}

async fn settle_one(session: &Session, copy: &Child, up_for: Duration) -> Result<()> {
    let link = &session.link;
    let is_foreign = link.manager.is_from_another_cluster(&copy.meta);
    let annotations = if is_foreign {
        next_move(&copy.meta, &link.hub, up_for, Timestamp::now())
    } else {
        refusals(&copy.meta)
    };
    let Some(annotations) = annotations else {
        return Ok(());
    };
    let workload = copy
        .owner_key()
        .and_then(|workload| link.workloads.find_owner(&workload));
    if workload.is_none_or(|workload| is_foreign && workload.paused) {
        return Ok(());
    }
    let patch = json::on_version(
        &copy.meta.resource_version,
        json!({"metadata": {"annotations": annotations}}),
    );
    link.cluster
        .merge(kinds::DEPLOYMENT, &copy.meta.key(), &patch)
        .await
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(annotations: &Value) -> Meta {
        serde_json::from_value(json!({"annotations": annotations})).unwrap()
    }

    #[test]
    fn a_claim_wins_only_if_the_owner_has_had_time_to_refuse_it() {
        let start = Timestamp::UNIX_EPOCH;
        let claimed = annotated(&next_move(&Meta::default(), "new", WAIT, start).unwrap());
        assert_eq!(next_move(&claimed, "new", WAIT, start + WAIT / 2), None);
        assert_eq!(next_move(&claimed, "new", WAIT / 2, start + WAIT), None);
        assert_eq!(
            next_move(&claimed, "new", WAIT, start + WAIT).unwrap()[Child::SOURCE_CLUSTER],
            "new"
        );

        let refused = annotated(&refusals(&claimed).unwrap());
        assert_eq!(refusals(&refused), None);
        assert_eq!(next_move(&refused, "new", WAIT, start + WAIT), None);
        assert_eq!(rival(&refused, "third"), Rival::Silent);
    }
}
