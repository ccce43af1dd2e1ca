//! The reconcile of a deleted replica. It needs no valid spec and no known version.

use jiff::Timestamp;
use quintet::{
    meta::Meta,
    outcome::{Done, Error, Next, Outcome, Result},
};

use super::{context::Context, migrate, read, status};
use crate::{
    api::{Phase, Reason, Spec, Status},
    model::{TARGET, volume},
    plan::{
        claims::Claim,
        deletion::{self, DestroyStep, Destruction},
    },
};

/// Returns a ready [`Done`] once the finalizer may go.
pub(super) async fn finalize(
    context: &Context,
    meta: &Meta,
    spec: &Spec,
    status: &mut Status,
) -> Outcome {
    if let Some(done) = migrate::take_over(context, meta).await? {
        return Ok(done);
    }
    if let Some(container) =
        read::deleted_container(&context.pool.cluster, context.replicas.api, meta).await?
    {
        tracing::warn!(
            "{container} is being deleted, so the replica is released and its volume is kept"
        );
        return Ok(Done::nothing());
    }
    match destroy(context, meta, &spec.replicaid, status).await {
        Err(obstacle) if obstacle.next == Next::Wait => {
            wait_or_abandon(context, meta, spec, status, obstacle).await
        }
        outcome => outcome,
    }
}

/// Takes one step towards destroying the replica's volume.
async fn destroy(context: &Context, meta: &Meta, id: &str, status: &mut Status) -> Outcome {
    let pool = &context.pool;

    // The recent inventory comes first, so that a deletion that waits costs no call to the engine.
    let inventory = status::require_inventory(status, pool.inventory.recent().await)?;
    let expected = deletion::plan(
        Claim {
            meta,
            id,
            inventory: &inventory,
        },
        &pool.caches.replicas()?,
    )?;
    let permit = context.slow_calls.try_acquire();
    if expected.is_some() && permit.is_err() {
        return Ok(status::queued("waiting for other volumes to be destroyed"));
    }

    let inventory = status::require_inventory(status, pool.inventory.fresh().await)?;
    let claim = Claim {
        meta,
        id,
        inventory: &inventory,
    };
    read::check_pool(&pool.cluster, &pool.caches, &meta.namespace, &inventory).await?;
    if claim.dataset().is_some() && volume::name_of(meta).is_ok() {
        read::check_claimants_are_cached(&pool.cluster, &pool.caches, meta).await?;
    }
    let Some(destruction) = deletion::plan(claim, &pool.caches.replicas()?)? else {
        return Ok(Done::nothing());
    };

    if let Err(error) = take_step(context, meta, &destruction).await {
        if error.reason == Reason::FailDestroy {
            status.enter(Phase::DeletionFailed, Timestamp::now());
        }
        return Err(error);
    }
    Ok(status::stepped(status))
}

async fn take_step(context: &Context, meta: &Meta, destruction: &Destruction) -> Result<()> {
    let Destruction { volume, step } = destruction;
    let engine = &context.pool.engine;
    let call = async {
        match step {
            DestroyStep::ClearTarget => engine.set(volume, TARGET, "").await,
            DestroyStep::DestroyRebuildClone => engine.destroy_rebuild_clone(volume).await,
            DestroyStep::DestroyVolume => engine.destroy(volume).await,
        }
    };
    context.change_pool(meta, Reason::FailDestroy, call).await?;
    if *step == DestroyStep::DestroyVolume {
        context.pool.announce(
            &context.owner(meta),
            Reason::Destroyed,
            &format!("destroyed {}", engine.dataset(volume)),
        );
    }
    Ok(())
}

/// Ends the deletion if the replica is abandoned. Otherwise it keeps the status current, since a
/// deletion can wait for months and other controllers go by the phase meanwhile.
async fn wait_or_abandon(
    context: &Context,
    meta: &Meta,
    spec: &Spec,
    status: &mut Status,
    mut obstacle: Error,
) -> Outcome {
    let pool = &context.pool;
    match deletion::is_abandoned(meta, &obstacle, pool.inventory.outage(), context.lost_after) {
        Ok(true) => {
            pool.events.warning(
                &context.owner(meta),
                Reason::Abandoned,
                &format!("given up, though {obstacle}"),
            );
            return Ok(Done::nothing());
        }
        Ok(false) => {}
        Err(unreadable) => obstacle = obstacle.context(unreadable),
    }

    // Only a volume that waits for its clones is known to be the replica's, and so may be serving.
    if obstacle.reason == Reason::HasClones
        && let Ok(inventory) = pool.inventory.recent().await
        && let Some(dataset) = (Claim {
            meta,
            id: &spec.replicaid,
            inventory: &inventory,
        })
        .dataset()
    {
        for remark in status::describe(context, meta, spec, status, dataset).await? {
            obstacle.message = format!("{obstacle}; {remark}");
        }
    } else {
        status::set_not_serving(status);
    }
    Err(obstacle)
}
