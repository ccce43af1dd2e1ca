//! One split and its members, second by second, with the real plan and the default timings. The
//! members and the controller's I/O are stand-ins. A reconcile runs only when something has changed
//! or the plan has asked for one.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use quintet::{
    meta::{Key, Owner},
    outcome::{Done, Error, Outcome},
};
use serde_json::{Value, json};

pub use super::simulated_member::{Cluster, Link};
use super::{fixtures::template, simulated_autoscaler::SimulatedAutoscaler};
use crate::{
    api::{
        Reason, Timing,
        rollout::RolloutState,
        split::{DEPLOYMENT_SPLIT, GroupState, Placement},
    },
    model::{
        group::{Group, Sibling},
        member::{Contact, LastRequest, ObservedMember},
        source::CopySource,
        split::Choices,
        staging::{Staging, Waves},
        targets::Targets,
        workload::{Record, Total, Workload},
    },
    plan::{
        apply_status::ApplyStatus,
        outages::Outages,
        schedule::{Schedule, schedule, schedule_deletion},
        status::workload_status,
    },
};

pub const FIRST_REVISION: &str = "first";
const MINUTE: Duration = Duration::from_mins(1);
const TIMING: Timing = Timing {
    failover_after: MINUTE,
    failback_after: Duration::from_mins(2),
    spill_after: MINUTE,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life {
    Present,
    Deleting,
    Gone,
}

pub struct World {
    pub name: &'static str,
    pub second: u64,
    pub clusters: Vec<Cluster>,
    pub life: Life,
    pub total: Total,
    pub targets: Value,
    pub choices: Choices,
    pub uncopied: Vec<String>,
    pub abandoned: Vec<String>,
    pub placements: Vec<Placement>,
    basis: Option<String>,
    planned_revision: Option<String>,
    pub outcome: Outcome,
    pub events: Vec<(&'static str, String)>,
    /// The present revision.
    pub source: CopySource,
    pub waves: Option<Waves>,
    pub rollout: Option<RolloutState>,
    /// The other splits, if this one is in a group.
    pub siblings: Option<Vec<Sibling>>,
    pub group: Option<GroupState>,
    pub autoscaler: Option<SimulatedAutoscaler>,
    outages: Outages,
    start: Instant,
    next_reconcile: Option<u64>,
    /// When a new process has heard from its members, or has given up on them.
    connected_at: u64,
}

impl World {
    /// With members that are up, and no reconcile yet.
    pub fn new(names: &str, replicas: u32) -> Self {
        let cluster = |name: &str| Cluster {
            name: name.into(),
            id: name.into(),
            revision: FIRST_REVISION.into(),
            ..Cluster::default()
        };
        let mut world = Self {
            name: "web",
            second: 0,
            clusters: names.split(' ').map(cluster).collect(),
            life: Life::Present,
            total: Total::Given(replicas),
            targets: json!([]),
            choices: Choices {
                failback: true,
                ..Choices::default()
            },
            uncopied: Vec::new(),
            abandoned: Vec::new(),
            placements: Vec::new(),
            basis: None,
            planned_revision: None,
            outcome: Ok(Done::pending(Reason::Progressing, "")),
            events: Vec::new(),
            source: source(FIRST_REVISION),
            waves: None,
            rollout: None,
            siblings: None,
            group: None,
            autoscaler: None,
            outages: Outages::new(TIMING.failover_after),
            start: Instant::now(),
            next_reconcile: None,
            connected_at: 0,
        };
        world.restart();
        world
    }

    /// The same, once it has come to rest.
    pub fn settled(names: &str, replicas: u32) -> Self {
        let mut world = Self::new(names, replicas);
        world.run(30);
        assert!(world.is_ready(), "{:?}", world.outcome);
        world
    }

    fn instant(&self) -> Instant {
        self.start + Duration::from_secs(self.second)
    }

    /// For a change that the controller hears of.
    pub fn change(&mut self, edit: impl FnOnce(&mut Self)) -> &mut Self {
        edit(self);
        self.next_reconcile = Some(self.second);
        self
    }

    pub fn set_link(&mut self, member: usize, link: Link) -> &mut Self {
        let now = self.instant();
        let cluster = &mut self.clusters[member];
        if cluster.link != link {
            if cluster.link == Link::Up {
                cluster.last_seen = Some(cluster.wanted.max(cluster.in_flight.unwrap_or(0)));
            }
            cluster.forget_requests();
            cluster.link = link;
            cluster.link_since = self.second;
            self.outages.set(&cluster.name, answers(link), now);
        }
        self.change(|_| {})
    }

    /// The controller loses all that it keeps in memory.
    pub fn restart(&mut self) -> &mut Self {
        let now = self.instant();
        self.outages = Outages::new(TIMING.failover_after);
        self.connected_at = self.second + 2;
        self.autoscaler
            .iter_mut()
            .for_each(SimulatedAutoscaler::restart);
        for cluster in &mut self.clusters {
            cluster.forget_requests();
            cluster.in_flight = None;
            cluster.last_seen = None;
            cluster.link_since = self.second;
            self.outages.set(&cluster.name, answers(cluster.link), now);
        }
        self.change(|_| {})
    }

    /// The split is made again, with no status. Any copies are still there.
    pub fn recreate(&mut self) -> &mut Self {
        self.clusters.iter_mut().for_each(Cluster::forget_requests);
        self.change(|world| {
            world.life = Life::Present;
            world.placements.clear();
            world.basis = None;
        })
    }

    /// The template changes.
    pub fn revise(&mut self, revision: &str) -> &mut Self {
        self.change(|world| world.source = source(revision))
    }

    pub fn run(&mut self, seconds: u64) -> &mut Self {
        (0..seconds).for_each(|_| self.tick());
        self
    }

    /// Lets a second pass.
    pub fn tick(&mut self) {
        self.second += 1;
        let mut is_due = self
            .next_reconcile
            .is_some_and(|second| second <= self.second);
        is_due |= self.second == self.connected_at;
        for cluster in &mut self.clusters {
            is_due |= cluster.run(self.second);
        }
        if let Some(autoscaler) = &mut self.autoscaler {
            is_due |= autoscaler.tick(&self.clusters, &self.placements, self.second);
            self.total = autoscaler.total();
        }
        if is_due && self.life != Life::Gone {
            self.next_reconcile = None;
            if let Err(error) = self.reconcile() {
                self.outcome = Err(error);
            }
        }
    }

    fn observe(&self, cluster: &Cluster) -> ObservedMember {
        let lasted = Duration::from_secs(self.second - cluster.link_since);
        let mut observed = ObservedMember {
            name: cluster.name.clone(),
            membership: cluster.membership,
            evict_after: cluster.is_draining.then_some(Timestamp::UNIX_EPOCH),
            cordoned: cluster.is_cordoned,
            has_ever_answered: true,
            contact: match cluster.link {
                Link::Up | Link::Down if self.second < self.connected_at => Contact::Connecting,
                Link::Up => Contact::Up(lasted),
                Link::Down => Contact::Down {
                    lasted,
                    counted: self.outages.counted(&cluster.name, self.instant()),
                },
                Link::TokenEnded => {
                    Contact::Denied(Error::retry(Reason::Unauthorized, "its token has ended"))
                }
                Link::NoSecret => {
                    Contact::NoKubeconfig(Error::wait(Reason::NoKubeconfig, "it has no Secret"))
                }
            },
            ..ObservedMember::default()
        };
        if observed.is_up() {
            let unmet_for =
                Duration::from_secs(cluster.unmet_since.map_or(0, |since| self.second - since));
            observed.cluster_id = Some(cluster.id.clone());
            observed.server = Some(cluster.server.clone());
            observed.copy = (cluster.wanted > 0).then(|| cluster.copy(self.second));
            observed.request = cluster.request.map(|replicas| LastRequest {
                replicas,
                is_in_flight: false,
                unmet_for,
            });
        } else {
            observed.last_seen = cluster.last_seen;
        }
        observed
    }

    fn reconcile(&mut self) -> Result<(), Error> {
        let now = Cluster::time(self.second);
        let observed = self
            .clusters
            .iter()
            .map(|cluster| self.observe(cluster))
            .collect();
        let good = self
            .rollout
            .as_ref()
            .and_then(|state| state.last_good_revision.as_deref());
        let last_good = good
            .filter(|good| *good != self.source.revision)
            .map(source);
        let workload = Workload {
            owner: &Owner::named(DEPLOYMENT_SPLIT, Key::new("apps", self.name)),
            source: &self.source,
            total: self.total,
            targets: &Targets::new(
                &serde_json::from_value::<Vec<_>>(self.targets.clone()).unwrap(),
            )?,
            choices: self.choices,
            uncopied: self.uncopied.clone(),
            included: &[],
            group: self.siblings.clone().map(|siblings| Group {
                name: "shop",
                last: self.group.as_ref(),
                siblings,
            }),
            staging: self.waves.as_ref().map(|waves| Staging {
                waves,
                last: self.rollout.as_ref(),
                last_good: last_good.as_ref(),
                unstaged_revision: "unstaged".into(),
            }),
            record: Record {
                placements: &self.placements,
                basis: self.basis.as_deref(),
                revision: self.planned_revision.as_deref(),
                abandoned: self.abandoned.clone(),
            },
        };
        let is_present = self.life == Life::Present;
        let schedule = if is_present {
            schedule(&workload, observed, TIMING, now)?
        } else {
            schedule_deletion(&workload.record, observed, TIMING, now)
        };
        let applied = apply(&schedule, self.choices, &mut self.clusters, self.second);
        let status = workload_status(is_present.then_some(&workload), &schedule, &applied);
        // A write of the status brings a reconcile, and so does the end of a member's write.
        let is_busy = status.placements != self.placements
            || applied.iter().any(|applied| *applied != ApplyStatus::Done);
        let delay = if is_busy {
            Some(1)
        } else {
            status.requeue_after.map(|delay| delay.as_secs().max(1))
        };
        self.next_reconcile = delay.map(|delay| self.second + delay);
        if is_present && self.total != Total::Given(schedule.total) && self.autoscaler.is_none() {
            self.total = Total::Defaulted(schedule.total);
        }
        self.basis = schedule.basis.or(self.basis.take());
        self.placements = status.placements;
        self.rollout = status.rollout;
        self.group = schedule.group;
        self.planned_revision = Some(self.source.revision.clone());
        self.events.extend(
            status
                .warnings
                .into_iter()
                .map(|note| (note.reason.name(), note.message)),
        );
        self.outcome = status.outcome;
        if !is_present && self.is_ready() {
            self.life = Life::Gone;
        }
        Ok(())
    }

    pub fn is_ready(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|done| done.ready)
    }

    pub fn reason(&self) -> &str {
        self.outcome
            .as_ref()
            .map_or_else(|error| error.reason.name(), |done| done.reason.name())
    }

    pub fn message(&self) -> &str {
        self.outcome
            .as_ref()
            .map_or_else(|error| &error.message, |done| &done.message)
    }

    pub fn wanted(&self) -> Vec<u32> {
        self.clusters.iter().map(|cluster| cluster.wanted).collect()
    }

    /// The revision in each member, or `-` where there is no copy.
    pub fn revisions(&self) -> String {
        let revisions = self.clusters.iter().map(|cluster| match cluster.wanted {
            0 => "-",
            _ => &cluster.revision,
        });
        revisions.collect::<Vec<_>>().join(" ")
    }

    pub fn placement(&self, member: &str) -> Option<&Placement> {
        self.placements
            .iter()
            .find(|placement| placement.target == member)
    }

    pub fn has_event(&self, reason: &str) -> bool {
        self.events.iter().any(|(found, _)| *found == reason)
    }
}

fn source(revision: &str) -> CopySource {
    CopySource {
        revision: revision.into(),
        ..CopySource::of(template())
    }
}

fn apply(
    schedule: &Schedule,
    choices: Choices,
    clusters: &mut [Cluster],
    second: u64,
) -> Vec<ApplyStatus> {
    let mut applied = Vec::new();
    for assignment in &schedule.assignments {
        let name = &assignment.observed().name;
        let cluster = clusters
            .iter_mut()
            .find(|cluster| cluster.name == *name)
            .unwrap();
        let floor = assignment.floor();
        let replicas = match assignment.share.now {
            now if choices.member_autoscaling && now > 0 && cluster.wanted > 0 => {
                cluster.wanted.max(floor)
            }
            0 => 0,
            now => now.max(floor),
        };
        applied.push(if assignment.is_writable() {
            cluster.submit(replicas, &assignment.member.revision, second)
        } else {
            ApplyStatus::Done
        });
    }
    applied
}

fn answers(link: Link) -> Option<bool> {
    (link != Link::NoSecret).then_some(link != Link::Down)
}
