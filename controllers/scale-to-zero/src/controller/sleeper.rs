//! The controller as the run loop sees it: what it keeps between passes, and where each begins.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use quintet::{Cache, Children, Cluster, Controller, Events, Key, Meta, Outcome, Priority, Queue};
use tokio::time::Instant;

use super::{
    contest::Contest, keda::Keda, leftovers::Leftovers, metrics::Metrics, pass::Pass, plan::Goal, resolvers::Resolvers,
    routes::Routes, triggers::Triggers,
};
use crate::{
    api::{ELASTI_SERVICE, Managed, Spec, Status},
    endpoints::Slice,
};

pub struct Sleeper {
    pub cluster: Cluster,
    pub events: Events,
    pub queue: Queue,
    pub objects: Cache<Managed>,
    pub private_services: Children,
    /// The slices of the private Services.
    pub pods: Cache<Slice>,
    pub slices: Children,
    pub leftovers: Leftovers,
    pub routes: Routes,
    pub resolvers: Resolvers,
    pub triggers: Triggers,
    pub keda: Keda,
    pub metrics: Arc<Metrics>,
    pub settle: Duration,
    pub route_by_header: bool,
    pub memories: Mutex<HashMap<Key, Memory>>,
}

/// Waits that are under way. After a restart they begin again, which is the safe side.
#[derive(Clone, Default)]
pub struct Memory {
    pub goal: Option<(Goal, Instant)>,
    /// Whether our slices lead to resolvers, and since when that has been so.
    pub routed: Option<(bool, Instant)>,
    /// The version of the Service at which it had no frozen endpoints.
    pub swept: Option<String>,
    pub leaving: Option<Instant>,
    pub unrouted: Option<Instant>,
    pub contest: Contest,
}

impl Memory {
    /// Since when it has been diverted in order to sleep.
    pub fn drowsy_since(&self) -> Option<Instant> {
        self.goal.filter(|(goal, _)| *goal == Goal::Sleep).map(|(_, since)| since)
    }
}

impl Controller for Sleeper {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some("elasti.truefoundry.com/finalizer");

    async fn reconcile(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Outcome {
        let (started, mut pass) = (Instant::now(), self.begin(meta, Some(spec), status));
        let outcome = pass.manage(spec).await;
        let (key, is_drowsy) = (pass.owner.key, pass.memory.drowsy_since().is_some());
        self.metrics.pass(&key, started.elapsed(), &outcome);
        let before = self.memories.lock().insert(key.clone(), pass.memory);
        if before.and_then(|memory| memory.drowsy_since()).is_some() != is_drowsy {
            let siblings = self.objects.keys_with(&spec.scale_target_ref.reference(&key));
            self.queue.add_all(siblings.into_iter().filter(|sibling| *sibling != key), Priority::Change);
        }
        outcome
    }

    async fn finalize(&self, meta: &Meta, spec: Option<&Spec>, status: &mut Status) -> Outcome {
        let mut pass = self.begin(meta, spec, status);
        let outcome = pass.finalize().await;
        self.metrics.finalization(&pass.owner.key, &outcome);
        self.memories.lock().insert(pass.owner.key, pass.memory);
        outcome
    }

    fn forget(&self, key: &Key) {
        self.memories.lock().remove(key);
        self.resolvers.forget(key);
        self.metrics.forget(key);
    }
}

impl Sleeper {
    fn begin<'a>(&'a self, meta: &'a Meta, spec: Option<&'a Spec>, status: &'a mut Status) -> Pass<'a> {
        let memory = self.memories.lock().get(&meta.key()).cloned().unwrap_or_default();
        Pass { sleeper: self, meta, spec, status, memory, owner: meta.owner(ELASTI_SERVICE).unpaused() }
    }
}
