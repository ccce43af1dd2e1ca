//! Carries out a planned step: a write to the replica, or a call to the engine.

use jiff::Timestamp;
use quintet::{
    meta::Meta,
    outcome::{CommonReason, Done, Error, Outcome, Result},
};
use serde_json::{Value, json};

use super::{context::Context, status::stepped};
use crate::{
    api::{
        Reason, Status,
        names::{IS_RESTORE, RESTORE_COMPLETED},
    },
    model::{Dataset, REPLICA_ID, TARGET},
    plan::{
        step::{PlanInput, Step},
        upgrade::{self, UpgradeStep},
    },
};

/// Takes `step`. Returns how the reconcile ends, unless there was nothing to do.
pub(super) async fn step(
    context: &Context,
    replica: &PlanInput<'_>,
    step: &Step,
    status: &Status,
) -> Result<Option<Done>> {
    let PlanInput { meta, volume, .. } = replica;
    let engine = &context.pool.engine;
    let announce = |reason, action: &str| {
        let message = format!("{action} {}", engine.dataset(volume));
        context
            .pool
            .announce(&context.owner(meta), reason, &message);
    };
    match step {
        Step::Nothing => return Ok(None),
        // A phase is written with the status.
        Step::Enter(_) => {}
        _ if meta.is_paused() => {
            return Ok(Some(Done::pending(
                CommonReason::Paused,
                "paused, so the volume is not created or changed",
            )));
        }
        Step::StoreId(id) => return store_id(context, meta, id).await.map(Some),
        Step::EndRestore => {
            let annotations = json!({IS_RESTORE: null, RESTORE_COMPLETED: null});
            return patch(
                context,
                meta,
                json!({"metadata": {"annotations": annotations}}),
            )
            .await
            .map(Some);
        }
        Step::Create(new_volume) => {
            context
                .change_pool(meta, Reason::FailCreate, engine.create(volume, new_volume))
                .await?;
            announce(Reason::Created, "created");
        }
        Step::ClearTarget => {
            context
                .change_pool(meta, Reason::SyncFailed, engine.set(volume, TARGET, ""))
                .await?;
            announce(Reason::Retargeted, "disconnected");
        }
        Step::SetTarget(target) => {
            context
                .change_pool(meta, Reason::SyncFailed, engine.set(volume, TARGET, target))
                .await?;
            announce(Reason::Retargeted, &format!("gave the target {target} to"));
        }
    }
    Ok(Some(stepped(status)))
}

/// Takes the next step of a version upgrade. Returns how the reconcile ends, if there was a step.
pub(super) async fn upgrade(
    context: &Context,
    replica: &PlanInput<'_>,
    dataset: Option<&Dataset>,
    status: &Status,
) -> Result<Option<Done>> {
    let meta = replica.meta;
    let Some(cached) = context.replicas.metas.get(&meta.key())? else {
        return Err(Error::requeue(
            CommonReason::CacheBehind,
            "the replica is not in every cache yet",
        ));
    };
    let done = match upgrade::next_step(replica, &cached.version, dataset, Timestamp::now())? {
        None => return Ok(None),
        Some(UpgradeStep::Record(change)) => {
            patch(context, meta, json!({"versionDetails": change})).await?
        }
        Some(UpgradeStep::StoreId(id)) => store_id(context, meta, &id).await?,
        Some(UpgradeStep::SetId(id)) => {
            let set = context
                .pool
                .engine
                .set(&replica.volume, REPLICA_ID, id.as_str());
            context.change_pool(meta, Reason::EngineFailed, set).await?;
            stepped(status)
        }
    };
    Ok(Some(done))
}

/// Patches the replica, which ends the reconcile.
pub(super) async fn patch(context: &Context, replica: &Meta, patch: Value) -> Outcome {
    let written = context
        .replicas
        .replicas
        .patch(&replica.version(), patch)
        .await?;
    if written.resource_version == replica.resource_version {
        return Err(Error::contested(
            "admission undoes the controller's patch; it must allow writes of spec.replicaid, versionDetails and the annotations of a restore",
        ));
    }
    context.replicas.metas.catch_up(&written).await;
    Ok(Done::requeue())
}

async fn store_id(context: &Context, replica: &Meta, id: &str) -> Outcome {
    patch(context, replica, json!({"spec": {"replicaid": id}})).await
}
