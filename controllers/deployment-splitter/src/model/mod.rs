//! What a plan is given: the validated spec, and other objects reduced to the fields that it needs.

pub mod attachments;
pub mod autoscaler;
pub mod capacity;
pub mod credential;
pub mod dependencies;
pub mod group;
pub mod leaves;
pub mod manifests;
pub mod member;
pub mod overrides;
pub mod pods;
pub mod profile;
pub mod resource_requests;
pub mod rollout_status;
pub mod source;
pub mod split;
pub mod staging;
pub mod targets;
pub mod template;
pub mod usage;
pub mod workload;
