//! What all reconciles share, and the state of one reconcile.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::Scope,
    client::Cluster,
    controller::{Events, Releasing},
    meta::{Meta, Owner, kinds},
    outcome::Done,
    queue::{PerKey, Queue},
};

use crate::{
    api::{Spec, Status, kinds::ELASTI_SERVICE, names::NAME, savings::Savings},
    metrics::Metrics,
    model::warning::Warning,
    plan::{ledger::Ledger, memory::Memory, outlook::Outlook},
    triggers::TriggerResults,
    watches::Watches,
};

/// The controller's flags.
#[derive(Clone, Copy)]
pub struct Config {
    /// How long the nodes are given to act on a change of endpoints.
    pub settle: Duration,
    /// HTTP ports are sent to the resolver's shared port.
    pub route_by_header: bool,
    /// Observers run on the nodes.
    pub has_observers: bool,
}

/// What all reconciles share.
pub struct Context {
    pub config: Config,
    pub cluster: Cluster,
    pub events: Events,
    pub releasing: Releasing,
    /// The namespace of the controller and its resolvers.
    pub namespace: String,
    /// The namespaces that the controller manages.
    pub scope: Scope,
    pub queue: Queue,
    pub watches: Watches,
    pub triggers: TriggerResults,
    pub metrics: Arc<Metrics>,
    pub memories: PerKey<Memory>,
    /// When a Service that each ElastiService wakes with last woke.
    pub wake_calls: PerKey<Timestamp>,
}

impl Context {
    /// Starts the watches.
    pub fn start(app: &mut App, config: Config) -> Self {
        let queue = Queue::new(NAME);
        let watches = Watches::start(app, &queue);
        // These calls go past the caches.
        app.check_rbac(&app.watch(ELASTI_SERVICE), &["get"]);
        app.check_rbac(&app.watch(kinds::POD), &["list"]);
        app.check_rbac(&app.watch(kinds::EVENT), &["list"]);
        app.check_rbac(&app.watch(kinds::ENDPOINTS), &["get", "delete"]);
        Self {
            config,
            cluster: app.cluster.clone(),
            events: app.events.clone(),
            releasing: app.releasing.clone(),
            namespace: app.namespace.clone(),
            scope: app.scope.clone(),
            watches,
            triggers: TriggerResults::new(),
            metrics: Metrics::register(app.cluster.clone()),
            memories: queue.per_key(),
            wake_calls: queue.per_key(),
            queue,
        }
    }

    /// Schedules the reconcile that `done` asks for, which is due even if the present reconcile
    /// goes on to report an error.
    pub(super) fn schedule(&self, owner: &Owner, done: &Done) {
        if let Some(delay) = done.requeue_after {
            self.queue.add_after(owner.key.clone(), delay);
        }
    }
}

/// The ElastiService that is being reconciled, and what the reconcile has found so far.
pub struct State<'a> {
    pub meta: &'a Meta,
    /// `None` if the spec does not decode, which does not stop a deletion.
    pub spec: Option<&'a Spec>,
    pub status: &'a mut Status,
    /// The owner of the children. It is never paused, since traffic must be routed whatever the
    /// annotation says.
    pub owner: Owner,
    /// A copy, which is stored when the reconcile ends.
    pub memory: Memory,
    pub warnings: Vec<Warning>,
    pub outlook: Outlook,
}

impl<'a> State<'a> {
    pub fn new(
        context: &Context,
        meta: &'a Meta,
        spec: Option<&'a Spec>,
        status: &'a mut Status,
    ) -> Self {
        Self {
            meta,
            spec,
            status,
            owner: meta.owner(ELASTI_SERVICE).unpaused(),
            memory: context.memories.get(&meta.key()).unwrap_or_default(),
            warnings: Vec::new(),
            outlook: Outlook::default(),
        }
    }

    /// Sets the time from which the cooldown runs.
    pub fn set_last_active(&mut self, at: Option<Timestamp>) {
        self.memory.last_active = at;
        self.status.last_scaled_up_time = at;
    }

    pub fn ledger(&self) -> Ledger {
        self.memory
            .ledger
            .unwrap_or_else(|| Ledger::of(self.status))
    }

    pub fn set_ledger(&mut self, ledger: Ledger) {
        self.memory.ledger = Some(ledger);
        self.status.sleep = ledger.sleep;
        self.status.savings = (ledger.savings != Savings::default()).then_some(ledger.savings);
    }

    /// The name of KEDA's ScaledObject.
    pub fn scaled_object(&self) -> Option<&'a str> {
        self.spec?.scaled_object()
    }
}
