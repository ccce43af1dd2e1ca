//! What users type, and what is stored in the cluster.

pub mod caller_key;
pub mod kinds;
pub mod names;
mod reason;
mod record;
mod settings;

pub use reason::Reason;
pub use record::{Call, CallRecord, Callee, Calls, MAX_CALLEES, State, Status};
pub use settings::{FirstCall, Settings};
