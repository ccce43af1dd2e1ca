//! The takeover from lazyxds.

use quintet::{
    meta::{Key, Owner},
    outcome::Result,
};

use super::context::Context;
use crate::{api::names::child_of, plan::leftovers::Deletion};

/// Adopts lazyxds' Sidecar in place, so that the pods are never without a Sidecar.
pub async fn adopt_sidecar(context: &Context, owner: &Owner, uid: &str) -> Result<()> {
    context
        .sidecars
        .0
        .adopt(owner, &child_of(&owner.key), |live| live.uid == uid)
        .await?;
    Ok(())
}

/// Deletes lazyxds' objects for a caller, in the order given.
pub async fn delete(context: &Context, caller: &Key, deletions: &[Deletion]) -> Result<()> {
    for Deletion { kind, uid } in deletions {
        context
            .cluster
            .delete(*kind, &child_of(caller), uid)
            .await?;
    }
    Ok(())
}
