//! What the plans are given: the pool's contents, the pool's identity, and validated specs.

mod inventory;
mod name;
mod pool;
mod pool_object;
mod replica_meta;
mod size;
pub mod volume;

pub use inventory::{Activity, Dataset, Inventory, PoolState, REPLICA_ID, TARGET};
pub use name::{Name, REBUILD_CLONE};
pub use pool::Pool;
pub use pool_object::PoolObject;
pub use replica_meta::{ForeignWrite, QUIET_PERIOD, ReplicaMeta, period_terms};
pub use size::parse_size;
