//! Tests against programs of other projects, which are optional and are named by variables.

pub mod engine;
pub mod grafana;
pub mod istio;
pub mod operators;
