//! Every decision of the controller, as a function with no client, cache or clock.
//!
//! Start at [`lifecycle`], which decides when to sleep and wake.

pub mod frontends;
pub mod inputs;
pub mod lifecycle;
pub mod membership;
pub mod period;
pub mod policy_check;
pub mod resolver_access;
pub mod resolver_status;
pub mod scale_conflict;
pub mod slices;
pub mod startup;
