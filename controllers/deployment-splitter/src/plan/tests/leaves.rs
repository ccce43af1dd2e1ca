//! Which leaves a root keeps.

use std::time::Duration;

use jiff::Timestamp;

use super::fixtures::template;
use crate::{
    api::{Timing, split::Placement},
    model::{
        leaves::Leaves,
        member::{Membership, ObservedMember},
        workload::Record,
    },
    plan::{leaves::desired_leaves, schedule::schedule_deletion},
};

#[test]
fn the_leaf_of_a_member_that_has_left_is_pruned_only_with_its_placement() {
    let member = |name: &str, membership| ObservedMember {
        name: name.into(),
        membership,
        ..ObservedMember::default()
    };
    let placement = |name: &str| Placement {
        target: name.into(),
        replicas: 2,
        ..Placement::default()
    };
    let members = vec![
        member("idle", Membership::Granted),
        member("draining", Membership::Withdrawn),
        member("emptied", Membership::Withdrawn),
    ];
    let record = Record {
        placements: &[placement("draining"), placement("emptied")],
        basis: Some(""),
        revision: None,
        abandoned: Vec::new(),
    };
    let timing = Timing {
        failover_after: Duration::MAX,
        failback_after: Duration::MAX,
        spill_after: Duration::MAX,
    };
    let schedule = schedule_deletion(&record, members, timing, Timestamp::UNIX_EPOCH);
    assert_eq!(schedule.assignments.len(), 3);

    let leaves = desired_leaves(
        &template(),
        &Leaves::default(),
        &schedule,
        &[placement("draining")],
        |_| true,
    );
    let leaves: Vec<String> = leaves
        .iter()
        .map(|leaf| format!("{}={}", leaf.name, leaf.manifest["spec"]["replicas"]))
        .collect();
    assert_eq!(leaves, ["web--idle=0", "web--draining=2"]);
}
