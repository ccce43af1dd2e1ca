//! Takes the pods out of the user's Service for a few seconds, by an extra key in its selector.
//!
//! The pods must stay out even if the selector's owner applies the Service again. So the Service
//! also gets the key as a label, which an apply leaves alone. Kubernetes copies the label to the
//! Service's slices, and the chart's admission policy refuses any endpoint in a slice that has it.

use quintet::{
    client::Cluster,
    meta::{Key, kinds},
    outcome::Result,
};
use serde_json::{Value, json};

use super::managed_fields;
use crate::{
    api::names::{NAME, WITHHELD},
    model::service::Service,
    plan::selector::{SelectorPatch, selector_patch},
};

/// Adds the key and the label to the Service, or removes them. The label comes last and goes first,
/// so that the admission policy has nothing to refuse unless the selector is reset.
pub async fn set_withheld(cluster: &Cluster, service: &Key, withheld: bool) -> Result<()> {
    if withheld {
        set_key(cluster, service, true).await?;
        set_label(cluster, service, true).await
    } else {
        set_label(cluster, service, false).await?;
        set_key(cluster, service, false).await
    }
}

/// Adds or removes only the label.
pub async fn set_label(cluster: &Cluster, service: &Key, withheld: bool) -> Result<()> {
    if let Some(live) = cluster.get::<Service>(kinds::SERVICE, service).await?
        && live.has_withheld_label() != withheld
    {
        let patch = json!({"metadata": {"labels": {WITHHELD: withheld.then_some("true")}}});
        cluster
            .patch(kinds::SERVICE, &live.metadata.meta.version(), patch)
            .await?;
    }
    Ok(())
}

async fn set_key(cluster: &Cluster, service: &Key, withheld: bool) -> Result<()> {
    let live = cluster
        .get::<Value>(kinds::SERVICE, service)
        .await?
        .unwrap_or_default();
    if let Some(SelectorPatch { manager, patch }) = selector_patch(&live, withheld) {
        cluster
            .patch_as(manager, kinds::SERVICE, service, &patch)
            .await?;
        if manager == NAME {
            managed_fields::hand_back(cluster, kinds::SERVICE, service).await?;
        }
    }
    Ok(())
}
