//! What users type and store: the ElastiService, its annotations, and the names of labels, kinds
//! and reasons. Renaming anything that is serialized here is a breaking change.

mod elasti_service;
pub mod kinds;
pub mod names;
pub mod probe_response;
pub mod tuning;

pub use self::elasti_service::{
    CachedElastiService, EnabledPeriod, ScaleTarget, Spec, Status, Trigger, TriggerType, Warning,
    crd,
};
