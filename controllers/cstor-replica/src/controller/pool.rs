//! The reconcile of the pool's own object: its status, and the switch to and from read-only.

use std::sync::Arc;

use jiff::Timestamp;
use quintet::{
    client::Subresource,
    controller::Reconciler,
    meta::Key,
    outcome::{Done, Error, Next, Outcome, Result},
};
use serde_json::Value;

use super::{context::PoolContext, read};
use crate::{
    api::Reason,
    model::{Inventory, PoolObject, PoolState},
    plan::pool_status,
};

/// Reconciles the CStorPoolInstance or the CStorPool.
pub struct PoolReconciler(pub Arc<PoolContext>);

/// What the engine says about the pool.
enum Observed {
    Serving(Arc<Inventory>, PoolState),
    /// The pool cannot be used, for this reason.
    Offline(Error),
}

impl Reconciler for PoolReconciler {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let context = &self.0;
        let object = match context.caches.pool_object()? {
            Some(object) if object.meta.key() == *key => object,
            _ => return Ok(Done::gone()),
        };
        context.caches.check_uncontested()?;
        let owner = object.meta.owner(context.caches.pool.api.kind());
        reconcile(context, &object)
            .await
            .inspect_err(|error| context.events.failure(&owner, error))
    }
}

async fn reconcile(context: &PoolContext, object: &PoolObject) -> Outcome {
    let api = context.caches.pool.api;

    // Read.
    let (inventory, mut state) = match observe(context, object).await? {
        Observed::Serving(inventory, state) => (inventory, state),
        Observed::Offline(cause) => {
            write_status(
                context,
                object,
                &pool_status::offline(api, object, Timestamp::now()),
            )
            .await?;
            // The pool's monitor tries again.
            return Err(Error {
                next: Next::Wait,
                ..cause
            });
        }
    };

    // Plan.
    let threshold = pool_status::threshold(api, &object.threshold);
    let is_too_full = pool_status::is_too_full(
        api,
        threshold.clone().unwrap_or(pool_status::DEFAULT_THRESHOLD),
        &state,
    );

    // Apply.
    let switched = set_read_only(context, object, &mut state, is_too_full).await;

    // Status.
    write_status(
        context,
        object,
        &pool_status::serving(api, object, &state, &inventory, Timestamp::now()),
    )
    .await?;
    switched?;
    threshold?;
    Ok(Done::nothing())
}

/// Fails only if the API server does, which says nothing about the pool.
async fn observe(context: &PoolContext, object: &PoolObject) -> Result<Observed> {
    let inventory = match context.inventory.recent().await {
        Ok(inventory) => inventory,
        Err(cause) => return Ok(Observed::Offline(cause)),
    };
    match read::check_pool(
        &context.cluster,
        &context.caches,
        &object.meta.namespace,
        &inventory,
    )
    .await
    {
        Err(cause) if cause.reason == Reason::WrongPool => return Ok(Observed::Offline(cause)),
        checked => checked?,
    }
    Ok(match context.engine.pool_state().await {
        Ok(state) => Observed::Serving(inventory, state),
        Err(cause) => Observed::Offline(cause),
    })
}

/// Switches the pool unless it is paused, and records a switch in `state`.
async fn set_read_only(
    context: &PoolContext,
    object: &PoolObject,
    state: &mut PoolState,
    is_read_only: bool,
) -> Result<()> {
    if state.is_read_only == is_read_only || object.is_paused() {
        return Ok(());
    }
    context.cluster.check_leadership()?;
    context
        .inventory
        .refresh_after(context.engine.set_read_only(is_read_only))
        .await?;
    state.is_read_only = is_read_only;

    let owner = object.meta.owner(context.caches.pool.api.kind());
    if is_read_only {
        context.events.warning(
            &owner,
            Reason::PoolReadOnlyThreshold,
            "the pool is read-only until it has more room, or a higher roThresholdLimit",
        );
    } else {
        context.events.normal(
            &owner,
            Reason::PoolReadOnlyThreshold,
            "the pool takes writes again",
        );
    }
    Ok(())
}

/// Neither kind of pool has a status subresource.
async fn write_status(context: &PoolContext, object: &PoolObject, status: &Value) -> Result<()> {
    context
        .caches
        .pool_objects
        .write_status(
            &object.meta.version(),
            Subresource::None,
            &object.status,
            status,
        )
        .await?;
    Ok(())
}
