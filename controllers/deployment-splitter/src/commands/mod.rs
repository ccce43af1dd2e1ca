//! The subcommands.

pub mod crds;
mod options;
pub mod release;
pub mod run;

pub use options::Options;
