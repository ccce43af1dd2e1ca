//! The subcommands.

pub mod abandon;
pub mod check;
pub mod install;
mod pool_flags;
pub mod probe;
pub mod run;

pub use pool_flags::PoolFlags;
