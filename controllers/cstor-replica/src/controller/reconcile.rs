//! The reconcile of one CStorVolumeReplica. It takes at most one step, and then runs again.

use std::sync::Arc;

use quintet::{
    controller::{Controller, Report},
    meta::{Key, Meta},
    outcome::{Done, Error, Outcome, Result},
};

use super::{apply, context::Context, finalize::finalize, migrate, read, status};
use crate::{
    api::{Reason, Spec, Status, names::FINALIZER},
    metrics::METRICS,
    model::{Dataset, Inventory, volume},
    plan::{
        claims,
        step::{PlanInput, Step},
    },
};

impl Controller for Context {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    fn manages(&self, meta: &Meta) -> bool {
        self.pool.caches.pool.has(self.replicas.api, meta)
    }

    async fn reconcile(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Result<Report> {
        let outcome = reconcile(self, meta, spec, status).await;
        Ok(status::conclude(self, meta, status, outcome).await?.into())
    }

    async fn finalize(
        &self,
        meta: &Meta,
        spec: Option<&Spec>,
        status: &mut Status,
    ) -> Result<Report> {
        let outcome = finalize(self, meta, spec.unwrap_or(&Spec::default()), status).await;
        Ok(status::conclude(self, meta, status, outcome).await?.into())
    }

    fn forget(&self, key: &Key) {
        METRICS.forget(key);
    }
}

async fn reconcile(context: &Context, meta: &Meta, spec: &Spec, status: &mut Status) -> Outcome {
    if let Some(done) = migrate::take_over(context, meta).await? {
        return Ok(done);
    }

    // Read.
    let volume = volume::name_of(meta).inspect_err(|_| status::set_not_serving(status))?;
    let replica = PlanInput {
        api: context.replicas.api,
        meta,
        spec,
        phase: status.phase(),
        volume,
    };
    let inventory = status::require_inventory(status, context.pool.inventory.recent().await)?;

    // Plan.
    let mut plan = Plan::new(context, &replica, inventory, &[]);
    let _permit = match plan.step {
        Ok(Step::ClearTarget) => match context.slow_calls.try_acquire() {
            Ok(permit) => Some(permit),
            Err(_) => return Ok(status::queued("waiting to change the target")),
        },
        _ => None,
    };
    if plan.is_change() {
        plan = plan.confirm(context, &replica, status).await?;
    }
    let dataset = plan.own_dataset(&replica);

    // Apply and status. An upgrade comes before any other step.
    let step = match apply::upgrade(context, &replica, dataset, status).await {
        Ok(Some(done)) => return Ok(done),
        Ok(None) => plan.step.as_ref().map_err(Error::clone),
        Err(error) => Err(error),
    };

    // The status shows what was found, and is written even if the step then fails.
    let remarks = status::update(context, &replica, status, dataset, step.clone().ok()).await?;
    let applied = apply::step(context, &replica, step?, status).await?;
    Ok(applied.unwrap_or_else(|| Done::ready(Reason::Synced, remarks.join("; "))))
}

/// A step, with the inventory that it was planned from.
struct Plan {
    inventory: Arc<Inventory>,
    step: Result<Step>,
}

impl Plan {
    fn new(
        context: &Context,
        replica: &PlanInput,
        inventory: Arc<Inventory>,
        peers: &[Status],
    ) -> Self {
        let step = read::check_claim(&context.pool.caches, replica.claim(&inventory))
            .and_then(|()| replica.next_step(&inventory, peers));
        Self { inventory, step }
    }

    fn is_change(&self) -> bool {
        self.step.as_ref().is_ok_and(|step| *step != Step::Nothing)
    }

    /// Plans again from a fresh inventory, and checks the step against live reads. A recent
    /// inventory and the caches are enough only to find that there is nothing to do.
    async fn confirm(
        mut self,
        context: &Context,
        replica: &PlanInput<'_>,
        status: &mut Status,
    ) -> Result<Self> {
        let pool = &context.pool;
        if !replica.meta.is_paused() {
            let inventory = status::require_inventory(status, pool.inventory.fresh().await)?;
            let peers = if replica.may_have_missed_writes() {
                read::peers(&pool.cluster, replica.api, replica.meta).await?
            } else {
                Vec::new()
            };
            self = Self::new(context, replica, inventory, &peers);
        }
        if let Ok(step) = &self.step
            && let Err(error) =
                read::check_step(&pool.cluster, &pool.caches, replica, step, &self.inventory).await
        {
            self.step = Err(error);
        }
        Ok(self)
    }

    /// The dataset that the replica names, unless the plan found that it is not the replica's.
    fn own_dataset(&self, replica: &PlanInput) -> Option<&Dataset> {
        if self.step.as_ref().is_err_and(claims::is_refused) {
            return None;
        }
        self.inventory.get(replica.volume.as_str())
    }
}
