//! `check`: prints what the controller would do, and changes nothing.

use anyhow::ensure;
use quintet::{
    app::{ClusterFlags, ScopeFlags, once_synced, print},
    cache::Watch,
    client::Cluster,
    outcome::Result,
};

use super::pool_flags::PoolFlags;
use crate::{
    api::{
        PoolApi, Replica,
        names::{FINALIZER, NAME, POOL_FINALIZER},
    },
    controller::{read, read_disks},
    engine::Engine,
    model::{Inventory, PoolObject, volume},
    plan::{
        claims::{self, Claim},
        deletion,
        disks::{self, DiskChange, names},
        pool_lifecycle, status,
        step::{PlanInput, Step},
        upgrade,
    },
    watches::{Caches, ReplicaCaches},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pool: PoolFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    watched: ScopeFlags,
}

/// The cluster and the pool that are checked.
struct DryRun {
    cluster: Cluster,
    caches: Caches,
    inventory: Inventory,
}

pub async fn run(options: &Options) -> anyhow::Result<()> {
    let pool = options.pool.pool()?;
    let cluster = options.cluster.connect(NAME).await?;
    let inventory = Engine::new(pool.name.clone()).inventory().await?;
    let caches = Caches::start(pool, |kind| {
        Watch::new(&cluster, kind, options.watched.scope())
    });
    once_synced(|| {
        for api in &caches.apis {
            api.metas.list(None)?;
        }
        caches.pool_object()?;
        caches.replicas()
    })
    .await?;
    ensure!(
        caches.is_any_api_installed(),
        "no CStorVolumeReplica CRD is installed"
    );

    let lines = DryRun {
        cluster,
        caches,
        inventory,
    }
    .lines()
    .await?;
    print(&lines.join("\n"))
}

impl DryRun {
    async fn lines(&self) -> Result<Vec<String>> {
        let Self {
            caches, inventory, ..
        } = self;
        let pool = &caches.pool.name;
        let mut lines = Vec::new();
        if let Err(error) = caches.check_uncontested() {
            lines.push(format!("wait: {error}"));
        }
        if let Some(object) = caches.pool_object()? {
            let action = self
                .pool_action(&object)
                .await
                .unwrap_or_else(|error| format!("amiss: {error}"));
            lines.push(format!("{pool}: {action}"));
        }
        for api in &caches.apis {
            for replica in caches.replicas_in(api)? {
                let action = if replica.meta.is_deleting() {
                    self.deletion(api, &replica).await
                } else {
                    self.action(api, &replica).await
                };
                let action = action.unwrap_or_else(|error| format!("amiss: {error}"));
                lines.push(format!("{}: {action}", replica.meta.key()));
            }
        }
        for dataset in claims::unclaimed(inventory, &caches.replicas()?) {
            lines.push(format!("{pool}/{dataset}: unclaimed: it is left alone"));
        }
        Ok(lines)
    }

    /// What the controller would do to the pool and its disks.
    async fn pool_action(&self, object: &PoolObject) -> Result<String> {
        let Self {
            cluster,
            caches,
            inventory,
        } = self;
        read::check_pool(cluster, caches, &object.meta.namespace, inventory).await?;
        let topology = read_disks::topology(&Engine::new(caches.pool.name.clone())).await?;
        let layout = object.layout.clone()?;
        if caches.pool.api == PoolApi::Legacy {
            pool_lifecycle::check_legacy(object, Some(&topology))?;
        } else if object.is_paused() {
            return Ok("wait: it is paused, so the pool is not changed".into());
        } else if object.meta.is_deleting() && object.meta.has_finalizer(POOL_FINALIZER) {
            pool_lifecycle::check_empty(&caches.replicas()?, Some(inventory))?;
            return Ok("destroy: the pool is empty".into());
        } else if !layout.is_empty() {
            let (wanted, _) = read_disks::wanted(cluster, object, &layout).await?;
            match disks::review(&wanted, &topology).change? {
                Some(DiskChange::Add(group)) => {
                    return Ok(format!(
                        "add: {}, if blank",
                        names(&group.members).join(", ")
                    ));
                }
                Some(DiskChange::Replace { old, new }) => {
                    return Ok(format!("replace: {} with {}, if blank", old.path, new.name));
                }
                Some(DiskChange::EndReplacement(new)) => {
                    return Ok(format!("release: the disk that {} has replaced", new.name));
                }
                None => {}
            }
        }
        Ok("keep: its disks stay as they are".into())
    }

    /// What the controller would do for a deleted replica.
    async fn deletion(&self, api: &ReplicaCaches, replica: &Replica) -> Result<String> {
        let Self {
            cluster,
            caches,
            inventory,
        } = self;
        let meta = &replica.meta;
        read::check_pool(cluster, caches, &meta.namespace, inventory).await?;
        if !meta.has_finalizer(FINALIZER) {
            return Ok("keep: it is being deleted, and lacks the controller's finalizer".into());
        }
        if let Some(container) = read::deleted_container(cluster, api.api, meta).await? {
            return Ok(format!(
                "release: its volume is kept, as {container} is being deleted"
            ));
        }
        let claim = Claim {
            meta,
            id: claims::id_of(replica),
            inventory,
        };
        Ok(match deletion::plan(claim, &caches.replicas()?)? {
            Some(destruction) => format!("destroy: {}", destruction.volume),
            None => "release: it has no volume".into(),
        })
    }

    /// What the controller would do to the volume of any other replica. The steps that only write
    /// to the replica are played through in memory.
    async fn action(&self, api: &ReplicaCaches, replica: &Replica) -> Result<String> {
        let Self {
            cluster,
            caches,
            inventory,
        } = self;
        let meta = &replica.meta;
        let volume = volume::name_of(meta)?;
        read::check_claim(
            caches,
            Claim {
                meta,
                id: claims::id_of(replica),
                inventory,
            },
        )?;
        if let Some(cached) = api.metas.get(&meta.key())?
            && let Some(why) = upgrade::refusal(api.api, &cached.version)
        {
            return Ok(format!("amiss: {why}"));
        }
        read::check_pool(cluster, caches, &meta.namespace, inventory).await?;
        let dataset = inventory.get(volume.as_str());
        let peers = if dataset.is_none() {
            read::peers(cluster, api.api, meta).await?
        } else {
            Vec::new()
        };

        let mut spec = replica.spec.clone()?;
        let mut phase = replica.status.phase();
        loop {
            let input = PlanInput {
                api: api.api,
                meta,
                spec: &spec,
                phase,
                volume: volume.clone(),
            };
            let step = input.next_step(inventory, &peers)?;
            read::check_step(cluster, caches, &input, &step, inventory).await?;
            match step {
                Step::Enter(next) => phase = next,
                Step::StoreId(id) => spec.replicaid = id,
                Step::EndRestore | Step::Nothing => break,
                _ if meta.is_paused() => {
                    return Ok(
                        "wait: it is paused, so the volume is not created or changed".into(),
                    );
                }
                Step::Create(new) if new.has_quorum() => {
                    return Ok(format!("create: {volume}, with quorum=on"));
                }
                Step::Create(_) => {
                    return Ok(format!(
                        "create: {volume}, with quorum=off until it is rebuilt"
                    ));
                }
                Step::ClearTarget | Step::SetTarget(_) => {
                    let from = dataset.map_or("", |dataset| &dataset.target);
                    return Ok(format!(
                        "retarget: {volume}, from {from:?} to {}",
                        spec.target_ip
                    ));
                }
            }
        }

        let mut findings = Vec::new();
        if let Some(dataset) = dataset {
            findings.push(status::phase_of(meta, dataset).name().to_owned());
            findings.extend(status::remarks(meta, &spec, dataset));
        }
        Ok(format!("keep: {}", findings.join("; ")))
    }
}
