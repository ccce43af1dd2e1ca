//! OpenEBS's resources, as users write them and as the controller reports on them.

mod block_device;
pub mod names;
mod phase;
mod pool;
mod reason;
mod replica;
mod text;
mod transfer;
mod version;

pub use block_device::{BlockDevice, BlockDeviceClaim};
pub use phase::Phase;
pub use pool::PoolApi;
pub use reason::Reason;
pub use replica::{Replica, ReplicaApi, Spec, Status, V1, V1ALPHA1};
pub use text::text_of;
pub use transfer::{Direction, HISTORY_APIS, HistoryApi, Transfer, TransferApi, TransferPhase};
pub use version::{VersionDetails, VersionStatus};
