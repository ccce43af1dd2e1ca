//! The reconciles of replicas, of the pool, and of backups and restores.
//!
//! | File | Holds |
//! |---|---|
//! | `context` | What a replica's reconcile works with |
//! | `reconcile` | A replica's reconcile: read, plan, apply, status |
//! | `read`, `read_disks` | The checks and the plans' inputs that need live reads |
//! | `apply` | The writes to the replica and to the engine |
//! | `status` | A replica's status, Events and metrics |
//! | `finalize` | The reconcile of a deleted replica |
//! | `migrate` | The takeover from OpenEBS's controller |
//! | `pool` | The reconcile of the pool's own object |
//! | `transfer` | The reconcile of a backup or a restore |
//! | `monitor` | The resync, the import, and the last writes at shutdown |

mod apply;
mod context;
mod finalize;
mod migrate;
mod monitor;
mod pool;
pub mod read;
pub mod read_disks;
mod reconcile;
mod status;
mod transfer;

pub use context::{Context, PoolContext};
pub use monitor::PoolMonitor;
pub use pool::PoolReconciler;
pub use transfer::TransferReconciler;
