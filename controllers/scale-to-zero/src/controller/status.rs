//! What a reconcile tells the user: the mode, the warnings, and why pods do not start.

use quintet::{
    controller::{Report, conditions::ConditionUpdate},
    outcome::{Done, Error, Outcome},
};

use super::context::{Context, State};
use crate::{
    api::{Mode, Reason, names::WARNING_CONDITION},
    model::warning::Warning,
    plan::{
        inputs::{Observed, PodState},
        lifecycle::Plan,
        pods::PodReport,
    },
};

/// Records in the status and the metrics whether the resolver stands in for the pods.
pub fn record_mode(context: &Context, state: &mut State, plan: &Plan, observed: &Observed) {
    let key = &state.owner.key;
    let mode = if plan.divert {
        Mode::Proxy
    } else {
        Mode::Serve
    };
    if !state.status.is_in(mode) {
        state.status.mode = Some(mode.name().into());
        state.status.last_reconciled_time = Some(observed.now);
        context.metrics.record_mode_change(key, mode);
    }
    context
        .metrics
        .record_state(key, mode, observed.replicas == Some(0));
}

/// Adds to `done` when to read the pods again, and their own reason for not starting. Returns an
/// error if they never will start.
pub fn explain_start(
    context: &Context,
    state: &mut State,
    pods: &PodReport,
    done: &mut Done,
) -> Option<Error> {
    if let Some(delay) = pods.requeue_after {
        *done = done.clone().requeue_after(delay);
    }
    let was_reported = std::mem::take(&mut state.memory.has_reported_start_problem);
    if done.reason != Reason::Waking {
        return None;
    }
    let problem = &pods.problem.as_ref()?.message;
    state.memory.has_reported_start_problem = true;

    if pods.state == PodState::Failed {
        return Some(Error::wait(
            Reason::StartFailed,
            format!("requests get 503, as no pod starts: {problem}"),
        ));
    }
    if !was_reported {
        context
            .events
            .warning(&state.owner, Reason::StartDelayed, problem);
    }
    done.message = format!("{}; {problem}", done.message);
    None
}

/// The `outcome`, with the `warnings` joined in one condition under the reason of the first.
pub fn report(outcome: Outcome, warnings: &[Warning]) -> Report {
    let mut conditions = Vec::new();
    if let Some(first) = warnings.first() {
        let messages: Vec<&str> = warnings
            .iter()
            .map(|warning| warning.message.as_str())
            .collect();
        conditions.push(ConditionUpdate::new(
            WARNING_CONDITION,
            true,
            first.reason,
            messages.join("; "),
        ));
    }
    Report {
        outcome,
        conditions,
    }
}
