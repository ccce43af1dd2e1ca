//! Decides whose a copy is, when two hubs have the same `hubId` and a workload of the same name.
//!
//! A hub that was rebuilt from Git looks exactly like a second hub, except that the first hub is no
//! longer there. So the new hub puts a claim on the copy. A hub that still has the workload refuses
//! the claim, and that is final. A claim that no hub refuses in time takes the copy over.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{
    children::Child,
    meta::{Meta, Owner, elapsed},
};
use serde_json::{Map, Value, json};

use crate::{
    api::names::{CLAIM_ANNOTATION_PREFIX, CLAIM_REFUSED},
    model::member::ForeignCopy,
};

/// How long a claim can be refused. That is longer than a restart or a change of leader takes.
const WAIT: Duration = Duration::from_secs(30);

/// The state of the claim that `hub` has on a copy that another hub has made.
pub fn foreign_copy(copy: &Meta, hub: &str) -> ForeignCopy {
    let annotation = claim_annotation(hub);
    if copy.annotation(&annotation) == Some(CLAIM_REFUSED) {
        ForeignCopy::Refused { annotation }
    } else {
        ForeignCopy::Unanswered
    }
}

/// The annotations with which the hub that made `copy` refuses the open claims on it.
pub fn refusals(copy: &Meta) -> Option<Value> {
    let mut refusals = Map::new();
    for (name, value) in copy.annotations.pairs() {
        if name.starts_with(CLAIM_ANNOTATION_PREFIX) && value != CLAIM_REFUSED {
            refusals.insert(name.into(), CLAIM_REFUSED.into());
        }
    }
    if refusals.is_empty() {
        None
    } else {
        Some(refusals.into())
    }
}

/// The annotations with which `hub` claims `copy`, or takes it over. Only the time that the member
/// has been `up_for` counts, since the other hub could not answer while the member was down.
pub fn claim(copy: &Meta, hub: &str, up_for: Duration, now: Timestamp) -> Option<Value> {
    if foreign_copy(copy, hub) != ForeignCopy::Unanswered {
        return None;
    }
    let annotation = claim_annotation(hub);
    match copy.annotation(&annotation).map(str::parse::<Timestamp>) {
        Some(Ok(made)) if elapsed(made, now).min(up_for) < WAIT => None,
        Some(Ok(_)) => Some(json!({Child::SOURCE_CLUSTER: hub, annotation: null})),
        Some(Err(_)) | None => Some(json!({annotation: now})),
    }
}

/// Whether a hub writes its claim or its refusals. It must have the `workload`. A paused workload
/// keeps its own copies, and claims no others.
pub fn may_write(workload: Option<&Owner>, is_foreign: bool) -> bool {
    match workload {
        Some(workload) if is_foreign => !workload.paused,
        Some(_) => true,
        None => false,
    }
}

fn claim_annotation(hub: &str) -> String {
    format!("{CLAIM_ANNOTATION_PREFIX}{hub}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(annotations: &Value) -> Meta {
        serde_json::from_value(json!({"annotations": annotations})).unwrap()
    }

    #[test]
    fn a_paused_workload_keeps_its_copies_and_claims_none() {
        let running = Meta::default().owner(crate::api::split::DEPLOYMENT_SPLIT);
        let paused = Owner {
            paused: true,
            ..running.clone()
        };
        assert!(may_write(Some(&running), true));
        assert!(may_write(Some(&paused), false));
        assert!(!may_write(Some(&paused), true));
        assert!(!may_write(None, false));
    }

    #[test]
    fn a_claim_wins_only_if_the_owner_has_had_time_to_refuse_it() {
        let start = Timestamp::UNIX_EPOCH;
        let claimed = annotated(&claim(&Meta::default(), "new", WAIT, start).unwrap());
        assert_eq!(claim(&claimed, "new", WAIT, start + WAIT / 2), None);
        assert_eq!(claim(&claimed, "new", WAIT / 2, start + WAIT), None);
        assert_eq!(
            claim(&claimed, "new", WAIT, start + WAIT).unwrap()[Child::SOURCE_CLUSTER],
            "new"
        );

        let refused = annotated(&refusals(&claimed).unwrap());
        assert_eq!(refusals(&refused), None);
        assert_eq!(claim(&refused, "new", WAIT, start + WAIT), None);
        assert_eq!(foreign_copy(&refused, "third"), ForeignCopy::Unanswered);
    }
}
