//! The controllers as processes, against real API servers. No pod runs at this level.

pub mod caches;
pub mod charts;
pub mod children;
pub mod credentials;
pub mod cstor_replica;
pub mod deployment_splitter;
pub mod leadership;
pub mod leaving;
pub mod manual;
pub mod process;
pub mod scale_to_zero;
pub mod scylla_monitoring;
pub mod upstream;
pub mod virtualservice;
