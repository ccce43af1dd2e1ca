//! The subcommands.

pub mod run;
