//! A work queue of keys, with client-go's guarantees.

mod per_key;
mod schedule;

use std::{pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use per_key::Forget;
pub use per_key::PerKey;
use schedule::Schedule;
pub use schedule::{Backoff, KeyState, Priority};

use crate::{
    meta::Key,
    telemetry::{LabelSet, METRICS, gauge_value, on_scrape},
};

/// The longest delay of a key. A far-off time from a user's spec would overflow the clock, and the
/// periodic resync comes sooner anyway.
const MAX_DELAY: Duration = Duration::from_hours(24);

/// A queue that holds each key once. It never hands out a key that is being worked on, and hands
/// the key out again afterwards if it was added in the meantime.
#[derive(Clone)]
pub struct Queue(Arc<Inner>);

struct Inner {
    name: &'static str,
    /// `None` for a queue that has no metrics.
    labels: Option<LabelSet>,
    schedule: Mutex<Schedule>,
    changed: Notify,
    per_key: Mutex<Vec<Box<dyn Forget>>>,
}

impl Queue {
    /// An empty queue. `name` labels its metrics, and the logs and spans of its reconciles.
    pub fn new(name: &'static str) -> Self {
        let labels = vec![("controller", name.to_owned()), ("name", name.to_owned())];
        METRICS.retries.get_or_create_owned(&labels);
        METRICS.queue_time.get_or_create_owned(&labels);
        METRICS.work_time.get_or_create_owned(&labels);
        let queue = Self::with_schedule(name, Some(labels), Schedule::default());
        let weak = Arc::downgrade(&queue.0);
        on_scrape(move || {
            if let Some(inner) = weak.upgrade() {
                Self(inner).sample_metrics();
            }
        });
        queue
    }

    /// An empty queue for work other than reconciles, of which a process may have any number. It has
    /// no metrics, and its retries wait for `backoff` alone, with no rate limit over all keys.
    pub fn unmetered(backoff: Backoff) -> Self {
        Self::with_schedule("", None, Schedule::without_rate_limit(backoff))
    }

    fn with_schedule(name: &'static str, labels: Option<LabelSet>, schedule: Schedule) -> Self {
        Self(Arc::new(Inner {
            name,
            labels,
            schedule: Mutex::new(schedule),
            changed: Notify::new(),
            per_key: Mutex::default(),
        }))
    }

    pub(crate) fn name(&self) -> &'static str {
        self.0.name
    }

    /// Adds `key`, or raises its priority if it is waiting already.
    pub fn add(&self, key: Key, priority: Priority) {
        self.update(|schedule, now| schedule.add(key, priority, now));
    }

    /// Adds each of `keys`.
    pub fn add_all(&self, keys: impl IntoIterator<Item = Key>, priority: Priority) {
        for key in keys {
            self.add(key, priority);
        }
    }

    /// Adds `key` after `delay`. Of several delays for one key, the shortest wins.
    pub fn add_after(&self, key: Key, delay: Duration) {
        self.update(|schedule, now| schedule.add_at(key, now + delay.min(MAX_DELAY)));
    }

    /// Adds `key` unless it is in backoff. Use this for a change that the controller may have
    /// caused itself, which must not cut a backoff short.
    pub fn add_unless_failing(&self, key: Key) {
        self.update(|schedule, now| {
            if !schedule.is_failing(&key) {
                schedule.add(key, Priority::Background, now);
            }
        });
    }

    /// Where `key` is now.
    pub fn state(&self, key: &Key) -> KeyState {
        self.0.schedule.lock().state(key)
    }

    /// Cancels the delayed add of `key`. The key's failures still count towards its next backoff.
    pub fn cancel_delay(&self, key: &Key) {
        self.0.schedule.lock().cancel_timer(key);
    }

    /// Cancels the delayed add of `key`, and forgets the key's failures.
    pub fn reset_backoff(&self, key: &Key) {
        let mut schedule = self.0.schedule.lock();
        schedule.cancel_timer(key);
        schedule.forget(key);
    }

    /// Makes a place for state that is held in memory for each key of this queue.
    pub fn per_key<T: Send + 'static>(&self) -> PerKey<T> {
        let state = PerKey::new();
        self.0.per_key.lock().push(Box::new(state.clone()));
        state
    }

    /// Drops the value of `key` from every [`PerKey`] of this queue.
    pub(crate) fn forget(&self, key: &Key) {
        for state in self.0.per_key.lock().iter() {
            state.forget(key);
        }
    }

    /// Empties every [`PerKey`] of this queue.
    pub(crate) fn forget_all(&self) {
        for state in self.0.per_key.lock().iter() {
            state.forget_all();
        }
    }

    /// Waits for a key to work on.
    pub async fn next(&self) -> WorkItem {
        loop {
            let mut changed = pin!(self.0.changed.notified());
            changed.as_mut().enable();
            let now = Instant::now();
            let next_timer = {
                let mut schedule = self.0.schedule.lock();
                if let Some((key, waited)) = schedule.start(now) {
                    if let Some(labels) = &self.0.labels {
                        METRICS
                            .queue_time
                            .get_or_create(labels)
                            .observe(waited.as_secs_f64());
                    }
                    return WorkItem {
                        queue: self.clone(),
                        key,
                        started: now,
                        is_finished: false,
                    };
                }
                schedule.next_timer()
            };
            let _ = tokio::time::timeout_at(next_timer.unwrap_or(now + MAX_DELAY), changed).await;
        }
    }

    fn update(&self, change: impl FnOnce(&mut Schedule, Instant)) {
        change(&mut self.0.schedule.lock(), Instant::now());
        self.0.changed.notify_waiters();
    }

    fn sample_metrics(&self) {
        let Some(labels) = &self.0.labels else { return };
        self.update(|schedule, now| {
            schedule.fire_timers(now);
            METRICS
                .adds
                .get_or_create(labels)
                .inc_by(std::mem::take(&mut schedule.adds));
            // These are controller-runtime's values for the two priorities.
            for (priority, value) in [(Priority::Change, "0"), (Priority::Background, "-100")] {
                let mut labels = labels.clone();
                labels.push(("priority", value.to_owned()));
                METRICS
                    .depth
                    .get_or_create(&labels)
                    .set(gauge_value(schedule.depth(priority)));
            }
            let ages: Vec<Duration> = schedule.running_since().map(|since| now - since).collect();
            let total: Duration = ages.iter().sum();
            let longest = ages.iter().copied().max().unwrap_or_default();
            METRICS
                .unfinished_work
                .get_or_create(labels)
                .set(total.as_secs_f64());
            METRICS
                .longest_running
                .get_or_create(labels)
                .set(longest.as_secs_f64());
            let controller = vec![("controller", self.name().to_owned())];
            METRICS
                .active_workers
                .get_or_create(&controller)
                .set(gauge_value(ages.len()));
        });
    }
}

/// The sole right to work on a key. If it is dropped before [`Self::succeed`], [`Self::fail`] or
/// [`Self::skip`], as when its task is aborted, it puts the key back.
pub struct WorkItem {
    queue: Queue,
    pub key: Key,
    started: Instant,
    is_finished: bool,
}

impl WorkItem {
    /// Resets the key's backoff, and adds the key again after `requeue_after`, if that is given.
    pub fn succeed(mut self, requeue_after: Option<Duration>) {
        self.is_finished = true;
        self.queue.0.schedule.lock().forget(&self.key);
        if let Some(delay) = requeue_after {
            self.queue.add_after(self.key.clone(), delay);
        }
    }

    /// Ends the work with neither a success nor a failure, so that the key's backoff stays as it is.
    pub fn skip(mut self) {
        self.is_finished = true;
    }

    /// Schedules a retry after the key's backoff, or after `retry_after` if that is longer. There
    /// is no last attempt.
    pub fn fail(mut self, retry_after: Duration) {
        self.is_finished = true;
        if let Some(labels) = &self.queue.0.labels {
            METRICS.retries.get_or_create(labels).inc();
        }
        self.queue.update(|schedule, now| {
            let delay = schedule.fail(&self.key, retry_after, now);
            schedule.add_at(self.key.clone(), now + delay);
        });
    }
}

impl Drop for WorkItem {
    fn drop(&mut self) {
        if let Some(labels) = &self.queue.0.labels {
            let worked = self.started.elapsed();
            METRICS
                .work_time
                .get_or_create(labels)
                .observe(worked.as_secs_f64());
        }
        self.queue.update(|schedule, now| {
            if !self.is_finished {
                schedule.add(self.key.clone(), Priority::Change, now);
            }
            schedule.finish(&self.key);
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_waiting_worker_wakes_for_a_nearer_timer() {
        let queue = Queue::new("timers");
        let start = Instant::now();
        queue.add_after("far".into(), Duration::MAX);
        let (item, ()) = tokio::join!(biased; queue.next(), async {
            queue.add_after("near".into(), Duration::from_secs(3));
        });
        assert_eq!(
            (item.key.name.as_str(), start.elapsed()),
            ("near", Duration::from_secs(3))
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_abandoned_work_item_puts_its_key_back() {
        let queue = Queue::new("abandoned");
        queue.add("a".into(), Priority::Change);
        drop(queue.next().await);
        queue.next().now_or_never().unwrap().succeed(None);
        assert!(queue.next().now_or_never().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn failures_with_retry_after_do_not_lengthen_the_backoff() {
        let queue = Queue::new("retry_after");
        let retry_after = Duration::from_secs(1);
        for _ in 0..20 {
            queue.add("a".into(), Priority::Change);
            queue.next().await.fail(retry_after);
        }
        queue.next().await.fail(Duration::ZERO);
        let failed = Instant::now();
        queue.next().await.succeed(None);
        assert!(
            failed.elapsed() < retry_after,
            "it waited {:?}",
            failed.elapsed()
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_unmetered_queue_keeps_to_its_own_backoff_and_adds_no_series() {
        let queue = Queue::unmetered(Backoff {
            first: Duration::from_secs(1),
            max: Duration::from_secs(5),
        });
        let key = Key::from("a");
        let seconds_until_retry = async || {
            queue.add(key.clone(), Priority::Change);
            assert_eq!(queue.state(&key), KeyState::Active);
            queue.next().await.fail(Duration::ZERO);
            assert_eq!(queue.state(&key), KeyState::Delayed);
            let failed = Instant::now();
            queue.next().await.skip();
            assert_eq!(queue.state(&key), KeyState::Idle);
            failed.elapsed().as_secs()
        };
        for expected in [1, 2, 4, 5, 5] {
            assert_eq!(seconds_until_retry().await, expected);
        }
        queue.add_after(key.clone(), Duration::ZERO);
        queue.cancel_delay(&key);
        assert_eq!(seconds_until_retry().await, 5);
        queue.reset_backoff(&key);
        assert_eq!(seconds_until_retry().await, 1);

        let page = crate::telemetry::render_metrics().unwrap();
        assert!(!page.contains(r#"controller="""#), "{page}");
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_real_change_cuts_a_backoff_short() {
        let queue = Queue::new("backoff");
        queue.add("a".into(), Priority::Change);
        queue.next().await.fail(Duration::from_secs(7));
        queue.add_unless_failing("a".into());
        assert!(queue.next().now_or_never().is_none());
        queue.add("a".into(), Priority::Change);
        assert!(queue.next().now_or_never().is_some());
    }
}
