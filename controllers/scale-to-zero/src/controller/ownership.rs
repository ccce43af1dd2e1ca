//! Leaves no field of a user's object in our name.
//!
//! Whoever changes a field owns it. A server-side apply of another value, as by Helm 4, then fails
//! with a conflict.

use quintet::{
    client::Cluster,
    meta::{Key, Kind},
    outcome::Result,
};
use serde_json::{Value, json};

use crate::api::names::NAME;

/// Removes our entries from the object's managed fields, and changes nothing else.
pub async fn relinquish(cluster: &Cluster, kind: Kind, key: &Key) -> Result<()> {
    let live = cluster.get::<Value>(kind, key).await?.unwrap_or_default();
    let Some(entries) = live["metadata"]["managedFields"].as_array() else {
        return Ok(());
    };
    let others: Vec<&Value> = entries
        .iter()
        .filter(|entry| entry["manager"] != NAME)
        .collect();
    // The API server takes an empty list for no change.
    if !others.is_empty() && others.len() < entries.len() {
        let metadata = json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": others});
        cluster
            .merge(kind, key, &json!({"metadata": metadata}))
            .await?;
    }
    Ok(())
}
