//! The subcommands.

pub mod convert;
pub mod crds;
mod flags;
pub mod join;
mod manifests;
mod options;
pub mod release;
pub mod run;
pub mod status;
pub mod unjoin;
mod wait;

pub use options::Options;
