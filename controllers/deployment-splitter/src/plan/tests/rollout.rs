//! Staged rollouts.

use serde_json::{Value, from_value, json};

use super::simulation::{Link, World};
use crate::model::{pods::Cause, staging::Waves};

pub fn waves(rollout: Value) -> Waves {
    Waves::new(&from_value(rollout).unwrap()).unwrap()
}

/// West goes first, and the others two minutes after it.
fn staged() -> World {
    let mut world = World::settled("east north west", 6);
    let rollout = json!({"soak": "2m", "waves": [{"targets": [{"name": "west"}]}]});
    world
        .change(|world| world.waves = Some(waves(rollout)))
        .run(5);
    world
}

#[test]
fn the_next_wave_starts_once_the_last_has_soaked_even_through_a_restart() {
    let mut world = staged();
    assert_eq!(
        world.revise("second").run(60).revisions(),
        "first first second"
    );
    assert!(world.message().contains("wave 1 is soaking") && !world.is_ready());
    assert_eq!(world.restart().run(60).revisions(), "first first second");
    assert_eq!(world.run(15).revisions(), "second second second");
    assert!(world.is_ready());
}

#[test]
fn without_waves_the_members_go_one_at_a_time_and_those_with_no_share_take_no_time() {
    let mut world = World::new("east north west", 6);
    world.targets = json!([{"name": "east"}, {"name": "west"}]);
    world.waves = Some(waves(json!({})));
    assert_eq!(world.run(10).revisions(), "first - first");
    assert_eq!(world.revise("second").run(60).revisions(), "second - first");
    assert_eq!(world.run(15).revisions(), "second - second");
}

#[test]
fn a_bad_revision_stops_in_its_first_wave_and_an_undo_goes_everywhere_at_once() {
    let mut world = staged();
    assert_eq!(world.revise("bad").run(3000).revisions(), "first first bad");
    assert_eq!(world.reason(), "RolloutFailed");
    assert!(world.revise("first").run(6).is_ready());
}

#[test]
fn replicas_that_fail_over_during_a_failed_rollout_get_the_last_good_revision() {
    let mut world = staged();
    world
        .revise("bad")
        .run(700)
        .restart()
        .set_link(0, Link::Down)
        .run(100);
    assert_eq!(world.wanted()[1..], [4, 2]);
    assert_eq!(world.clusters[1].revision, "first");
}

#[test]
fn a_wave_whose_replicas_have_spilled_does_not_count_as_passed() {
    let mut world = staged();
    world.revise("second").run(1);
    world.clusters[2].running = 0;
    world.clusters[2].limit = Some((Cause::Unschedulable, 0));
    assert_eq!(world.run(400).revisions(), "first first -");
    assert_eq!(world.reason(), "RolloutFailed");
    world.clusters[2].limit = None;
    assert_eq!(world.run(500).revisions(), "second second second");
}

#[test]
fn a_pod_that_is_lost_in_the_soak_stops_the_rollout_and_the_soak_starts_again() {
    let mut world = staged();
    world
        .revise("second")
        .run(100)
        .change(|world| world.clusters[2].crashing = 1);
    assert_eq!(world.run(5).reason(), "RolloutFailed");
    world.change(|world| world.clusters[2].crashing = 0);
    assert_eq!(world.run(115).revisions(), "first first second");
    assert_eq!(world.run(15).revisions(), "second second second");
}

#[test]
fn a_misspelt_wave_rolls_nothing_out() {
    let mut world = staged();
    world.waves = Some(waves(json!({"waves": [{"targets": [{"name": "wets"}]}]})));
    assert_eq!(
        world.revise("second").run(300).revisions(),
        "first first first"
    );
    assert!(
        world
            .message()
            .starts_with("no change is rolled out: spec.rollout.waves[0]")
    );
}

#[test]
fn with_no_record_of_a_good_revision_the_later_waves_keep_what_they_have() {
    let mut world = staged();
    world.revise("second").run(30);
    world.rollout = None;
    assert_eq!(world.recreate().run(100).revisions(), "first first second");
    assert_eq!(world.run(30).revisions(), "second second second");
}

#[test]
fn a_drain_of_the_member_in_which_a_revision_has_failed_does_not_let_it_go_on() {
    let mut world = staged();
    world
        .revise("bad")
        .run(700)
        .change(|world| world.clusters[2].is_draining = true);
    assert_eq!(world.run(1000).revisions(), "first first -");
    assert_eq!(world.reason(), "RolloutFailed");
}

#[test]
fn replicas_that_a_failed_rollout_has_stopped_run_elsewhere_until_it_is_undone() {
    let mut world = staged();
    world
        .revise("bad")
        .run(5)
        .change(|world| world.clusters[2].running = 0);
    assert_eq!(world.run(650).wanted(), [3, 3, 0]);
    assert_eq!(world.revise("first").run(15).wanted(), [2, 2, 2]);
}

#[test]
fn the_deadline_that_a_bad_revision_has_missed_is_not_held_against_the_next() {
    let mut world = staged();
    world.revise("bad").run(700);
    // The member's status says for a moment longer that the copy is overdue.
    world.clusters[2].is_overdue = true;
    world.clusters[2].crashing = 1;
    assert_eq!(world.revise("first").run(10).wanted(), [2, 2, 2]);
    assert!(!world.has_event("Spilled"));
}
