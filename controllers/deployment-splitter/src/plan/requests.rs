//! What each workload last requested of one member, and whether its steps are to be sent again.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use quintet::{
    meta::Key,
    outcome::{Error, Next, Result},
};

use super::{
    apply_status::ApplyStatus,
    desired::DesiredCopy,
    object_steps::{ObjectKind, Step},
};
use crate::model::{member::LastRequest, resource_requests::ResourceRequests};

/// How long a creation is believed while the cache does not show it.
const CACHE_LAG: Duration = Duration::from_secs(5);

/// The last request of each workload.
#[derive(Default)]
pub struct Requests {
    by_workload: BTreeMap<Key, Request>,
    /// The sum of the requests' demands.
    demand: ResourceRequests,
}

#[derive(Default)]
struct Request {
    /// `None` until the workload has submitted a [`DesiredCopy`].
    replicas: Option<u32>,
    /// The demand of all those replicas.
    demand: ResourceRequests,
    /// Since when the copy has had fewer replicas.
    unmet_since: Option<Instant>,
    has_looked_to_adopt: bool,
    /// The name of the copy that has been requested and not yet deleted.
    copy_name: Option<String>,
    /// The steps that were last sent.
    steps: Vec<Step>,
    last_attempt: Option<Attempt>,
}

/// How sending steps ended.
struct Attempt {
    ended: Instant,
    result: Result<()>,
}

/// What to do with the steps that a member needs now.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// There are no steps.
    Nothing,
    Send,
    /// The same steps have succeeded. The workload is to be reconciled again after this delay.
    AwaitCache(Duration),
    /// The same steps have failed, and their backoff is not over.
    AwaitRetry(Error),
}

impl Request {
    /// Whether the cached copy may be from before this request. Steps that may have ended in an
    /// adoption say nothing of what runs.
    fn is_in_flight(&self) -> bool {
        let may_adopt = |step: &Step| {
            matches!(
                step,
                Step::Apply {
                    kind: ObjectKind::Copy,
                    version: None,
                    adopt: true,
                    ..
                }
            )
        };
        !self.steps.is_empty() && !self.steps.iter().any(may_adopt)
    }

    /// What to do instead of sending [`Self::steps`] again, if anything.
    fn instead_of_repeating(&self, is_backing_off: bool, now: Instant) -> Option<Action> {
        let Attempt { ended, result } = self.last_attempt.as_ref()?;
        let creates = self
            .steps
            .iter()
            .any(|step| matches!(step, Step::Apply { version: None, .. }));
        match result {
            // The cache does not show the new object yet.
            Ok(()) if creates => CACHE_LAG.checked_sub(now - *ended).map(Action::AwaitCache),
            // The steps changed nothing.
            Ok(()) => Some(Action::AwaitCache(CACHE_LAG)),
            Err(error) if is_backing_off => Some(Action::AwaitRetry(error.clone())),
            Err(_) => None,
        }
    }
}

// Reading.
impl Requests {
    /// The last request of `workload`, if it has made one.
    pub fn last(&self, workload: &Key, now: Instant) -> Option<LastRequest> {
        let request = self.by_workload.get(workload)?;
        Some(LastRequest {
            replicas: request.replicas?,
            is_in_flight: request.is_in_flight(),
            unmet_for: request
                .unmet_since
                .map_or(Duration::ZERO, |since| now - since),
        })
    }

    /// Whether `workload` has made a request.
    pub fn has_request(&self, workload: &Key) -> bool {
        self.by_workload
            .get(workload)
            .is_some_and(|request| request.replicas.is_some())
    }

    /// The replicas of each workload whose request may have landed unseen.
    pub fn in_flight(&self) -> HashMap<Key, u32> {
        self.by_workload
            .iter()
            .filter(|(_, request)| request.is_in_flight())
            .map(|(key, request)| (key.clone(), request.replicas.unwrap_or(0)))
            .collect()
    }

    /// What all workloads but `workload` have requested.
    pub fn demand_beside(&self, workload: &Key) -> ResourceRequests {
        let own = self.by_workload.get(workload).map(|request| request.demand);
        self.demand - own.unwrap_or_default()
    }

    /// The name of the copy that `workload` has requested and not yet deleted.
    pub fn copy_name(&self, workload: &Key) -> Option<String> {
        self.by_workload.get(workload)?.copy_name.clone()
    }

    /// The status while steps are being sent. A failure stays visible while it is retried.
    pub fn status_while_sending(&self, workload: &Key) -> ApplyStatus {
        if let Some(request) = self.by_workload.get(workload)
            && let Some(Attempt {
                result: Err(error), ..
            }) = &request.last_attempt
            && (request.replicas.unwrap_or(0) > 0 || request.copy_name.is_some())
        {
            return ApplyStatus::Failed(error.clone());
        }
        ApplyStatus::Pending
    }

    /// Whether the search for a Deployment to adopt is over.
    pub fn has_looked_to_adopt(&self, workload: &Key) -> bool {
        self.by_workload
            .get(workload)
            .is_some_and(|request| request.has_looked_to_adopt)
    }
}

// Recording.
impl Requests {
    /// Records the replicas of `desired`, whose copy has `present` replicas now.
    pub fn record(&mut self, desired: &DesiredCopy, present: u32, now: Instant) {
        let replicas = desired.spec.as_ref().map_or(0, |spec| spec.replicas);
        let request = self.entry(&desired.owner.key);
        request.replicas = Some(replicas);
        if replicas <= present {
            request.unmet_since = None;
        } else if request.unmet_since.is_none() {
            request.unmet_since = Some(now);
        }
    }

    /// Decides what to do with the `steps` towards `desired`, and records the decision.
    pub fn decide(
        &mut self,
        desired: &DesiredCopy,
        steps: &[Step],
        is_backing_off: bool,
        now: Instant,
    ) -> Action {
        let workload = &desired.owner.key;
        let mut demand = ResourceRequests::default();
        if let Some(spec) = &desired.spec {
            demand = ResourceRequests::of(spec.source.template.pod_spec()) * spec.replicas;
            self.entry(workload).copy_name = Some(spec.name.clone());
        }
        self.set_demand(workload, demand);

        let request = self.entry(workload);
        if steps.is_empty() {
            request.steps = Vec::new();
            request.last_attempt = None;
            return Action::Nothing;
        }
        if request.steps == steps
            && let Some(action) = request.instead_of_repeating(is_backing_off, now)
        {
            return action;
        }
        request.steps = steps.to_vec();
        Action::Send
    }

    /// Starts the request of `workload` afresh, and says whether the adoption's `steps` are to be
    /// sent. They are sent once. If they have failed, the apply tries to adopt again.
    pub fn decide_adoption(&mut self, workload: &Key, steps: &[Step]) -> bool {
        self.set_demand(workload, ResourceRequests::default());
        let request = self.entry(workload);
        let is_over = request.steps == steps && request.last_attempt.is_some();
        *request = Request::default();
        if is_over {
            request.has_looked_to_adopt = true;
        } else {
            request.steps = steps.to_vec();
        }
        !is_over
    }

    /// Records the `result` of the steps that were sent. `is_removal` says that they delete the
    /// copy.
    pub fn finish(&mut self, workload: &Key, result: &Result<()>, is_removal: bool, now: Instant) {
        let Some(request) = self.by_workload.get_mut(workload) else {
            return;
        };
        if is_removal && result.is_ok() {
            request.copy_name = None;
        }
        request.last_attempt = match result {
            // A conflict only means that the steps were made from a stale read.
            Err(error) if error.next == Next::Requeue => None,
            _ => Some(Attempt {
                ended: now,
                result: result.clone(),
            }),
        };
    }

    /// Drops the request of `workload`.
    pub fn forget(&mut self, workload: &Key) {
        if let Some(request) = self.by_workload.remove(workload) {
            self.demand = self.demand - request.demand;
        }
    }

    fn entry(&mut self, workload: &Key) -> &mut Request {
        self.by_workload.entry(workload.clone()).or_default()
    }

    fn set_demand(&mut self, workload: &Key, demand: ResourceRequests) {
        let old = std::mem::replace(&mut self.entry(workload).demand, demand);
        self.demand = self.demand - old + demand;
    }
}
