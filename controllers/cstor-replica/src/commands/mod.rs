//! The subcommands.

pub mod abandon;
pub mod check;
pub mod export;
pub mod install;
mod pool_flags;
pub mod probe;
pub mod run;
pub mod sidecar;

pub use pool_flags::PoolFlags;
