pub(crate) mod cluster;
mod credentials;
pub mod kubeconfig;
pub mod prometheus;
mod retry_after;
pub(crate) mod transport;

pub use cluster::Cluster;
