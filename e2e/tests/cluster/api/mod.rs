//! The controllers as processes, against real API servers. No pod runs at this level.

pub mod caches;
pub mod charts;
pub mod children;
pub mod credentials;
pub mod cstor_replica;
pub mod deployment_splitter;
pub mod leadership;
pub mod manual;
pub mod process;
pub mod scale_to_zero;
pub mod scylla_monitoring;
pub mod uninstall;
pub mod upstream;
pub mod virtualservice;

use crate::runner::Test;

/// The tests, in the order in which they start. The modules that need large CRDs come one after the
/// other, so that each server installs those CRDs once. The other modules' tests are spread over the
/// rest of the run, so that few tests that need several servers run at the same time.
pub fn tests() -> Vec<Test> {
    let mut tests = virtualservice::tests();
    tests.extend(scylla_monitoring::tests());
    let modules = [
        deployment_splitter::tests(),
        caches::tests(),
        uninstall::tests(),
        leadership::tests(),
        scale_to_zero::tests(),
        cstor_replica::tests(),
        upstream::tests(),
        children::tests(),
        credentials::tests(),
        process::tests(),
        manual::tests(),
        charts::tests(),
    ];
    let mut placed = Vec::new();
    for module in modules {
        let count = module.len();
        for (index, test) in module.into_iter().enumerate() {
            placed.push((index * 1000 / count, test));
        }
    }
    placed.sort_by_key(|(position, _)| *position);
    tests.extend(placed.into_iter().map(|(_, test)| test));
    tests
}
