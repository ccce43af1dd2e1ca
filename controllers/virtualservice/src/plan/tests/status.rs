//! What a CallRecord's status says.

use std::time::Duration;

use jiff::Timestamp;
use quintet::outcome::{CommonReason, Error};

use super::{
    CALLER, World,
    children::{heard, with_input},
};
use crate::{
    api::{Reason, State},
    model::record::Record,
    plan::{
        children,
        leftovers::Leftovers,
        status::{Observed, StatusPlan, plan},
        timing::Timing,
    },
};

const WRITTEN: Observed = Observed {
    write_error: None,
    has_sidecar: true,
};

/// The status at second 100, of a controller that `started` at that second. Silence takes a minute.
fn status_of(world: &World, record: Record, observed: &Observed, started: i64) -> StatusPlan {
    let timing = Timing {
        silence_after: Duration::from_mins(1),
        forget_after: None,
    };
    with_input(world, record, &Leftovers::default(), |input| {
        plan(
            input,
            &children::plan(input),
            observed,
            timing,
            Timestamp::constant(started, 0),
            Timestamp::constant(100, 0),
        )
    })
}

#[test]
fn after_a_failed_write_or_during_a_pause_the_state_is_that_of_the_cluster() {
    let error = Error::retry(CommonReason::Rejected, "refused");
    let failed = Observed {
        write_error: Some(&error),
        has_sidecar: false,
    };
    let status = status_of(&World::new(), heard(), &failed, 0).status;
    assert_eq!(
        (status.state, &*status.message),
        (State::Observing, "refused")
    );

    let paused = World::observing().annotate(CALLER, "quintet.dev/paused", "true");
    assert_eq!(
        status_of(&paused, heard(), &WRITTEN, 0).status.state,
        State::Restricted
    );
}

#[test]
fn a_restart_delays_the_warning_of_silence_but_neither_withdraws_nor_repeats_it() {
    let world = World::new();
    let restarted = status_of(&world, heard(), &WRITTEN, 90);
    assert_eq!(restarted.silent_in, Some(Duration::from_secs(50)));
    assert!(restarted.status.warnings.is_empty());

    let silent = status_of(&world, heard(), &WRITTEN, 0);
    assert!(silent.new_warnings.contains_key(&Reason::LogsSilent));
    assert_eq!(silent.silent_in, None);

    let warned = Record {
        status: Some(silent.status.clone()),
        ..heard()
    };
    let again = status_of(&world, warned, &WRITTEN, 90);
    assert_eq!(again.status, silent.status);
    assert!(again.new_warnings.is_empty());
}

#[test]
fn a_caller_that_has_never_called_anything_is_not_expected_to_log() {
    let mut probed = heard();
    probed.calls.callees.clear();
    assert!(
        status_of(&World::new(), probed, &WRITTEN, 0)
            .status
            .warnings
            .is_empty()
    );
    let unheard = status_of(&World::new(), Record::default(), &WRITTEN, 0);
    assert!(unheard.new_warnings.contains_key(&Reason::LogsSilent));
}
