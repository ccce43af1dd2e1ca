//! The two resources: what to run, and where it can run.

pub mod split;
pub mod target;
