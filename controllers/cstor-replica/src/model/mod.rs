//! What the plans are given: the pool's contents and disks, the pool's identity, and validated specs.

mod disk;
mod inventory;
mod layout;
mod name;
mod pool;
mod pool_object;
mod replica_meta;
mod size;
mod stream;
pub mod volume;

pub use disk::{Device, Disk, Topology};
pub use inventory::{
    Activity, Dataset, INTERNAL_SNAPSHOT, Inventory, PoolState, REPLICA_ID, RESTORING, TARGET,
};
pub use layout::{Group, Layout, RaidType, Role};
pub use name::{Name, REBUILD_CLONE};
pub use pool::Pool;
pub use pool_object::PoolObject;
pub use replica_meta::{ForeignWrite, QUIET_PERIOD, ReplicaMeta, period_terms};
pub use size::parse_size;
pub use stream::{Flow, Stream};
