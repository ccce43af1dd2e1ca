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

/// Tests start in this order, in which each module's tests are spread over the whole run. So few of
/// those that need several API servers, or large CRDs, run at the same time, and the pool stays small.
pub fn tests() -> Vec<Test> {
    let modules = [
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
    ];
    let mut placed = Vec::new();
    for tests in modules {
        let count = tests.len();
        for (index, test) in tests.into_iter().enumerate() {
            placed.push((index * 1000 / count, test));
        }
    }
    placed.sort_by_key(|(position, _)| *position);
    placed.into_iter().map(|(_, test)| test).collect()
}
