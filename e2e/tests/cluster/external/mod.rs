//! Tests against programs of other projects, which are optional and are named by variables.

mod applications;
mod engine;
mod grafana;
mod istio;
mod operators;

use crate::runner::{Suite, Test};

pub fn tests() -> Vec<Test> {
    [
        applications::tests(),
        engine::tests(),
        grafana::tests(),
        istio::tests(),
        operators::tests(),
    ]
    .into_iter()
    .flatten()
    .map(|test| test.in_suite(Suite::External))
    .collect()
}
