//! What becomes of a split when members fail, refuse, leave and return.

use quintet::outcome::{Next, ReasonEnum};
use serde_json::json;

use super::simulation::{Life, Link, World};
use crate::model::{member::Membership, pods::Cause, workload::Total};

/// Runs for `seconds`, and returns the fewest pods that ran in the first member, and in all.
fn fewest(world: &mut World, seconds: u64) -> (u32, u32) {
    (0..seconds).fold((u32::MAX, u32::MAX), |(first, all), _| {
        world.tick();
        (
            first.min(world.clusters[0].running),
            all.min(world.clusters.iter().map(|cluster| cluster.running).sum()),
        )
    })
}

#[test]
fn a_member_that_returns_keeps_its_pods_and_the_stand_ins_shrink() {
    let mut world = World::settled("a b", 6);
    assert_eq!(world.set_link(0, Link::Down).run(59).wanted(), [3, 3]);
    assert_eq!(world.run(26).wanted(), [3, 6]);
    assert!(world.is_ready() && world.has_event("FailedOver"));
    assert_eq!(fewest(world.set_link(0, Link::Up), 110), (3, 9));
    assert_eq!(world.message(), "a: Settling");
    assert_eq!(fewest(&mut world, 20), (3, 6));
    assert_eq!((world.wanted(), world.is_ready()), (vec![3, 3], true));
}

#[test]
fn a_member_that_returns_keeps_its_pods_when_the_other_is_cut_off() {
    let mut world = World::settled("a b", 6);
    world
        .set_link(0, Link::Down)
        .run(85)
        .set_link(0, Link::Up)
        .run(10)
        .set_link(1, Link::Down);
    assert_eq!(fewest(&mut world, 200).0, 3);
    assert_eq!(world.wanted()[0], 6);
}

#[test]
fn without_failback_a_member_that_returns_keeps_only_its_minimum() {
    let mut world = World::new("a b", 6);
    world.choices.failback = false;
    world.targets = json!([{"name": "a", "min": 1}, {"name": "b"}]);
    world
        .run(30)
        .set_link(0, Link::Down)
        .run(85)
        .set_link(0, Link::Up);
    assert_eq!(fewest(&mut world, 200), (1, 6));
    assert_eq!(world.wanted(), [1, 5]);
}

#[test]
fn a_member_that_flaps_fails_over_and_its_stand_ins_stay() {
    let mut world = World::settled("a b", 6);
    world
        .set_link(0, Link::Down)
        .run(45)
        .set_link(0, Link::Up)
        .run(7)
        .set_link(0, Link::Down)
        .run(45);
    for (link, seconds) in [(Link::Up, 7), (Link::Down, 45)].repeat(5) {
        assert_eq!(world.set_link(0, link).run(seconds).wanted(), [3, 6]);
    }
}

#[test]
fn a_member_that_may_not_be_asked_keeps_its_share_until_it_is_down() {
    for (link, reason) in [
        (Link::TokenEnded, "Unauthorized"),
        (Link::NoSecret, "NoKubeconfig"),
    ] {
        let mut world = World::settled("a b", 10);
        assert_eq!(world.set_link(0, link).run(600).wanted(), [5, 5]);
        assert_eq!(world.reason(), reason);
        assert_eq!(world.set_link(0, Link::Down).run(70).wanted(), [5, 10]);
    }
}

#[test]
fn replicas_leave_a_member_that_cannot_start_them_and_come_back() {
    for cause in [
        Cause::FailedCreate,
        Cause::Unschedulable,
        Cause::MissingConfig,
        Cause::ImagePull,
        Cause::NoSandbox,
    ] {
        let mut world = World::new("a b", 10);
        world.uncopied = vec!["Secret tls".into()];
        world.clusters[0].limit = Some((cause, 1));
        assert_eq!(world.run(50).wanted(), [5, 5]);
        assert_eq!(
            world.placement("a").unwrap().reason.as_deref(),
            Some(cause.reason().name())
        );
        assert_eq!(world.run(30).wanted(), [1, 9], "{cause:?}");
        assert!(
            world.is_ready() && world.message().contains(&format!("{cause:?} in a")),
            "{:?}",
            world.outcome
        );
        assert!(world.has_event("Spilled"));
        world.clusters[0].limit = None;
        assert_eq!(world.run(610).wanted(), [5, 5]);
    }
}

#[test]
fn replicas_leave_a_member_that_refuses_the_copy_and_return_as_soon_as_it_stops() {
    let mut world = World::new("a b", 10);
    world.clusters[0].refuses = true;
    assert_eq!(world.run(50).reason(), "ApiError");
    assert_eq!(world.run(30).restart().run(5).wanted(), [0, 10]);
    assert!(
        world.is_ready() && world.message().contains("the namespace is not found"),
        "{:?}",
        world.outcome
    );
    world.clusters[0].refuses = false;
    assert_eq!(fewest(&mut world, 15).1, 10);
    assert_eq!(world.wanted(), [5, 5]);
}

#[test]
fn a_share_that_never_landed_is_not_frozen() {
    let mut world = World::new("a b", 10);
    world.clusters[0].refuses = true;
    assert_eq!(
        world.run(5).set_link(0, Link::TokenEnded).run(10).wanted(),
        [0, 10]
    );
}

#[test]
fn a_bad_image_moves_nothing_and_stalls_at_its_deadline() {
    let mut world = World::new("a b", 4);
    world
        .clusters
        .iter_mut()
        .for_each(|cluster| cluster.limit = Some((Cause::ImagePull, 0)));
    assert_eq!(world.run(600).wanted(), [2, 2]);
    assert!(world.has_event("ErrImagePull"));
    let error = world
        .change(|world| world.clusters[1].is_overdue = true)
        .run(1)
        .outcome
        .clone()
        .unwrap_err();
    assert_eq!(
        (error.next, error.reason.name()),
        (Next::Stall, "ProgressDeadlineExceeded")
    );
    assert!(error.message.contains("ImagePull in b"), "{error}");
}

#[test]
fn a_secret_that_is_not_copied_is_named() {
    let mut world = World::new("a", 1);
    world.uncopied = vec!["Secret tls".into()];
    world.clusters[0].limit = Some((Cause::NoSandbox, 0));
    assert!(
        world
            .run(5)
            .message()
            .contains("must have its own Secret tls"),
        "{:?}",
        world.outcome
    );
}

#[test]
fn a_member_that_leaves_is_emptied_once_the_others_have_taken_over() {
    for membership in [Membership::Withdrawn, Membership::Deleted] {
        let mut world = World::settled("a b", 6);
        assert_eq!(
            fewest(
                world.change(|world| world.clusters[0].membership = membership),
                20
            )
            .1,
            6
        );
        assert_eq!(
            (world.wanted(), world.is_ready(), world.placement("a")),
            (vec![0, 6], true, None)
        );
    }
}

#[test]
fn a_copy_that_cannot_be_removed_is_reported_until_it_is_abandoned() {
    let mut world = World::settled("a b", 6);
    world
        .set_link(0, Link::NoSecret)
        .change(|world| world.clusters[0].membership = Membership::Deleted);
    assert_eq!(world.run(600).reason(), "Stranded");
    assert_eq!(
        world
            .change(|world| world.life = Life::Deleting)
            .run(60)
            .life,
        Life::Deleting
    );
    assert_eq!(
        world
            .change(|world| world.abandoned = vec!["a".into()])
            .run(5)
            .life,
        Life::Gone
    );
    assert!(world.has_event("CopyAbandoned"));
}

#[test]
fn a_member_that_was_down_is_forgotten_with_its_sync_target_even_if_its_secret_went_first() {
    let mut world = World::settled("a b", 6);
    assert_eq!(
        world
            .set_link(0, Link::Down)
            .run(10)
            .set_link(0, Link::NoSecret)
            .run(10)
            .wanted(),
        [3, 6]
    );
    world
        .change(|world| world.clusters[0].membership = Membership::Deleted)
        .run(2);
    assert!(world.is_ready() && world.placement("a").is_none() && world.has_event("CopyAbandoned"));
}

#[test]
fn a_split_that_is_made_again_during_an_outage_waits_for_that_member() {
    for restarts in [false, true] {
        let mut world = World::settled("a b", 6);
        world.set_link(0, Link::Down).run(5).recreate();
        if restarts {
            world.restart();
        }
        assert_eq!(world.run(50).wanted(), [3, 3]);
        assert_eq!(
            world
                .change(|world| world.life = Life::Deleting)
                .run(100)
                .reason(),
            "MemberUnreachable"
        );
        assert_eq!(world.set_link(0, Link::Up).run(5).wanted(), [0, 0]);
        assert_eq!(world.life, Life::Gone);
    }
}

#[test]
fn a_new_split_does_not_wait_for_a_member_that_is_down() {
    let mut world = World::new("a b", 6);
    assert_eq!(world.set_link(0, Link::Down).run(10).wanted(), [0, 6]);
    assert_eq!(
        world
            .change(|world| world.life = Life::Deleting)
            .run(5)
            .life,
        Life::Gone
    );
}

#[test]
fn two_names_for_one_cluster_count_once() {
    let mut world = World::new("a b twin", 12);
    world.clusters[2].id = "a".into();
    assert_eq!(world.run(30).wanted(), [6, 6, 0]);
    assert_eq!(
        world.message(),
        "twin: it is the same cluster as SyncTarget a, which has the copy"
    );
}

#[test]
fn a_kubeconfig_for_another_cluster_freezes_the_share_until_the_old_copy_is_abandoned() {
    let mut world = World::settled("a b", 6);
    world.change(|world| {
        world.clusters[0].id = "other".into();
        world.clusters[0].server = "other".into();
        world.clusters[0].wanted = 0;
    });
    assert_eq!(world.run(600).wanted(), [0, 3]);
    assert_eq!(world.reason(), "ClusterChanged");
    assert_eq!(
        world
            .change(|world| world.abandoned = vec!["a".into()])
            .run(10)
            .wanted(),
        [3, 3]
    );
}

#[test]
fn a_total_that_the_user_has_not_chosen_keeps_what_is_adopted() {
    let adopt = |world: &mut World| {
        for (cluster, replicas) in world.clusters.iter_mut().zip([5, 3]) {
            cluster.wanted = replicas;
            cluster.running = replicas;
            cluster.is_newly_adopted = true;
        }
    };
    for (total, expected) in [
        (Total::Omitted, 8),
        (Total::Defaulted(1), 8),
        (Total::Given(1), 1),
    ] {
        let mut world = World::new("a b", 0);
        world.total = total;
        assert_eq!(fewest(world.change(adopt), 10).1, expected);
    }
    let mut world = World::new("a b", 0);
    world.total = Total::Omitted;
    assert_eq!(world.run(5).total, Total::Defaulted(1));
}

#[test]
fn the_others_first_grow_by_what_an_autoscaled_member_really_runs() {
    let drain: fn(&mut World) = |world| world.clusters[0].is_draining = true;
    let fail: fn(&mut World) = |world| _ = world.set_link(0, Link::Down);
    for (leave, expected) in [(drain, [0, 6, 6]), (fail, [8, 6, 6])] {
        let mut world = World::new("a b c", 6);
        world.choices.member_autoscaling = true;
        world.run(10).change(|world| {
            world.clusters[0].wanted = 8;
            world.clusters[1].wanted = 3;
            world.clusters[2].wanted = 1;
        });
        assert_eq!(fewest(world.run(10).change(leave), 90).1, 12);
        assert_eq!(
            (world.wanted(), world.is_ready()),
            (expected.to_vec(), true)
        );
        // The counts are the members' own again.
        assert_eq!(
            world
                .change(|world| world.clusters[1].wanted = 2)
                .run(10)
                .wanted()[1],
            2
        );
    }
}

#[test]
fn an_autoscaler_that_undoes_a_raise_holds_a_drain_up_but_not_a_failover() {
    let drain: fn(&mut World) = |world| world.clusters[0].is_draining = true;
    let fail: fn(&mut World) = |world| _ = world.set_link(0, Link::Down);
    for (leave, reason) in [(drain, "MemberAutoscaler"), (fail, "Available")] {
        let mut world = World::new("a b", 12);
        world.choices.member_autoscaling = true;
        world.run(10).change(leave);
        while world.wanted()[1] < 12 {
            assert!(world.run(1).second < 100, "it is never raised");
        }
        world.change(|world| world.clusters[1].wanted = 7).run(100);
        assert_eq!((world.wanted(), world.reason()), (vec![6, 7], reason));
        assert!(
            world
                .change(|world| world.clusters[1].wanted = 12)
                .run(20)
                .is_ready()
        );
    }
}

#[test]
fn pods_that_crash_after_their_rollout_move_at_the_deadline_or_stall_the_split() {
    let mut world = World::settled("a b", 6);
    assert_eq!(
        world
            .change(|world| world.clusters[0].crashing = 3)
            .run(590)
            .wanted(),
        [3, 3]
    );
    assert_eq!(world.run(30).wanted(), [0, 6]);
    assert!(world.is_ready() && world.has_event("Spilled"));

    // One that is ready for a moment does not put the deadline off for ever.
    let mut world = World::settled("a", 3);
    for crashing in [3, 2].repeat(8) {
        world
            .change(|world| world.clusters[0].crashing = crashing)
            .run(50);
    }
    assert_eq!(world.reason(), "ProgressDeadlineExceeded");
}

#[test]
fn a_member_that_leaves_during_a_short_outage_is_still_emptied() {
    let mut world = World::settled("a b", 6);
    world
        .set_link(0, Link::Down)
        .run(5)
        .change(|world| world.clusters[0].membership = Membership::Deleted);
    assert!(!world.run(20).is_ready());
    assert_eq!(world.set_link(0, Link::Up).run(5).wanted(), [0, 6]);
    assert!(world.is_ready() && !world.has_event("CopyAbandoned"));
}

#[test]
fn a_namespace_that_is_made_again_is_no_new_cluster_and_a_replaced_cluster_is_reported() {
    for server in ["", "other"] {
        let mut world = World::settled("a b", 6);
        if server == "other" {
            world.set_link(0, Link::Down).run(5).set_link(0, Link::Up);
        }
        world.change(|world| {
            world.clusters[0].id = "other".into();
            world.clusters[0].server = server.into();
            world.clusters[0].wanted = 0;
        });
        assert_eq!(world.run(10).wanted(), [3, 3]);
        assert_eq!(world.has_event("CopyAbandoned"), server == "other");
    }
}

#[test]
fn a_deletion_that_waits_for_a_member_goes_on_waiting_after_a_restart() {
    let mut world = World::settled("a b", 6);
    world
        .set_link(0, Link::Down)
        .run(5)
        .change(|world| world.life = Life::Deleting)
        .run(5);
    assert_eq!(world.restart().run(100).reason(), "MemberUnreachable");
    assert_eq!(
        (world.set_link(0, Link::Up).run(5).wanted(), world.life),
        (vec![0, 0], Life::Gone)
    );
}

#[test]
fn a_total_that_the_user_has_not_chosen_keeps_a_copy_that_is_found_late() {
    let mut world = World::settled("a b", 6);
    world.set_link(0, Link::Down).restart().recreate().total = Total::Omitted;
    assert_eq!(world.run(100).total, Total::Defaulted(3));
    assert_eq!(fewest(world.set_link(0, Link::Up), 200), (3, 6));
    assert_eq!((world.total, world.is_ready()), (Total::Defaulted(6), true));
}

#[test]
fn a_split_that_is_deleted_before_its_first_plan_waits_for_a_member_that_is_down() {
    let mut world = World::settled("a", 3);
    world.set_link(0, Link::Down).recreate().restart().life = Life::Deleting;
    assert_eq!(world.run(100).reason(), "MemberUnreachable");
}
