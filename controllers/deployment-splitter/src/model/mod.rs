//! What a plan is given: the validated spec, and other objects reduced to the fields that it needs.

pub mod capacity;
pub mod dependencies;
pub mod leaves;
pub mod member;
pub mod pods;
pub mod resource_requests;
pub mod rollout_status;
pub mod targets;
pub mod template;
pub mod workload;
