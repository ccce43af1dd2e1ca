//! What the plans are given: the validated spec, and projections of the objects around a stack.

mod component;
mod datasource;
mod labelled;
mod namespace;
mod normalize;
pub mod stack;
mod workload_status;

pub use component::Component;
pub use datasource::{Datasource, hashed_name};
pub use labelled::Labelled;
pub use namespace::{Budget, NamespaceState, OperatorLease, Service};
pub use stack::{Settings, Stack, Volume};
pub use workload_status::{WorkloadCondition, WorkloadStatus};
