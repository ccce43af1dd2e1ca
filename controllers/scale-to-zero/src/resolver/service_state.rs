//! What the ports of one Service share: their activity, their quotas and their release window.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::meta::{Key, elapsed};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout},
};

use super::{affinity::Affinity, metrics::METRICS, quota::ServiceQuota, shared::Shared};
use crate::model::report::Usage;

/// Gaps between requests that are shorter than this, and than half the cooldown, are not reported.
const LINGER: Duration = Duration::from_secs(10);
const WINDOW_RECHECK: Duration = Duration::from_millis(100);

/// The state that the backends of one ElastiService share.
pub struct ServiceState {
    /// The ElastiService.
    pub key: Key,
    pub held: Arc<ServiceQuota>,
    pub connections: Arc<ServiceQuota>,
    pub pages: Arc<ServiceQuota>,
    /// Clients that are neither admitted nor refused yet.
    pub undecided: Arc<ServiceQuota>,
    pub affinity: Mutex<Affinity>,
    activity: Mutex<Activity>,
    /// Whether a request has got a pod since the last one began to wait.
    served: AtomicBool,
    report_due: Arc<Notify>,
    release_began: Mutex<Option<Instant>>,
    /// Released requests that the pods have not begun to answer.
    unanswered: watch::Sender<usize>,
}

#[derive(Default)]
struct Activity {
    open: usize,
    last_request: Option<Timestamp>,
    reported_busy: bool,
}

impl ServiceState {
    /// The state of a service that has had no request.
    pub fn new(key: Key, shared: &Shared) -> Self {
        Self {
            key,
            held: shared.held.share(),
            connections: shared.connections.share(),
            pages: shared.pages.share(),
            undecided: shared.admission.undecided.share(),
            affinity: Mutex::default(),
            activity: Mutex::default(),
            served: AtomicBool::new(true),
            report_due: shared.report_due.clone(),
            release_began: Mutex::default(),
            unanswered: watch::Sender::new(0),
        }
    }

    /// Counts a request as open until the result is dropped.
    pub fn count_in_flight(self: &Arc<Self>) -> InFlight {
        let mut activity = self.activity.lock();
        activity.open += 1;
        if !activity.reported_busy {
            self.report_due.notify_one();
        }
        InFlight(self.clone())
    }

    /// Records whether the latest request has got a pod. One that has not asks for a wake-up.
    pub fn set_served(&self, served: bool) {
        if self.served.load(Ordering::Relaxed) != served {
            self.served.store(served, Ordering::Relaxed);
            self.report_due.notify_one();
        }
    }

    /// What to report, or `None` once the last request is too old to matter.
    pub fn usage(&self, cooldown: Duration, now: Timestamp) -> Option<Usage> {
        let mut activity = self.activity.lock();
        let quiet = activity.last_request.map(|at| elapsed(at, now));
        let busy = activity.open > 0 || quiet.is_some_and(|quiet| quiet < LINGER.min(cooldown / 2));
        activity.reported_busy = busy;
        let matters = busy || quiet.is_some_and(|quiet| quiet < cooldown + LINGER);
        let served = self.served.load(Ordering::Relaxed) && self.held.used() == 0;
        let last_request = if busy { None } else { activity.last_request };
        if !matters {
            return None;
        }
        Some(Usage {
            busy,
            last_request,
            served,
            ..Usage::default()
        })
    }

    /// Makes the next release of a backlog start with the smallest window.
    pub fn restart_pacing(&self) {
        *self.release_began.lock() = None;
    }

    /// Waits until the pods can be given one more request of a backlog.
    pub async fn pace(&self, first_window: usize) {
        let began = *self.release_began.lock().get_or_insert_with(Instant::now);
        let mut unanswered = self.unanswered.subscribe();
        while *unanswered.borrow_and_update() >= window(first_window, began.elapsed()) {
            let _ = timeout(WINDOW_RECHECK, unanswered.changed()).await;
        }
    }

    /// Counts a request against the release window until the result is dropped.
    pub fn released(self: &Arc<Self>) -> ReleasePermit {
        self.unanswered.send_modify(|count| *count += 1);
        ReleasePermit(self.clone())
    }
}

/// The size of the release window, which doubles each second.
///
/// A pod that answers quickly sets the pace itself. The doubling is for a pod that answers slowly
/// by design, as with long polls, and for traffic that arrives faster than a fixed window would
/// drain.
fn window(first: usize, releasing_for: Duration) -> usize {
    first.saturating_mul(1 << releasing_for.as_secs().min(20))
}

impl Drop for ServiceState {
    fn drop(&mut self) {
        METRICS.forget(&self.key);
    }
}

/// An open request, which keeps its service busy until this is dropped.
pub struct InFlight(Arc<ServiceState>);

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.open -= 1;
        activity.last_request = Some(Timestamp::now());
    }
}

/// A place in the release window. It is dropped when the pod begins to answer.
pub struct ReleasePermit(Arc<ServiceState>);

impl Drop for ReleasePermit {
    fn drop(&mut self) {
        self.0.unanswered.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resolver::tests::shared;

    #[test]
    fn a_request_is_a_standing_demand_and_its_end_is_reported_exactly() {
        let service = Arc::new(ServiceState::new("shop/web".into(), &shared("")));
        let cooldown = Duration::from_mins(1);
        let after =
            |seconds| service.usage(cooldown, Timestamp::now() + Duration::from_secs(seconds));
        let busy = Some(Usage {
            busy: true,
            served: true,
            ..Usage::default()
        });
        assert_eq!(after(0), None);
        let in_flight = service.count_in_flight();
        assert_eq!(after(9999), busy);
        let before_the_end = Some(Timestamp::now());
        drop(in_flight);
        assert_eq!(after(5), busy);
        assert!(after(11).is_some_and(|usage| !usage.busy && usage.last_request >= before_the_end));
        assert_eq!(after(71), None);
    }

    #[tokio::test(start_paused = true)]
    async fn the_window_follows_the_answers_and_doubles_each_second() {
        let service = Arc::new(ServiceState::new("shop/web".into(), &shared("")));
        let start = Instant::now();
        let mut unanswered = Vec::new();
        let mut seconds = Vec::new();
        for number in 0..10 {
            service.pace(2).await;
            unanswered.push(service.released());
            seconds.push(start.elapsed().as_secs());
            if number == 1 {
                unanswered.pop();
            }
        }
        assert_eq!(seconds, [0, 0, 0, 1, 1, 2, 2, 2, 2, 3]);
    }
}
