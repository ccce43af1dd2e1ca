//! Deletes what a delayed write creates in a member after its workload has been deleted.
//!
//! Only the workloads that this process has finalized are followed. Any other copy without a
//! workload may have been left on purpose, or belong to a workload that a rebuilt hub has yet to
//! get.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quintet::meta::Key;
use tokio::time::sleep;

use super::{connection::Connection, registry::Registry};
use crate::plan::desired::DesiredCopy;

/// How long a tombstone is kept. That is far longer than a network or a load balancer holds a
/// request.
const LIFETIME: Duration = Duration::from_hours(1);
const PERIOD: Duration = Duration::from_secs(2);

/// The workloads whose copies were deleted lately. A tombstone outlives its workload, so a `PerKey`
/// cannot hold it.
#[derive(Clone, Default)]
pub struct Tombstones(Arc<Mutex<BTreeMap<Key, Tombstone>>>);

struct Tombstone {
    deletion: DesiredCopy,
    /// The members that were emptied. An abandoned member is not among them.
    members: Vec<String>,
    created: Instant,
}

impl Tombstones {
    /// Starts the task that looks for leftovers.
    pub fn start(registry: Registry) -> Self {
        let tombstones = Self::default();
        tokio::spawn(tombstones.clone().run(registry));
        tombstones
    }

    /// Records that `deletion` has emptied `members`.
    pub fn add(&self, deletion: DesiredCopy, members: Vec<String>) {
        let workload = deletion.owner.key.clone();
        self.0.lock().insert(
            workload,
            Tombstone {
                deletion,
                members,
                created: Instant::now(),
            },
        );
    }

    /// Drops the tombstone of a workload that has been created again.
    pub fn remove(&self, workload: &Key) {
        self.0.lock().remove(workload);
    }

    async fn run(self, registry: Registry) {
        loop {
            sleep(PERIOD).await;
            let connections = registry.connections();
            let mut tombstones = self.0.lock();
            tombstones.retain(|_, tombstone| tombstone.created.elapsed() < LIFETIME);
            for (workload, tombstone) in tombstones.iter() {
                if registry.workloads.find(workload).is_none() {
                    tombstone.delete_leftovers(&connections);
                }
            }
        }
    }
}

impl Tombstone {
    fn delete_leftovers(&self, connections: &[Arc<Connection>]) {
        for connection in connections {
            if !self.members.iter().any(|name| name == connection.target()) {
                continue;
            }
            for session in connection.sessions() {
                if session.has_leftovers(&self.deletion.owner) {
                    connection.writer.submit(&session, &self.deletion, 0);
                }
            }
        }
    }
}
