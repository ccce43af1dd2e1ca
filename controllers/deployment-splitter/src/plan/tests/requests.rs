//! When the same steps are sent again.

use std::time::{Duration, Instant};

use quintet::outcome::{CommonReason, Error, Result};
use serde_json::Value;

use super::fixtures::{desired, owner, spec};
use crate::plan::{
    apply_status::ApplyStatus,
    object_steps::{ObjectKind, Step},
    requests::{Action, Requests},
    steps::adoption_steps,
};

fn create(name: &str) -> [Step; 1] {
    [Step::Apply {
        kind: ObjectKind::Copy,
        name: name.into(),
        manifest: Value::Null,
        version: None,
        adopt: false,
    }]
}

/// The requests after an attempt to create the copy `web`.
fn after_attempt(result: &Result<()>, now: Instant) -> Requests {
    let desired = desired(Some(spec(3)));
    let mut requests = Requests::default();
    requests.record(&desired, 0, now);
    assert_eq!(
        requests.decide(&desired, &create("web"), false, now),
        Action::Send
    );
    requests.finish(&owner().key, result, false, now);
    requests
}

#[test]
fn a_creation_is_repeated_only_if_the_cache_stays_without_it() {
    let now = Instant::now();
    let mut requests = after_attempt(&Ok(()), now);
    let mut decide_after = |seconds| {
        requests.decide(
            &desired(Some(spec(3))),
            &create("web"),
            false,
            now + Duration::from_secs(seconds),
        )
    };
    assert_eq!(decide_after(2), Action::AwaitCache(Duration::from_secs(3)));
    assert_eq!(decide_after(6), Action::Send);
}

#[test]
fn a_failure_stands_during_its_backoff_unless_the_steps_change_or_it_was_a_conflict() {
    let now = Instant::now();
    let decide = |error: &Error, name, is_backing_off| {
        after_attempt(&Err(error.clone()), now).decide(
            &desired(Some(spec(3))),
            &create(name),
            is_backing_off,
            now,
        )
    };
    let refusal = Error::retry(CommonReason::Forbidden, "");
    assert_eq!(
        decide(&refusal, "web", true),
        Action::AwaitRetry(refusal.clone())
    );
    assert_eq!(decide(&refusal, "web", false), Action::Send);
    assert_eq!(decide(&refusal, "other", true), Action::Send);
    assert_eq!(
        decide(&Error::requeue(CommonReason::Conflict, ""), "web", true),
        Action::Send
    );

    let requests = after_attempt(&Err(refusal.clone()), now);
    assert_eq!(
        requests.status_while_sending(&owner().key),
        ApplyStatus::Failed(refusal)
    );
}

#[test]
fn a_copy_that_may_have_been_created_is_remembered_until_its_deletion_succeeds() {
    let now = Instant::now();
    let key = owner().key;
    let timeout = Err(Error::retry(CommonReason::ApiUnreachable, ""));
    let mut requests = after_attempt(&timeout, now);
    requests.finish(&key, &timeout, true, now);
    assert_eq!(requests.copy_name(&key).as_deref(), Some("web"));
    requests.finish(&key, &Ok(()), true, now);
    assert_eq!(requests.copy_name(&key), None);
}

#[test]
fn an_adoption_is_tried_once() {
    let key = owner().key;
    let steps = adoption_steps("web", "template");
    let mut requests = Requests::default();
    assert!(requests.decide_adoption(&key, &steps));
    assert!(!requests.has_looked_to_adopt(&key));
    requests.finish(
        &key,
        &Err(Error::retry(CommonReason::Forbidden, "")),
        false,
        Instant::now(),
    );
    assert!(!requests.decide_adoption(&key, &steps));
    assert!(requests.has_looked_to_adopt(&key));
}
