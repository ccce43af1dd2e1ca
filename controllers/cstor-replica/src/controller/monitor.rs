//! What is done for the pool as a whole: the resync, the import, and going offline at shutdown.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use quintet::{
    client::Subresource,
    meta::{Key, Kind},
    outcome::Result,
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::context::PoolContext;
use crate::{
    api::{Phase, PoolApi, Reason, Replica, names::POOL_FINALIZER},
    metrics::METRICS,
    model::{Inventory, Name, PoolObject},
    plan::{claims, pool_status},
    watches::Queues,
};

/// How often the pool is listed during an outage, and by a standby.
const OUTAGE_POLL: Duration = Duration::from_secs(3);
/// How many replicas are taken offline at once. Each takes a connection.
const CONCURRENT_LAST_WRITES: usize = 16;
/// How often a last write is tried. A reconcile that is still running can make it conflict.
const LAST_WRITE_ATTEMPTS: usize = 3;

/// Lists the pool periodically, on every replica of the controller.
pub struct PoolMonitor {
    context: Arc<PoolContext>,
    queues: Queues,
    resync: Duration,

    /// Whether this process led at the latest listing.
    leads: bool,
    /// What has been logged already.
    unclaimed: Vec<String>,
}

impl PoolMonitor {
    pub fn new(context: Arc<PoolContext>, queues: Queues, resync: Duration) -> Self {
        Self {
            context,
            queues,
            resync,
            leads: false,
            unclaimed: Vec::new(),
        }
    }

    /// Runs until `shutdown`. A leader then marks the pool and its replicas as offline, since no
    /// controller would say so if the engine stopped next.
    pub async fn run(mut self, shutdown: CancellationToken) -> anyhow::Result<()> {
        let monitor = async {
            loop {
                let pause = self.resync().await;
                sleep(pause).await;
            }
        };
        shutdown.run_until_cancelled(monitor).await;
        if self.leads && self.context.caches.check_uncontested().is_ok() {
            take_all_offline(&self.context).await;
        }
        Ok(())
    }

    /// Lists the pool and enqueues everything. Returns the time until the next resync.
    async fn resync(&mut self) -> Duration {
        self.leads = self.context.cluster.check_leadership().is_ok();
        let mut inventory = self.context.inventory.fresh().await;
        if inventory
            .as_ref()
            .is_err_and(|error| error.reason == Reason::PoolAbsent)
            && self.may_import()
        {
            self.import().await;
            inventory = self.context.inventory.recent().await;
        }

        METRICS.pool_available.set(inventory.is_ok().into());
        if let Ok(inventory) = &inventory {
            *self.context.import_failure.lock() = None;
            self.report_unclaimed(inventory);
        }
        self.queues.resync(&self.context.caches);

        if inventory.is_ok() && self.leads {
            self.resync
        } else {
            self.resync.min(OUTAGE_POLL)
        }
    }

    fn may_import(&self) -> bool {
        let object = self.context.caches.pool_object().ok().flatten();
        let is_released = object.is_some_and(|object| {
            self.context.caches.pool.api == PoolApi::Instance
                && object.meta.is_deleting()
                && !object.meta.has_finalizer(POOL_FINALIZER)
        });
        self.leads
            && !is_released
            && !self.context.devices.folders.is_empty()
            && self.context.caches.check_uncontested().is_ok()
    }

    async fn import(&self) {
        let PoolContext {
            caches,
            engine,
            devices,
            inventory,
            import_failure,
            ..
        } = &*self.context;
        // While a migration has the instance paused, another engine may still have the former pool.
        let object = caches
            .pool_object()
            .ok()
            .flatten()
            .filter(|object| !object.is_paused());
        let former_name = object.and_then(|object| Name::new(object.former_name()?).ok());
        let failure = inventory
            .refresh_after(engine.import(devices, former_name.as_ref()))
            .await
            .err();
        let previous = std::mem::replace(&mut *import_failure.lock(), failure.clone());
        match &failure {
            None => tracing::info!("imported the pool {}", caches.pool.name),
            Some(error) if failure != previous => tracing::warn!("{error}"),
            Some(_) => {}
        }
    }

    fn report_unclaimed(&mut self, inventory: &Inventory) {
        let caches = &self.context.caches;
        let Ok(replicas) = caches.replicas() else {
            return;
        };
        let unclaimed = claims::unclaimed(inventory, &replicas);
        for dataset in unclaimed
            .iter()
            .filter(|dataset| !self.unclaimed.contains(dataset))
        {
            tracing::warn!(
                "no replica claims {}/{dataset}; it is left alone",
                caches.pool.name
            );
        }
        METRICS.report_unclaimed(&unclaimed);
        self.unclaimed = unclaimed;
    }
}

/// These writes are unfenced, because the Lease is given up at the same time.
async fn take_all_offline(context: &PoolContext) {
    let mut replicas = Vec::new();
    for api in &context.caches.apis {
        let cached = context.caches.replicas_in(api).unwrap_or_default();
        replicas.extend(
            cached
                .iter()
                .map(|replica| (api.api.kind, replica.meta.key())),
        );
    }
    let writes: Vec<_> = replicas
        .iter()
        .map(|(kind, key)| with_retries(|| take_replica_offline(context, *kind, key)))
        .collect();
    tokio::join!(
        stream::iter(writes)
            .buffer_unordered(CONCURRENT_LAST_WRITES)
            .collect::<()>(),
        with_retries(|| take_pool_offline(context)),
    );
}

async fn take_replica_offline(context: &PoolContext, kind: Kind, key: &Key) -> Result<()> {
    let cluster = context.cluster.unfenced();
    if let Some(replica) = cluster.get::<Replica>(kind, key).await?
        && !replica.status.phase().awaits_volume()
    {
        let mut status = replica.status.clone();
        status.enter(Phase::Offline, Timestamp::now());
        status.message = "the replica controller has stopped".into();
        cluster
            .write_status(
                kind,
                &replica.meta.version(),
                Subresource::None,
                &replica.status,
                &status,
            )
            .await?;
    }
    Ok(())
}

async fn take_pool_offline(context: &PoolContext) -> Result<()> {
    let cluster = context.cluster.unfenced();
    let api = context.caches.pool.api;
    if let Some(cached) = context.caches.pool_object()?
        && let Some(live) = cluster
            .get::<PoolObject>(api.kind(), &cached.meta.key())
            .await?
        && live.meta.uid == cached.meta.uid
    {
        let status = pool_status::offline(api, &live, Timestamp::now());
        cluster
            .write_status(
                api.kind(),
                &live.meta.version(),
                Subresource::None,
                &live.status,
                &status,
            )
            .await?;
    }
    Ok(())
}

async fn with_retries<F: Future<Output = Result<()>>>(write: impl Fn() -> F) {
    for _ in 0..LAST_WRITE_ATTEMPTS {
        match write().await {
            Ok(()) => return,
            Err(error) => tracing::warn!("{error}"),
        }
    }
}
