//! What the controller and the resolver read: projections of Kubernetes objects, validated parts of
//! the spec, and the routes and reports through which the two talk. Nothing here does I/O.

pub mod endpoints;
pub mod frontend;
pub mod network_policy;
pub mod objects;
pub mod pod_probes;
pub mod probe_rules;
pub mod prometheus_trigger;
pub mod report;
pub mod resolver_pod;
pub mod route;
pub mod scaled_object;
pub mod schedule;
pub mod service;
pub mod service_selector;
pub mod warning;
pub mod workload;
