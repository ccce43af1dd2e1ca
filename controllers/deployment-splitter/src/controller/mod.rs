//! The four reconcilers, and the stages that they are made of.
//!
//! | File | Holds |
//! |---|---|
//! | `reconcile` | The reconcile of a DeploymentSplit. Start here |
//! | `root` | The reconcile of a root, which goes through the same stages |
//! | `sync_target` | The reconcile of a SyncTarget |
//! | `profile` | The reconcile of a ClusterProfile |
//! | `context` | What the reconciles share |
//! | `inputs` | Reads a workload's dependencies and its group from the hub |
//! | `read` | Observes the members |
//! | `revisions` | Stores a split's last good revision |
//! | `autoscale` | Takes the readings for a split's autoscaler |
//! | `apply` | Submits the copies to the members' writers, and writes a root's leaves |
//! | `status` | Fills in a split's status, and records Events |
//! | `finalize` | Deletes a workload's copies, or releases the workload |
//! | `migrate` | Adopts the leaves of kcp's splitter |

mod apply;
mod autoscale;
mod context;
mod finalize;
mod inputs;
mod migrate;
mod profile;
mod read;
mod reconcile;
mod revisions;
mod root;
mod status;
mod sync_target;

pub use context::Context;
pub use finalize::{RootReleaser, SplitReleaser};
pub use inputs::pod_security_labels;
pub use profile::ProfileReconciler;
pub use reconcile::SplitController;
pub use root::RootReconciler;
pub use sync_target::SyncTargetController;
