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
        Replica,
        names::{FINALIZER, NAME},
    },
    controller::read,
    engine::Engine,
    model::{Inventory, volume},
    plan::{
        claims::{self, Claim},
        deletion, status,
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
            cluster,
            caches,
            inventory,
        } = self;
        let pool = &caches.pool.name;
        let mut lines = Vec::new();
        if let Err(error) = caches.check_uncontested() {
            lines.push(format!("wait: {error}"));
        }
        if let Some(object) = caches.pool_object()?
            && let Err(error) =
                read::check_pool(cluster, caches, &object.meta.namespace, inventory).await
        {
            lines.push(format!("{pool}: amiss: {error}"));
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
            findings.push(status::phase_of(dataset).name().to_owned());
            findings.extend(status::remarks(meta, &spec, dataset));
        }
        Ok(format!("keep: {}", findings.join("; ")))
    }
}
