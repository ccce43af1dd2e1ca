//! Evaluates each ElastiService's triggers once in a polling interval.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::Cache,
    controller::Reconciler,
    meta::Key,
    outcome::{Done, Error, Outcome, Result},
    queue::{Priority, Queue},
};

use super::{options::Polling, prometheus, results::TriggerResults};
use crate::{
    api::{CachedElastiService, Spec, Trigger, TriggerType},
    plan::{
        inputs::TriggerState,
        triggers::{Reading, SleepWindow, TriggerResult, sleep_window},
    },
};

/// A result expires after two polling intervals and this much more, which allows for slow queries.
const EXPIRY_MARGIN: Duration = Duration::from_secs(15);

/// Has the leader keep `results` current, and add an ElastiService to `affected` when its result is
/// news.
pub fn poll(
    app: &mut App,
    polling: Polling,
    results: &TriggerResults,
    elasti_services: &Cache<CachedElastiService>,
    affected: &Queue,
) {
    elasti_services.enqueue(&results.queue, |change| match (change.old, change.new) {
        (Some(old), Some(new))
            if old.meta.uid == new.meta.uid && old.meta.generation == new.meta.generation =>
        {
            Vec::new()
        }
        _ => vec![change.key.clone()],
    });
    let poller = Poller {
        elasti_services: elasti_services.clone(),
        results: results.clone(),
        affected: affected.clone(),
        polling,
    };
    app.add_reconciler(&results.queue, elasti_services, poller);
}

struct Poller {
    elasti_services: Cache<CachedElastiService>,
    results: TriggerResults,
    affected: Queue,
    polling: Polling,
}

impl Reconciler for Poller {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let Some(object) = self.elasti_services.get(key)? else {
            return Ok(Done::gone());
        };
        let spec = match &object.spec {
            Ok(spec) if spec.starts_sleeps() => spec,
            // There is nothing to poll, and the last result is dropped.
            _ => return Ok(Done::gone()),
        };

        let now = Timestamp::now();
        let started = Instant::now();
        let mut next_poll = self.polling.interval;
        let mut lifetime = self.polling.interval * 2 + EXPIRY_MARGIN;
        let result = match sleep_window(spec, now) {
            SleepWindow::Open(left) => {
                next_poll = next_poll.min(left);
                lifetime = lifetime.min(left);
                self.evaluate(spec, now).await
            }
            SleepWindow::Closed(problem) => TriggerResult {
                state: TriggerState::OutsidePeriod(now),
                problem,
            },
        };

        let is_news = result.is_news_after(&self.results.current(&object.meta));
        self.results
            .insert(&object.meta, result, started + lifetime);
        if is_news {
            self.affected.add(key.clone(), Priority::Background);
        }
        Ok(Done::nothing().requeue_after(next_poll))
    }
}

impl Poller {
    /// Reads the triggers in order, up to the first that is not idle.
    async fn evaluate(&self, spec: &Spec, now: Timestamp) -> TriggerResult {
        for (index, trigger) in spec.triggers().iter().enumerate() {
            let reading = match trigger.r#type {
                TriggerType::Prometheus => {
                    prometheus::read(&self.polling.prometheus, trigger, spec.cooldown()).await
                }
                TriggerType::Traffic => read_traffic(trigger),
            };
            if let Some(result) = TriggerResult::of_reading(index, reading, now) {
                return result;
            }
        }
        TriggerResult {
            state: TriggerState::Idle(now),
            problem: None,
        }
    }
}

/// Reads a `traffic` trigger, which is always idle: any use restarts the cooldown in any case.
fn read_traffic(trigger: &Trigger) -> Result<Reading> {
    match trigger
        .metadata
        .as_object()
        .and_then(|members| members.keys().next())
    {
        Some(name) => Err(Error::invalid_spec(format!(
            "metadata.{name}: a trigger of type traffic takes none"
        ))),
        None => Ok(Reading::Idle),
    }
}
