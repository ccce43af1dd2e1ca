//! The reconcile of a deleted CStorPoolInstance. It goes by live reads alone, since OpenEBS has the
//! disks wiped once the finalizer has gone.

use std::path::Path;

use quintet::outcome::{CommonReason, Error, Next, Result};

use super::work::Work;
use crate::{
    api::{
        Reason,
        names::{ABANDON, POOL_FINALIZER},
    },
    controller::{context::PoolContext, read, read_disks},
    engine::importable_pools,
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
        ..
    } = context;
    let namespace = &instance.meta.namespace;
    let mut replicas = caches.replicas()?;
    replicas.extend(read::list(cluster, caches, namespace, &caches.pool.selector()).await?);
    pool_lifecycle::check_empty(&replicas, None)?;

    let inventory = match context.inventory.fresh().await {
        Err(absent) if absent.reason == Reason::PoolAbsent => {
            read::check_pool(cluster, caches, namespace, &Inventory::new()).await?;
            return check_gone(context, instance).await;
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

/// Fails unless a pool that is not imported is known to be on none of the instance's disks.
async fn check_gone(context: &PoolContext, instance: &PoolObject) -> Result<()> {
    let wait = |why: String| {
        Err(Error::wait(
            Reason::PoolAbsent,
            format!("deletion waits, since {why}"),
        ))
    };
    let layout = instance.layout.clone().unwrap_or_default();
    let (groups, _) = read_disks::wanted(&context.cluster, instance, &layout).await?;
    let may_have_existed = !instance.was_never_created() || instance.former_name().is_some();

    let mut folders = context.devices.folders.clone();
    for device in groups.iter().flat_map(|group| &group.members) {
        match device
            .aliases
            .first()
            .map(Path::new)
            .filter(|path| path.exists())
        {
            Some(path) => folders.extend(path.parent().map(|folder| folder.display().to_string())),
            None if may_have_existed => {
                return wait(format!(
                    "the BlockDevice {} is away, and may hold the pool",
                    device.name
                ));
            }
            None => {}
        }
    }
    if folders.is_empty() {
        return if may_have_existed {
            wait("the pool is not imported".into())
        } else {
            Ok(())
        };
    }
    let is_ours = |name: &&String| {
        *name == context.engine.pool().as_str() || Some(name.as_str()) == instance.former_name()
    };
    match importable_pools(&folders).await?.iter().find(is_ours) {
        Some(name) => wait(format!(
            "the pool {name} is on the disks, and is not imported"
        )),
        None => Ok(()),
    }
}
