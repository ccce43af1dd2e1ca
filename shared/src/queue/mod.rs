//! A work queue of keys, with client-go's guarantees.

mod schedule;

use std::{pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

pub use schedule::Priority;
use schedule::Schedule;

use crate::{
    meta::Key,
    telemetry::metrics::{LabelSet, METRICS, gauge_value},
};

/// Keeps a far-off time from a user's spec clear of the clock's range. A pass comes sooner anyway.
const MAX_DELAY: Duration = Duration::from_hours(24);

/// Holds each key once, never hands out a key that is being worked on, and hands it out again if
/// it was added meanwhile.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    name: &'static str,
    labels: LabelSet,
    schedule: Mutex<Schedule>,
    changed: Notify,
}

impl Queue {
    /// `name` labels the metrics, logs and spans of the loop that serves this queue.
    pub fn new(name: &'static str) -> Self {
        let labels = vec![("controller", name.to_owned()), ("name", name.to_owned())];
        METRICS.retries.get_or_create_owned(&labels);
        METRICS.queue_time.get_or_create_owned(&labels);
        METRICS.work_time.get_or_create_owned(&labels);
        let queue = Self(Arc::new(Shared {
            name,
            labels,
            schedule: Mutex::default(),
            changed: Notify::new(),
        }));
        let weak = Arc::downgrade(&queue.0);
        METRICS.on_scrape(move || {
            weak.upgrade()
                .into_iter()
                .for_each(|shared| Self(shared).sample())
        });
        queue
    }

    pub(crate) fn name(&self) -> &'static str {
        self.0.name
    }

    pub fn add(&self, key: Key, priority: Priority) {
        self.add_all([key], priority);
    }

    pub fn add_all(&self, keys: impl IntoIterator<Item = Key>, priority: Priority) {
        for key in keys {
            self.update(|schedule, now| schedule.add(key, priority, now));
        }
    }

    pub fn add_after(&self, key: Key, delay: Duration) {
        self.update(|schedule, now| schedule.add_at(key, now + delay.min(MAX_DELAY)));
    }

    /// For changes that we may have caused ourselves, which must not cut a backoff short.
    pub fn add_unless_failing(&self, key: Key) {
        self.update(|schedule, now| {
            if !schedule.is_failing(&key) {
                schedule.add(key, Priority::Background, now);
            }
        });
    }

    /// Waits for a key to work on.
    pub(crate) async fn next(&self) -> WorkItem {
        loop {
            let mut changed = pin!(self.0.changed.notified());
            changed.as_mut().enable();
            let now = Instant::now();
            let next_timer = {
                let mut schedule = self.0.schedule.lock();
                if let Some((key, waited)) = schedule.start(now) {
                    METRICS
                        .queue_time
                        .get_or_create(&self.0.labels)
                        .observe(waited.as_secs_f64());
                    return WorkItem {
                        queue: self.clone(),
                        key,
                        started: now,
                        concluded: false,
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

    fn sample(&self) {
        let labels = &self.0.labels;
        self.update(|schedule, now| {
            schedule.fire_timers(now);
            METRICS
                .adds
                .get_or_create(labels)
                .inc_by(std::mem::take(&mut schedule.adds));
            for (priority, label) in [(Priority::Change, "0"), (Priority::Background, "-100")] {
                let labels = [labels.as_slice(), &[("priority", label.to_owned())]].concat();
                METRICS
                    .depth
                    .get_or_create(&labels)
                    .set(gauge_value(schedule.depth(priority)));
            }
            let ages: Vec<f64> = schedule
                .running_since()
                .map(|since| (now - since).as_secs_f64())
                .collect();
            METRICS
                .unfinished_work
                .get_or_create(labels)
                .set(ages.iter().fold(0.0, |sum, age| sum + age));
            METRICS
                .longest_pass
                .get_or_create(labels)
                .set(ages.iter().copied().fold(0.0, f64::max));
            METRICS
                .active_workers
                .get_or_create(&labels[..1].to_vec())
                .set(gauge_value(ages.len()));
        });
    }
}

/// The sole right to work on a key. Dropped without a conclusion, it puts the key back.
pub(crate) struct WorkItem {
    queue: Queue,
    pub key: Key,
    started: Instant,
    concluded: bool,
}

impl WorkItem {
    /// Resets the key's backoff.
    pub fn succeed(mut self, requeue_after: Option<Duration>) {
        self.concluded = true;
        self.queue.0.schedule.lock().forget(&self.key);
        if let Some(delay) = requeue_after {
            self.queue.add_after(self.key.clone(), delay);
        }
    }

    /// Schedules a retry. There is no last attempt.
    pub fn fail(mut self, pause: Duration) {
        self.concluded = true;
        METRICS.retries.get_or_create(&self.queue.0.labels).inc();
        self.queue.update(|schedule, now| {
            let delay = schedule.fail(&self.key, pause, now);
            schedule.add_at(self.key.clone(), now + delay);
        });
    }
}

impl Drop for WorkItem {
    fn drop(&mut self) {
        METRICS
            .work_time
            .get_or_create(&self.queue.0.labels)
            .observe(self.started.elapsed().as_secs_f64());
        self.queue.update(|schedule, now| {
            if !self.concluded {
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
        let (turn, ()) = tokio::join!(biased; queue.next(), async {
            queue.add_after("near".into(), Duration::from_secs(3));
        });
        assert_eq!(
            (turn.key.name.as_str(), start.elapsed()),
            ("near", Duration::from_secs(3))
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_abandoned_turn_puts_its_key_back() {
        let queue = Queue::new("abandoned");
        queue.add("a".into(), Priority::Change);
        drop(queue.next().await);
        queue.next().now_or_never().unwrap().succeed(None);
        assert!(queue.next().now_or_never().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn passes_that_meet_one_pause_do_not_lengthen_the_backoff() {
        let queue = Queue::new("pause");
        let pause = Duration::from_secs(1);
        for _ in 0..20 {
            queue.add("a".into(), Priority::Change);
            queue.next().await.fail(pause);
        }
        queue.next().await.fail(Duration::ZERO);
        let failed = Instant::now();
        queue.next().await.succeed(None);
        assert!(failed.elapsed() < pause, "it waited {:?}", failed.elapsed());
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
