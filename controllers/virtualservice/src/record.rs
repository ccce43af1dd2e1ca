//! A CallRecord as it is cached, and what the passing of time means for it.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{
    cache::Projection,
    meta::{Key, elapsed},
};
use serde::Deserialize;

use crate::{
    api::{Callee, Calls, Status},
    mesh::source::Source,
};

/// Keeps a CallRecord well below the size limit of an object.
pub const MAX_CALLEES: usize = 2000;
/// The index term of the records that have [`Calls::by_address`]. No callee has a space.
pub const BY_ADDRESS: &str = "by address";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Source<Calls, Option<Status>>")]
pub struct Record {
    pub uid: Box<str>,
    pub version: Box<str>,
    pub created: Timestamp,
    pub calls: Calls,
    pub status: Option<Status>,
}

impl From<Source<Calls, Option<Status>>> for Record {
    fn from(
        Source {
            metadata,
            spec,
            status,
        }: Source<Calls, Option<Status>>,
    ) -> Self {
        let uid = metadata.uid.into();
        let version = metadata.resource_version.into();
        Self {
            uid,
            version,
            created: metadata.creation_timestamp,
            calls: spec,
            status,
        }
    }
}

impl Record {
    /// The callees that may make room in a full record, if they no longer exist. One that has just
    /// been called may only be too new for the survey.
    pub fn in_the_way(&self, now: Timestamp) -> impl Iterator<Item = &Callee> {
        let callees = self
            .calls
            .callees
            .iter()
            .filter(|_| self.calls.callees.len() >= MAX_CALLEES);
        callees
            .filter(move |(_, call)| elapsed(call.seen, now) > Duration::from_mins(1))
            .map(|(callee, _)| callee)
    }
}

impl Projection for Record {
    fn index(&self, _: &Key) -> Vec<String> {
        let by_address = self
            .calls
            .by_address()
            .next()
            .map(|_| BY_ADDRESS.to_owned());
        self.calls
            .callees
            .keys()
            .map(Callee::to_string)
            .chain(by_address)
            .collect()
    }
}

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
            seeded: None,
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
