//! Projections of the watched objects, and Istio's rules for host names.

pub mod audience;
pub mod config;
pub mod extension;
pub mod host;
pub mod logged_call;
mod ownership;
pub mod pod;
pub mod policy;
pub mod port;
pub mod proxy;
pub mod record;
pub mod routing;
pub mod service;
pub mod snapshot;
