//! Feeds each split's autoscaler with readings from the members. They are taken on a task of their
//! own, so that no reconcile waits for a member.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use jiff::Timestamp;
use quintet::{
    meta::Key,
    outcome::Error,
    queue::{PerKey, Queue},
};

use super::read::ConnectedMembers;
use crate::{
    api::{Reason, autoscaling::AutoscalingState, split::Placement},
    member::Connection,
    model::{autoscaler::Autoscaler, rollout_status::count, usage::MemberUsage},
    plan::autoscaling::{self, History},
};

/// A reading that no reconcile has used within this time is dropped.
const READING_LIFETIME: Duration = Duration::from_secs(30);

/// What the autoscalers of all splits keep in memory.
pub struct Autoscalers {
    splits: Queue,
    memory: PerKey<Memory>,
    period: Duration,
}

#[derive(Default)]
struct Memory {
    history: History,
    poll: Poll,
}

#[derive(Default)]
enum Poll {
    #[default]
    Due,
    Reading,
    Read(Vec<MemberUsage>, Instant),
    DueAt(Instant),
}

/// One member that is to be read.
struct Source {
    member: String,
    replicas: u32,
    connection: Option<Arc<Connection>>,
}

impl Autoscalers {
    /// The autoscalers of the splits in the queue `splits`, which take a reading every `period`.
    pub fn new(splits: &Queue, period: Duration) -> Self {
        Self {
            splits: splits.clone(),
            memory: splits.per_key(),
            period,
        }
    }

    /// Updates `state` if a reading has arrived.
    pub fn scale(&self, split: &Key, autoscaler: &Autoscaler, state: &mut AutoscalingState) {
        let mut all = self.memory.lock();
        let Memory { history, poll } = all.entry(split.clone()).or_default();
        if let Poll::Read(reading, taken) = poll {
            if taken.elapsed() < READING_LIFETIME {
                autoscaling::scale(autoscaler, state, history, reading, Timestamp::now());
            }
            *poll = Poll::DueAt(*taken + self.period);
        }
    }

    /// Starts the next reading of the pods that `selector` picks, or waits until that is due.
    pub fn poll(
        &self,
        split: &Key,
        selector: String,
        members: &ConnectedMembers,
        placements: &[Placement],
    ) {
        let mut all = self.memory.lock();
        let poll = &mut all.entry(split.clone()).or_default().poll;
        match *poll {
            Poll::Reading | Poll::Read(..) => return,
            Poll::DueAt(time) if time > Instant::now() => {
                return self.splits.add_after(split.clone(), time - Instant::now());
            }
            Poll::Due | Poll::DueAt(_) => *poll = Poll::Reading,
        }
        let running = placements.iter().filter(|placement| placement.replicas > 0);
        let sources: Vec<Source> = running
            .map(|placement| Source {
                member: placement.target.clone(),
                replicas: count(placement.replicas),
                connection: members
                    .get(&placement.target)
                    .map(|it| it.connection.clone()),
            })
            .collect();
        let split = split.clone();
        let memory = self.memory.clone();
        let splits = self.splits.clone();
        tokio::spawn(async move {
            let reads = sources
                .into_iter()
                .map(|source| source.read(&split.namespace, &selector));
            let reading = join_all(reads).await;
            if let Some(memory) = memory.lock().get_mut(&split) {
                memory.poll = Poll::Read(reading, Instant::now());
            }
            splits.add_after(split, Duration::ZERO);
        });
    }

    /// Drops what is kept for a split that is not being autoscaled.
    pub fn forget(&self, split: &Key) {
        self.memory.remove(split);
    }
}

impl Source {
    async fn read(self, namespace: &str, selector: &str) -> MemberUsage {
        let pods = match self.connection {
            Some(connection) => connection.usage(namespace, selector).await,
            None => Err(Error::wait(Reason::Unreachable, "it cannot be read")),
        };
        MemberUsage {
            member: self.member,
            replicas: self.replicas,
            pods,
        }
    }
}
