//! What the reconciles work with.

use std::{sync::Arc, time::Duration};

use quintet::{
    app::App,
    client::Cluster,
    controller::Events,
    meta::{Meta, Owner},
};
use tokio::sync::Semaphore;

use crate::{
    engine::{Engine, InventoryCache},
    watches::{Caches, ReplicaCaches},
};

/// How many resyncs the pool must have been away for before a replica can be abandoned.
const RESYNCS_UNTIL_LOST: u32 = 4;

/// What all reconciles of the process share.
pub struct PoolContext {
    pub cluster: Cluster,
    pub events: Events,
    pub caches: Caches,
    pub engine: Engine,
    pub inventory: InventoryCache,
}

/// What the reconciles of the replicas in one API work with.
pub struct Context {
    pub pool: Arc<PoolContext>,
    pub replicas: ReplicaCaches,
    /// Permits for the calls that wait for a target to disconnect. There are fewer permits than
    /// workers, so that other replicas are still served.
    pub slow_calls: Semaphore,
    /// How long the pool must have been away to count as lost.
    pub lost_after: Duration,
}

impl PoolContext {
    pub fn new(app: &App, caches: Caches) -> Self {
        let engine = Engine::new(caches.pool.name.clone());
        let listed = engine.clone();
        let inventory = InventoryCache::new(move || {
            let engine = listed.clone();
            async move { engine.inventory().await }
        });
        Self {
            cluster: app.cluster.clone(),
            events: app.events.clone(),
            caches,
            engine,
            inventory,
        }
    }
}

impl Context {
    pub fn new(
        app: &App,
        pool: Arc<PoolContext>,
        replicas: ReplicaCaches,
        resync: Duration,
    ) -> Self {
        let permits = (app.workers_per_queue() / 2).max(1);
        Self {
            pool,
            replicas,
            slow_calls: Semaphore::new(permits.into()),
            lost_after: resync * RESYNCS_UNTIL_LOST,
        }
    }

    /// A replica as the subject of Events.
    pub fn owner(&self, replica: &Meta) -> Owner {
        replica.owner(self.replicas.api.kind)
    }
}
