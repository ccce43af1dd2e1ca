//! The reconcile of the pool's own object.
//!
//! | File | Holds |
//! |---|---|
//! | `observe` | What the engine says about the pool |
//! | `settings` | The switch to and from read-only, the compression, and the patches of the instance |
//! | `disks` | The creation of the pool, and the disks that are added or replaced |
//! | `finalize` | The reconcile of a deleted instance |

mod disks;
mod finalize;
mod observe;
mod settings;
mod work;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use quintet::{
    client::Subresource,
    controller::Reconciler,
    meta::Key,
    outcome::{Done, Next, Outcome, Result},
    queue::{PerKey, Queue},
};
use serde_json::Value;

use self::{
    disks::Settled,
    observe::{Observed, observe},
    work::Work,
};
use super::context::PoolContext;
use crate::{
    api::{PoolApi, Reason},
    model::PoolObject,
    plan::{pool_conditions::Conditions, pool_lifecycle, pool_status},
};

/// Reconciles the CStorPoolInstance or the CStorPool.
pub struct PoolReconciler {
    context: Arc<PoolContext>,
    settled: PerKey<Settled>,
}

impl Reconciler for PoolReconciler {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let context = &self.context;
        let object = match context.caches.pool_object()? {
            Some(object) if object.meta.key() == *key => object,
            _ => return Ok(Done::gone()),
        };
        context.caches.check_uncontested()?;
        self.reconcile_object(&object)
            .await
            .inspect_err(|error| context.events.failure(&context.owner(&object), error))
    }
}

impl PoolReconciler {
    pub fn new(context: Arc<PoolContext>, queue: &Queue) -> Self {
        Self {
            context,
            settled: queue.per_key(),
        }
    }

    async fn reconcile_object(&self, object: &PoolObject) -> Outcome {
        let context = &self.context;
        let api = context.caches.pool.api;

        // Read.
        let mut observed = observe(context, object).await?;
        if api == PoolApi::Instance
            && settings::patch_instance(context, object, &observed).await? == Work::Stepped
        {
            return Ok(Done::requeue());
        }

        // Plan and apply. A full pool turns read-only whatever else fails.
        let switched = match &mut observed {
            Observed::Serving(_, state) => settings::follow_threshold(context, object, state).await,
            Observed::Offline(_) => Ok(()),
        };
        let mut conditions = Conditions::of(&object.status, Timestamp::now());
        let work = match api {
            PoolApi::Legacy => check_legacy(context, object, &observed).await,
            PoolApi::Instance if object.meta.is_deleting() => {
                match finalize::finalize(context, object).await {
                    Ok(Work::Stepped) => return Ok(Done::requeue()),
                    unchanged => unchanged,
                }
            }
            PoolApi::Instance => {
                self.change_instance(object, &observed, &mut conditions)
                    .await
            }
        };
        let work = switched.and(work);

        // Status.
        let mut status = match &observed {
            Observed::Serving(inventory, state) => {
                pool_status::serving(api, object, state, inventory, Timestamp::now())
            }
            Observed::Offline(_) => pool_status::offline(api, object, Timestamp::now()),
        };
        if api == PoolApi::Instance {
            match &work {
                Err(error) if error.next == Next::Requeue => {}
                work => conditions.report_obstacle(work.as_ref().err()),
            }
            conditions.store_in(&mut status);
        }
        if let Err(error) = write_status(context, object, &status).await {
            self.settled.remove(&object.meta.key());
            return Err(error);
        }
        Ok(match work? {
            Work::Stepped => Done::nothing().requeue_after(Duration::ZERO),
            Work::Idle => Done::nothing(),
        })
    }

    /// Takes one step towards an instance's spec.
    async fn change_instance(
        &self,
        instance: &PoolObject,
        observed: &Observed,
        conditions: &mut Conditions,
    ) -> Result<Work> {
        let context = &self.context;
        match observed {
            Observed::Serving(_, state) => {
                conditions.report_import(None);
                let work =
                    disks::follow_layout(context, instance, &self.settled, conditions).await?;
                settings::follow_compression(context, instance, state).await?;
                settings::check_version(instance)?;
                Ok(work)
            }
            Observed::Offline(cause) if cause.reason != Reason::PoolAbsent => Err(cause.clone()),
            Observed::Offline(_) if pool_lifecycle::is_to_be_created(instance) => {
                disks::create_pool(context, instance).await
            }
            Observed::Offline(cause) => {
                if let Some(failure) = &*context.import_failure.lock() {
                    conditions.report_import(Some(failure));
                }
                Err(cause.clone())
            }
        }
    }
}

async fn check_legacy(
    context: &PoolContext,
    object: &PoolObject,
    observed: &Observed,
) -> Result<Work> {
    match observed {
        Observed::Serving(..) => {
            pool_lifecycle::check_legacy(object, Some(&context.engine.topology().await?))?;
            Ok(Work::Idle)
        }
        Observed::Offline(cause) => {
            if cause.reason == Reason::PoolAbsent {
                pool_lifecycle::check_legacy(object, None)?;
            }
            Err(cause.clone())
        }
    }
}

/// Neither kind of pool has a status subresource.
async fn write_status(context: &PoolContext, object: &PoolObject, status: &Value) -> Result<()> {
    let objects = &context.caches.pool_objects;
    objects
        .write_status(
            &object.meta.version(),
            Subresource::None,
            &object.status,
            status,
        )
        .await?;
    Ok(())
}
