//! What a CallRecord's status says.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use quintet::outcome::{Error, ReasonEnum};

use super::{
    children::{Plan, PlanInput},
    imports,
    index::caller::Warnings,
    timing::Timing,
};
use crate::api::{Reason, State, Status, names::child_of};

/// What came of a reconcile's calls to other servers.
pub struct Observed<'a> {
    /// Why the children could not be written.
    pub write_error: Option<&'a Error>,
    /// Whether the caller has a Sidecar of the controller's, after the writes.
    pub has_sidecar: bool,
}

/// A caller's new status.
pub struct StatusPlan {
    pub status: Status,
    /// The warnings that the stored status does not have. Each gets an Event.
    pub new_warnings: Warnings,
    /// When the caller will count as silent, unless a log comes.
    pub silent_in: Option<Duration>,
}

/// Plans a caller's status. `started` is when this replica of the controller started.
pub fn plan(
    input: &PlanInput,
    plan: &Plan,
    observed: &Observed,
    timing: Timing,
    started: Timestamp,
    now: Timestamp,
) -> StatusPlan {
    let mut warnings = input.caller.warnings.clone();
    if let Some(why) = input.seeding_error {
        warnings.insert(
            Reason::SeedingFailed,
            format!("earlier calls are not known: {why}"),
        );
    }
    if !plan.obstacles.is_empty()
        && let Some(message) = &input.caller.log_cut_off
    {
        warnings.insert(Reason::LogsCutOff, message.clone());
    }
    if let Some(message) = imports::stale_recommendation(input.index, input.key, input.caller) {
        warnings.insert(Reason::StaleSidecar, message);
    }
    let until_silent = until_silent(input, timing, started, now);
    if until_silent == Some(Duration::ZERO) {
        warnings.insert(Reason::LogsSilent, silence_message(timing));
    }

    let (state, message) = describe(input, &plan.obstacles, observed);
    let status = Status {
        state,
        message,
        warnings: warnings
            .iter()
            .map(|(reason, message)| (reason.name().into(), message.clone()))
            .collect(),
        settings: input.index.settings.clone(),
    };
    if let Some(stored) = &input.record.status {
        warnings.retain(|reason, message| stored.warnings.get(reason.name()) != Some(message));
    }
    StatusPlan {
        status,
        new_warnings: warnings,
        silent_in: until_silent.filter(|time| !time.is_zero()),
    }
}

/// The caller's state, and the same in words.
fn describe(input: &PlanInput, obstacles: &[String], observed: &Observed) -> (State, String) {
    let actual = if observed.has_sidecar {
        State::Restricted
    } else {
        State::Observing
    };
    // An Event alone would not do, since a namespace that is being deleted takes none.
    if let Some(error) = observed.write_error {
        return (actual, error.message.clone());
    }
    if input.caller.candidate.paused {
        let effect = if observed.has_sidecar {
            "its Sidecar is left as it is"
        } else {
            "no Sidecar is written"
        };
        return (actual, format!("paused: {effect}"));
    }
    if obstacles.is_empty() {
        let sidecar = child_of(input.key).name;
        return (
            State::Restricted,
            format!("Sidecar {sidecar} imports what it calls"),
        );
    }
    let keeps_lazyxds = input.leftovers.has_sidecar() && input.index.settings.observe_only;
    let effect = if keeps_lazyxds {
        "lazyxds' Sidecar stays in place"
    } else {
        "not restricted"
    };
    (
        State::Observing,
        format!("{effect}: {}", obstacles.join("; ")),
    )
}

/// How long until the caller counts as silent, or `None` if no log is to be expected.
fn until_silent(
    input: &PlanInput,
    timing: Timing,
    started: Timestamp,
    now: Timestamp,
) -> Option<Duration> {
    let calls = &input.record.calls;
    let calls_nothing = calls.heard.is_some() && calls.callees.is_empty();
    if input.index.settings.log_misses_only || calls_nothing {
        return None;
    }
    let has_pods_since = input.caller.has_pods_since?;
    // No log can arrive while the controller is down. But a restart must not withdraw a warning.
    let expected = if input.record.warns_of(Reason::LogsSilent) {
        has_pods_since
    } else {
        has_pods_since.max(started)
    };
    Some(timing.until_silent(input.record, expected, now))
}

fn silence_message(timing: Timing) -> String {
    let time = SignedDuration::try_from(timing.silence_after).unwrap_or_default();
    format!(
        "no access log has come for {time:#}: the pods call nothing, have no sidecar, or cannot reach the controller"
    )
}
