//! The subcommands, one to a file, each with its flags.

pub mod observer;
mod own_pod;
pub mod release;
pub mod report;
pub mod resolver;
pub mod run;
