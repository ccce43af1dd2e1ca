//! Groups, and the mode Duplicated.

use serde_json::json;

use super::{
    application::Application,
    simulation::{Link, World},
};
use crate::{
    api::split::Mode,
    model::{pods::Cause, workload::Total},
};

const NO_ROOM: Option<(Cause, u32)> = Some((Cause::Unschedulable, 0));

fn shop() -> Application {
    Application::settled("east west", &[("front", 4), ("cart", 1)])
}

#[test]
fn each_split_has_a_replica_in_every_member_unless_it_is_scaled_to_zero() {
    let mut shop = shop();
    assert_eq!(shop.wanted(), [[2, 2], [1, 1]]);
    assert!(shop.splits.iter().all(World::is_ready));
    shop.splits[1].change(|cart| cart.total = Total::Given(0));
    assert_eq!(shop.run(10).wanted(), [[2, 2], [0, 0]]);
}

#[test]
fn a_group_keeps_to_the_members_that_all_its_splits_allow() {
    let mut shop = shop();
    shop.splits[1].change(|cart| cart.targets = json!([{"name": "west"}]));
    assert_eq!(shop.run(20).wanted(), [[0, 4], [0, 1]]);
    assert!(
        shop.splits[0]
            .message()
            .contains("east: ExcludedByGroup: the split cart")
    );
}

#[test]
fn a_misspelt_target_or_a_new_split_with_no_common_member_moves_nothing() {
    let mut shop = shop();
    shop.splits[1].change(|cart| cart.targets = json!([{"name": "eats"}, {"name": "west"}]));
    assert_eq!(shop.run(20).wanted(), [[2, 2], [1, 1]]);

    shop.each(|split| split.targets = json!([{"name": "west"}]))
        .run(20);
    shop.add("east west", "ads", 1).targets = json!([{"name": "east"}]);
    assert_eq!(shop.run(20).wanted(), [[0, 4], [0, 1], [0, 0]]);
    assert_eq!(shop.splits[2].reason(), "NoEligibleTarget");
    assert!(shop.splits[0].is_ready());
}

#[test]
fn a_group_whose_targets_are_edited_one_split_at_a_time_moves_with_the_last() {
    let mut shop = shop();
    shop.each(|split| split.targets = json!([{"name": "west"}]))
        .run(20);
    shop.splits[0].change(|front| front.targets = json!([{"name": "east"}]));
    assert_eq!(shop.run(20).wanted(), [[0, 4], [0, 1]]);
    shop.splits[1].change(|cart| cart.targets = json!([{"name": "east"}]));
    assert_eq!(shop.run(20).wanted(), [[4, 0], [1, 0]]);
}

#[test]
fn no_split_leaves_a_drained_member_until_all_can() {
    let mut shop = shop();
    shop.splits[0].clusters[1].limit = Some((Cause::Unschedulable, 3));
    shop.each(|split| split.clusters[0].is_draining = true)
        .run(300);
    assert_eq!(shop.wanted(), [[1, 4], [1, 1]]);
    assert!(shop.splits[1].message().contains("east: WaitingForGroup"));
    shop.splits[0].clusters[1].limit = None;
    assert_eq!(shop.run(10).wanted(), [[0, 4], [0, 1]]);
}

#[test]
fn a_group_leaves_a_member_that_cannot_run_one_split_and_returns_only_once_it_can() {
    let mut shop = shop();
    shop.splits[1].change(|cart| {
        cart.clusters[0].running = 0;
        cart.clusters[0].limit = NO_ROOM;
    });
    shop.run(80);
    for _ in 0..1500 {
        assert_eq!(shop.run(1).wanted()[0], [0, 4]);
    }
    shop.splits[1].clusters[0].limit = None;
    assert_eq!(shop.run(700).wanted(), [[2, 2], [1, 1]]);
}

#[test]
fn a_split_that_runs_nowhere_takes_no_member_from_its_group() {
    for (limit, refuses) in [(NO_ROOM, false), (None, true)] {
        let mut shop = shop();
        let ads = shop.add("east west", "ads", 1);
        (ads.clusters[0].limit, ads.clusters[0].refuses) = (limit, refuses);
        ads.clusters[1].limit = NO_ROOM;
        for _ in 0..1500 {
            assert_eq!(shop.run(1).wanted()[0], [2, 2]);
        }
    }
}

#[test]
fn a_new_split_joins_its_group_in_a_cordoned_member() {
    let mut shop = shop();
    shop.add("east west", "ads", 4);
    shop.each(|split| split.clusters[0].is_cordoned = true);
    assert_eq!(shop.run(20).wanted(), [[2, 2], [1, 1], [1, 3]]);
}

#[test]
fn duplicated_runs_the_replicas_in_each_member_and_never_empties_the_last() {
    let mut world = World::new("east north west", 3);
    world.choices.mode = Mode::Duplicated;
    world.targets = json!([{"name": "west", "max": 1}, {"selector": {}}]);
    assert_eq!(world.run(10).wanted(), [3, 3, 1]);

    world.clusters[1].limit = Some((Cause::Unschedulable, 3));
    world.change(|world| world.total = Total::Given(4)).run(200);
    assert_eq!((world.wanted(), world.is_ready()), (vec![4, 4, 1], false));
    world.clusters[1].limit = None;

    world.set_link(2, Link::Down).run(100);
    world
        .change(|world| world.clusters[0].is_draining = true)
        .run(10);
    assert_eq!(
        (&world.wanted()[..2], world.is_ready()),
        (&[0, 4][..], true)
    );
    world
        .change(|world| world.clusters[1].is_draining = true)
        .run(10);
    assert_eq!((world.wanted()[1], world.reason()), (4, "NoEligibleTarget"));
}
