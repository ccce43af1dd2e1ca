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
use crate::plan::tombstones::Tombstone;

const PERIOD: Duration = Duration::from_secs(2);

/// The workloads whose copies were deleted lately. A tombstone outlives its workload, so a `PerKey`
/// cannot hold it.
#[derive(Clone, Default)]
pub struct Tombstones(Arc<Mutex<BTreeMap<Key, Tombstone>>>);

impl Tombstones {
    /// Starts the task that looks for leftovers.
    pub fn start(registry: Registry) -> Self {
        let tombstones = Self::default();
        tokio::spawn(tombstones.clone().run(registry));
        tombstones
    }

    /// Keeps `tombstone`, in place of any earlier tombstone of its workload.
    pub fn add(&self, tombstone: Tombstone) {
        let workload = tombstone.deletion.owner.key.clone();
        self.0.lock().insert(workload, tombstone);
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
            tombstones.retain(|_, tombstone| !tombstone.is_expired(Instant::now()));
            for (workload, tombstone) in tombstones.iter() {
                let exists = registry.workloads.find(workload).is_some();
                for connection in &connections {
                    if tombstone.deletes_in(connection.target(), exists) {
                        delete_leftovers(connection, tombstone);
                    }
                }
            }
        }
    }
}

fn delete_leftovers(connection: &Connection, tombstone: &Tombstone) {
    for session in connection.sessions() {
        if session.leftovers(&tombstone.deletion.owner).need_deletion() {
            connection.writer.submit(&session, &tombstone.deletion, 0);
        }
    }
}
