//! Under a replaced tool's own CRD, our status has fields that the schema lacks. The server shows
//! which by dropping them, and they are then left out of writes.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

/// After this they are offered again, in case the CRD has been upgraded.
pub(crate) const RECHECK: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct StatusSchema(Mutex<Option<(Vec<String>, Instant)>>);

impl StatusSchema {
    /// Removes from a status the fields that the schema is known to lack. Says whether there are any.
    pub fn trim(&self, status: &mut Value) -> bool {
        let known = self.0.lock();
        let Some((missing, _)) = known
            .as_ref()
            .filter(|(_, since)| since.elapsed() < RECHECK)
        else {
            return false;
        };
        if let Some(fields) = status.as_object_mut() {
            fields.retain(|name, _| !missing.contains(name));
        }
        true
    }

    /// Compares a status `patch` with what the server `stored`. Says whether fields were dropped.
    pub fn learn(&self, patch: &Value, stored: &Value) -> bool {
        let sent = patch
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        let mut missing: Vec<String> = sent
            .map(|(name, _)| name.clone())
            .filter(|name| stored[name].is_null())
            .collect();
        if missing.is_empty() {
            return false;
        }
        let mut known = self.0.lock();
        missing.extend(
            known
                .take()
                .filter(|(_, since)| since.elapsed() < RECHECK)
                .into_iter()
                .flat_map(|(old, _)| old),
        );
        *known = Some((missing, Instant::now()));
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn dropped_fields_are_left_out_until_the_recheck() {
        let schema = StatusSchema::default();
        let full = json!({"mode": "serve", "conditions": [1], "cleared": null});
        assert!(schema.learn(&full, &json!({"mode": "serve"})));
        let mut status = full.clone();
        assert!(schema.trim(&mut status));
        assert_eq!(status, json!({"mode": "serve", "cleared": null}));
        tokio::time::advance(RECHECK).await;
        assert!(!schema.trim(&mut full.clone()));
    }
}
