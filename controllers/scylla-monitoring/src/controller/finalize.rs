//! The delete or the release of a ScyllaDBMonitoring that is adopting. At any other time it has no
//! finalizer, and the garbage collector does all the work.

use quintet::{
    cache::SyncState,
    meta::{Meta, Owner},
    outcome::{Done, Outcome, Result},
};

use super::context::Context;
use crate::{
    api::{Reason, names::STACK_LABEL},
    model::Labelled,
    plan::adoption::{self, OnDelete},
    watches::ChildKind,
};

/// Releases a ScyllaDBMonitoring that stays. Its stack needs nothing from the controller or the chart.
pub(super) async fn release(context: &Context, meta: &Meta) -> Outcome {
    if !context.guard.remove_if_settled(meta).await? {
        context.guard.requeue_when_settled(&meta.key());
    }
    Ok(Done::requeue())
}

/// Does what the delete asked for, to the objects that the garbage collector may not know of.
pub(super) async fn finish_delete(context: &Context, meta: &Meta) -> Outcome {
    let owner = context.owner(meta);
    let keeps_children = adoption::keeps_its_children(meta);
    for child_kind in &context.watches.child_kinds {
        for object in list_labelled(context, child_kind, &owner).await? {
            match adoption::on_delete(&owner, keeps_children, &object) {
                OnDelete::Orphan => {
                    child_kind
                        .children
                        .remove_owner_reference(&owner, &object.meta)
                        .await?;
                }
                OnDelete::Delete => {
                    delete_unadopted(context, child_kind, &owner, &object.meta).await?;
                }
                OnDelete::Leave => {}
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

/// Deletes an orphan that `owner` had yet to adopt.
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
        Err(refusal) if adoption::gives_up_on_orphan(&refusal) => {
            context
                .events
                .warning(owner, Reason::ChildKept, &refusal.message);
            Ok(())
        }
        result => result,
    }
}
