//! The subcommands.

mod controller_flags;
pub mod explain;
pub mod graph;
pub mod release;
pub mod run;

pub use controller_flags::ControllerFlags;
