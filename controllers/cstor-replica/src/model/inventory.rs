//! What the engine says about the pool and its datasets.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The zfs property with the address of a volume's iSCSI target.
pub const TARGET: &str = "io.openebs:targetip";
/// The zfs property with the id of a volume's replica.
pub const REPLICA_ID: &str = "io.openebs:zvol_replica_id";

/// The zfs property with the name of the CStorRestore into a volume that is running or has failed.
pub const RESTORING: &str = "dev.quintet:restoring";
/// How the names of the engine's own snapshots begin. The engine hides such a snapshot from the
/// target and from rebuilds, and removes it when the target next connects.
pub const INTERNAL_SNAPSHOT: &str = ".io_snap";

/// All datasets of an imported pool, by their names below the pool. It is always complete, so a
/// dataset that it lacks does not exist.
pub type Inventory = BTreeMap<String, Dataset>;

/// A ZFS volume or file system.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dataset {
    /// The value of [`REPLICA_ID`], or empty.
    pub replica_id: String,
    /// The value of [`TARGET`], or empty.
    pub target: String,
    /// The value of [`RESTORING`], or empty.
    pub restoring: String,
    /// A volume's size in bytes. `None` for a file system.
    pub size: Option<u64>,
    /// Space properties, in zfs's rounded text.
    pub space: BTreeMap<&'static str, String>,
    /// Users' snapshots, each with its `logicalreferenced`.
    pub snapshots: BTreeMap<String, u64>,
    /// Users' volumes that were cloned from this one.
    pub clones: Vec<String>,
    /// Whether the engine has its own clone of the volume, for a rebuild.
    pub has_rebuild_clone: bool,
    /// `None` while the volume has no target address.
    pub activity: Option<Activity>,
}

/// A volume's entry in `zfs stats`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Activity {
    pub status: String,
    /// 1 if the volume counts towards its target's quorum.
    pub quorum: u64,
    pub read_only: String,
    pub rebuild_status: String,
    pub rebuild_bytes: u64,
    pub rebuild_failed_cnt: u64,
}

/// The pool as a whole.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolState {
    /// zpool's health, such as `ONLINE` or `DEGRADED`.
    pub health: String,
    /// Whether the pool's volumes refuse writes.
    pub is_read_only: bool,
    /// The space of the datasets, in bytes. Reservations count, and parity does not.
    pub used: u64,
    pub available: u64,
    pub logical_used: u64,
    /// The compression of the pool's top dataset.
    pub compression: String,
    /// The space of the devices, in zpool's rounded text.
    pub size: String,
    pub allocated: String,
    pub free: String,
}
