//! Which callees are added to a record, and which are dropped.

use std::time::Duration;

use jiff::Timestamp;

use super::{World, children::of_lazyxds};
use crate::{
    api::{Call, Callee, Calls, MAX_CALLEES},
    plan::{
        leftovers::Leftovers,
        retention::{additions, seed, to_forget},
        timing::Timing,
    },
};

const NOW: Timestamp = Timestamp::constant(1000, 0);

fn callee(name: &str) -> Callee {
    name.to_owned().into()
}

/// A caller that has been heard from second 0 until now, with these callees and when each was seen.
fn calls(seen: &[(&str, i64)]) -> Calls {
    let callees = seen
        .iter()
        .map(|&(name, second)| (callee(name), Call::at(Timestamp::constant(second, 0))));
    Calls {
        callees: callees.collect(),
        heard: Some(NOW),
        heard_since: Some(Timestamp::UNIX_EPOCH),
        ..Calls::default()
    }
}

/// Adds callees that have just been called, until there are `count`.
fn filled(mut calls: Calls, count: usize) -> Calls {
    for n in calls.callees.len()..count {
        calls
            .callees
            .insert(callee(&format!("new/s{n}")), Call::at(NOW));
    }
    calls
}

fn forgotten(calls: &Calls, leftovers: &Leftovers, forget_after: Option<Duration>) -> Vec<String> {
    let index = World::new()
        .service("shop/db", "ports: [{name: tcp, port: 5432}]")
        .index();
    let timing = Timing {
        silence_after: Duration::from_secs(40),
        forget_after,
    };
    to_forget(&index, "shop", calls, leftovers, timing, NOW)
        .into_iter()
        .map(Callee::to_string)
        .collect()
}

#[test]
fn an_unused_callee_is_forgotten_unless_it_may_have_an_open_connection() {
    let calls = calls(&[("bank/pay", 0), ("shop/db", 0), ("root/gateway", 950)]);
    assert_eq!(
        forgotten(
            &calls,
            &Leftovers::default(),
            Some(Duration::from_secs(100))
        ),
        ["bank/pay"]
    );
}

#[test]
fn nothing_is_forgotten_while_lazyxds_has_a_sidecar() {
    assert!(
        forgotten(
            &calls(&[("bank/pay", 0)]),
            &of_lazyxds(),
            Some(Duration::from_secs(100))
        )
        .is_empty()
    );
}

#[test]
fn only_a_full_record_drops_the_callees_that_have_gone() {
    let calls = calls(&[("bank/pay", 0), ("bank/gone", 0), ("bank/unindexed", 950)]);
    let dropped = |count| forgotten(&filled(calls.clone(), count), &Leftovers::default(), None);
    assert_eq!(dropped(MAX_CALLEES), ["bank/gone"]);
    assert!(dropped(MAX_CALLEES - 1).is_empty());
}

#[test]
fn only_new_callees_are_added_and_only_as_far_as_there_is_room() {
    let stored = filled(calls(&[("a/known", 0)]), MAX_CALLEES - 1);
    let update = additions(
        &stored,
        ["a/known", "a/first", "a/second"].map(callee).into(),
        NOW,
    );
    assert!(update.callees.into_keys().eq([callee("a/first")]));
}

#[test]
fn lazyxds_and_prometheus_give_only_the_callees_that_exist() {
    let index = World::new().index();
    assert_eq!(of_lazyxds().callees(&index, "shop"), [callee("bank/pay")]);
    let update = seed(
        &index,
        "shop",
        &Calls::default(),
        &["pay.bank".into(), "gone.bank".into()],
        NOW,
    );
    assert_eq!(update.seeded, Some(NOW));
    assert!(update.callees.into_keys().eq([callee("bank/pay")]));
}
