//! Polls triggers on workers of its own, so that a slow Prometheus never delays a wake-up.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{App, Cache, Done, Key, Meta, Outcome, Priority, Queue, Reconciler, Result};
use tokio::time::Instant;

use super::{plan::Verdict, prometheus::Prometheus};
use crate::api::{Managed, Spec};

struct Reading {
    uid: String,
    generation: i64,
    expires: Instant,
    verdict: Result<Verdict>,
}

/// The latest verdict on each ElastiService.
#[derive(Clone, Default)]
pub struct Verdicts(Arc<Mutex<HashMap<Key, Reading>>>);

impl Verdicts {
    /// Starts polling, and adds a key to `affected` when there is news about it.
    pub fn poll(app: &mut App, objects: &Cache<Managed>, affected: &Queue, from: Prometheus, every: Duration) -> Self {
        let (verdicts, queue) = (Self::default(), Queue::new("scale-to-zero-triggers"));
        objects.enqueue(&queue, |change| {
            let [old, new] = [change.old, change.new].map(|side| side.map(|o| (&o.meta.uid, o.meta.generation)));
            if old == new { Vec::new() } else { vec![change.key.clone()] }
        });
        let (affected, prometheus, interval) = (affected.clone(), from, every);
        let poller = Poller { objects: objects.clone(), verdicts: verdicts.clone(), affected, prometheus, interval };
        app.reconcile(&queue, objects, poller);
        verdicts
    }

    /// A verdict that is old, or about another spec, is no verdict.
    pub fn on(&self, meta: &Meta) -> Result<Verdict> {
        let readings = self.0.lock();
        let current = readings.get(&meta.key()).filter(|reading| {
            reading.uid == meta.uid && reading.generation == meta.generation && Instant::now() < reading.expires
        });
        current.map_or(Ok(Verdict::Unknown), |reading| reading.verdict.clone())
    }
}

struct Poller {
    objects: Cache<Managed>,
    verdicts: Verdicts,
    affected: Queue,
    prometheus: Prometheus,
    interval: Duration,
}

impl Reconciler for Poller {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let object = self.objects.get(key)?;
        let Some(Managed { meta, spec: Ok(spec), .. }) = object.as_deref() else {
            self.verdicts.0.lock().remove(key);
            return Ok(Done::nothing());
        };
        let verdict = self.evaluate(spec).await;
        let is_news = self.verdicts.on(meta) != verdict;
        let expires = Instant::now() + self.interval * 2 + Duration::from_secs(15);
        let reading = Reading { uid: meta.uid.clone(), generation: meta.generation, expires, verdict };
        self.verdicts.0.lock().insert(key.clone(), reading);
        if is_news {
            self.affected.add(key.clone(), Priority::Background);
        }
        Ok(Done::nothing().again_after(self.interval))
    }
}

impl Poller {
    async fn evaluate(&self, spec: &Spec) -> Result<Verdict> {
        let mut verdict = Verdict::Unknown;
        for (number, trigger) in spec.triggers.iter().flatten().enumerate() {
            let idle = self.prometheus.is_idle(trigger, spec.cooldown()).await;
            if !idle.map_err(|error| error.context(format_args!("spec.triggers[{number}]")))? {
                return Ok(Verdict::ActiveAt(Timestamp::now()));
            }
            verdict = Verdict::Idle;
        }
        Ok(verdict)
    }
}
