//! The delete or the release of a ScyllaDBMonitoring that is adopting. At any other time it has no
//! finalizer, and the garbage collector does all the work.

use quintet::{
    cache::SyncState,
    meta::{Meta, Owner},
    outcome::{Done, Error, Outcome, Result},
};

use super::context::Context;
use crate::{
    api::{Reason, names::STACK_LABEL},
    model::Labelled,
    plan::adoption,
    watches::ChildKind,
};

/// Releases a ScyllaDBMonitoring that stays. Its stack needs nothing from the controller or the chart.
pub(super) async fn release(context: &Context, meta: &Meta) -> Outcome {
    if context.guard.remove_if_settled(meta).await? {
        return Ok(Done::requeue());
    }
    context.guard.requeue_when_settled(&meta.key());
    Err(Error::requeue(
        Reason::Adopting,
        "the garbage collector may not have seen the last adoption",
    ))
}

/// Does what the delete asked for, to the objects that the garbage collector may not know of.
pub(super) async fn finish_delete(context: &Context, meta: &Meta) -> Outcome {
    let owner = context.owner(meta);
    let keeps_children = adoption::keeps_its_children(meta);
    for child_kind in &context.watches.child_kinds {
        for object in list_labelled(context, child_kind, &owner).await? {
            if keeps_children && adoption::is_to_be_orphaned(&owner, &object) {
                child_kind
                    .children
                    .remove_owner_reference(&owner, &object.meta)
                    .await?;
            } else if !keeps_children && object.is_orphan() {
                delete_unadopted(context, child_kind, &owner, &object.meta).await?;
            }
        }
    }
    if keeps_children {
        context.events.normal(
            &owner,
            Reason::StackKept,
            "it was deleted with --cascade=orphan, so its children stay",
        );
    }
    Ok(Done::nothing())
}

/// The objects with the label of `owner`. The read is live, as the cache may not show the last
/// adoption.
async fn list_labelled(
    context: &Context,
    child_kind: &ChildKind,
    owner: &Owner,
) -> Result<Vec<Labelled>> {
    if child_kind.labelled.sync_state() == SyncState::Absent {
        return Ok(Vec::new());
    }
    let selector = format!("{STACK_LABEL}={}", owner.key.name);
    context
        .cluster
        .list(child_kind.kind(), &owner.key.namespace, &selector)
        .await
}

/// Deletes an orphan that would have gone with `owner` if the adoption had ended.
async fn delete_unadopted(
    context: &Context,
    child_kind: &ChildKind,
    owner: &Owner,
    orphan: &Meta,
) -> Result<()> {
    match context
        .cluster
        .delete_unchanged(child_kind.kind(), orphan)
        .await
    {
        // A policy protects the orphan, which is no reason to keep the finalizer for good.
        Err(refusal) if matches!(refusal.code, Some(400 | 403 | 422)) => {
            context
                .events
                .warning(owner, Reason::ChildKept, &refusal.message);
            Ok(())
        }
        result => result,
    }
}
