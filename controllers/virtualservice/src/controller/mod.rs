//! The reconciles of callers and of the objects that they share. Only the leader runs them.
//!
//! | File | Holds |
//! |---|---|
//! | `setup` | The children, the permissions and the release, added to the `App` |
//! | `context` | What a caller's reconcile works with |
//! | `reconcile` | A caller's reconcile: read, plan, apply, status |
//! | `read` | What a reconcile reads from the caches |
//! | `prepare` | The caller's CallRecord, created, seeded and pruned before the plan |
//! | `apply` | The writes to the Sidecar and the Telemetry |
//! | `caller_children` | The Sidecars or the Telemetries, by caller |
//! | `status` | The CallRecord's status, and the Events |
//! | `finalize` | The reconcile of a former caller |
//! | `migrate` | The takeover from lazyxds |
//! | `record_writer` | The leader's writes to CallRecords |
//! | `common` | The reconcile of the objects that all callers rely on |

mod apply;
mod caller_children;
mod common;
mod context;
mod finalize;
mod migrate;
mod prepare;
mod read;
mod reconcile;
mod record_writer;
mod setup;
mod status;

pub use context::Options;
pub use setup::add_to;
