//! What users type and store: the ElastiService, its annotations, and the names of labels, kinds
//! and reasons. Renaming anything that is serialized here is a breaking change.

pub mod annotations;
mod elasti_service;
pub mod ignored;
pub mod kinds;
pub mod names;
pub mod probe_response;
mod reason;
pub mod savings;
pub mod tuning;

pub use self::{
    elasti_service::{
        Autoscaler, AutoscalerType, CachedElastiService, EnabledPeriod, Mode, ScaleTarget, Spec,
        Status, TargetKind, Trigger, TriggerType, crd,
    },
    reason::Reason,
};

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::Spec;

    /// The spec of an ElastiService for the Service and the Deployment `web`, with further
    /// `fields`.
    pub fn spec(mut fields: Value) -> Spec {
        fields["service"] = json!("web");
        fields["scaleTargetRef"] =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        serde_json::from_value(fields).unwrap()
    }
}
