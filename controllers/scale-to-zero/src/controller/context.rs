//! The controller as the run loop sees it: what it keeps between passes, and where each begins.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{
    cache::Cache,
    children::Children,
    client::Cluster,
    controller::{Controller, Events, Releasing},
    meta::{Key, Meta},
    outcome::{Error, Outcome},
    queue::{Priority, Queue},
};
use tokio::time::Instant;

use super::{
    frontends::FrontendCaches, isolation::Isolation, keda::Keda, leftovers::Leftovers, pass::Pass,
    resolvers::Resolvers, routes::Routes, selector::SelectorResets, unmeasured::ServiceSelector,
};
use crate::{
    api::{CachedElastiService, Spec, Status, kinds::ELASTI_SERVICE},
    metrics::Metrics,
    model::{endpoints::Slice, network_policy::Destination},
    plan::{
        inputs::{SiblingState, Transition},
        scale_conflict::ScaleConflict,
    },
    triggers::Triggers,
};

pub struct Context {
    pub cluster: Cluster,
    pub events: Events,
    pub releasing: Releasing,
    pub queue: Queue,
    pub objects: Cache<CachedElastiService>,
    pub services: Cache<ServiceSelector>,
    pub frontends: FrontendCaches,
    pub isolation: Isolation,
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

/// What is kept between passes, and is safe to lose: after a restart each wait begins again.
#[derive(Clone, Default)]
pub struct Memory {
    pub transition: Option<(Transition, Instant)>,
    pub is_ready_to_sleep: bool,
    /// Also in the status, whose write may fail.
    pub last_active: Option<Timestamp>,
    /// The replicas that a wake-up restores. While it sleeps, they are also on our slices.
    pub awake_replicas: Option<i32>,
    /// When it was last known to be stopping its pods, for as long as they may still show as ready.
    pub slept: Option<Instant>,
    /// Since when it has had replicas, but no pod that can answer.
    pub starting: Option<Instant>,
    /// An Event has said why those pods do not start.
    pub is_troubled: bool,
    /// Since when some port of its starting pods has been open.
    pub partly_listening: Option<Instant>,
    /// Whether our slices lead to resolvers, and since when that has been so.
    pub routed: Option<(bool, Instant)>,
    /// Since when the resolvers have been marked as terminating in our slices.
    pub terminating: Option<Instant>,
    /// The version of the Service at which it had no frozen endpoints.
    pub swept: Option<String>,
    /// Since when the Service is being released.
    pub leaving: Option<Instant>,
    /// The Service's pods as last seen, if its namespace has a `NetworkPolicy`.
    pub running_pods: Vec<Destination>,
    /// Why the resolver could not hold its clients to those policies.
    pub policy_obstacle: Option<Error>,
    pub scale_conflict: ScaleConflict,
    pub resets: SelectorResets,
}

impl Memory {
    /// How far it is on the way to a sleep, as the workload's other ElastiServices see it.
    pub fn as_sibling(&self) -> SiblingState {
        match self.transition {
            _ if self.is_ready_to_sleep => SiblingState::ReadyToSleep,
            Some((Transition::Divert | Transition::Sleep, _)) => SiblingState::FallingAsleep,
            _ => SiblingState::Awake,
        }
    }
}

impl Controller for Context {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some("elasti.truefoundry.com/finalizer");

    async fn reconcile(
        &self,
        meta: &Meta,
        spec: &Spec,
        status: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            let started = Instant::now();
            let mut pass = self.begin(meta, Some(spec), status);
            let outcome = pass.manage(spec).await;
            let key = pass.owner.key;
            let state = pass.memory.as_sibling();
            self.metrics.pass(&key, started.elapsed(), &outcome);
            let before = self.memories.lock().insert(key.clone(), pass.memory);
            if before.unwrap_or_default().as_sibling() != state {
                let siblings = self
                    .objects
                    .keys_with(&spec.scale_target_ref.reference(&key));
                self.queue.add_all(
                    siblings.into_iter().filter(|sibling| *sibling != key),
                    Priority::Change,
                );
            }
            outcome
        }
        .await;
        Ok(outcome?.into())
    }

    async fn finalize(
        &self,
        meta: &Meta,
        spec: Option<&Spec>,
        status: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            let mut pass = self.begin(meta, spec, status);
            let outcome = pass.finalize().await;
            self.metrics.finalization(&pass.owner.key, &outcome);
            self.memories.lock().insert(pass.owner.key, pass.memory);
            outcome
        }
        .await;
        Ok(outcome?.into())
    }

    fn forget(&self, key: &Key) {
        self.memories.lock().remove(key);
        self.resolvers.forget(key);
        self.metrics.forget(key);
    }
}

impl Context {
    fn begin<'a>(
        &'a self,
        meta: &'a Meta,
        spec: Option<&'a Spec>,
        status: &'a mut Status,
    ) -> Pass<'a> {
        let memory = self
            .memories
            .lock()
            .get(&meta.key())
            .cloned()
            .unwrap_or_default();
        Pass {
            context: self,
            meta,
            spec,
            status,
            memory,
            owner: meta.owner(ELASTI_SERVICE).unpaused(),
        }
    }
}
