//! The subcommands.

mod controller_flags;
pub mod explain;
pub mod graph;
pub mod recommend;
pub mod release;
pub mod report;
mod review;
pub mod run;

pub use controller_flags::ControllerFlags;
pub use review::CallerFlags;
