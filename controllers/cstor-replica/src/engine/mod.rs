//! The cStor engine, behind one narrow trait.

mod output;
mod programs;

use std::{collections::BTreeMap, fmt};

use quintet::outcome::Result;
use serde::Deserialize;

pub use programs::Programs;

use crate::volume::NewVolume;

pub const TARGET: &str = "io.openebs:targetip";
pub const REPLICA_ID: &str = "io.openebs:zvol_replica_id";
/// While a replica is degraded, the engine sends its writes to a clone with this suffix.
const REBUILD_CLONE: &str = "_rebuild_clone";
/// Leaves room in zfs's 255 bytes for the pool, and for what the engine appends.
const NAME_LIMIT: usize = 100;

/// One component of a dataset's name. It cannot be taken for an option, or lead out of its pool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    pub fn new(text: &str) -> Result<Self, String> {
        let is_safe = text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && text.len() <= NAME_LIMIT
            && !text.ends_with(REBUILD_CLONE);
        is_safe
            .then(|| Self(text.into()))
            .ok_or_else(|| format!("{text:.120?} is not a valid name"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// All that an imported pool holds, by the name below the pool. What is not in it does not exist.
pub type Inventory = BTreeMap<String, OnDisk>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OnDisk {
    pub replica_id: String,
    pub target: String,
    /// Absent for a file system.
    pub size: Option<u64>,
    /// Space properties, in zfs's rounded text.
    pub space: BTreeMap<&'static str, String>,
    /// Users' snapshots, each with its `logicalreferenced`.
    pub snapshots: BTreeMap<String, u64>,
    /// Users' volumes that were cloned from it.
    pub clones: Vec<String>,
    pub has_rebuild_clone: bool,
    /// Absent while it has no target address.
    pub activity: Option<Activity>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Activity {
    pub status: String,
    pub quorum: u64,
    pub read_only: String,
    pub rebuild_status: String,
    pub rebuild_bytes: u64,
    pub rebuild_failed_cnt: u64,
}

/// The pool as a whole.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolState {
    /// Such as `ONLINE` or `DEGRADED`.
    pub health: String,
    /// Whether its volumes refuse writes.
    pub is_read_only: bool,
    /// The space of its datasets, in bytes. Reservations count, and parity does not.
    pub used: u64,
    pub available: u64,
    pub logical_used: u64,
    /// The space of its devices, in zpool's rounded text.
    pub size: String,
    pub allocated: String,
    pub free: String,
}

/// One pool of the engine.
pub trait Engine: Send + Sync + 'static {
    /// Fails with the engine down or the pool absent, where zfs would only say "does not exist".
    /// The number of calls does not depend on what is in the pool.
    fn inventory(&self) -> impl Future<Output = Result<Inventory>> + Send;

    fn pool_state(&self) -> impl Future<Output = Result<PoolState>> + Send;

    /// Makes every volume of the pool refuse writes, or take them again.
    fn set_read_only(&self, is_read_only: bool) -> impl Future<Output = Result<()>> + Send;

    /// Never by force, and never a new pool.
    fn import(&self, device_folders: &[String]) -> impl Future<Output = Result<()>> + Send;

    fn create(&self, name: &Name, volume: &NewVolume) -> impl Future<Output = Result<()>> + Send;

    fn set(
        &self,
        name: &Name,
        property: &str,
        value: &str,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Destroys the volume with its snapshots. The engine refuses if a clone depends on it.
    fn destroy(&self, name: &Name) -> impl Future<Output = Result<()>> + Send;

    fn destroy_rebuild_clone(&self, name: &Name) -> impl Future<Output = Result<()>> + Send;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_become_an_option_or_another_dataset() {
        assert!(Name::new("pvc-3f86.a_b").is_ok());
        for text in [
            "",
            "-R",
            "..",
            "a/b",
            "a@snap",
            "a%b",
            "a b",
            "a,b=c",
            "é",
            "a_rebuild_clone",
            &"a".repeat(101),
        ] {
            assert!(Name::new(text).is_err(), "{text}");
        }
    }
}
