//! Whether the pool serves, and in which state.

use std::sync::Arc;

use quintet::outcome::{Error, Next, Result};

use crate::{
    api::Reason,
    controller::{context::PoolContext, read},
    model::{Inventory, PoolObject, PoolState},
};

/// What the engine says about the pool.
pub(super) enum Observed {
    Serving(Arc<Inventory>, PoolState),
    /// The pool cannot be used, for this reason.
    Offline(Error),
}

/// Fails only if the API server does, which says nothing about the pool.
pub(super) async fn observe(context: &PoolContext, object: &PoolObject) -> Result<Observed> {
    // There is no retry, since the pool's monitor looks again.
    let offline = |cause| {
        Ok(Observed::Offline(Error {
            next: Next::Wait,
            ..cause
        }))
    };
    let inventory = match context.inventory.recent().await {
        Ok(inventory) => inventory,
        Err(cause) => return offline(cause),
    };
    match read::check_pool(
        &context.cluster,
        &context.caches,
        &object.meta.namespace,
        &inventory,
    )
    .await
    {
        Err(cause) if cause.reason == Reason::WrongPool => return offline(cause),
        checked => checked?,
    }
    match context.engine.pool_state().await {
        Ok(state) => Ok(Observed::Serving(inventory, state)),
        Err(cause) => offline(cause),
    }
}
