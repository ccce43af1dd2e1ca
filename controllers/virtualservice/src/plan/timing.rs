//! What the passing of time means for a CallRecord.

use std::time::Duration;

use jiff::Timestamp;
use quintet::meta::elapsed;

use crate::{
    api::{Callee, Calls},
    model::record::Record,
};

/// The flags `--silence-after` and `--forget-after`.
#[derive(Clone, Copy)]
pub struct Timing {
    pub silence_after: Duration,
    pub forget_after: Option<Duration>,
}

impl Timing {
    /// How often a replica writes down that a caller, and its known callees, are still heard of.
    pub fn heartbeat(self) -> Duration {
        self.forget_after
            .map_or(self.silence_after, |forget_after| {
                forget_after.min(self.silence_after)
            })
            / 4
    }

    /// How long a caller must have sent no log before a probe stands in for one. A busy caller is
    /// thus restricted with its usual callees, and not with none.
    pub fn quiet_period(self) -> Duration {
        self.heartbeat().min(Duration::from_mins(1))
    }

    /// Whether a log that arrives `now` ends a break, during which calls may have gone unseen.
    pub fn ends_a_break(self, calls: &Calls, now: Timestamp) -> bool {
        calls.heard_since.is_none()
            || calls
                .heard
                .is_none_or(|heard| elapsed(heard, now) > self.heartbeat() * 3)
    }

    /// The callees that were not called for long enough, while the caller was heard all along.
    pub fn expired(self, calls: &Calls) -> impl Iterator<Item = &Callee> {
        calls.callees.iter().filter_map(move |(callee, call)| {
            let unused = elapsed(call.seen.max(calls.heard_since?), calls.heard?);
            (unused > self.forget_after? + self.heartbeat() * 2).then_some(callee)
        })
    }

    /// How long until a caller counts as silent, if it could not have been heard before `expected`.
    pub fn until_silent(self, record: &Record, expected: Timestamp, now: Timestamp) -> Duration {
        self.silence_after.saturating_sub(elapsed(
            record.calls.heard.unwrap_or(record.created).max(expected),
            now,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Call;

    const TIMING: Timing = Timing {
        silence_after: Duration::from_secs(40),
        forget_after: Some(Duration::from_secs(100)),
    };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn calls(seen: i64, heard_since: i64, heard: i64) -> Calls {
        let callees = [(Callee::Entry("a".into()), Call::at(at(seen)))].into();
        Calls {
            callees,
            heard: Some(at(heard)),
            heard_since: Some(at(heard_since)),
            ..Calls::default()
        }
    }

    #[test]
    fn only_time_in_which_the_caller_was_heard_counts_against_a_callee() {
        let expires = |calls: Calls| TIMING.expired(&calls).count() == 1;
        assert!(expires(calls(0, 0, 121)));
        assert!(
            !expires(calls(0, 0, 119)),
            "`seen` may lag by two heartbeats"
        );
        assert!(!expires(calls(0, 900, 1000)), "the log was down until 900");
        assert!(!expires(Calls {
            heard: None,
            ..calls(0, 0, 1000)
        }));
        assert_eq!(
            Timing {
                forget_after: None,
                ..TIMING
            }
            .expired(&calls(0, 0, 1000))
            .count(),
            0
        );
    }

    #[test]
    fn heartbeats_follow_the_shorter_period() {
        assert_eq!(
            Timing {
                forget_after: Some(Duration::from_secs(8)),
                ..TIMING
            }
            .heartbeat()
            .as_secs(),
            2
        );
    }

    #[test]
    fn a_missed_heartbeat_is_no_break_but_three_are() {
        assert!(!TIMING.ends_a_break(&calls(0, 0, 100), at(125)));
        assert!(TIMING.ends_a_break(&calls(0, 0, 100), at(131)));
    }

    #[test]
    fn silence_counts_from_the_last_log_or_from_when_one_could_be_expected() {
        let record = Record {
            calls: calls(0, 0, 100),
            ..Record::default()
        };
        assert_eq!(TIMING.until_silent(&record, at(0), at(110)).as_secs(), 30);
        assert_eq!(TIMING.until_silent(&record, at(0), at(200)).as_secs(), 0);
        assert_eq!(TIMING.until_silent(&record, at(195), at(200)).as_secs(), 35);
    }
}
