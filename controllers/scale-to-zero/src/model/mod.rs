//! What the controller, the resolver and the observer read: projections of Kubernetes objects,
//! validated parts of the spec, and the routes and reports through which the three talk. Nothing
//! here does I/O.

pub mod activity;
pub mod awake_hours;
pub mod connection;
pub mod endpoints;
pub mod frontend;
pub mod lease;
pub mod network_policy;
pub mod objects;
pub mod observed_pod;
pub mod pod_probes;
pub mod ports;
pub mod probe_rules;
pub mod prometheus_trigger;
pub mod report;
pub mod requests;
pub mod resolver_pod;
pub mod route;
pub mod scaled_object;
pub mod schedule;
pub mod service;
pub mod service_selector;
pub mod warning;
pub mod workload;
