//! Clients: of API servers, and of Prometheus.

mod cluster;
mod credentials;
mod fence;
pub mod kubeconfig;
pub mod prometheus;
mod retry_after;
mod tokens;
mod transport;

pub use cluster::{Cluster, StatusWrite, Subresource};

pub(crate) use cluster::{CALL_TIMEOUT, api_resource};
pub(crate) use fence::Fence;
pub(crate) use transport::reporting_watches;
