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

use crate::runner::Test;

/// Tests start in this order. Those that need the most API servers come first, so that the rest
/// find theirs in the pool, and those that are short come last.
pub fn tests() -> Vec<Test> {
    [
        deployment_splitter::tests(),
        caches::tests(),
        leaving::tests(),
        leadership::tests(),
        scale_to_zero::tests(),
        virtualservice::tests(),
        scylla_monitoring::tests(),
        cstor_replica::tests(),
        upstream::tests(),
        children::tests(),
        credentials::tests(),
        process::tests(),
        manual::tests(),
        charts::tests(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
