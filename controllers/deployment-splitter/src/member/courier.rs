//! Carries orders to one member on tasks of its own, so that a slow member delays no pass.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use quintet::{Error, Key, Next, Owner, Result};
use tokio::{sync::Semaphore, time::Instant};

use super::{
    Order, Session,
    capacity::{self, Demand},
    steps::Step,
};
use crate::workload::Queues;

const WRITERS: usize = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// How long a creation is believed while the cache does not show it.
const CACHE_LAG: Duration = Duration::from_secs(5);
/// How long a new session waits to hear from a workload. One whose passes fail never gives an order.
const ROLL_CALL: Duration = Duration::from_secs(30);
const ROLL_CALL_POLL: Duration = Duration::from_millis(250);

#[derive(Debug, PartialEq)]
pub enum Delivery {
    Done,
    /// The workload gets another pass when it is through.
    Pending,
    /// With the time until it may be tried again.
    Failed(Error, Duration),
}

pub(super) struct Courier {
    jobs: Mutex<BTreeMap<Key, Job>>,
    writers: Semaphore,
    workloads: Queues,
    started: Instant,
}

/// The last order of one workload that we acted on.
#[derive(Default)]
struct Job {
    replicas: u32,
    /// Of all those replicas.
    demand: Demand,
    /// `None` until its first order.
    uses: Option<BTreeSet<String>>,
    has_looked_to_adopt: bool,
    /// The copy that we have asked for and not yet deleted.
    name: Option<String>,
    steps: Vec<Step>,
    running: bool,
    ended: Option<(Instant, Result<()>)>,
    backoff: Duration,
}

impl Job {
    /// What became of `steps`, if they are the ones that were last taken.
    fn verdict(&self, steps: &[Step]) -> Option<Delivery> {
        let (at, result) = self.ended.as_ref().filter(|_| self.steps == steps)?;
        let creates = steps.iter().any(|step| matches!(step, Step::Apply { version: None, .. }));
        match result {
            // They changed nothing, as when a webhook rewrites what we apply.
            Ok(()) => (!creates || at.elapsed() < CACHE_LAG).then_some(Delivery::Done),
            Err(error) => self.backoff.checked_sub(at.elapsed()).map(|left| Delivery::Failed(error.clone(), left)),
        }
    }

    /// A failure stays on show while it is tried again.
    fn meanwhile(&self) -> Delivery {
        match &self.ended {
            Some((_, Err(error))) if self.replicas > 0 || self.name.is_some() => {
                Delivery::Failed(error.clone(), MAX_BACKOFF)
            }
            _ => Delivery::Pending,
        }
    }
}

impl Courier {
    pub fn new(workloads: Queues) -> Self {
        Self { jobs: Mutex::default(), writers: Semaphore::new(WRITERS), workloads, started: Instant::now() }
    }

    /// A dependency is written before its copy. So after a restart, one that no copy lists may still be
    /// wanted by a neighbour of `workload` that has not had its pass yet.
    fn knows_all_uses(&self, jobs: &BTreeMap<Key, Job>, workload: &Key) -> bool {
        let is_known = |other: &Key| other == workload || jobs.get(other).is_some_and(|job| job.uses.is_some());
        self.started.elapsed() > ROLL_CALL || self.workloads.within(&workload.namespace).all(|other| is_known(&other))
    }

    pub fn demands_beside(&self, workload: &Key) -> Vec<Demand> {
        self.jobs.lock().iter().filter(|(key, _)| *key != workload).map(|(_, job)| job.demand).collect()
    }

    pub fn forget(&self, workload: &Key) {
        self.jobs.lock().remove(workload);
    }
}

impl Session {
    /// The replicas of an order that the cache may not show yet.
    pub fn ordered(&self, workload: &Key) -> Option<u32> {
        // One that may have ended in an adoption says nothing of what runs.
        let may_adopt = |step: &Step| matches!(step, Step::Apply { of: None, version: None, adopt: true, .. });
        let jobs = self.courier.jobs.lock();
        jobs.get(workload)
            .filter(|job| !job.steps.is_empty() && !job.steps.iter().any(may_adopt))
            .map(|job| job.replicas)
    }

    /// Looks once for a Deployment to adopt. Says whether that is over.
    pub fn has_adopted(self: &Arc<Self>, owner: &Owner, name: &str) -> bool {
        let (mut jobs, steps) = (self.courier.jobs.lock(), vec![Step::Adopt(name.into())]);
        let job = jobs.entry(owner.key.clone()).or_default();
        if !job.has_looked_to_adopt && !job.running {
            if job.steps == steps && job.ended.is_some() {
                // After a failure the apply tries again.
                *job = Job { has_looked_to_adopt: true, ..Job::default() };
            } else {
                *job = Job { running: true, steps: steps.clone(), ..Job::default() };
                tokio::spawn(self.clone().carry(Order { owner: owner.clone(), copy: None }, steps));
            }
        }
        job.has_looked_to_adopt
    }

    /// Starts whatever `order` needs, and never waits.
    pub fn deliver(self: &Arc<Self>, order: Order) -> Delivery {
        let (key, mut jobs) = (order.owner.key.clone(), self.courier.jobs.lock());
        let beside = jobs.range(key.sibling("")..).take_while(|(other, _)| other.namespace == key.namespace);
        let promised =
            beside.filter(|(other, _)| **other != key).flat_map(|(_, job)| job.uses.iter().flatten().cloned()).collect();
        let may_collect = self.courier.knows_all_uses(&jobs, &key);
        let job = jobs.entry(key.clone()).or_default();
        if job.running {
            return job.meanwhile();
        }
        let mut steps = match self.steps(&order, promised, job.name.as_deref()) {
            Ok(steps) => steps,
            Err(error) => return Delivery::Failed(error, MAX_BACKOFF),
        };
        let is_premature = |step: &mut Step| !may_collect && matches!(step, Step::Delete { of: Some(_), .. });
        let has_put_off = steps.extract_if(.., is_premature).count() > 0;
        if has_put_off {
            self.courier.workloads.add_after(&key, ROLL_CALL_POLL);
        }
        job.uses = Some(order.copy.iter().flat_map(super::Copy::uses).collect());
        job.replicas = order.copy.as_ref().map_or(0, |copy| copy.replicas);
        let each = order.copy.as_ref().map(|copy| capacity::demand(&copy.template.spec["template"]["spec"]));
        job.demand = each.unwrap_or_default().map(|amount| amount * f64::from(job.replicas));
        job.name = order.copy.as_ref().map(|copy| copy.name.clone()).or(job.name.take());
        if steps.is_empty() {
            (job.steps, job.ended, job.backoff) = (steps, None, Duration::ZERO);
            // A split that is being deleted may be the last that could collect them.
            return if has_put_off && order.copy.is_none() { Delivery::Pending } else { Delivery::Done };
        }
        if let Some(verdict) = job.verdict(&steps) {
            self.courier.workloads.add_after(&key, CACHE_LAG);
            return verdict;
        }
        (job.running, job.steps) = (true, steps.clone());
        tokio::spawn(self.clone().carry(order, steps));
        job.meanwhile()
    }

    async fn carry(self: Arc<Self>, order: Order, steps: Vec<Step>) {
        let Courier { jobs, writers, workloads, .. } = &self.courier;
        let result = {
            let _turn = writers.acquire().await;
            self.take(&order.owner, &steps).await
        };
        let mut delay = Duration::ZERO;
        if let Some(job) = jobs.lock().get_mut(&order.owner.key) {
            job.running = false;
            job.backoff =
                if result.is_ok() { Duration::ZERO } else { (job.backoff * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF) };
            job.name.take_if(|_| order.copy.is_none() && result.is_ok());
            // A conflict only means that we read something old.
            let is_stale = result.as_ref().is_err_and(|error| error.next == Next::Reread);
            delay = if is_stale { job.backoff } else { delay };
            job.ended = (!is_stale).then(|| (Instant::now(), result));
        }
        tokio::time::sleep(delay).await;
        workloads.add(&order.owner.key);
    }
}
