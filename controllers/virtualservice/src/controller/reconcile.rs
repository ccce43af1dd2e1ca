//! The reconcile of one caller.

use quintet::{
    controller::Reconciler,
    meta::{Key, Owner},
    outcome::{Done, Next, Outcome},
};

use super::{apply, context::Context, finalize::finalize, prepare, read, status};
use crate::plan::{
    children::{self, PlanInput},
    index::{MeshIndex, caller::Caller},
    status::Observed,
};

impl Reconciler for Context {
    async fn reconcile(&self, key: &Key) -> Outcome {
        if !self.scope.contains(&key.namespace) {
            return Ok(Done::nothing());
        }
        let index = self.indexer.current().await?;
        let Some(caller) = index.callers.get(key) else {
            finalize(self, &index, key).await?;
            return Ok(Done::nothing());
        };
        let owner = caller.candidate.owner(key);
        reconcile(self, &index, key, &owner, caller)
            .await
            .inspect_err(|error| self.events.failure(&owner, error))
    }
}

async fn reconcile(
    context: &Context,
    index: &MeshIndex,
    key: &Key,
    owner: &Owner,
    caller: &Caller,
) -> Outcome {
    // Read, and prepare: the plan must start from the callees that are stored.
    let leftovers = read::leftovers(context, key)?;
    let own = prepare::record(context, index, key, caller, &leftovers).await?;
    let group = read::group_records(context, caller)?;

    // Plan.
    let input = PlanInput {
        index,
        key,
        caller,
        record: &own.record,
        group: &group,
        leftovers: &leftovers,

        seeding_error: own.seeding_error.as_deref(),
    };
    let plan = children::plan(&input);

    // Apply.
    let applied = apply::children(context, owner, &input, &plan).await;
    if let Err(error) = &applied
        && error.next == Next::Requeue
    {
        return Err(error.clone());
    }

    // Status, which also reports a write that failed.
    let observed = Observed {
        write_error: applied.as_ref().err(),
        has_sidecar: context.sidecars.exists(key, owner)?,
    };
    let reported = status::report(context, owner, &input, &plan, &observed).await;
    applied.and(reported)
}
