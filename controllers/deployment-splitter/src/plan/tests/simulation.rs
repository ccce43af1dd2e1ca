//! One split and its members, second by second, with the real plan and the default timings. The
//! members and the controller's I/O are stand-ins. A reconcile runs only when something has changed
//! or the plan has asked for one.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use quintet::{
    meta::Owner,
    outcome::{CommonReason, Done, Error, Outcome},
};
use serde_json::{Value, json};

use crate::{
    api::{
        Reason, Timing,
        split::{DEPLOYMENT_SPLIT, Placement},
    },
    model::{
        member::{Contact, LastRequest, Membership, ObservedMember},
        pods::{Cause, Obstacle},
        rollout_status::{Counters, RolloutStatus, signed},
        targets::Targets,
        template::Template,
        workload::{Choices, Record, Total, Workload},
    },
    plan::{
        desired::ApplyStatus,
        outages::Outages,
        schedule::{schedule, schedule_deletion},
        status::workload_status,
    },
};

const MINUTE: Duration = Duration::from_mins(1);
const TIMING: Timing = Timing {
    failover_after: MINUTE,
    failback_after: Duration::from_mins(2),
    spill_after: MINUTE,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Up,
    Down,
    TokenEnded,
    NoSecret,
}

#[derive(Clone, Debug, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "the faults are independent of each other"
)]
pub struct Cluster {
    pub name: String,
    pub id: String,
    pub server: String,
    pub link: Link,
    link_since: u64,
    pub membership: Membership,
    pub is_draining: bool,
    /// Why no more than so many pods run, and since when some have been stuck.
    pub limit: Option<(Cause, u32)>,
    stuck_since: Option<u64>,
    /// It refuses to create or enlarge the copy.
    pub refuses: bool,
    /// It can be read, but no write reaches it.
    pub loses_writes: bool,
    /// What the copy asks for. Zero is no copy.
    pub wanted: u32,
    pub running: u32,
    /// So many pods of the present template crash, for which the member reports no obstacle.
    pub crashing: u32,
    pub is_overdue: bool,
    pub is_newly_adopted: bool,
    // The rest is the controller's memory.
    request: Option<u32>,
    unmet_since: Option<u64>,
    pub in_flight: Option<u32>,
    last_seen: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life {
    Present,
    Deleting,
    Gone,
}

pub struct World {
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
    pub outcome: Outcome,
    pub events: Vec<(&'static str, String)>,
    template: Template,
    outages: Outages,
    start: Instant,
    next_reconcile: Option<u64>,
    /// When a new process has heard from its members, or has given up on them.
    connected_at: u64,
}

impl Cluster {
    fn time(second: u64) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_secs(second)
    }

    /// Lands the request that is in flight, and starts a pod. Says whether the hub would hear of a
    /// change.
    fn run(&mut self, second: u64) -> bool {
        let before = (self.wanted, self.running, self.stuck_since);
        if let Some(replicas) = self.in_flight.take()
            && self.link == Link::Up
            && !self.loses_writes
            && (!self.refuses || replicas <= self.wanted)
        {
            self.wanted = replicas;
            self.is_newly_adopted = false;
        }
        let room = self
            .limit
            .map_or(u32::MAX, |(_, room)| room)
            .max(self.running);
        self.running = (self.running + 1).min(room).min(self.wanted);
        self.stuck_since = (self.wanted > room).then(|| self.stuck_since.unwrap_or(second));
        self.link == Link::Up && before != (self.wanted, self.running, self.stuck_since)
    }

    fn copy(&self, template: &Template) -> RolloutStatus {
        let obstacle = self
            .limit
            .zip(self.stuck_since)
            .map(|((cause, room), since)| Obstacle {
                cause,
                message: format!("{cause:?} in {}", self.name),
                since: Self::time(since),
                replicas: self.wanted.saturating_sub(room.max(self.running)),
            });
        let uncreated = obstacle
            .as_ref()
            .filter(|obstacle| obstacle.cause == Cause::FailedCreate)
            .map_or(0, |obstacle| obstacle.replicas);
        let pods = signed(self.wanted - uncreated);
        let running = signed(self.running.saturating_sub(self.crashing));
        RolloutStatus {
            wanted: signed(self.wanted),
            counters: Counters {
                replicas: pods,
                updated_replicas: pods,
                ready_replicas: running,
                available_replicas: running,
            },
            observed: true,
            template: template.hash.clone(),
            target: Some(self.name.clone()),
            is_newly_adopted: self.is_newly_adopted,
            is_overdue: self.is_overdue,
            obstacles: obstacle.into_iter().collect(),
            ..RolloutStatus::default()
        }
    }

    fn submit(&mut self, replicas: u32, second: u64) -> ApplyStatus {
        self.request = Some(replicas);
        self.unmet_since = (replicas > self.wanted).then(|| self.unmet_since.unwrap_or(second));
        self.in_flight = (replicas != self.wanted || self.is_newly_adopted).then_some(replicas);
        match self.in_flight {
            None => ApplyStatus::Done,
            Some(_) if self.loses_writes => ApplyStatus::Failed(Error::retry(
                CommonReason::ApiUnreachable,
                "the call timed out",
            )),
            Some(_) if self.refuses && replicas > self.wanted => ApplyStatus::Failed(Error {
                code: Some(404),
                ..Error::retry(CommonReason::ApiError, "the namespace is not found")
            }),
            Some(_) => ApplyStatus::Pending,
        }
    }

    fn forget_requests(&mut self) {
        self.request = None;
        self.unmet_since = None;
    }
}

impl World {
    /// With members that are up, and no reconcile yet.
    pub fn new(names: &str, replicas: u32) -> Self {
        let cluster = |name: &str| Cluster {
            name: name.into(),
            id: name.into(),
            ..Cluster::default()
        };
        let mut world = Self {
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
            outcome: Ok(Done::pending(Reason::Progressing, "")),
            events: Vec::new(),
            template: serde_json::from_value(json!({"metadata": {}, "spec": {}})).unwrap(),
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
            observed.copy = (cluster.wanted > 0).then(|| cluster.copy(&self.template));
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
        let workload = Workload {
            owner: &Owner::named(DEPLOYMENT_SPLIT, "apps/web".into()),
            template: &self.template,
            total: self.total,
            targets: Targets::new(
                &serde_json::from_value::<Vec<_>>(self.targets.clone()).unwrap(),
            )?,
            choices: self.choices,
            uncopied: self.uncopied.clone(),
            record: Record {
                placements: &self.placements,
                basis: self.basis.as_deref(),
                abandoned: self.abandoned.clone(),
            },
        };
        let is_present = self.life == Life::Present;
        let schedule = if is_present {
            schedule(&workload, observed, TIMING, now)?
        } else {
            schedule_deletion(&workload.record, observed, TIMING, now)
        };
        let mut applied = Vec::new();
        for assignment in &schedule.assignments {
            let cluster = self
                .clusters
                .iter_mut()
                .find(|cluster| cluster.name == assignment.observed().name)
                .unwrap();
            let floor = assignment.floor();
            let replicas = match assignment.share.now {
                now if self.choices.member_autoscaling && now > 0 && cluster.wanted > 0 => {
                    cluster.wanted.max(floor)
                }
                0 => 0,
                now => now.max(floor),
            };
            applied.push(if assignment.is_writable() {
                cluster.submit(replicas, self.second)
            } else {
                ApplyStatus::Done
            });
        }
        let status = workload_status(is_present.then_some(&workload), &schedule, &applied, now);
        // A write of the status brings a reconcile, and so does the end of a member's write.
        let is_busy = status.placements != self.placements
            || applied.iter().any(|applied| *applied != ApplyStatus::Done);
        let delay = if is_busy {
            Some(1)
        } else {
            schedule.requeue_after.map(|delay| delay.as_secs().max(1))
        };
        self.next_reconcile = delay.map(|delay| self.second + delay);
        if is_present && self.total != Total::Given(schedule.total) {
            self.total = Total::Defaulted(schedule.total);
        }
        self.basis = schedule.basis.or(self.basis.take());
        self.placements = status.placements;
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

    pub fn placement(&self, member: &str) -> Option<&Placement> {
        self.placements
            .iter()
            .find(|placement| placement.target == member)
    }

    pub fn has_event(&self, reason: &str) -> bool {
        self.events.iter().any(|(found, _)| *found == reason)
    }
}

fn answers(link: Link) -> Option<bool> {
    (link != Link::NoSecret).then_some(link != Link::Down)
}
