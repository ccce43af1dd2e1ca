//! Leaves no field of a user's object in the controller's name.
//!
//! Whoever changes a field owns it. A server-side apply of another value, as by Helm 4, then fails
//! with a conflict.

use quintet::{
    client::Cluster,
    meta::{Key, Kind},
    outcome::Result,
};
use serde_json::{Value, json};

use crate::plan::managed_fields::without_own_entries;

/// Removes the controller's entries from the object's managed fields, and changes nothing else.
pub async fn hand_back(cluster: &Cluster, kind: Kind, key: &Key) -> Result<()> {
    let live = cluster.get::<Value>(kind, key).await?.unwrap_or_default();
    let metadata = &live["metadata"];
    let Some(entries) = metadata["managedFields"].as_array() else {
        return Ok(());
    };
    if let Some(others) = without_own_entries(entries) {
        let version = key.at_version(metadata["resourceVersion"].as_str().unwrap_or_default());
        cluster
            .patch(
                kind,
                &version,
                json!({"metadata": {"managedFields": others}}),
            )
            .await?;
    }
    Ok(())
}
