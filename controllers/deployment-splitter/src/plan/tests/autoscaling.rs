//! `spec.autoscaling`.

use std::time::Duration;

use jiff::Timestamp;
use quintet::outcome::Error;
use serde_json::{Value, json};

use super::simulated_autoscaler::{edited_pod, pod, rules};
use crate::{
    api::{Reason, autoscaling::AutoscalingState, split::Status},
    model::usage::{MemberUsage, PodUsage},
    plan::autoscaling::{History, resume, scale},
};

/// Aims at half of the requested CPU, and may change the total by any amount at once.
fn unlimited() -> Value {
    let at_once = json!({"stabilizationWindowSeconds": 0, "policies": [{"type": "Pods", "value": 99, "periodSeconds": 1}]});
    let target = json!({"type": "Utilization", "averageUtilization": 50});
    json!({
        "maxReplicas": 50,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        "behavior": {"scaleUp": at_once, "scaleDown": at_once},
    })
}

fn member(pods: Vec<PodUsage>) -> MemberUsage {
    MemberUsage {
        member: "east".into(),
        replicas: 0,
        pods: Ok(pods),
    }
}

fn using(millicores: u32, pods: i32) -> MemberUsage {
    member((0..pods).map(|_| pod(Some(millicores))).collect())
}

fn silent(replicas: u32) -> MemberUsage {
    MemberUsage {
        member: "west".into(),
        replicas,
        pods: Err(Error::wait(Reason::Unreachable, "down")),
    }
}

fn after(autoscaling: &Value, replicas: i32, reading: &[MemberUsage]) -> AutoscalingState {
    let mut state = AutoscalingState {
        replicas,
        ..AutoscalingState::default()
    };
    scale(
        &rules(autoscaling),
        &mut state,
        &mut History::default(),
        reading,
        Timestamp::UNIX_EPOCH,
    );
    state
}

/// The total after each reading, 15 seconds apart, of a load in millicores.
fn totals(autoscaling: &Value, replicas: i32, loads: &[u32]) -> Vec<i32> {
    let mut state = AutoscalingState {
        replicas,
        ..AutoscalingState::default()
    };
    let mut history = History::default();
    let mut now = Timestamp::UNIX_EPOCH;
    let mut totals = Vec::new();
    for load in loads {
        let reading = [using(load / state.replicas.unsigned_abs(), state.replicas)];
        scale(&rules(autoscaling), &mut state, &mut history, &reading, now);
        totals.push(state.replicas);
        now += Duration::from_secs(15);
    }
    totals
}

#[test]
fn the_usage_of_all_members_is_averaged_and_a_tenth_is_tolerated() {
    let replicas = |east, west| after(&unlimited(), 4, &[using(east, 3), using(west, 1)]).replicas;
    assert_eq!(replicas(100, 20), 7);
    assert_eq!([replicas(55, 55), replicas(56, 56)], [4, 5]);
    assert_eq!([replicas(45, 45), replicas(20, 20)], [4, 2]);
    assert_eq!([replicas(0, 0), replicas(9000, 0)], [1, 50]);
}

#[test]
fn a_missing_metric_of_any_sort_never_lowers_the_total_but_lets_it_rise() {
    let no_request = || {
        edited_pod(Some(1), |pod| {
            pod["spec"]["containers"][0]["resources"] = json!({});
        })
    };
    for missing in [
        silent(1),
        member(vec![pod(None)]),
        member(vec![no_request()]),
    ] {
        let state = after(&unlimited(), 10, &[using(1, 9), missing]);
        assert_eq!(state.replicas, 10);
        assert!(state.missing_metrics.is_some());
    }
    assert_eq!(after(&unlimited(), 10, &[]).replicas, 10);
    assert_eq!(
        after(&unlimited(), 4, &[using(200, 2), silent(2)]).replicas,
        8
    );
    assert_eq!(
        after(&unlimited(), 4, &[using(90, 2), silent(2)]).replicas,
        4
    );
}

#[test]
fn a_pod_that_is_warming_up_counts_as_idle() {
    let starting = edited_pod(Some(900), |pod| {
        pod["status"]["startTime"] = json!(Timestamp::UNIX_EPOCH);
        pod["status"]["conditions"][0]["lastTransitionTime"] = json!(Timestamp::UNIX_EPOCH);
    });
    assert_eq!(
        after(&unlimited(), 2, &[using(100, 1), member(vec![starting])]).replicas,
        2
    );
}

#[test]
fn the_metric_that_calls_for_most_decides() {
    let mut autoscaling = unlimited();
    let target = json!({"type": "AverageValue", "averageValue": "20Mi"});
    let memory = json!({"type": "ContainerResource", "containerResource": {"name": "memory", "container": "web", "target": target}});
    autoscaling["metrics"].as_array_mut().unwrap().push(memory);
    let state = after(&autoscaling, 2, &[using(10, 2)]);
    assert_eq!(state.replicas, 5);
    assert_eq!(state.usage.unwrap(), "cpu 10%/50%, memory 50Mi/20Mi");
}

#[test]
fn by_default_the_total_doubles_at_most_and_falls_only_after_five_minutes() {
    let defaults = json!({"maxReplicas": 40});
    assert_eq!(totals(&defaults, 1, &[8000; 5]), [5, 10, 20, 40, 40]);
    let falling = totals(&defaults, 10, &[160; 22]);
    assert_eq!((falling[19], falling[20]), (10, 2));
}

#[test]
fn policies_limit_the_change_within_their_periods() {
    let with_down = |down: Value| {
        let mut autoscaling = unlimited();
        autoscaling["behavior"]["scaleDown"] = down;
        autoscaling["behavior"]["scaleDown"]["stabilizationWindowSeconds"] = 0.into();
        totals(&autoscaling, 25, &[0; 4])
    };
    let policies = json!([{"type": "Percent", "value": 10, "periodSeconds": 30}, {"type": "Pods", "value": 1, "periodSeconds": 30}]);
    assert_eq!(with_down(json!({"policies": policies})), [22, 22, 19, 19]);
    assert_eq!(
        with_down(json!({"policies": policies, "selectPolicy": "Min"})),
        [24, 24, 23, 23]
    );
    assert_eq!(with_down(json!({"selectPolicy": "Disabled"})), [25; 4]);
}

#[test]
fn an_autoscaler_starts_from_what_runs_and_again_from_a_scale_by_hand() {
    let rules = rules(&json!({"minReplicas": 2, "maxReplicas": 9}));
    let mut status = Status {
        desired_replicas: Some(6),
        ..Status::default()
    };
    let state = resume(&rules, Some(3), &status, &[]);
    assert_eq!(state.replicas, 6);
    status.autoscaling = Some(Box::new(state));
    let replicas = [3, 4, 1, 0].map(|spec| resume(&rules, Some(spec), &status, &[]).replicas);
    assert_eq!(replicas, [6, 4, 2, 0]);
}
