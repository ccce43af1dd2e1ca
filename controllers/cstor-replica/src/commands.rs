//! The commands that an administrator runs.

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use quintet::{
    app::ClusterFlags,
    cache::{Scope, SyncState, Watch},
    client::Cluster,
    meta::Key,
    outcome::Result,
};

use crate::{
    NAME,
    api::{FINALIZER, Managed, Status, V1, V1ALPHA1},
    claims::id_of,
    engine::{Engine, Inventory, Programs},
    pass::sweep::swept_by,
    plan::{Replica, Step},
    pool::PoolOptions,
    roll::{Part, Roll, volume_of},
    status,
};

/// Prints what the controller would do, and changes nothing.
pub async fn check(
    pool: &PoolOptions,
    cluster: &ClusterFlags,
    scope: &Scope,
) -> anyhow::Result<()> {
    let pool = pool.identify()?;
    let cluster = cluster.connect(NAME).await?;
    let disk = Programs {
        pool: pool.name.clone(),
    }
    .inventory()
    .await?;
    let roll = Roll::start(pool, |kind| Watch::new(&cluster, kind, scope.clone()));
    let all = quintet::app::once_synced(|| {
        roll.parts
            .iter()
            .try_for_each(|part| part.margins.list(None).map(drop))?;
        roll.pool_object()?;
        roll.all()
    });
    let all = all.await?;
    ensure!(
        roll.parts
            .iter()
            .any(|part| part.replicas.sync_state() != SyncState::Absent),
        "no CStorVolumeReplica CRD is installed"
    );
    let mut lines = Vec::from_iter(
        roll.check_uncontested(Timestamp::now())
            .err()
            .map(|error| format!("wait: {error}")),
    );
    if let Some(object) = roll.pool_object()?
        && let Err(error) = roll
            .check_pool(&cluster, &object.meta.namespace, &disk)
            .await
    {
        lines.push(format!("{}: amiss: {error}", roll.pool.name));
    }
    for (part, replica) in all {
        let verdict = foresee(&cluster, &roll, part, &replica, &disk)
            .await
            .unwrap_or_else(|error| format!("amiss: {error}"));
        lines.push(format!("{}: {verdict}", replica.meta.key()));
    }
    lines.extend(
        roll.unclaimed(&disk)?
            .iter()
            .map(|name| format!("{}/{name}: unclaimed: it is left alone", roll.pool.name)),
    );
    quintet::app::print(&lines.join("\n"))
}

async fn foresee(
    cluster: &Cluster,
    roll: &Roll,
    part: &Part,
    replica: &Managed,
    disk: &Inventory,
) -> Result<String> {
    let meta = &replica.meta;
    let id = id_of(replica);
    if meta.is_deleting() {
        roll.check_pool(cluster, &meta.namespace, disk).await?;
        if !meta.has_finalizer(FINALIZER) {
            return Ok("keep: it is being deleted, and lacks our finalizer".into());
        }
        if let Some(cause) = swept_by(cluster, part.api, meta).await? {
            return Ok(format!(
                "release: its volume is kept, as {cause} is being deleted"
            ));
        }
        let doomed = roll.doomed(meta, id, disk)?;
        return Ok(doomed.map_or_else(
            || "release: it has no volume".into(),
            |(name, _)| format!("destroy: {name}"),
        ));
    }
    let volume = &volume_of(meta)?;
    roll.check_claim(meta, id, disk)?;
    if let Some(why) = part
        .margins
        .get(&meta.key())?
        .and_then(|margins| margins.version.refusal(part.api))
    {
        return Ok(format!("amiss: {why}"));
    }
    let on_disk = disk.get(volume.as_str());
    let peers = if on_disk.is_none() {
        part.peers(cluster, meta).await?
    } else {
        Vec::new()
    };
    let (mut spec, mut status): (_, Status) = (replica.spec.clone()?, replica.status.clone());
    loop {
        let step = Replica {
            api: part.api,
            meta,
            spec: &spec,
            status: &status,
            volume,
        }
        .plan(disk, &peers)?;
        roll.check_step(cluster, meta, &step, disk).await?;
        match step {
            Step::Await(phase) => status.enter(phase, Timestamp::now()),
            Step::Create(_) | Step::ClearTarget | Step::SetTarget(_) if meta.is_paused() => {
                return Ok("wait: it is paused, so the volume is not created or changed".into());
            }
            Step::StoreId(id) => spec.replicaid = id,
            Step::Create(new) if new.has_vote() => {
                return Ok(format!("create: {volume}, with a vote"));
            }
            Step::Create(_) => {
                return Ok(format!(
                    "create: {volume}, with no vote until it is rebuilt"
                ));
            }
            Step::ClearTarget | Step::SetTarget(_) => {
                let from = on_disk.map_or("", |it| &it.target);
                return Ok(format!(
                    "retarget: {volume}, from {from:?} to {}",
                    spec.target_ip
                ));
            }
            Step::EndRestore | Step::Nothing => break,
        }
    }
    let findings = on_disk.into_iter().flat_map(|it| {
        [status::phase_of(it).into()]
            .into_iter()
            .chain(status::remarks(meta, &spec, it))
    });
    Ok(format!(
        "keep: {}",
        findings.collect::<Vec<String>>().join("; ")
    ))
}

/// Fails if the engine or its pool hangs. A pool that is not imported passes, as no restart would bring it.
pub async fn probe(pool: &PoolOptions) -> anyhow::Result<()> {
    let engine = Programs {
        pool: pool.identify()?.name,
    };
    if engine.has_pool().await? {
        engine.write_timestamp(Timestamp::now()).await?;
    }
    Ok(())
}

/// For a deleted replica whose controller has gone for good. Other finalizers stay.
pub async fn abandon(key: &Key, cluster: &ClusterFlags) -> anyhow::Result<()> {
    let cluster = cluster.connect(NAME).await?;
    for api in [&V1, &V1ALPHA1] {
        let Some(Managed { meta, .. }) = cluster.get(api.kind, key).await? else {
            continue;
        };
        ensure!(meta.is_deleting(), "{key} has not been deleted");
        cluster
            .set_finalizer(api.kind, &meta, FINALIZER, false)
            .await
            .context("try again")?;
        return quintet::app::print(&format!(
            "{key} is released; its volume, if it still exists, stays on the pool"
        ));
    }
    bail!("there is no CStorVolumeReplica {key}")
}
