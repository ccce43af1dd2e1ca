//! The cStor engine, through its `zfs` and `zpool` programs.
//!
//! | File | Holds |
//! |---|---|
//! | `call` | One run of a program |
//! | `volumes`, `pools`, `streams` | The calls about datasets, about the pool and its disks, and those that move data |
//! | `output`, `dump` | What the programs print |
//! | `inventory_cache` | The latest listing of the pool |

mod call;
mod dump;
mod inventory_cache;
mod output;
mod pools;
mod streams;
mod volumes;

pub use call::{Running, call, run};
pub use inventory_cache::InventoryCache;
pub use pools::{DeviceAccess, importable_pools, imported_pools};

use crate::model::Name;

/// One pool of the engine.
#[derive(Clone)]
pub struct Engine {
    pool: Name,
}

impl Engine {
    pub fn new(pool: Name) -> Self {
        Self { pool }
    }

    pub fn pool(&self) -> &Name {
        &self.pool
    }

    /// The full name of a volume or a snapshot.
    pub fn dataset(&self, name: impl std::fmt::Display) -> String {
        format!("{}/{name}", self.pool)
    }
}
