//! The caches, the index that is built from them, and the queues that their changes feed.

mod caches;
mod indexer;
mod queues;

pub use caches::MeshCaches;
pub use indexer::Indexer;
pub use queues::Watches;
