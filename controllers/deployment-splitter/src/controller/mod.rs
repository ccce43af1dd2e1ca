//! The three reconcilers, and the stages that they are made of.
//!
//! | File | Holds |
//! |---|---|
//! | `reconcile` | The reconcile of a DeploymentSplit. Start here |
//! | `root` | The reconcile of a root, which goes through the same stages |
//! | `sync_target` | The reconcile of a SyncTarget |
//! | `context` | What the reconciles share |
//! | `read` | Reads a workload's dependencies, and observes the members |
//! | `apply` | Submits the copies to the members' writers, and writes a root's leaves |
//! | `status` | Fills in a split's status, and records Events |
//! | `finalize` | Deletes a workload's copies, or releases the workload |
//! | `migrate` | Adopts the leaves of kcp's splitter |

mod apply;
mod context;
mod finalize;
mod migrate;
mod read;
mod reconcile;
mod root;
mod status;
mod sync_target;

pub use context::Context;
pub use finalize::{RootReleaser, SplitReleaser};
pub use reconcile::SplitController;
pub use root::RootReconciler;
pub use sync_target::SyncTargetController;
