//! Replicas and datasets for the plans' tests.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    api::{Replica, names::VOLUME_LABEL},
    model::{Dataset, Inventory},
};

/// A healthy replica whose UID is its name.
pub fn replica(name: &str, volume: &str, id: &str) -> Arc<Replica> {
    replica_with(name, volume, id, &json!({}), "Healthy")
}

/// The same, with more `metadata` and another phase.
pub fn replica_with(
    name: &str,
    volume: &str,
    id: &str,
    metadata: &Value,
    phase: &str,
) -> Arc<Replica> {
    let mut metadata = metadata.clone();
    metadata["name"] = name.into();
    metadata["namespace"] = "ns".into();
    metadata["uid"] = name.into();
    metadata["labels"][VOLUME_LABEL] = volume.into();
    let object =
        json!({"metadata": metadata, "spec": {"replicaid": id}, "status": {"phase": phase}});
    Arc::new(serde_json::from_str(&object.to_string()).unwrap())
}

/// A volume with the replica id `id`.
pub fn volume(id: &str) -> Dataset {
    Dataset {
        replica_id: id.into(),
        size: Some(1),
        ..Dataset::default()
    }
}

/// A pool of volumes, each a name and a replica id.
pub fn inventory(volumes: &[(&str, &str)]) -> Inventory {
    volumes
        .iter()
        .map(|(name, id)| ((*name).into(), volume(id)))
        .collect()
}
