//! Long random sequences for a group of three splits, of which one has a staged rollout and one an
//! autoscaler. The invariants are checked every second.

use proptest::{prelude::*, test_runner::TestRunner};
use serde_json::json;

use super::{
    application::Application,
    model::{MEMBERS, Step, wait},
    rollout::waves,
    simulated_autoscaler::SimulatedAutoscaler,
    simulated_member::is_bad,
    simulation::{Cluster, Link, World},
};
use crate::model::rollout_status::count;

const STAGED: usize = 0;
const AUTOSCALED: usize = 1;
const SPLITS: usize = 3;
const SOAK: u64 = 60;

#[derive(Clone, Copy, Debug)]
enum Event {
    /// What every split sees.
    All(Step),
    One(usize, Step),
    Revise {
        is_bad: bool,
    },
    Undo,
    Load(u32),
    LoseMetrics(usize, bool),
}

fn event() -> impl Strategy<Value = Event> {
    let member = || 0..MEMBERS;
    let link = prop::sample::select(&[Link::Up, Link::Up, Link::Down, Link::TokenEnded]);
    let quota = prop::option::of(0..4_u32);
    prop_oneof![
        4 => (member(), link).prop_map(|(member, link)| Event::All(Step::Link(member, link))),
        3 => (member(), prop::bool::weighted(0.4)).prop_map(|(member, drains)| Event::All(Step::Drain(member, drains))),
        2 => Just(Event::All(Step::Restart)),
        2 => (0..SPLITS, member(), quota).prop_map(|(split, member, room)| Event::One(split, Step::Quota(member, room))),
        1 => (0..SPLITS, member(), any::<bool>()).prop_map(|(split, member, refuses)| Event::One(split, Step::Refuse(member, refuses))),
        2 => (0..SPLITS, 1..9_u32).prop_map(|(split, replicas)| Event::One(split, Step::Scale(replicas))),
        4 => any::<bool>().prop_map(|is_bad| Event::Revise { is_bad }),
        1 => Just(Event::Undo),
        3 => (0..1200_u32).prop_map(Event::Load),
        2 => (member(), any::<bool>()).prop_map(|(member, loses)| Event::LoseMetrics(member, loses)),
    ]
}

struct Model {
    application: Application,
    revisions: u32,
}

impl Model {
    fn new() -> Self {
        let splits = [("front", 6), ("api", 3), ("store", 1)];
        let mut application = Application::settled("east north west", &splits);
        let rollout = waves(json!({"soak": format!("{SOAK}s")}));
        application.splits[STAGED].change(|split| split.waves = Some(rollout));
        let autoscaling = json!({"minReplicas": 3, "maxReplicas": 12});
        application.splits[AUTOSCALED].autoscaler =
            Some(SimulatedAutoscaler::new(&autoscaling, 3, 240));
        application.run(5);
        Self {
            application,
            revisions: 0,
        }
    }

    fn take(&mut self, event: Event) {
        let splits = &mut self.application.splits;
        match event {
            Event::All(step) => splits.iter_mut().for_each(|split| step.strike(split)),
            Event::One(split, step) => step.strike(&mut splits[split]),
            Event::Revise { is_bad } => {
                self.revisions += 1;
                let quality = if is_bad { "bad" } else { "good" };
                splits[STAGED].revise(&format!("{quality}{}", self.revisions));
            }
            Event::Undo => {
                let last_good = last_good(&splits[STAGED]).to_owned();
                splits[STAGED].revise(&last_good);
            }
            Event::Load(load) => splits[AUTOSCALED].autoscaler.as_mut().unwrap().load = load,
            Event::LoseMetrics(member, loses) => {
                splits[AUTOSCALED].clusters[member].lacks_metrics = loses;
            }
        }
    }

    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            let splits = &self.application.splits;
            let total = autoscaled_total(&splits[AUTOSCALED]);
            let lacks_metrics = lacks_metrics(&splits[AUTOSCALED]);
            let needed: Vec<Vec<String>> = splits
                .iter()
                .map(|split| split.group.clone().unwrap().needed)
                .collect();
            let wave = started_wave(&splits[STAGED]);
            self.application.tick();
            self.check_none_leaves_alone(&needed);
            self.check_waves(wave);
            let now = autoscaled_total(&self.application.splits[AUTOSCALED]);
            assert!(
                (3..=12).contains(&now) && (now >= total || !lacks_metrics),
                "{}",
                self.describe()
            );
        }
    }

    /// No split has just decided to stop its last pod in a member that another split `needed`.
    fn check_none_leaves_alone(&self, needed: &[Vec<String>]) {
        for (index, split) in self.application.splits.iter().enumerate() {
            for cluster in &split.clusters {
                let is_leaving = cluster.in_flight == Some(0) && cluster.running > 0;
                let mut others = needed
                    .iter()
                    .enumerate()
                    .filter(|(other, _)| *other != index);
                let is_needed = others.any(|(_, members)| members.contains(&cluster.name));
                assert!(
                    !(is_leaving && is_needed),
                    "{} leaves {}: {}",
                    split.name,
                    cluster.name,
                    self.describe()
                );
            }
        }
    }

    /// A member is sent only the last good revision, or the present one in its wave. A wave starts only
    /// once each member before it that has a share has run the revision for the soak.
    fn check_waves(&self, wave_before: Option<(String, usize)>) {
        let split = &self.application.splits[STAGED];
        assert!(!is_bad(last_good(split)), "{}", self.describe());
        let Some((revision, wave)) = started_wave(split) else {
            return;
        };
        for cluster in &split.clusters[wave..] {
            let is_sent = cluster.in_flight.is_some_and(|replicas| replicas > 0);
            let allowed = [last_good(split), &cluster.revision];
            assert!(
                !is_sent || allowed.contains(&cluster.requested_revision.as_str()),
                "{}",
                self.describe()
            );
        }
        if let Some((revision_before, wave_before)) = wave_before
            && revision_before == revision
            && wave_before < wave
        {
            let has_share = |cluster: &&Cluster| {
                split
                    .placement(&cluster.name)
                    .is_some_and(|at| at.share > Some(0))
            };
            let earlier: Vec<&Cluster> = split.clusters[..wave_before]
                .iter()
                .filter(has_share)
                .collect();
            let runs_it =
                |cluster: &&Cluster| cluster.revision == revision && cluster.outdated == 0;
            let has_soaked = |cluster: &&Cluster| split.second - cluster.revised_at >= SOAK;
            assert!(earlier.iter().all(runs_it), "{}", self.describe());
            assert!(
                earlier.is_empty() || earlier.iter().any(has_soaked),
                "{}",
                self.describe()
            );
        }
    }

    /// With all mended, every split runs the present revision in every member, and the load has the
    /// replicas that it calls for.
    fn check_recovery(&mut self) {
        for member in 0..MEMBERS {
            for step in [
                Step::Link(member, Link::Up),
                Step::Quota(member, None),
                Step::Refuse(member, false),
                Step::Drain(member, false),
            ] {
                self.take(Event::All(step));
            }
            self.take(Event::LoseMetrics(member, false));
        }
        self.take(Event::Revise { is_bad: false });
        self.take(Event::Load(640));
        self.run(1500);
        for split in &self.application.splits {
            let runs_it = |cluster: &Cluster| {
                cluster.running > 0 && cluster.revision == split.source.revision
            };
            assert!(
                split.is_ready() && split.clusters.iter().all(runs_it),
                "{}",
                self.describe()
            );
        }
        let total = autoscaled_total(&self.application.splits[AUTOSCALED]);
        assert_eq!(total, 8, "{}", self.describe());
    }

    fn describe(&self) -> String {
        let splits = self.application.splits.iter().map(|split| {
            let World {
                name,
                second,
                clusters,
                outcome,
                group,
                rollout,
                ..
            } = split;
            format!("{name} at {second} s: {outcome:?}\n{group:?}\n{rollout:?}\n{clusters:?}\n")
        });
        splits.collect::<Vec<_>>().join("\n")
    }
}

fn last_good(split: &World) -> &str {
    split
        .rollout
        .as_ref()
        .unwrap()
        .last_good_revision
        .as_ref()
        .unwrap()
}

/// The revision that is being staged, and how many members it may have reached.
fn started_wave(split: &World) -> Option<(String, usize)> {
    let state = split.rollout.as_ref()?;
    Some((state.revision.clone(), state.wave?.try_into().unwrap()))
}

fn autoscaled_total(split: &World) -> u32 {
    count(split.autoscaler.as_ref().unwrap().state.replicas)
}

fn lacks_metrics(split: &World) -> bool {
    split.clusters.iter().any(|cluster| {
        let has_replicas = split
            .placement(&cluster.name)
            .is_some_and(|at| at.replicas > 0);
        has_replicas && (cluster.lacks_metrics || cluster.link != Link::Up)
    })
}

/// A sequence takes long, so this runs a quarter of the usual cases. `proptest!` would not let it.
#[test]
fn no_sequence_breaks_a_group_a_wave_or_the_autoscaler() {
    let config = ProptestConfig::with_cases(ProptestConfig::default().cases / 4);
    let sequences = prop::collection::vec((event(), wait()), 1..50);
    let result = TestRunner::new(config).run(&sequences, |events| {
        let mut model = Model::new();
        for (event, seconds) in events {
            model.take(event);
            model.run(seconds);
        }
        model.check_recovery();
        Ok(())
    });
    result.unwrap();
}
