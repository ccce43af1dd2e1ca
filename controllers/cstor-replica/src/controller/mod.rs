//! The reconciles of replicas and of the pool.
//!
//! | File | Holds |
//! |---|---|
//! | `context` | What a replica's reconcile works with |
//! | `reconcile` | A replica's reconcile: read, plan, apply, status |
//! | `read` | The checks that need live reads of the API server |
//! | `apply` | The writes to the replica and to the engine |
//! | `status` | A replica's status, Events and metrics |
//! | `finalize` | The reconcile of a deleted replica |
//! | `migrate` | The takeover from OpenEBS's controller |
//! | `pool` | The reconcile of the pool's own object |
//! | `monitor` | The resync, the import, and the last writes at shutdown |

mod apply;
mod context;
mod finalize;
mod migrate;
mod monitor;
mod pool;
pub mod read;
mod reconcile;
mod status;

pub use context::{Context, PoolContext};
pub use monitor::PoolMonitor;
pub use pool::PoolReconciler;
