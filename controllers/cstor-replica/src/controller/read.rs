//! Reads for the plans, most of them live. The `check` command makes the same reads.

use std::sync::Arc;

use quintet::{
    client::Cluster,
    meta::{Key, Kind, Meta, kinds},
    outcome::{CommonReason, Error, Result},
};
use serde::de::DeserializeOwned;

use crate::{
    api::{
        PoolApi, Replica, ReplicaApi, Status,
        names::{PEER_LABEL, VOLUME_LABEL},
    },
    model::{Inventory, volume},
    plan::{
        claims::{self, Claim},
        pool_check,
        step::{PlanInput, Step},
        transfer,
    },
    watches::Caches,
};

/// Fails unless a replica may have the dataset that it names.
pub fn check_claim(caches: &Caches, claim: Claim) -> Result<()> {
    claim.check(&caches.related_to(claim)?)
}

/// The statuses of the same volume's replicas on other pools.
pub async fn peers(cluster: &Cluster, api: &ReplicaApi, replica: &Meta) -> Result<Vec<Status>> {
    let Some(volume) = replica.label(PEER_LABEL) else {
        return Ok(Vec::new());
    };
    let all: Vec<Replica> = cluster
        .list(
            api.kind,
            &replica.namespace,
            &format!("{PEER_LABEL}={volume}"),
        )
        .await?;
    Ok(all
        .into_iter()
        .filter(|peer| peer.meta.uid != replica.uid)
        .map(|peer| peer.status)
        .collect())
}

/// Fails if `step` changes something, and live reads show that it must not.
pub async fn check_step(
    cluster: &Cluster,
    caches: &Caches,
    replica: &PlanInput<'_>,
    step: &Step,
    inventory: &Inventory,
) -> Result<()> {
    if *step == Step::Nothing {
        return Ok(());
    }
    let namespace = &replica.meta.namespace;
    check_pool(cluster, caches, namespace, inventory).await?;
    if matches!(step, Step::SetTarget(_)) && volume::is_restore(replica.meta) {
        let mut restores = Vec::new();
        for api in &caches.apis {
            restores.extend(
                list_optional(
                    cluster,
                    api.api.restore.kind,
                    namespace,
                    &caches.pool.selector(),
                )
                .await?,
            );
        }
        transfer::check_restored(replica.meta, &replica.volume, &restores)?;
    }
    if let Step::StoreId(id) = step
        && inventory.contains_key(replica.volume.as_str())
    {
        let mut others = caches.replicas()?;
        others.extend(
            list(
                cluster,
                caches,
                namespace,
                &format!("{VOLUME_LABEL}={}", replica.volume),
            )
            .await?,
        );
        claims::check_id_is_free(replica.meta, id, &others)?;
    }
    Ok(())
}

/// Fails if the engine's pool is a sibling's. See [`pool_check`].
pub async fn check_pool(
    cluster: &Cluster,
    caches: &Caches,
    namespace: &str,
    inventory: &Inventory,
) -> Result<()> {
    let pool = &caches.pool;
    // A legacy pool is named after its own object, and so has no siblings.
    if pool.api == PoolApi::Legacy {
        return Ok(());
    }
    // A known id on disk does not make these checks needless, since a replica that moves to another
    // pool leaves its dataset behind.
    if let Some(instance) = caches.pool_object()? {
        pool_check::check_cluster(&pool.name, &instance)?;
        if let Some(name) = &pool.node {
            let node = cluster.get_meta(kinds::NODE, &Key::global(name)).await?;
            pool_check::check_node(&instance, name, node.map(|node| node.labels.to_map()))?;
        }
    }
    if pool_check::has_only_unknown_ids(inventory, &caches.replicas()?) {
        let replicas_of_siblings =
            list(cluster, caches, namespace, &pool.selector_of_others()).await?;
        pool_check::check_siblings(inventory, &replicas_of_siblings)?;
    }
    Ok(())
}

/// Fails unless the caches show every replica of the pool that names the same volume as `replica`.
/// The cache of an API that has just been installed may not.
pub async fn check_claimants_are_cached(
    cluster: &Cluster,
    caches: &Caches,
    replica: &Meta,
) -> Result<()> {
    let selector = format!(
        "{VOLUME_LABEL}={},{}",
        volume::name_of(replica)?,
        caches.pool.selector()
    );
    for api in &caches.apis {
        for live in
            list_optional::<Replica>(cluster, api.api.kind, &replica.namespace, &selector).await?
        {
            let key = live.meta.key();
            if !api
                .replicas
                .get(&key)?
                .is_some_and(|cached| cached.differs_only_in_status(&live))
            {
                return Err(Error::requeue(
                    CommonReason::CacheBehind,
                    format!("{key} has not been seen yet"),
                ));
            }
        }
    }
    Ok(())
}

/// The CRD or the namespace whose deletion has deleted `replica`, if there is one. Nobody has then
/// asked for the replica's data to go.
pub async fn deleted_container(
    cluster: &Cluster,
    api: &ReplicaApi,
    replica: &Meta,
) -> Result<Option<String>> {
    for (kind, name) in [
        (kinds::CRD, api.kind.resource()),
        (kinds::NAMESPACE, replica.namespace.clone()),
    ] {
        let container = cluster.get_meta(kind, &Key::global(&name)).await?;
        if container.is_some_and(|container| container.is_deleting()) {
            return Ok(Some(format!("the {} {name}", kind.name)));
        }
    }
    Ok(None)
}

/// Lists replicas in all APIs.
pub async fn list(
    cluster: &Cluster,
    caches: &Caches,
    namespace: &str,
    selector: &str,
) -> Result<Vec<Arc<Replica>>> {
    let mut all = Vec::new();
    for api in &caches.apis {
        all.extend(
            list_optional(cluster, api.api.kind, namespace, selector)
                .await?
                .into_iter()
                .map(Arc::new),
        );
    }
    Ok(all)
}

/// Lists a kind that need not be installed.
pub async fn list_optional<T: DeserializeOwned>(
    cluster: &Cluster,
    kind: Kind,
    namespace: &str,
    selector: &str,
) -> Result<Vec<T>> {
    match cluster.list(kind, namespace, selector).await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        listed => listed,
    }
}
