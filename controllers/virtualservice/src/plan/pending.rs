//! Which calls a replica has to write to a caller's CallRecord, and when.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use quintet::meta::elapsed;

use super::{index::caller::Caller, timing::Timing};
use crate::{
    api::{Call, Callee, Calls, MAX_CALLEES},
    model::record::Record,
};

/// The calls of one caller that its CallRecord lacks, or shows as old. Even with no calls, the
/// value means that the caller has been heard, and needs a heartbeat.
///
/// In each method, `stored` is what the CallRecord holds.
#[derive(Debug, Default)]
pub struct PendingCalls(BTreeMap<Callee, Call>);

/// Whether a batch of log entries shows that the caller is heard. An empty batch stands for an open
/// stream, which keeps a caller heard but says nothing of what the caller calls.
pub fn counts_as_heard(stored: &Calls, is_empty_batch: bool) -> bool {
    !is_empty_batch || stored.heard.is_some()
}

/// Whether a probe shows that the caller is heard. A probe proves only that logs can arrive, so it
/// stands in for the first log alone, and only if nothing else keeps the pods from logging.
pub fn probe_counts_as_heard(
    record: &Record,
    caller: Option<&Caller>,
    timing: Timing,
    now: Timestamp,
) -> bool {
    record.calls.heard.is_none()
        && elapsed(record.created, now) >= timing.quiet_period()
        && caller.is_some_and(Caller::can_be_restricted)
}

impl PendingCalls {
    /// Adds the callees that were `called` at the time `now`. Returns whether all had room.
    pub fn add(
        &mut self,
        stored: &Calls,
        called: &BTreeSet<Callee>,
        timing: Timing,
        now: Timestamp,
    ) -> bool {
        let unstored = self
            .0
            .keys()
            .filter(|callee| !stored.callees.contains_key(callee));
        let mut room = MAX_CALLEES.saturating_sub(stored.callees.len() + unstored.count());
        let mut all_fit = true;
        for callee in called {
            if let Some(known) = stored.callees.get(callee) {
                if elapsed(known.seen, now) >= timing.heartbeat() {
                    self.0.insert(callee.clone(), Call::at(now));
                }
                continue;
            }
            if !self.0.contains_key(callee) {
                if room == 0 {
                    all_fit = false;
                    continue;
                }
                room -= 1;
            }
            self.0.insert(callee.clone(), Call::at(now));
        }
        all_fit
    }

    /// Whether to write now. A new callee is written at once, and the rest with the next heartbeat.
    pub fn is_due(&self, stored: &Calls, timing: Timing, now: Timestamp) -> bool {
        let is_heartbeat_due = stored
            .heard
            .is_none_or(|heard| elapsed(heard, now) >= timing.heartbeat());
        is_heartbeat_due
            || self.0.iter().any(|(callee, call)| {
                let Some(known) = stored.callees.get(callee) else {
                    return true;
                };
                // Another replica's heartbeats must not put off this replica's write for ever.
                elapsed(known.seen, call.seen) > timing.heartbeat() * 2
            })
    }

    /// What to merge into the CallRecord's spec, if a write is due.
    pub fn due_update(&self, stored: &Calls, timing: Timing, now: Timestamp) -> Option<Calls> {
        if !self.is_due(stored, timing, now) {
            return None;
        }
        let mut update = Calls {
            callees: self.0.clone(),
            heard: Some(now),
            ..Calls::default()
        };
        if timing.ends_a_break(stored, now) {
            update.heard_since = Some(now);
        }
        Some(update)
    }

    /// Drops the callees that have been `written`.
    pub fn remove_written(&mut self, written: &Calls) {
        self.0
            .retain(|callee, _| !written.callees.contains_key(callee));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The heartbeat is ten seconds.
    const TIMING: Timing = Timing {
        silence_after: Duration::from_secs(40),
        forget_after: None,
    };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn callee(host: &str) -> Callee {
        Callee::Entry(host.into())
    }

    /// A record whose one callee, `old`, was seen at second 0.
    fn stored(heard: i64) -> Calls {
        Calls {
            callees: [(callee("old"), Call::at(at(0)))].into(),
            heard: Some(at(heard)),
            heard_since: Some(at(0)),
            ..Calls::default()
        }
    }

    fn update_after(stored: &Calls, host: &str, second: i64) -> Option<Calls> {
        let mut pending = PendingCalls::default();
        assert!(pending.add(stored, &[callee(host)].into(), TIMING, at(second)));
        pending.due_update(stored, TIMING, at(second))
    }

    #[test]
    fn a_new_callee_is_written_at_once_and_a_known_one_with_the_heartbeat() {
        let update = update_after(&stored(0), "new", 1).unwrap();
        assert_eq!(update.callees, [(callee("new"), Call::at(at(1)))].into());
        assert_eq!(update_after(&stored(0), "old", 9), None);
        let heartbeat = update_after(&stored(0), "old", 10).unwrap();
        assert_eq!(heartbeat.callees[&callee("old")].seen, at(10));
        assert_eq!(heartbeat.heard, Some(at(10)));
    }

    #[test]
    fn another_replicas_heartbeats_delay_a_known_callee_by_two_at_most() {
        assert_eq!(update_after(&stored(19), "old", 20), None);
        assert!(update_after(&stored(19), "old", 21).is_some());
    }

    #[test]
    fn a_write_after_a_break_restarts_heard_since() {
        let heard_since = |second| update_after(&stored(0), "new", second).unwrap().heard_since;
        assert_eq!(heard_since(30), None);
        assert_eq!(heard_since(31), Some(at(31)));
    }

    #[test]
    fn stored_and_pending_callees_share_the_room_in_a_record() {
        let callees = (1..MAX_CALLEES).map(|n| (callee(&n.to_string()), Call::at(at(0))));
        let stored = Calls {
            callees: callees.collect(),
            ..Calls::default()
        };
        let mut pending = PendingCalls::default();
        let mut fits = |host| pending.add(&stored, &[callee(host)].into(), TIMING, at(60));
        assert!(fits("last"));
        assert!(!fits("excess"));
        assert!(fits("last"));
        assert!(fits("1"));
    }

    #[test]
    fn a_callee_that_arrives_during_a_write_stays_pending() {
        let mut pending = PendingCalls::default();
        let called = [callee("old"), callee("late")].into();
        pending.add(&Calls::default(), &called, TIMING, at(1));
        pending.remove_written(&stored(0));
        assert!(pending.0.into_keys().eq([callee("late")]));
    }

    #[test]
    fn an_open_stream_keeps_a_caller_heard_but_does_not_make_it_so() {
        assert!(counts_as_heard(&stored(0), true));
        assert!(!counts_as_heard(&Calls::default(), true));
        assert!(counts_as_heard(&Calls::default(), false));
    }
}
