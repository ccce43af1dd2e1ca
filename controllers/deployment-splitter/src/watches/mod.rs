//! The watches of the hub, and the queue keys that their changes add.

mod dependencies;
mod hub;
mod workloads;

pub use dependencies::{DependencyWatches, Fetched};
pub use hub::{TargetWatches, watch_leaves, watch_templates};
pub use workloads::{Queues, root_workload_key};
