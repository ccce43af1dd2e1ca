//! Projections of the watched objects, and Istio's rules for host names.

pub mod audience;
pub mod candidate;
pub mod config;
pub mod destination;
pub mod environment;
pub mod extension;
pub mod host;
pub mod label_selector;
pub mod logged_call;
pub mod own_hosts;
mod ownership;
pub mod pod;
pub mod policy;
pub mod port;
pub mod proxy;
pub mod record;
pub mod route;

pub mod service;
pub mod snapshot;
pub mod workload;
