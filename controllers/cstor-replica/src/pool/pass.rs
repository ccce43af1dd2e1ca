//! One pass over the pool's object: look at the pool, switch it to or from read-only, and report.

use std::sync::Arc;

use jiff::Timestamp;
use quintet::{
    app::App,
    client::Cluster,
    controller::{Events, Reconciler},
    meta::{Key, json},
    outcome::{Done, Error, Next, Outcome, Result},
    queue::Queue,
};
use serde_json::{Value, json};

use super::{object::PoolObject, plan};
use crate::{
    claims::WRONG_POOL,
    disk::Disk,
    engine::{Engine, Inventory, PoolState},
    roll::Roll,
};

/// Sets the leader to work on the pool's object, and returns the queue for its resyncs.
pub fn manage<E: Engine>(app: &mut App, roll: &Roll, disk: &Arc<Disk<E>>) -> Queue {
    let queue = Queue::new("cstor-pool");
    let watch = roll.pool.watch_objects(|kind| app.watch(kind));
    app.check_rbac(&watch, &["get", "patch"]);
    app.add_optional(&roll.pool_objects);
    // A new status waits for the resync, so that a sidecar that still runs is not answered write for write.
    roll.pool_objects
        .enqueue(&queue, |change| match change.old.zip(change.new) {
            Some((old, new))
                if old.threshold == new.threshold && old.is_paused() == new.is_paused() =>
            {
                Vec::new()
            }
            _ => vec![change.key.clone()],
        });
    let pass = PoolPass {
        roll: roll.clone(),
        disk: disk.clone(),
        cluster: app.cluster.clone(),
        events: app.events.clone(),
    };
    app.add_reconciler(&queue, &roll.pool_objects, pass);
    queue
}

/// Says that the pool is offline, for a controller that is stopping.
pub async fn take_offline(roll: &Roll, cluster: &Cluster) -> Result<()> {
    let Some(cached) = roll.pool_object()? else {
        return Ok(());
    };
    let live = cluster
        .get::<PoolObject>(roll.pool.api.kind(), &cached.meta.key())
        .await?;
    let Some(object) = live.filter(|live| live.meta.uid == cached.meta.uid) else {
        return Ok(());
    };
    write_status(
        roll,
        cluster,
        &object,
        &plan::offline(roll.pool.api, &object, Timestamp::now()),
    )
    .await
}

/// Neither API has a status subresource.
async fn write_status(
    roll: &Roll,
    cluster: &Cluster,
    object: &PoolObject,
    status: &Value,
) -> Result<()> {
    let Some(change) = json::merge_patch(&object.status, status) else {
        return Ok(());
    };
    let patch = json::on_version(&object.meta.resource_version, json!({"status": change}));
    let written = cluster
        .merge(roll.pool.api.kind(), &object.meta.key(), &patch)
        .await?;
    roll.pool_objects.catch_up(&written).await;
    Ok(())
}

struct PoolPass<E> {
    roll: Roll,
    disk: Arc<Disk<E>>,
    cluster: Cluster,
    events: Events,
}

impl<E: Engine> Reconciler for PoolPass<E> {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let Some(object) = self
            .roll
            .pool_object()?
            .filter(|object| object.meta.key() == *key)
        else {
            return Ok(Done::nothing());
        };
        self.roll.check_uncontested(Timestamp::now())?;
        let outcome = self.keep(&object).await;
        if let Err(error) = &outcome {
            self.events
                .failure(&object.meta.owner(self.roll.pool.api.kind()), error);
        }
        outcome
    }
}

impl<E: Engine> PoolPass<E> {
    async fn keep(&self, object: &PoolObject) -> Outcome {
        let api = self.roll.pool.api;
        let (volumes, mut pool) = match self.look(object).await? {
            Ok(seen) => seen,
            Err(outage) => {
                write_status(
                    &self.roll,
                    &self.cluster,
                    object,
                    &plan::offline(api, object, Timestamp::now()),
                )
                .await?;
                // The rounds try again.
                return Err(Error {
                    next: Next::Wait,
                    ..outage
                });
            }
        };
        let threshold = plan::threshold(api, &object.threshold);
        let is_too_full = plan::is_too_full(
            api,
            threshold.clone().unwrap_or(plan::DEFAULT_THRESHOLD),
            &pool,
        );
        let switched = self.switch(object, &mut pool, is_too_full).await;
        let status = plan::serving(api, object, &pool, &volumes, Timestamp::now());
        write_status(&self.roll, &self.cluster, object, &status).await?;
        switched.and(threshold).map(|_| Done::nothing())
    }

    /// The inner error says why the pool is of no use. The outer one is the API server's, and says nothing about it.
    async fn look(&self, object: &PoolObject) -> Result<Result<(Arc<Inventory>, PoolState)>> {
        let volumes = match self.disk.recent().await {
            Ok(volumes) => volumes,
            Err(outage) => return Ok(Err(outage)),
        };
        match self
            .roll
            .check_pool(&self.cluster, &object.meta.namespace, &volumes)
            .await
        {
            Ok(()) => Ok(self.disk.pool_state().await.map(|pool| (volumes, pool))),
            Err(error) if error.reason == WRONG_POOL => Ok(Err(error)),
            Err(error) => Err(error),
        }
    }

    async fn switch(
        &self,
        object: &PoolObject,
        pool: &mut PoolState,
        is_read_only: bool,
    ) -> Result<()> {
        const REASON: &str = "PoolReadOnlyThreshold";
        if pool.is_read_only == is_read_only || object.is_paused() {
            return Ok(());
        }
        self.cluster.check_leadership()?;
        self.disk
            .change(|engine| engine.set_read_only(is_read_only))
            .await?;
        pool.is_read_only = is_read_only;
        let owner = object.meta.owner(self.roll.pool.api.kind());
        if is_read_only {
            self.events.warning(
                &owner,
                REASON,
                "the pool is read-only until it has more room, or a higher roThresholdLimit",
            );
        } else {
            self.events
                .normal(&owner, REASON, "the pool takes writes again");
        }
        Ok(())
    }
}
