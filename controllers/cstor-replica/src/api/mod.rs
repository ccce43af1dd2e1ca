//! OpenEBS's resources, as users write them and as the controller reports on them.

pub mod names;
mod phase;
mod pool;
mod reason;
mod replica;
mod version;

pub use phase::Phase;
pub use pool::PoolApi;
pub use reason::Reason;
pub use replica::{Replica, ReplicaApi, Spec, Status, V1, V1ALPHA1};
pub use version::{VersionDetails, VersionStatus};
