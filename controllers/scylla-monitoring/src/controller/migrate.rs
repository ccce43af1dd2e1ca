//! The takeover of objects that have a stack's label: scylla-operator's, and orphans.

use quintet::{
    meta::{Owner, kinds},
    outcome::Result,
};
use serde_json::json;

use super::context::Context;
use crate::{
    api::names::OPERATOR_HASH,
    model::{Component, Labelled},
    plan::adoption,
    watches::ChildKind,
};

/// Takes over the objects of `component`. RoleBindings are replaced instead, by the writer.
pub(super) async fn take_over(
    context: &Context,
    owner: &Owner,
    component: Component,
) -> Result<()> {
    for child_kind in context
        .watches
        .kinds_of(component)
        .filter(|child_kind| child_kind.kind() != kinds::ROLE_BINDING)
    {
        for object in child_kind.labelled_for(&owner.key)? {
            if adoption::is_to_be_taken_over(owner, component, &object) {
                take_over_one(context, owner, child_kind, &object).await?;
            }
        }
    }
    Ok(())
}

async fn take_over_one(
    context: &Context,
    owner: &Owner,
    child_kind: &ChildKind,
    object: &Labelled,
) -> Result<()> {
    let children = &child_kind.children;
    if object.is_orphan() {
        context.guard.require(owner).await?;
    }

    let mut meta = object.meta.clone();
    if let Some(predecessor) = &object.predecessor {
        meta = children
            .take_over_fields(&meta.key(), predecessor)
            .await?
            .unwrap_or(meta);
    }
    // The annotation goes first, because an orphaning delete skips the objects that have it.
    if meta.annotation(OPERATOR_HASH).is_some() {
        let patch = json!({"metadata": {"annotations": {OPERATOR_HASH: null}}});
        meta = context
            .cluster
            .patch(children.kind(), &meta.version(), patch)
            .await?;
    }
    // An object that was orphaned since it was cached waits for a reconcile that has the guard.
    if object.is_orphan() && meta.controller().is_none() {
        meta = children.add_owner_reference(owner, &meta).await?;
    }

    child_kind.labelled.catch_up(&meta).await;
    if children.cache().get(&meta.key())?.is_some() {
        children.cache().catch_up(&meta).await;
    }
    Ok(())
}
