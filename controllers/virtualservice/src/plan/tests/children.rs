//! When a caller's children, and lazyxds' objects, are applied, adopted or deleted.

use std::sync::Arc;

use jiff::Timestamp;
use quintet::{
    meta::{Key, Kind},
    outcome::{CommonReason, Error},
};
use serde_json::json;

use super::{CALLER, World};
use crate::{
    api::{
        Call, Calls,
        kinds::{ENVOY_FILTER, SIDECAR},
    },
    model::{
        proxy::{EnvoyFilter, Sidecar},
        record::Record,
    },
    plan::{
        children::{
            Plan, PlanInput, SidecarAction, TelemetryAction, loses_sidecar_without_record, plan,
        },
        leftovers::Leftovers,
    },
};

/// A record whose caller was last heard at second 0.
pub fn heard() -> Record {
    Record {
        calls: Calls {
            heard: Some(Timestamp::UNIX_EPOCH),
            callees: [(
                "bank/pay".to_owned().into(),
                Call::at(Timestamp::UNIX_EPOCH),
            )]
            .into(),
            ..Calls::default()
        },
        ..Record::default()
    }
}

pub fn of_lazyxds() -> Leftovers {
    let hosts = vec!["*/pay.bank.svc.test".into(), "*/gone.bank.svc.test".into()];
    Leftovers {
        sidecar: Some(Arc::new(Sidecar::Lazyxds {
            uid: "sidecar".into(),
            hosts,
        })),
        filter: Some(Arc::new(EnvoyFilter::Lazyxds {
            uid: "filter".into(),
        })),
    }
}

/// Calls `decide` with the input for the caller's plan.
pub fn with_input<T>(
    world: &World,
    record: Record,
    leftovers: &Leftovers,
    decide: impl FnOnce(&PlanInput) -> T,
) -> T {
    let index = world.index();
    let key = Key::from(CALLER);
    let group = [Arc::new(record)];
    decide(&PlanInput {
        index: &index,
        key: &key,
        caller: &index.callers[&key],
        record: &group[0],
        group: &group,
        leftovers,
        seeding_error: None,
    })
}

fn deleted(plan: &Plan) -> Vec<Kind> {
    plan.deletions
        .iter()
        .map(|deletion| deletion.kind)
        .collect()
}

#[test]
fn a_caller_that_is_only_observed_loses_its_sidecar_and_keeps_its_telemetry() {
    let plan_for = |world: World, record| with_input(&world, record, &Leftovers::default(), plan);
    assert!(matches!(
        plan_for(World::new(), heard()).sidecar,
        SidecarAction::Apply { adopt: None, .. }
    ));
    let observed = World::new().annotate(CALLER, "lazy-xds", "observe");
    for plan in [
        plan_for(observed, heard()),
        plan_for(World::new(), Record::default()),
    ] {
        assert_eq!(plan.sidecar, SidecarAction::Delete);
        assert!(matches!(plan.telemetry, TelemetryAction::Apply(_)));
    }
}

#[test]
fn the_telemetry_goes_with_its_provider_but_outlasts_an_unreadable_configuration() {
    let action = |world: World| with_input(&world, heard(), &Leftovers::default(), plan).telemetry;
    assert_eq!(
        action(World::new().config("extensionProviders: []")),
        TelemetryAction::Delete
    );
    let unreadable = json!({"data": {"mesh": "{"}});
    assert_eq!(
        action(World::new().object("ConfigMap", "root/istio", unreadable)),
        TelemetryAction::Keep
    );
}

#[test]
fn the_sidecar_of_lazyxds_is_adopted_and_not_deleted() {
    let plan = with_input(&World::new(), Record::default(), &of_lazyxds(), plan);
    assert!(
        matches!(&plan.sidecar, SidecarAction::Apply { adopt: Some(uid), .. } if uid == "sidecar")
    );
    assert_eq!(deleted(&plan), [ENVOY_FILTER]);
}

#[test]
fn the_objects_of_lazyxds_stay_during_a_pause_and_while_all_are_only_observed() {
    let deletions = |world: &World| deleted(&with_input(world, heard(), &of_lazyxds(), plan));
    let observed = World::new().annotate(CALLER, "lazy-xds", "observe");
    assert_eq!(deletions(&observed), [SIDECAR, ENVOY_FILTER]);
    assert_eq!(
        deletions(&observed.annotate(CALLER, "quintet.dev/paused", "true")),
        []
    );
    assert_eq!(deletions(&World::observing()), []);
}

#[test]
fn a_record_that_cannot_be_created_costs_the_sidecar_unless_a_cache_was_stale() {
    assert!(loses_sidecar_without_record(&Error::wait(
        CommonReason::MissingCrd,
        ""
    )));
    assert!(!loses_sidecar_without_record(&Error::requeue(
        CommonReason::Conflict,
        ""
    )));
}
