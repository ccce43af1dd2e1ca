//! Long random sequences of faults and changes, with the invariants checked every second.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::simulation::{Cluster, Life, Link, World};
use crate::model::{member::Membership, pods::Cause, workload::Total};

pub const MEMBERS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Link(usize, Link),
    /// Down for 45 seconds and up for 7, so many times.
    Flap(usize, usize),
    Quota(usize, Option<u32>),
    Refuse(usize, bool),
    LoseWrites(usize, bool),
    Drain(usize, bool),
    Membership(usize, Membership),
    DeleteCopy(usize),
    Restart,
    Scale(u32),
    DeleteSplit,
    /// Without its status, as on a rebuilt hub or after `deletionPolicy: Orphan`.
    RecreateSplit,
}

impl Step {
    /// Does the part of this step that takes no time.
    pub fn strike(self, world: &mut World) {
        match self {
            Self::Link(member, link) => _ = world.set_link(member, link),
            Self::Quota(member, room) => {
                world.clusters[member].limit = room.map(|room| (Cause::FailedCreate, room));
            }
            Self::Refuse(member, refuses) => world.clusters[member].refuses = refuses,
            Self::LoseWrites(member, loses) => world.clusters[member].loses_writes = loses,
            Self::Drain(member, drains) => {
                _ = world.change(|world| world.clusters[member].is_draining = drains);
            }
            Self::Membership(member, now) => {
                _ = world.change(|world| world.clusters[member].membership = now);
            }
            Self::DeleteCopy(member) => _ = world.change(|world| world.clusters[member].wanted = 0),
            Self::Restart => _ = world.restart(),
            Self::Scale(replicas) => _ = world.change(|world| world.total = Total::Given(replicas)),
            Self::DeleteSplit if world.life == Life::Present => {
                _ = world.change(|world| world.life = Life::Deleting);
            }
            Self::DeleteSplit | Self::Flap(..) => {}
            Self::RecreateSplit => _ = world.recreate(),
        }
    }
}

fn step() -> impl Strategy<Value = Step> {
    let member = || 0..MEMBERS;
    let link = prop::sample::select(&[
        Link::Up,
        Link::Up,
        Link::Up,
        Link::Down,
        Link::Down,
        Link::TokenEnded,
        Link::NoSecret,
    ]);
    let membership = prop::sample::select(&[
        Membership::Granted,
        Membership::Granted,
        Membership::Withdrawn,
        Membership::Deleted,
    ]);
    prop_oneof![
        6 => (member(), link).prop_map(|(member, link)| Step::Link(member, link)),
        1 => (member(), 1..4_usize).prop_map(|(member, times)| Step::Flap(member, times)),
        2 => (member(), prop::option::of(0..5_u32)).prop_map(|(member, room)| Step::Quota(member, room)),
        1 => (member(), prop::bool::weighted(0.4)).prop_map(|(member, refuses)| Step::Refuse(member, refuses)),
        2 => (member(), prop::bool::weighted(0.4)).prop_map(|(member, loses)| Step::LoseWrites(member, loses)),
        2 => (member(), prop::bool::weighted(0.4)).prop_map(|(member, drains)| Step::Drain(member, drains)),
        2 => (member(), membership).prop_map(|(member, membership)| Step::Membership(member, membership)),
        1 => member().prop_map(Step::DeleteCopy),
        2 => Just(Step::Restart),
        3 => (0..16_u32).prop_map(Step::Scale),
        1 => Just(Step::DeleteSplit),
        2 => Just(Step::RecreateSplit),
    ]
}

/// No wait at all makes several steps strike at once.
pub fn wait() -> impl Strategy<Value = u64> {
    prop::sample::select(&[0, 0, 0, 1, 2, 5, 20, 59, 70, 130, 700])
}

struct Model {
    world: World,
    replicas: u32,
    /// The members whose copies the controller has said that it forgets, or can no longer know of.
    forgotten: BTreeSet<String>,
    /// The members that have ever been down.
    have_failed: BTreeSet<String>,
}

impl Model {
    fn take(&mut self, step: Step) {
        match step {
            Step::Flap(member, times) => {
                for (link, seconds) in [(Link::Down, 45), (Link::Up, 7)].repeat(times) {
                    self.world.set_link(member, link);
                    self.run(seconds);
                }
            }
            Step::Scale(replicas) => self.replicas = replicas,
            _ => {}
        }
        step.strike(&mut self.world);
    }

    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            let down = self
                .world
                .clusters
                .iter()
                .filter(|cluster| cluster.link == Link::Down);
            self.have_failed
                .extend(down.map(|cluster| cluster.name.clone()));
            self.note_what_is_forgotten();
            self.world.tick();
            self.check_make_before_break();
            self.check_only_outages_fail_over();
            if self.world.is_ready() {
                self.check_ready();
            }
        }
    }

    fn note_what_is_forgotten(&mut self) {
        for cluster in &self.world.clusters {
            let is_recorded = self.world.placement(&cluster.name).is_some();
            if cluster.membership != Membership::Granted && !is_recorded {
                self.forgotten.insert(cluster.name.clone());
            } else if cluster.link == Link::Up && cluster.wanted == 0 {
                self.forgotten.remove(&cluster.name);
            }
        }
    }

    /// The requests that are in flight stop no running pod, unless enough others run in members
    /// that can be read.
    fn check_make_before_break(&self) {
        let clusters = || {
            self.world
                .clusters
                .iter()
                .filter(|cluster| cluster.link == Link::Up)
        };
        let running: u32 = clusters().map(|cluster| cluster.running).sum();
        let left: u32 = clusters()
            .map(|cluster| cluster.running.min(cluster.in_flight.unwrap_or(u32::MAX)))
            .sum();
        let needed = if self.world.life == Life::Present {
            self.replicas
        } else {
            0
        };
        assert!(
            left >= running.min(needed),
            "only {left} of {needed} would be left: {}",
            self.describe()
        );
    }

    fn check_only_outages_fail_over(&self) {
        for (_, message) in self
            .world
            .events
            .iter()
            .filter(|(reason, _)| *reason == "FailedOver")
        {
            assert!(
                self.have_failed
                    .iter()
                    .any(|name| message.starts_with(name)),
                "{message}: {}",
                self.describe()
            );
        }
    }

    /// The wanted replicas run, and there is no other copy in a member that answers. A deleted
    /// split leaves none at all.
    fn check_ready(&self) {
        let mut running = 0;
        for cluster in &self.world.clusters {
            let placement = self.world.placement(&cluster.name);
            let is_excused = match (
                self.world.life,
                placement.and_then(|placement| placement.reason.as_deref()),
            ) {
                (Life::Present, Some("CleanupPending")) => {
                    matches!(cluster.link, Link::Down | Link::NoSecret)
                }
                (Life::Present, Some("Unverified")) => cluster.link != Link::Up,
                _ => {
                    placement.is_none_or(|placement| !placement.may_have_a_copy())
                        && self.is_forgotten(cluster)
                }
            };
            if !is_excused {
                assert!(
                    cluster.wanted == 0 || cluster.link == Link::Up,
                    "a copy is not known: {}",
                    self.describe()
                );
                assert_eq!(cluster.running, cluster.wanted, "{}", self.describe());
                running += cluster.running;
            }
        }
        let wanted = if self.world.life == Life::Present {
            self.replicas
        } else {
            0
        };
        assert_eq!(running, wanted, "{}", self.describe());
    }

    fn is_forgotten(&self, cluster: &Cluster) -> bool {
        let has_said_so = |(reason, message): &(&str, String)| {
            *reason == "CopyAbandoned" && message.starts_with(&cluster.name)
        };
        self.forgotten.contains(&cluster.name) || self.world.events.iter().any(has_said_so)
    }

    /// With all mended but the quotas, everything that fits runs, and nothing moves any more.
    fn check_recovery(&mut self) {
        for member in 0..MEMBERS {
            for step in [
                Step::Link(member, Link::Up),
                Step::Refuse(member, false),
                Step::LoseWrites(member, false),
                Step::Drain(member, false),
                Step::Membership(member, Membership::Granted),
            ] {
                self.take(step);
            }
        }
        self.run(1800);
        if self.world.life != Life::Present {
            return assert_eq!(self.world.life, Life::Gone, "{}", self.describe());
        }
        let room = |cluster: &Cluster| {
            cluster
                .limit
                .map_or(self.replicas, |(_, room)| room.max(cluster.running))
        };
        let room: u32 = self.world.clusters.iter().map(room).sum();
        let running = |world: &World| {
            world
                .clusters
                .iter()
                .map(|cluster| cluster.running)
                .collect::<Vec<_>>()
        };
        let at_rest = running(&self.world);
        assert_eq!(
            at_rest.iter().sum::<u32>(),
            self.replicas.min(room),
            "{}",
            self.describe()
        );
        self.run(700);
        assert_eq!(running(&self.world), at_rest, "{}", self.describe());
    }

    fn describe(&self) -> String {
        let World {
            second,
            clusters,
            placements,
            outcome,
            ..
        } = &self.world;
        format!(
            "at {second} s, with {} replicas\n{clusters:?}\n{placements:?}\n{outcome:?}",
            self.replicas
        )
    }
}

proptest! {
    #[test]
    fn no_sequence_of_faults_breaks_an_invariant(steps in prop::collection::vec((step(), wait()), 1..80)) {
        let world = World::settled("east north west", 9);
        let mut model = Model { world, replicas: 9, forgotten: BTreeSet::new(), have_failed: BTreeSet::new() };
        for (step, seconds) in steps {
            model.take(step);
            model.run(seconds);
        }
        model.check_recovery();
    }
}
