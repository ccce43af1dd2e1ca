//! The division alone.

use quintet::meta::{Key, Labels};
use serde_json::{Value, json};

use crate::{
    api::split::Mode,
    model::targets::Targets,
    plan::{
        division::{Candidate, Division, PlanInput, divide},
        eligibility::Eligibility::{self, *},
    },
};

/// Plans again and again, as reconciles do, each from the last plan's result.
struct Fleet {
    workload: Key,
    members: Vec<Candidate>,
    targets: Value,
    failback: bool,
    basis: Option<String>,
}

impl Fleet {
    fn new(names: &str) -> Self {
        let member = |name: &str| {
            let labels = Labels::from([("first-letter".into(), name[..1].into())]);
            Candidate {
                name: name.into(),
                labels,
                eligibility: Eligible,
                cordoned: false,
                share: 0,
                held_back: None,
                available: 0,
                replicas: 0,
                is_rolling: false,
                room: None,
                is_unfit: false,
                excluded_by: None,
            }
        };
        Self {
            workload: "a/web".into(),
            members: names.split(' ').map(member).collect(),
            targets: json!([]),
            failback: true,
            basis: None,
        }
    }

    /// What each copy is told to run.
    fn plan(&mut self, replicas: u32) -> Result<Vec<u32>, &'static str> {
        let targets =
            Targets::new(&serde_json::from_value::<Vec<_>>(self.targets.clone()).unwrap())
                .map_err(|error| error.reason.name())?;
        let input = PlanInput {
            workload: &self.workload,
            replicas,
            autoscaler_min: None,
            mode: Mode::Divided,
            is_grouped: false,
            targets: &targets,
            failback: self.failback,
            basis: self.basis.as_deref(),
        };
        let Division { basis, shares } =
            divide(&input, &self.members).map_err(|error| error.reason.name())?;
        for (member, share) in self.members.iter_mut().zip(&shares) {
            member.share = share.goal;
            member.held_back = share.held_back;
            member.available = member.available.min(share.now);
        }
        self.basis = Some(basis);
        Ok(shares.iter().map(|share| share.now).collect())
    }

    /// What they run once every reachable member has done as it was told.
    fn settle(&mut self, replicas: u32) -> Vec<u32> {
        self.plan(replicas).unwrap();
        for member in self
            .members
            .iter_mut()
            .filter(|member| !matches!(member.eligibility, Unreachable | Failed))
        {
            member.available = member.available.max(member.share);
        }
        self.plan(replicas).unwrap()
    }

    fn set(&mut self, member: usize, eligibility: Eligibility) -> &mut Self {
        self.members[member].eligibility = eligibility;
        if matches!(eligibility, Unreachable | Failed) {
            self.members[member].available = 0;
        }
        self
    }
}

#[test]
fn a_member_takes_the_first_target_that_matches_it() {
    let targets = json!([{"name": "east", "weight": 9, "max": 7}, {"selector": {"matchLabels": {"first-letter": "e"}}}]);
    assert_eq!(
        Fleet {
            targets,
            ..Fleet::new("east edge west")
        }
        .settle(11),
        [7, 4, 0]
    );
}

#[test]
fn a_minimum_is_kept_whatever_the_weight() {
    let targets = json!([{"name": "a", "weight": 100}, {"name": "b", "min": 1}, {"name": "c", "weight": 0, "min": 1}]);
    assert_eq!(
        Fleet {
            targets,
            ..Fleet::new("a b c")
        }
        .settle(4),
        [2, 1, 1]
    );
}

#[test]
fn odd_replicas_of_different_workloads_spread_out_also_in_a_failover() {
    let mut at_first = [0; 3];
    let mut afterwards = [0; 3];
    for number in 0..300 {
        let mut fleet = Fleet {
            workload: Key::new("a", format!("app-{number}")),
            ..Fleet::new("east west north")
        };
        at_first
            .iter_mut()
            .zip(fleet.settle(1))
            .for_each(|(total, share)| *total += share);
        afterwards
            .iter_mut()
            .zip(fleet.set(0, Failed).settle(1))
            .for_each(|(total, share)| *total += share);
    }
    assert!(
        at_first.iter().all(|total| (70..130).contains(total)),
        "{at_first:?}"
    );
    assert!(
        afterwards[1..]
            .iter()
            .all(|total| (120..180).contains(total)),
        "{afterwards:?}"
    );
}

#[test]
fn replicas_move_back_after_settling_unless_told_not_to() {
    for (failback, at_last) in [(true, [2, 2]), (false, [0, 4])] {
        let mut fleet = Fleet {
            failback,
            ..Fleet::new("a b")
        };
        fleet.settle(4);
        assert_eq!(fleet.set(0, Failed).settle(4), [0, 4]);
        assert_eq!(
            [6, 4].map(|total| fleet.set(0, Settling).settle(total)),
            [[0, 6], [0, 4]]
        );
        assert_eq!(fleet.set(0, Eligible).settle(4), at_last);
        fleet.set(1, Unreachable).settle(4);
        assert_eq!(
            fleet.set(1, Eligible).settle(4),
            at_last,
            "another's blip is no reason to move"
        );
    }
}

#[test]
fn an_unreachable_members_share_is_frozen_and_no_healthy_replica_pays_for_it() {
    let mut fleet = Fleet::new("a b");
    fleet.settle(4);
    assert_eq!(fleet.set(1, Unreachable).settle(8), [6, 2]);
    assert_eq!(fleet.settle(2), [2, 2]);
    assert_eq!(fleet.set(1, Eligible).settle(2), [1, 1]);
}

#[test]
fn the_source_shrinks_only_as_its_replacements_become_available() {
    let mut fleet = Fleet {
        targets: json!([{"name": "a"}]),
        ..Fleet::new("a b")
    };
    fleet.settle(10);
    fleet.targets = json!([]);
    for (arrived, left) in [(0, 10), (2, 8), (5, 5)] {
        fleet.members[1].available = arrived;
        assert_eq!(fleet.plan(10), Ok(vec![left, 5]));
    }
}

#[test]
fn a_source_in_a_rollout_is_not_cut_down_to_what_is_available() {
    let mut fleet = Fleet {
        targets: json!([{"name": "a"}]),
        ..Fleet::new("a b")
    };
    fleet.settle(12);
    fleet.members[0] = Candidate {
        is_rolling: true,
        replicas: 12,
        available: 9,
        ..fleet.members[0].clone()
    };
    assert_eq!(fleet.plan(10), Ok(vec![10, 0]));
    fleet.members[0].replicas = 10;
    fleet.targets = json!([{"name": "b"}]);
    for (arrived, left) in [(0, 10), (4, 6), (10, 0)] {
        fleet.members[1].available = arrived;
        assert_eq!(fleet.plan(10), Ok(vec![left, 10]));
    }
}

#[test]
fn a_failover_goes_where_there_is_room() {
    let mut fleet = Fleet::new("a b c");
    fleet.members[1].room = Some(1);
    assert_eq!(fleet.settle(6), [2, 2, 2]);
    assert_eq!(fleet.set(0, Failed).settle(6), [0, 2, 4]);
}

#[test]
fn a_scale_down_keeps_nothing_in_a_member_that_is_no_longer_eligible() {
    let mut fleet = Fleet::new("a b c");
    fleet.settle(9);
    assert_eq!(fleet.set(0, Draining).settle(4), [0, 2, 2]);
    fleet.members[1].labels.clear();
    fleet.targets = json!([{"selector": {"matchExpressions": [{"key": "first-letter", "operator": "Exists"}]}}]);
    assert_eq!(fleet.settle(2), [0, 0, 2]);
}

#[test]
fn a_scale_down_takes_unavailable_replicas_first_and_that_sticks() {
    let mut fleet = Fleet::new("a b");
    fleet.settle(10);
    fleet.members[1].available = 1;
    assert_eq!(fleet.plan(6), Ok(vec![5, 1]));
    assert_eq!(fleet.settle(6), [5, 1]);
    assert_eq!(fleet.settle(8), [5, 3]);
}

#[test]
fn a_cordoned_member_keeps_what_it_has_and_catches_up_afterwards() {
    let mut fleet = Fleet {
        failback: false,
        ..Fleet::new("a b")
    };
    fleet.settle(4);
    fleet.members[0].cordoned = true;
    assert_eq!(fleet.settle(10), [2, 8]);
    fleet.members[0].cordoned = false;
    assert_eq!(fleet.settle(10), [5, 5]);
}

#[test]
fn what_fits_nowhere_else_stays_with_a_member_in_trouble() {
    for (eligibility, expected) in [(Full(1), [3, 7]), (Failed, [3, 7])] {
        let mut fleet = Fleet {
            targets: json!([{"name": "a"}, {"name": "b", "max": 7}]),
            ..Fleet::new("a b")
        };
        fleet.settle(10);
        assert_eq!(fleet.set(0, eligibility).settle(10), expected);
    }
}

#[test]
fn with_no_record_what_runs_stays_where_it_is() {
    let mut fleet = Fleet::new("a b");
    fleet.members[0].share = 1;
    fleet.members[1].share = 5;
    assert_eq!(fleet.settle(6), [1, 5]);
}

#[test]
fn an_impossible_split_says_why() {
    for (targets, reason) in [
        (json!([{"name": "gone"}]), "NoEligibleTarget"),
        (json!([{"name": "east", "max": 2}]), "NoEligibleTarget"),
        (json!([{"name": "east", "min": 4}]), "MinimumsExceedTotal"),
        (json!([{"weight": 1}]), "InvalidSpec"),
        (json!([{"name": "east", "min": 2, "max": 1}]), "InvalidSpec"),
    ] {
        assert_eq!(
            Fleet {
                targets,
                ..Fleet::new("east")
            }
            .plan(3),
            Err(reason)
        );
    }
}
