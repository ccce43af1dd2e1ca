//! A replica's status, with the Events and the metrics that go with it.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use quintet::{
    meta::Meta,
    outcome::{Done, Error, Next, Outcome, Result},
};

use super::{context::Context, read};
use crate::{
    api::{Reason, Spec, Status},
    metrics::METRICS,
    model::{Dataset, Inventory, volume},
    plan::{
        claims, status,
        step::{PlanInput, Step},
    },
};

/// How soon a replica asks again for a permit for a slow call.
const PERMIT_POLL: Duration = Duration::from_secs(1);

/// Sets the phase from the replica's own `dataset`, or else from the planned `step`. Returns the
/// remarks for `status.message`.
pub(super) async fn update(
    context: &Context,
    replica: &PlanInput<'_>,
    status: &mut Status,
    dataset: Option<&Dataset>,
    step: Option<&Step>,
) -> Result<Vec<String>> {
    match (dataset, step) {
        (Some(dataset), _) => {
            return describe(context, replica.meta, replica.spec, status, dataset).await;
        }
        (None, Some(Step::Enter(phase))) => status.enter(*phase, Timestamp::now()),
        (None, _) => set_not_serving(status),
    }
    Ok(Vec::new())
}

/// Fills `status` from `dataset`, and announces a new phase. Returns the remarks for
/// `status.message`.
pub(super) async fn describe(
    context: &Context,
    meta: &Meta,
    spec: &Spec,
    status: &mut Status,
    dataset: &Dataset,
) -> Result<Vec<String>> {
    let api = context.replicas.api;
    let peers = if status::is_rebuilding(dataset) {
        read::peers(&context.pool.cluster, api, meta).await?
    } else {
        Vec::new()
    };
    let old_phase = status.phase_name().to_owned();
    status::fill(status, api, meta, dataset, &peers, Timestamp::now());

    let remarks = status::remarks(meta, spec, dataset);
    if status.phase_name() != old_phase {
        let mut parts = vec![format!("the phase is now {}", status.phase_name())];
        parts.extend_from_slice(&remarks);
        context
            .pool
            .events
            .normal(&context.owner(meta), Reason::Synced, &parts.join("; "));
    }
    Ok(remarks)
}

/// Records that no volume of the replica is known to be serving.
pub(super) fn set_not_serving(status: &mut Status) {
    status.enter(status.phase().without_service(), Timestamp::now());
}

/// Takes the replica offline if the pool could not be listed. The replica then waits without a
/// retry, since the pool's monitor lists again for all replicas at once.
pub(super) fn require_inventory(
    status: &mut Status,
    listed: Result<Arc<Inventory>>,
) -> Result<Arc<Inventory>> {
    listed.map_err(|error| {
        set_not_serving(status);
        Error {
            next: Next::Wait,
            ..error
        }
    })
}

/// Ends a reconcile that has taken a step. The message stays, and the next reconcile follows at once.
pub(super) fn stepped(status: &Status) -> Done {
    Done::pending(Reason::Stepped, status.message.as_str().unwrap_or_default())
        .requeue_after(Duration::ZERO)
}

/// Ends a reconcile that has no permit for a slow call.
pub(super) fn queued(message: &str) -> Done {
    Done::pending(Reason::Queued, message).requeue_after(PERMIT_POLL)
}

/// Updates the replica's metrics. An error that only time or a user can mend gets one Event, and
/// then counts as no failure, since the resync comes anyway.
pub(super) async fn conclude(
    context: &Context,
    meta: &Meta,
    status: &Status,
    outcome: Outcome,
) -> Outcome {
    let inventory = context.pool.inventory.recent().await;
    let own_dataset = match (&inventory, volume::name_of(meta)) {
        _ if outcome.as_ref().is_err_and(claims::is_refused) => None,
        (Ok(inventory), Ok(volume)) => inventory.get(volume.as_str()),
        _ => None,
    };
    METRICS.report(&meta.key(), status.phase_name(), own_dataset);

    match outcome {
        Err(error) if matches!(error.next, Next::Wait | Next::Stall) => {
            if status.message != error.message {
                context.pool.events.failure(&context.owner(meta), &error);
            }
            Ok(Done::pending(error.reason, error.message))
        }
        outcome => outcome,
    }
}
