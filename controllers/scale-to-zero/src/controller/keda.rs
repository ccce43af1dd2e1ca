//! Writes the annotations of KEDA's ScaledObjects that [`crate::plan::keda`] decides.

use quintet::{meta::Key, outcome::Result};
use serde_json::json;

use super::{
    context::{Context, State},
    managed_fields,
};
use crate::{
    api::kinds::SCALED_OBJECT,
    plan::{keda::annotation_patch, lifecycle::Autoscaling},
};

/// Whether the user has paused the spec's ScaledObject at a number of replicas.
pub fn is_pinned(context: &Context, state: &State) -> bool {
    let Some(name) = state.scaled_object() else {
        return false;
    };
    let object = context
        .watches
        .scaled_objects
        .get(&state.owner.key.sibling(name));
    matches!(object, Ok(Some(object)) if object.is_pinned())
}

/// Brings the spec's ScaledObject into the `wanted` state, and releases any other ScaledObject that
/// the ElastiService has marked.
pub async fn set_autoscaling(
    context: &Context,
    state: &State<'_>,
    wanted: Autoscaling,
) -> Result<()> {
    let owner = &state.owner.key;
    let named = state.scaled_object();
    for key in context.watches.scaled_objects.keys_with(&owner.to_string()) {
        if Some(key.name.as_str()) != named {
            annotate(context, &key, &owner.name, Autoscaling::Released).await?;
        }
    }
    if let Some(name) = named {
        annotate(context, &owner.sibling(name), &owner.name, wanted).await?;
    }
    Ok(())
}

async fn annotate(context: &Context, key: &Key, owner: &str, wanted: Autoscaling) -> Result<()> {
    let cache = &context.watches.scaled_objects;
    let object = match wanted {
        // No later reconcile would notice if the cache did not show the last write yet.
        Autoscaling::Released => context.cluster.get(SCALED_OBJECT, key).await?,
        _ => cache.get(key)?,
    };
    let Some(object) = object else { return Ok(()) };
    let annotations = annotation_patch(&object, owner, wanted);
    if !annotations.is_empty() {
        let patch = json!({"metadata": {"annotations": annotations}});
        cache
            .patch(&key.at_version(&object.resource_version), patch)
            .await?;
    }
    if !annotations.is_empty() || object.has_own_fields {
        managed_fields::hand_back(&context.cluster, SCALED_OBJECT, key).await?;
    }
    Ok(())
}
