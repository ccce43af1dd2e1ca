//! What a reconcile works with.

use quintet::{
    app::App,
    client::Cluster,
    controller::Events,
    meta::{Meta, Owner},
    queue::Queue,
};

use super::guard::Guard;
use crate::{model::Settings, watches::Watches};

/// The controller's settings, caches and connection.
pub struct Context {
    pub(super) settings: Settings,
    pub(super) watches: Watches,
    pub(super) cluster: Cluster,
    pub(super) events: Events,
    pub(super) queue: Queue,
    pub(super) guard: Guard,
}

impl Context {
    pub fn new(app: &App, settings: Settings, watches: Watches, queue: &Queue) -> Self {
        Self {
            guard: Guard::new(app.cluster.clone(), watches.stacks.kind(), queue),
            settings,
            watches,
            cluster: app.cluster.clone(),
            events: app.events.clone(),
            queue: queue.clone(),
        }
    }

    /// A ScyllaDBMonitoring as the owner of its children.
    pub(super) fn owner(&self, monitoring: &Meta) -> Owner {
        monitoring.owner(self.watches.stacks.kind())
    }
}
