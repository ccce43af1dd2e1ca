//! The reconcile of a ScyllaDBMonitoring.
//!
//! | File | Holds |
//! |---|---|
//! | `context` | What a reconcile works with |
//! | `reconcile` | The reconcile: read, plan, apply, status |
//! | `read` | The reads for the plans |
//! | `apply` | The writes of the planned children |
//! | `secrets` | The children that are made from what they already hold |
//! | `writer` | The apply and the prune of single children, with their Events |
//! | `status` | The health of a component's workload |
//! | `migrate`, `guard` | The takeover of existing objects, and the finalizer that makes it safe |
//! | `finalize` | The delete or the release of a ScyllaDBMonitoring that has that finalizer |

mod apply;
mod context;
mod finalize;
mod guard;
mod migrate;
mod read;
mod reconcile;
mod secrets;
mod status;
mod writer;

pub use context::Context;
