//! What users type, and what the controller stores in the hub and in the members.

pub mod leaf;
pub mod names;
mod reason;
pub mod split;
pub mod target;
mod timing;

pub use reason::Reason;
pub use timing::Timing;
