//! A CallRecord's status, and the Events on the caller.

use jiff::Timestamp;
use quintet::{
    meta::Owner,
    outcome::{Done, Outcome},
};

use super::context::Context;
use crate::{
    api::{Reason, State},
    learning::seed,
    plan::{
        children::{Plan, PlanInput},
        status::{self, Observed, StatusPlan},
    },
};

/// Stores the status, announces what is new in it, and says when to reconcile again.
pub async fn report(
    context: &Context,
    owner: &Owner,
    input: &PlanInput<'_>,
    plan: &Plan,
    observed: &Observed<'_>,
) -> Outcome {
    let timing = context.options.timing;
    let StatusPlan {
        status,
        new_warnings,
        silent_in,
    } = status::plan(
        input,
        plan,
        observed,
        timing,
        context.started,
        Timestamp::now(),
    );
    context
        .record_writer
        .write_status(input.key, input.record, &status)
        .await?;

    for (reason, message) in new_warnings {
        context.events.warning(owner, reason, &message);
    }
    let stored = input.record.status.as_ref();
    let is_new_message = stored.is_none_or(|stored| stored.message != status.message);
    // A write that failed gets a warning Event from the reconcile.
    if is_new_message && observed.write_error.is_none() {
        let reason = match status.state {
            State::Restricted => Reason::Restricted,
            State::Observing => Reason::Observing,
        };
        context.events.normal(owner, reason, &status.message);
    }

    let mut done = Done::nothing();
    if input.seeding_error.is_some() {
        done = done.requeue_after(seed::RETRY_PAUSE);
    }
    if let Some(delay) = silent_in {
        done = done.requeue_after(delay);
    }
    Ok(done)
}
