//! The controller's decisions, as pure functions.
//!
//! | File | Decides |
//! |---|---|
//! | `index/` | Who the callers are, what all must import, and the objects of first calls |
//! | `attribution` | Whom a logged call went to |
//! | `pending` | Which calls a replica has to write to a CallRecord, and when |
//! | `timing` | When a heartbeat is due, a callee has expired, or a caller is silent |
//! | `retention` | Which callees the leader adds to a CallRecord, or drops |
//! | `evidence` | Whether enough is known to restrict a caller |
//! | `connections` | Whether a caller's open connections are known |
//! | `imports` | What a caller's Sidecar imports |
//! | `children` | Whether a caller's Sidecar and Telemetry are applied or deleted |
//! | `leftovers` | What is saved of lazyxds' objects, and the order of their deletion |
//! | `removal` | What is deleted for a former caller |
//! | `status` | What a CallRecord's status says |

pub mod attribution;
pub mod children;
pub mod connections;
pub mod evidence;
pub mod imports;
pub mod index;
pub mod leftovers;
pub mod pending;
pub mod removal;
pub mod retention;
pub mod status;
#[cfg(test)]
mod tests;
pub mod timing;
