//! The subcommands, one to a file, each with its flags.

pub mod release;
pub mod resolver;
pub mod run;
