//! The commands that an administrator runs.

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use quintet::{ClusterFlags, Fill, Key, Result, Scope, Watch};
use serde_json::json;

use crate::{
    NAME,
    api::{FINALIZER, Managed, Status, V1, V1ALPHA1},
    engine::{Engine, Inventory, Programs},
    plan::{Replica, Step, check_destroy},
    pool::PoolOptions,
    report,
    roll::{Part, Roll, volume_of},
};

/// Prints what the controller would do, and changes nothing.
pub async fn check(pool: &PoolOptions, cluster: &ClusterFlags) -> anyhow::Result<()> {
    let (pool, cluster) = (pool.identify()?, cluster.connect(NAME).await?);
    let disk = Programs { pool: pool.name.clone() }.inventory().await?;
    let roll = Roll::start(pool, |api| Watch::new(&cluster, api.kind, Scope::All));
    let all = quintet::once_listed(|| {
        roll.parts.iter().try_for_each(|part| part.margins.list(None).map(drop))?;
        roll.all()
    });
    let all = all.await?;
    ensure!(
        roll.parts.iter().any(|part| part.replicas.fill() != Fill::Absent),
        "no CStorVolumeReplica CRD is installed"
    );
    let mut lines =
        Vec::from_iter(roll.check_uncontested(Timestamp::now()).err().map(|error| format!("wait: {error}")));
    for (part, replica) in all {
        let verdict = foresee(&roll, part, &replica, &disk).unwrap_or_else(|error| format!("amiss: {error}"));
        lines.push(format!("{}: {verdict}", replica.meta.key()));
    }
    lines.extend(
        roll.unclaimed(&disk)?.iter().map(|name| format!("{}/{name}: unclaimed: it is left alone", roll.pool.name)),
    );
    quintet::print(&lines.join("\n"))
}

fn foresee(roll: &Roll, part: &Part, replica: &Managed, disk: &Inventory) -> Result<String> {
    let (meta, volume) = (&replica.meta, &volume_of(&replica.meta)?);
    let on_disk = disk.get(volume.as_str());
    if let Some(holder) = roll.other_holder(meta, disk)? {
        return Ok(format!("amiss: the volume belongs to replica {holder}"));
    }
    if meta.is_deleting() {
        let id = replica.spec.as_ref().map_or("", |spec| &spec.replicaid);
        let Some(on_disk) = on_disk else { return Ok("release: its volume has gone".into()) };
        return check_destroy(meta, id, on_disk).map(|()| format!("destroy: {volume}"));
    }
    let (mut spec, mut status): (_, Status) = (replica.spec.clone()?, replica.status.clone());
    loop {
        match (Replica { api: part.api, meta, spec: &spec, status: &status, volume }).plan(disk, &[])? {
            Step::Await(phase) => status.enter(phase, Timestamp::now()),
            Step::StoreId(id) => spec.replicaid = id,
            Step::Create(new) if new.has_vote() => return Ok(format!("create: {volume}, with a vote")),
            Step::Create(_) => return Ok(format!("create: {volume}, with no vote until it is rebuilt")),
            Step::ClearTarget | Step::SetTarget(_) => {
                let from = on_disk.map_or("", |it| &it.target);
                return Ok(format!("retarget: {volume}, from {from:?} to {}", spec.target_ip));
            }
            Step::EndRestore | Step::Nothing => break,
        }
    }
    let findings = on_disk
        .into_iter()
        .flat_map(|it| [report::phase_of(it).into()].into_iter().chain(report::remarks(meta, &spec, it)));
    Ok(format!("keep: {}", findings.collect::<Vec<String>>().join("; ")))
}

/// For a deleted replica whose controller has gone for good. Other finalizers stay.
pub async fn abandon(key: &Key, cluster: &ClusterFlags) -> anyhow::Result<()> {
    let cluster = cluster.connect(NAME).await?;
    for api in [&V1, &V1ALPHA1] {
        let Some(Managed { meta, .. }) = cluster.get(api.kind, key).await? else { continue };
        ensure!(meta.is_deleting(), "{key} has not been deleted");
        let others: Vec<&String> = meta.finalizers.iter().filter(|name| *name != FINALIZER).collect();
        let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": others}});
        cluster.merge(api.kind, key, &patch).await.context("try again")?;
        return quintet::print(&format!("{key} is released; its volume, if it still exists, stays on the pool"));
    }
    bail!("there is no CStorVolumeReplica {key}")
}
