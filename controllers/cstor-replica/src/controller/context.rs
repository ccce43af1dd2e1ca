//! What the reconciles work with.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use quintet::{
    app::App,
    client::Cluster,
    controller::Events,
    meta::{Kind, Meta, Owner},
    outcome::{CommonReason, Error, Result},
};
use tokio::sync::Semaphore;

use crate::{
    api::Reason,
    engine::{DeviceAccess, Engine, InventoryCache},
    model::PoolObject,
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
    pub devices: DeviceAccess,
    /// Why the pool could not be imported, while it is not.
    pub import_failure: Mutex<Option<Error>>,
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
    pub fn new(app: &App, caches: Caches, devices: DeviceAccess) -> Self {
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
            devices,
            import_failure: Mutex::default(),
        }
    }

    /// The pool's object as the subject of Events.
    pub fn owner(&self, object: &PoolObject) -> Owner {
        object.meta.owner(self.caches.pool.api.kind())
    }

    /// Tells of a change to the data, in an Event and in the log, which outlasts the Event.
    pub fn announce(&self, object: &Owner, reason: Reason, message: &str) {
        tracing::info!("{message}");
        self.events.normal(object, reason, message);
    }

    /// Why the pool does not serve, if it does not and should.
    pub fn outage(&self) -> Option<String> {
        let object = self.caches.pool_object().ok().flatten();
        if object.is_some_and(|object| object.was_never_created() || object.meta.is_deleting()) {
            return None;
        }
        self.inventory.problem()
    }

    /// Makes a `call` to the engine for the pool's `object`. See [`Self::call_for`].
    pub async fn change_pool(
        &self,
        object: &PoolObject,
        on_failure: Reason,
        call: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.call_for(self.caches.pool.api.kind(), &object.meta, on_failure, call)
            .await
    }

    /// Fails unless a `cached` object is still as it was read.
    pub async fn check_current(&self, kind: Kind, cached: &Meta) -> Result<()> {
        let live = self.cluster.get_meta(kind, &cached.key()).await?;
        if live.is_none_or(|live| live.resource_version != cached.resource_version) {
            return Err(Error::requeue(
                CommonReason::Conflict,
                format!("the {} has changed", kind.name),
            ));
        }
        Ok(())
    }

    /// Makes a `call` to the engine that a `cached` object asks for, and gives its failure the reason
    /// `on_failure`.
    ///
    /// The engine's calls have no preconditions. So this first checks that the object is current, and
    /// that this process still leads.
    async fn call_for(
        &self,
        kind: Kind,
        cached: &Meta,
        on_failure: Reason,
        call: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.check_current(kind, cached).await?;
        self.cluster.check_leadership()?;
        let result = self.inventory.refresh_after(call).await;
        result.map_err(|error| error.with_reason(on_failure))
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

    /// Makes a `call` to the engine for a `replica`. See [`PoolContext::call_for`].
    pub async fn change_pool(
        &self,
        replica: &Meta,
        on_failure: Reason,
        call: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.pool
            .call_for(self.replicas.api.kind, replica, on_failure, call)
            .await
    }

    /// A replica as the subject of Events.
    pub fn owner(&self, replica: &Meta) -> Owner {
        replica.owner(self.replicas.api.kind)
    }
}
