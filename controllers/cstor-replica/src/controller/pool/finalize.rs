//! The reconcile of a deleted CStorPoolInstance. It goes by live reads alone, since OpenEBS has the
//! disks wiped once the finalizer has gone.

use quintet::outcome::{CommonReason, Error, Next, Result};

use super::work::Work;
use crate::{
    api::{
        Reason,
        names::{ABANDON, POOL_FINALIZER},
    },
    controller::{context::PoolContext, read},
    model::{Inventory, PoolObject},
    plan::pool_lifecycle,
};

/// Destroys the pool if it is empty, and then removes the finalizer.
pub(super) async fn finalize(context: &PoolContext, instance: &PoolObject) -> Result<Work> {
    let meta = &instance.meta;
    if !meta.has_finalizer(POOL_FINALIZER) {
        return Ok(Work::Idle);
    }
    if instance.is_paused() {
        return Err(Error::wait(
            CommonReason::Paused,
            "paused, so the pool is not destroyed",
        ));
    }
    match destroy(context, instance).await {
        Err(obstacle) if obstacle.next == Next::Wait && meta.bool_annotation(ABANDON)? => {
            let message = format!("given up, though {obstacle}");
            context
                .events
                .warning(&context.owner(instance), Reason::Abandoned, &message);
        }
        destroyed => destroyed?,
    }
    let kind = context.caches.pool.api.kind();
    context
        .cluster
        .set_finalizer(kind, meta, POOL_FINALIZER, false)
        .await?;
    Ok(Work::Stepped)
}

async fn destroy(context: &PoolContext, instance: &PoolObject) -> Result<()> {
    let PoolContext {
        cluster,
        caches,
        engine,
        devices,
        ..
    } = context;
    let namespace = &instance.meta.namespace;
    let mut replicas = caches.replicas()?;
    replicas.extend(read::list(cluster, caches, namespace, &caches.pool.selector()).await?);
    pool_lifecycle::check_empty(&replicas, None)?;

    let inventory = match context.inventory.fresh().await {
        Err(absent) if absent.reason == Reason::PoolAbsent => {
            read::check_pool(cluster, caches, namespace, &Inventory::new()).await?;
            let may_be_on_disk = if devices.folders.is_empty() {
                !instance.was_never_created()
            } else {
                engine.is_on_disk(devices).await?
            };
            return if may_be_on_disk {
                Err(absent.context("deletion waits"))
            } else {
                Ok(())
            };
        }
        listed => listed?,
    };
    read::check_pool(cluster, caches, namespace, &inventory).await?;
    pool_lifecycle::check_empty(&replicas, Some(&inventory))?;

    context
        .change_pool(instance, Reason::FailDestroy, engine.destroy_pool())
        .await?;
    let message = format!("destroyed the pool {}", engine.pool());
    context.announce(&context.owner(instance), Reason::Destroyed, &message);
    Ok(())
}
