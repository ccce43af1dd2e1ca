//! What is read of other people's objects, reduced to the fields that a plan needs.

pub mod capacity;
pub mod demand;
pub mod pods;
pub mod progress;
pub mod template;
