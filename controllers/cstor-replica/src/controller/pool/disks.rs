//! The creation of an instance's pool, and the disks that are added to it or replaced. Every object
//! that bears on these is read live.

use quintet::{
    outcome::{Error, Result},
    queue::PerKey,
};
use serde_json::json;

use super::work::Work;
use crate::{
    api::{
        BlockDeviceClaim, Reason,
        names::{CLUSTER_FINALIZER, PREDECESSOR},
    },
    controller::{context::PoolContext, read, read_disks},
    devices,
    engine::importable_pools,
    model::{Device, Group, Inventory, Layout, PoolObject, Topology},
    plan::{
        disks::{self, DiskChange},
        pool_conditions::Conditions,
    },
};

/// A spec and a pool that were found to agree. While neither changes, no BlockDevice is read again.
pub(super) type Settled = (Layout, Topology);

/// Formats the spec's devices as a new pool, unless the pool is on some device already.
pub(super) async fn create_pool(context: &PoolContext, instance: &PoolObject) -> Result<Work> {
    let PoolContext {
        cluster,
        caches,
        engine,
        devices,
        ..
    } = context;
    let layout = instance.layout.clone()?;
    if layout.is_empty() {
        return Err(Error::invalid_spec("spec.dataRaidGroups has no raid group"));
    }
    read::check_pool(cluster, caches, &instance.meta.namespace, &Inventory::new()).await?;
    let (groups, _) = read_disks::wanted(cluster, instance, &layout).await?;
    if !devices.folders.is_empty()
        && importable_pools(&devices.folders)
            .await?
            .contains(&engine.pool().to_string())
    {
        let why = format!(
            "the pool {} is on the disks already, and waits for its import",
            engine.pool()
        );
        return Err(Error::wait(Reason::PoolAbsent, why));
    }
    let mut blank = Vec::new();
    for group in &groups {
        blank.push(blank_paths(context, instance, group).await?);
    }

    let create = engine.create_pool(&blank, instance.compression()?, devices);
    context
        .change_pool(instance, Reason::FailCreate, create)
        .await?;
    let message = format!("created the pool {}", engine.pool());
    context.announce(&context.owner(instance), Reason::Created, &message);
    Ok(Work::Stepped)
}

/// Reports on the disks of an imported pool, and makes the next change that the spec asks for.
pub(super) async fn follow_layout(
    context: &PoolContext,
    instance: &PoolObject,
    settled: &PerKey<Settled>,
    conditions: &mut Conditions,
) -> Result<Work> {
    // Read.
    let layout = instance.layout.clone()?;
    if layout.is_empty() {
        return Ok(Work::Idle);
    }

    let key = instance.meta.key();
    let seen = (layout, read_disks::topology(&context.engine).await?);
    if settled.get(&key).as_ref() == Some(&seen) {
        return Ok(Work::Idle);
    }
    settled.remove(&key);
    let (wanted, claims) = read_disks::wanted(&context.cluster, instance, &seen.0).await?;

    // Plan.
    let review = disks::review(&wanted, &seen.1);
    if review.is_settled() {
        settled.insert(key, seen);
    }
    let is_announced = matches!(&review.change, Ok(Some(change)) if conditions.announce(change));
    conditions.report_disks(&review);

    // Apply.
    let Some(change) = review.change?.filter(|_| !instance.is_paused()) else {
        return Ok(Work::Idle);
    };
    if is_announced {
        apply(context, instance, &change, &claims).await?;
    }
    Ok(Work::Stepped)
}

async fn apply(
    context: &PoolContext,
    instance: &PoolObject,
    change: &DiskChange,
    claims: &[BlockDeviceClaim],
) -> Result<()> {
    let engine = &context.engine;
    let (reason, message) = match change {
        DiskChange::Add(group) => {
            let paths = blank_paths(context, instance, group).await?;
            let message = format!("added {}", paths.members.join(", "));
            context
                .change_pool(instance, Reason::EngineFailed, engine.add(paths))
                .await?;
            (Reason::PoolExpanded, message)
        }
        DiskChange::Replace { old, new } => {
            let path = blank_path(context, instance, new).await?;
            disks::check_size(old, new, devices::size(path).await?)?;
            context
                .change_pool(instance, Reason::EngineFailed, engine.replace(old, path))
                .await?;
            (
                Reason::DiskReplacement,
                format!("replacing {} with {path}", old.path),
            )
        }
        DiskChange::EndReplacement(device) => {
            context
                .check_current(context.caches.pool.api.kind(), &instance.meta)
                .await?;
            release_predecessor(context, device, claims).await?;
            (
                Reason::DiskReplacement,
                format!("{} has all of its predecessor's data", device.name),
            )
        }
    };
    context.announce(&context.owner(instance), reason, &message);
    Ok(())
}

/// Deletes the claim on the device that `device` has replaced. The annotation that names it goes
/// last, so that an interrupted release is repeated.
async fn release_predecessor(
    context: &PoolContext,
    device: &Device,
    claims: &[BlockDeviceClaim],
) -> Result<()> {
    let (cluster, kind) = (&context.cluster, BlockDeviceClaim::KIND);
    for old in claims
        .iter()
        .filter(|claim| Some(claim.device()) == device.predecessor())
    {
        let meta = &old.metadata;
        cluster
            .set_finalizer(kind, meta, CLUSTER_FINALIZER, false)
            .await?;
        cluster.delete(kind, &meta.key(), &meta.uid).await?;
    }
    if let Some(claim) = &device.claim {
        let patch = json!({"metadata": {"annotations": {PREDECESSOR: null}}});
        cluster
            .patch(kind, &claim.metadata.version(), patch)
            .await?;
    }
    Ok(())
}

/// The path of `device`. Fails unless the device may be formatted.
async fn blank_path<'a>(
    context: &PoolContext,
    instance: &PoolObject,
    device: &'a Device,
) -> Result<&'a str> {
    let path = disks::usable_path(device, &instance.host_name, &context.devices.folders)?;
    let checked = devices::check_blank(path).await;
    checked.map_err(|error| error.context(format!("the BlockDevice {}", device.name)))?;
    Ok(path)
}

async fn blank_paths<'a>(
    context: &PoolContext,
    instance: &PoolObject,
    group: &'a Group<Device>,
) -> Result<Group<&'a str>> {
    let mut paths = Vec::new();
    for device in &group.members {
        paths.push(blank_path(context, instance, device).await?);
    }
    Ok(group.with(paths))
}
