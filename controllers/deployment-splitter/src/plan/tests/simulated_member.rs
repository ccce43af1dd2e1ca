//! A stand-in for one member with its copy of one split, and for the controller's writer there.

use std::time::Duration;

use jiff::Timestamp;
use quintet::outcome::{CommonReason, Error};

use crate::{
    model::{
        member::Membership,
        pods::{Cause, Obstacle},
        rollout_status::{Counters, RolloutStatus, signed},
    },
    plan::apply_status::ApplyStatus,
};

/// The template's `progressDeadlineSeconds`.
const DEADLINE: u64 = 600;

/// Whether the pods of `revision` never become ready.
pub fn is_bad(revision: &str) -> bool {
    revision.starts_with("bad")
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Up,
    Down,
    TokenEnded,
    NoSecret,
}

#[derive(Clone, Debug, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "the faults are independent of each other"
)]
pub struct Cluster {
    pub name: String,
    pub id: String,
    pub server: String,
    pub link: Link,
    pub link_since: u64,
    pub membership: Membership,
    pub is_draining: bool,
    /// Why no more than so many pods run, and since when some have been stuck.
    pub limit: Option<(Cause, u32)>,
    pub stuck_since: Option<u64>,
    /// It refuses to create or enlarge the copy.
    pub refuses: bool,
    /// It can be read, but no write reaches it.
    pub loses_writes: bool,
    /// What the copy asks for. Zero is no copy.
    pub wanted: u32,
    pub running: u32,
    pub revision: String,
    pub revised_at: u64,
    /// So many of the pods that run are of an earlier revision.
    pub outdated: u32,
    pub lacks_metrics: bool,
    pub is_cordoned: bool,
    /// So many pods of the present template crash, for which the member reports no obstacle.
    pub crashing: u32,
    pub is_overdue: bool,
    pub is_newly_adopted: bool,
    // The rest is the controller's memory.
    pub request: Option<u32>,
    pub unmet_since: Option<u64>,
    pub in_flight: Option<u32>,
    pub requested_revision: String,
    pub last_seen: Option<u32>,
}

impl Cluster {
    pub fn time(second: u64) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_secs(second)
    }

    /// Lands the request that is in flight, and starts a pod. Says whether the hub would hear of a
    /// change.
    pub fn run(&mut self, second: u64) -> bool {
        let before = self.visible(second - 1);
        if let Some(replicas) = self.in_flight.take()
            && self.link == Link::Up
            && !self.loses_writes
            && (!self.refuses || replicas <= self.wanted)
        {
            self.wanted = replicas;
            self.is_newly_adopted = false;
            if self.revision != self.requested_revision {
                self.revision.clone_from(&self.requested_revision);
                self.revised_at = second;
                self.outdated = self.running;
            }
        }
        let room = self
            .limit
            .map_or(u32::MAX, |(_, room)| room)
            .max(self.running);
        let started = u32::from(!is_bad(&self.revision));
        self.running = (self.running + started).min(room).min(self.wanted);
        self.outdated = self.outdated.saturating_sub(started).min(self.running);
        self.stuck_since = (self.wanted > room).then(|| self.stuck_since.unwrap_or(second));
        self.link == Link::Up && before != self.visible(second)
    }

    fn visible(&self, second: u64) -> impl PartialEq + use<> {
        let pods = [self.wanted, self.running, self.outdated];
        (
            pods,
            self.stuck_since,
            self.revised_at,
            self.has_timed_out(second),
        )
    }

    fn has_timed_out(&self, second: u64) -> bool {
        is_bad(&self.revision) && second >= self.revised_at + DEADLINE
    }

    pub fn copy(&self, second: u64) -> RolloutStatus {
        let obstacle = self
            .limit
            .zip(self.stuck_since)
            .map(|((cause, room), since)| Obstacle {
                cause,
                message: format!("{cause:?} in {}", self.name),
                since: Self::time(since),
                replicas: self.wanted.saturating_sub(room.max(self.running)),
            });
        let uncreated = obstacle
            .as_ref()
            .filter(|obstacle| obstacle.cause == Cause::FailedCreate)
            .map_or(0, |obstacle| obstacle.replicas);
        let pods = signed(self.wanted - uncreated);
        let running = signed(self.running.saturating_sub(self.crashing));
        RolloutStatus {
            wanted: signed(self.wanted),
            counters: Counters {
                replicas: pods,
                updated_replicas: pods - signed(self.outdated),
                ready_replicas: running,
                available_replicas: running,
            },
            observed: true,
            revision: self.revision.clone(),
            target: Some(self.name.clone()),
            is_newly_adopted: self.is_newly_adopted,
            is_overdue: self.is_overdue || self.has_timed_out(second),
            obstacles: obstacle.into_iter().collect(),
            ..RolloutStatus::default()
        }
    }

    pub fn submit(&mut self, replicas: u32, revision: &str, second: u64) -> ApplyStatus {
        let is_revised = replicas > 0 && revision != self.revision;
        self.requested_revision = revision.into();
        self.request = Some(replicas);
        self.unmet_since = (replicas > self.wanted).then(|| self.unmet_since.unwrap_or(second));
        self.in_flight =
            (replicas != self.wanted || is_revised || self.is_newly_adopted).then_some(replicas);
        match self.in_flight {
            None => ApplyStatus::Done,
            Some(_) if self.loses_writes => ApplyStatus::Failed(Error::retry(
                CommonReason::ApiUnreachable,
                "the call timed out",
            )),
            Some(_) if self.refuses && replicas > self.wanted => ApplyStatus::Failed(Error {
                code: Some(404),
                ..Error::retry(CommonReason::ApiError, "the namespace is not found")
            }),
            Some(_) => ApplyStatus::Pending,
        }
    }

    pub fn forget_requests(&mut self) {
        self.request = None;
        self.unmet_since = None;
    }
}
