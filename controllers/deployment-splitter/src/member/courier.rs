//! Carries orders to one member on tasks of its own, so that a slow member delays no pass.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use quintet::{
    meta::{Key, Owner},
    outcome::{Next, Result},
};
use tokio::time::Instant;

use super::{Order, Session, ledger::Ledger, steps::Step};
use crate::{
    model::demand::Demand,
    plan::{Delivery, LastOrder},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// How long a creation is believed while the cache does not show it.
const CACHE_LAG: Duration = Duration::from_secs(5);
/// How long a new session waits to hear from a workload. One whose passes fail never gives an order.
const ROLL_CALL: Duration = Duration::from_secs(30);
const ROLL_CALL_POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Courier {
    jobs: Mutex<BTreeMap<Key, Job>>,
    /// The sum of the jobs' demands.
    demand: Mutex<Demand>,
    pub ledger: Arc<Mutex<Ledger>>,
}

/// The last order of one workload that we acted on.
#[derive(Default)]
struct Job {
    replicas: u32,
    /// Of all those replicas.
    demand: Demand,
    /// Since when the copy has asked for fewer.
    unmet_since: Option<Instant>,
    has_ordered: bool,
    has_looked_to_adopt: bool,
    /// The copy that we have asked for and not yet deleted.
    name: Option<String>,
    steps: Vec<Step>,
    running: bool,
    ended: Option<(Instant, Result<()>)>,
    backoff: Duration,
}

impl Job {
    /// What became of `steps`, if they are the ones that were last taken, and for how long that stands.
    fn verdict(&self, steps: &[Step]) -> Option<(Result<()>, Duration)> {
        let (at, result) = self.ended.as_ref().filter(|_| self.steps == steps)?;
        let creates = steps
            .iter()
            .any(|step| matches!(step, Step::Apply { version: None, .. }));
        let left = match result {
            // The cache does not show it yet.
            Ok(()) if creates => CACHE_LAG.checked_sub(at.elapsed())?,
            // They changed nothing.
            Ok(()) => CACHE_LAG,
            Err(_) => self.backoff.checked_sub(at.elapsed())?,
        };
        Some((result.clone(), left))
    }

    /// A failure stays on show while it is tried again.
    fn meanwhile(&self) -> Delivery {
        match &self.ended {
            Some((_, Err(error))) if self.replicas > 0 || self.name.is_some() => {
                Delivery::Failed(error.clone())
            }
            _ => Delivery::Pending,
        }
    }

    /// One that may have ended in an adoption says nothing of what runs.
    fn is_in_flight(&self) -> bool {
        let may_adopt = |step: &Step| {
            matches!(
                step,
                Step::Apply {
                    of: None,
                    version: None,
                    adopt: true,
                    ..
                }
            )
        };
        !self.steps.is_empty() && !self.steps.iter().any(may_adopt)
    }
}

impl Courier {
    pub fn orders_in_flight(&self) -> HashMap<Key, u32> {
        let jobs = self.jobs.lock();
        jobs.iter()
            .filter(|(_, job)| job.is_in_flight())
            .map(|(key, job)| (key.clone(), job.replicas))
            .collect()
    }

    pub fn demand_beside(&self, workload: &Key) -> Demand {
        let jobs = self.jobs.lock();
        *self.demand.lock() - jobs.get(workload).map(|job| job.demand).unwrap_or_default()
    }

    fn set_demand(&self, job: &mut Job, demand: Demand) {
        let mut sum = self.demand.lock();
        *sum = *sum - std::mem::replace(&mut job.demand, demand) + demand;
    }
}

impl Session {
    pub fn last_order(&self, workload: &Key) -> Option<LastOrder> {
        let jobs = self.courier.jobs.lock();
        let job = jobs.get(workload).filter(|job| job.has_ordered)?;
        let unmet_for = job
            .unmet_since
            .map(|since| since.elapsed())
            .unwrap_or_default();
        Some(LastOrder {
            replicas: job.replicas,
            is_in_flight: job.is_in_flight(),
            unmet_for,
        })
    }

    pub fn forget(&self, workload: &Key) {
        if let Some(mut job) = self.courier.jobs.lock().remove(workload) {
            self.courier.set_demand(&mut job, Demand::default());
        }
        self.courier
            .ledger
            .lock()
            .set_uses(&(workload.clone(), None), []);
    }

    /// A dependency is written before its copy. So after a restart, one that no copy lists may still be
    /// wanted by a neighbour of `workload` that has not had its pass yet.
    fn knows_all_uses(&self, jobs: &BTreeMap<Key, Job>, workload: &Key) -> bool {
        let is_known =
            |other: &Key| other == workload || jobs.get(other).is_some_and(|job| job.has_ordered);
        self.started.elapsed() > ROLL_CALL
            || self
                .link
                .workloads
                .within(&workload.namespace)
                .all(|it| is_known(&it))
    }

    /// Looks once for a Deployment to adopt. Says whether that is over.
    pub fn has_adopted(self: &Arc<Self>, owner: &Owner, name: &str, template_uid: &str) -> bool {
        let steps = vec![
            Step::CheckNotTemplate(name.into(), template_uid.into()),
            Step::Adopt(name.into()),
        ];
        let mut jobs = self.courier.jobs.lock();
        let job = jobs.entry(owner.key.clone()).or_default();
        if !job.has_looked_to_adopt && !job.running {
            self.courier.set_demand(job, Demand::default());
            if job.steps == steps && job.ended.is_some() {
                // After a failure the apply tries again.
                *job = Job {
                    has_looked_to_adopt: true,
                    ..Job::default()
                };
            } else {
                *job = Job {
                    running: true,
                    steps: steps.clone(),
                    ..Job::default()
                };
                tokio::spawn(self.clone().carry(owner.clone(), steps, false));
            }
        }
        job.has_looked_to_adopt
    }

    /// Starts whatever `order` needs, and never waits. The copy `holds` so many replicas now.
    pub fn deliver(self: &Arc<Self>, order: &Order, holds: u32) -> Delivery {
        let key = order.owner.key.clone();
        let mut jobs = self.courier.jobs.lock();
        if let Some(job) = jobs.get(&key).filter(|job| job.running) {
            return job.meanwhile();
        }
        let (spare, has_uses) = {
            let mut ledger = self.courier.ledger.lock();
            ledger.set_uses(
                &(key.clone(), None),
                order.copy.iter().flat_map(super::WantedCopy::uses),
            );
            (ledger.spare_in(&key.namespace), ledger.uses_any(&key))
        };
        let has_put_off = !spare.is_empty() && !self.knows_all_uses(&jobs, &key);
        if has_put_off {
            self.link.workloads.add_after(&key, ROLL_CALL_POLL);
        }
        let job = jobs.entry(key.clone()).or_default();
        job.has_ordered = true;
        job.replicas = order.copy.as_ref().map_or(0, |copy| copy.replicas);
        job.unmet_since =
            (job.replicas > holds).then(|| job.unmet_since.unwrap_or_else(Instant::now));
        let steps = match self.steps(
            order,
            if has_put_off { &[] } else { &spare },
            job.name.as_deref(),
        ) {
            Ok(steps) => steps,
            Err(error) => return Delivery::Failed(error),
        };
        let each = order
            .copy
            .as_ref()
            .map(|copy| Demand::of(&copy.template.spec["template"]["spec"]));
        self.courier
            .set_demand(job, each.unwrap_or_default() * job.replicas);
        job.name = order
            .copy
            .as_ref()
            .map(|copy| copy.name.clone())
            .or(job.name.take());
        // A split that is being deleted may be the last that could collect its dependencies.
        let done = if (has_put_off || has_uses) && order.copy.is_none() {
            Delivery::Pending
        } else {
            Delivery::Done
        };
        if steps.is_empty() {
            job.steps = steps;
            job.ended = None;
            job.backoff = Duration::ZERO;
            return done;
        }
        if let Some((result, stands_for)) = job.verdict(&steps) {
            self.link.workloads.add_after(&key, stands_for);
            return result.map_or_else(Delivery::Failed, |()| done);
        }
        job.running = true;
        job.steps = steps.clone();
        tokio::spawn(
            self.clone()
                .carry(order.owner.clone(), steps, order.copy.is_none()),
        );
        job.meanwhile()
    }

    async fn carry(self: Arc<Self>, owner: Owner, steps: Vec<Step>, is_removal: bool) {
        let result = {
            let _turn = self.link.writers.acquire().await;
            self.take(&owner, &steps).await
        };
        let mut delay = Duration::ZERO;
        if let Some(job) = self.courier.jobs.lock().get_mut(&owner.key) {
            job.running = false;
            job.backoff = if result.is_ok() {
                Duration::ZERO
            } else {
                (job.backoff * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF)
            };
            job.name.take_if(|_| is_removal && result.is_ok());
            // A conflict only means that we read something old.
            let is_stale = result
                .as_ref()
                .is_err_and(|error| error.next == Next::Requeue);
            delay = if is_stale { job.backoff } else { delay };
            job.ended = (!is_stale).then(|| (Instant::now(), result));
        }
        tokio::time::sleep(delay).await;
        self.link.workloads.add(&owner.key);
    }
}
