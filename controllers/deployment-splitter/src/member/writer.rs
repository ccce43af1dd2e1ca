//! Writes to one member on tasks of its own, so that a slow member delays no reconcile.
//!
//! A reconcile submits a [`DesiredCopy`], and the writer enqueues the workload again when the steps
//! have ended. The writer never retries steps by itself: when a backoff is over, it enqueues the
//! workload, whose reconcile makes the steps afresh from what is desired by then.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use quintet::{
    meta::{Key, Owner},
    outcome::Next,
    queue::{Backoff, KeyState, PerKey, Priority, Queue, WorkItem},
};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::{execute::execute, session::Session};
use crate::{
    plan::{
        apply_status::ApplyStatus,
        dependency_refs::{User, are_all_uses_known},
        desired::{DesiredCopy, Update},
        object_steps::Step,
        requests::{Action, Requests},
        steps::{adoption_steps, steps},
    },
    watches::Queues,
};

const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(50),
    max: Duration::from_secs(30),
};
/// How many workloads write to one member at once.
const CONCURRENT_BATCHES: usize = 4;
/// How often a workload asks whether the deletion of unused dependencies may go ahead.
const POSTPONED_RECHECK: Duration = Duration::from_millis(250);

/// The writer of one member. Its queue holds workload keys.
pub struct MemberWriter {
    queue: Queue,
    /// The batch of each key that is waiting in the queue.
    batches: PerKey<Batch>,
    workloads: Queues,
    _dispatcher: AbortOnDropHandle<()>,
}

/// The steps of one workload that are sent together.
struct Batch {
    session: Arc<Session>,
    workload: Owner,
    steps: Vec<Step>,
    /// Whether the steps delete the copy.
    is_removal: bool,
}

impl MemberWriter {
    /// Starts the task that takes keys from the queue.
    pub(super) fn start(workloads: Queues) -> Self {
        let queue = Queue::unmetered(BACKOFF);
        let batches = queue.per_key();
        let dispatcher = tokio::spawn(dispatch(queue.clone(), batches.clone(), workloads.clone()));
        Self {
            queue,
            batches,
            workloads,
            _dispatcher: AbortOnDropHandle::new(dispatcher),
        }
    }

    /// Starts whatever `desired` needs, and never waits. The copy has `present` replicas now.
    pub fn submit(
        &self,
        session: &Arc<Session>,
        desired: &DesiredCopy,
        present: u32,
    ) -> ApplyStatus {
        let workload = &desired.owner.key;
        let mut requests = session.requests.lock();
        let state = self.queue.state(workload);
        if state == KeyState::Active {
            return requests.status_while_sending(workload);
        }
        let now = Instant::now();
        requests.record(desired, present, now);

        let Cleanup { unused, is_pending } = self.record_uses(session, &requests, desired);
        let live = session.live_objects(desired, &unused, requests.copy_name(workload));
        let steps = match live.and_then(|live| steps(desired, &live)) {
            Ok(steps) => steps,
            Err(error) => return ApplyStatus::Failed(error),
        };
        let is_removal = desired.spec.is_none();
        // A split that is being deleted may be the last workload that could delete its
        // dependencies.
        let done = if is_removal && is_pending {
            ApplyStatus::Pending
        } else {
            ApplyStatus::Done
        };
        match requests.decide(desired, &steps, state == KeyState::Delayed, now) {
            Action::Nothing => {
                self.queue.reset_backoff(workload);
                done
            }
            Action::AwaitCache(delay) => {
                self.workloads.add_after(workload, delay);
                done
            }
            Action::AwaitRetry(error) => ApplyStatus::Failed(error),
            Action::Send => {
                self.send(Batch {
                    session: session.clone(),
                    workload: desired.owner.clone(),
                    steps,
                    is_removal,
                });
                requests.status_while_sending(workload)
            }
        }
    }

    /// Looks once for a Deployment `name` to adopt, and never waits. Returns whether that is over.
    pub fn look_to_adopt(
        &self,
        session: &Arc<Session>,
        workload: &Owner,
        name: &str,
        template_uid: &str,
    ) -> bool {
        let key = &workload.key;
        let mut requests = session.requests.lock();
        if !requests.has_looked_to_adopt(key) && self.queue.state(key) != KeyState::Active {
            self.queue.reset_backoff(key);
            let steps = adoption_steps(name, template_uid);
            if requests.decide_adoption(key, &steps) {
                self.send(Batch {
                    session: session.clone(),
                    workload: workload.clone(),
                    steps,
                    is_removal: false,
                });
            }
        }
        requests.has_looked_to_adopt(key)
    }

    /// Drops the request of `workload`, and its backoff.
    pub fn forget(&self, session: &Session, workload: &Key) {
        session.requests.lock().forget(workload);
        session
            .dependencies
            .refs
            .lock()
            .set_uses(&User::request(workload), []);
        self.queue.reset_backoff(workload);
    }

    /// Records the dependencies that `desired` uses, and returns those that are to be deleted.
    fn record_uses(
        &self,
        session: &Session,
        requests: &Requests,
        desired: &DesiredCopy,
    ) -> Cleanup {
        let workload = &desired.owner.key;
        let mut terms = desired.kept.clone();
        // A copy that stays as it is goes on using what it lists itself.
        if let Some(spec) = &desired.spec
            && spec.update == Update::Allowed
        {
            terms.extend(spec.uses());
            terms.extend(spec.holds(workload, &session.client.ownership));
        }
        let mut refs = session.dependencies.refs.lock();
        refs.set_uses(&User::request(workload), terms);
        let cleanup = Cleanup {
            unused: refs.unused_in(&workload.namespace),
            is_pending: desired.kept.is_empty() && refs.uses_any(workload),
        };
        drop(refs);

        let all_have_requested = || {
            self.workloads
                .keys(&workload.namespace)
                .iter()
                .all(|key| requests.has_request(key))
        };
        if cleanup.unused.is_empty()
            || are_all_uses_known(session.started.elapsed(), all_have_requested)
        {
            return cleanup;
        }
        self.workloads.add_after(workload, POSTPONED_RECHECK);
        Cleanup {
            unused: Vec::new(),
            is_pending: true,
        }
    }

    /// Sends `batch` now, even if earlier steps of its workload are in backoff.
    fn send(&self, batch: Batch) {
        let key = batch.workload.key.clone();
        self.queue.cancel_delay(&key);
        self.batches.insert(key.clone(), batch);
        self.queue.add(key, Priority::Change);
    }
}

/// Which dependencies one submission deletes.
struct Cleanup {
    /// The dependencies to delete now.
    unused: Vec<Key>,
    /// Whether there may be more to delete later.
    is_pending: bool,
}

/// Starts a task for each batch. A key that has no batch was added by the end of its backoff.
async fn dispatch(queue: Queue, batches: PerKey<Batch>, workloads: Queues) {
    let permits = Arc::new(Semaphore::new(CONCURRENT_BATCHES));
    loop {
        let item = queue.next().await;
        if let Some(batch) = batches.remove(&item.key) {
            tokio::spawn(run_batch(item, batch, permits.clone()));
        } else {
            let workload = item.key.clone();
            item.skip();
            workloads.add(&workload);
        }
    }
}

async fn run_batch(item: WorkItem, batch: Batch, permits: Arc<Semaphore>) {
    let Batch {
        session,
        workload,
        steps,
        is_removal,
    } = batch;
    let result = {
        let _permit = permits.acquire().await;
        execute(&session, &workload, &steps).await
    };
    session
        .requests
        .lock()
        .finish(&workload.key, &result, is_removal, Instant::now());
    match result {
        Ok(()) => item.succeed(None),
        // A conflict is not reported, so the workload can wait for the end of the backoff.
        Err(error) if error.next == Next::Requeue => return item.fail(Duration::ZERO),
        Err(_) => item.fail(Duration::ZERO),
    }
    session.client.workloads.add(&workload.key);
}
