//! The status fields that the installed CRD lacks.
//!
//! Under a replaced tool's own CRD, a controller's status has fields that the schema does not know.
//! The API server prunes those. They are then left out of writes, or every reconcile would write.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

/// After this time the missing fields are sent again, in case the CRD has been upgraded.
pub(super) const RECHECK: Duration = Duration::from_mins(1);

/// What is known of the status schema of one CRD.
#[derive(Default)]
pub(super) struct StatusSchema(Mutex<Option<MissingFields>>);

struct MissingFields {
    names: Vec<String>,
    learned: Instant,
}

impl StatusSchema {
    /// The top-level fields that the server has pruned lately.
    pub fn missing_fields(&self) -> Vec<String> {
        match &*self.0.lock() {
            Some(missing) if missing.learned.elapsed() < RECHECK => missing.names.clone(),
            _ => Vec::new(),
        }
    }

    /// Records that the server has pruned these fields.
    pub fn add_missing_fields(&self, mut names: Vec<String>) {
        if !names.is_empty() {
            names.extend(self.missing_fields());
            *self.0.lock() = Some(MissingFields {
                names,
                learned: Instant::now(),
            });
        }
    }
}

/// `status` without the top-level fields `names`.
pub(super) fn without(mut status: Value, names: &[String]) -> Value {
    if let Some(fields) = status.as_object_mut() {
        fields.retain(|name, _| !names.contains(name));
    }
    status
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pruned_fields_are_left_out_until_the_recheck() {
        let schema = StatusSchema::default();
        let status = json!({"mode": "serve", "conditions": [1], "cleared": null});
        schema.add_missing_fields(vec!["conditions".into()]);
        assert_eq!(
            without(status.clone(), &schema.missing_fields()),
            json!({"mode": "serve", "cleared": null})
        );
        tokio::time::advance(RECHECK).await;
        assert_eq!(without(status.clone(), &schema.missing_fields()), status);
    }
}
