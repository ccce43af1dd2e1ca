//! The pool's properties, and the patches of an instance beside its status.

use jiff::Timestamp;
use quintet::outcome::{Error, Result};
use serde_json::json;

use super::{observe::Observed, work::Work};
use crate::{
    api::{
        Reason, V1,
        names::{FORMER_POOL_NAME, POOL_FINALIZER},
    },
    controller::context::PoolContext,
    model::{PoolObject, PoolState},
    plan::{pool_status, upgrade},
};

/// Makes the next patch that an instance needs: its finalizer, its version, or the end of a rename.
pub(super) async fn patch_instance(
    context: &PoolContext,
    instance: &PoolObject,
    observed: &Observed,
) -> Result<Work> {
    let (meta, objects) = (&instance.meta, &context.caches.pool_objects);
    let patch = if meta.is_deleting() || instance.is_paused() {
        return Ok(Work::Idle);
    } else if !meta.has_finalizer(POOL_FINALIZER) {
        meta.finalizer_patch(POOL_FINALIZER, true)
    } else if instance.former_name().is_some() && matches!(observed, Observed::Serving(..)) {
        json!({"metadata": {"annotations": {FORMER_POOL_NAME: null}}})
    } else if let Ok(Some(record)) = upgrade::next_record(&V1, &instance.version, Timestamp::now())
    {
        json!({"versionDetails": record})
    } else {
        return Ok(Work::Idle);
    };
    // A patch that admission undoes must not keep the status from being written.
    let written = objects.patch(&meta.version(), patch).await?;
    Ok(if written.resource_version == meta.resource_version {
        Work::Idle
    } else {
        Work::Stepped
    })
}

/// Fails if the instance asks for an upgrade that cannot be made.
pub(super) fn check_version(instance: &PoolObject) -> Result<()> {
    match upgrade::refusal(&V1, &instance.version) {
        Some(why) => Err(Error::stall(Reason::FailedUpgrade, why)),
        None => Ok(()),
    }
}

/// Switches the pool to or from read-only unless it is paused, and records a switch in `state`.
pub(super) async fn follow_threshold(
    context: &PoolContext,
    object: &PoolObject,
    state: &mut PoolState,
) -> Result<()> {
    let api = context.caches.pool.api;
    let threshold = pool_status::threshold(api, &object.threshold);
    let percent = threshold.clone().unwrap_or(pool_status::DEFAULT_THRESHOLD);
    let is_too_full = pool_status::is_too_full(api, percent, state);

    if state.is_read_only != is_too_full && !object.is_paused() {
        context.cluster.check_leadership()?;
        context
            .inventory
            .refresh_after(context.engine.set_read_only(is_too_full))
            .await?;
        state.is_read_only = is_too_full;

        let (owner, reason) = (context.owner(object), Reason::PoolReadOnlyThreshold);
        if is_too_full {
            let message =
                "the pool is read-only until it has more room, or a higher roThresholdLimit";
            context.events.warning(&owner, reason, message);
        } else {
            context
                .events
                .normal(&owner, reason, "the pool takes writes again");
        }
    }
    threshold.map(drop)
}

pub(super) async fn follow_compression(
    context: &PoolContext,
    instance: &PoolObject,
    state: &PoolState,
) -> Result<()> {
    let compression = instance.compression()?;
    if state.compression != compression && !instance.is_paused() {
        context.cluster.check_leadership()?;
        context.engine.set_compression(compression).await?;
    }
    Ok(())
}
