//! The cStor engine: the calls to it, what they print, and the cached inventory.

mod inventory_cache;
mod output;
mod programs;

pub use inventory_cache::InventoryCache;
pub use programs::Engine;
