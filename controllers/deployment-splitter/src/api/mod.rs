//! What users type, and what the controller stores in the hub and in the members.

pub mod autoscaling;
pub mod leaf;
pub mod names;
pub mod overrides;
mod reason;
pub mod rollout;
pub mod split;
pub mod target;
mod timing;

pub use reason::Reason;
pub use timing::Timing;
