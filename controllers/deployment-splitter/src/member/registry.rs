//! What is known of every member, shared between the monitors and the reconciles.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use quintet::{cache::Scope, meta::Key, outcome::Result, queue::Priority};

use super::{
    connection::Connection,
    health::{Access, Health, HealthTable, RunningMonitor},
};
use crate::{
    model::member::granted_namespaces,
    watches::{Queues, TargetWatches},
};

/// The members: their SyncTargets and their health.
#[derive(Clone)]
pub struct Registry {
    pub targets: TargetWatches,
    pub(super) workloads: Queues,
    table: Arc<Mutex<HealthTable>>,
}

impl Registry {
    pub fn new(targets: TargetWatches, workloads: Queues, failover_after: Duration) -> Self {
        Self {
            targets,
            workloads,
            table: Arc::new(Mutex::new(HealthTable::new(failover_after))),
        }
    }

    /// The health of a member.
    pub fn health(&self, name: &str) -> Health {
        self.table.lock().entry(name).health.clone()
    }

    /// What `workload` can know of a member.
    pub fn access(&self, name: &str, workload: &Key) -> Access {
        self.table.lock().access(name, workload)
    }

    /// The connections of the members that are up.
    pub fn connections(&self) -> Vec<Arc<Connection>> {
        self.table.lock().connections()
    }

    /// Forgets a member. If its SyncTarget is still there, this replica has lost the Lease, and the
    /// member goes at once. Otherwise workloads may have copies to remove, and the member expires
    /// later.
    pub fn forget(&self, name: &str) {
        if self.has_target(name) {
            self.table.lock().remove(name);
        }
        self.expire();
    }

    /// Sets the health of a member, and enqueues what that affects.
    pub(super) fn set_health(&self, name: &str, health: Health) {
        let is_probe_result = matches!(health, Health::Up(_) | Health::Down(_) | Health::Denied(_));
        let affects_workloads = self.table.lock().set(name, health);
        if affects_workloads {
            self.workloads.add_all(None);
            if is_probe_result {
                self.targets.queue.add(Key::global(name), Priority::Change);
            }
        }
    }

    /// The hash of the kubeconfig that a member's monitor uses, if a monitor runs.
    pub(super) fn monitored_kubeconfig(&self, name: &str) -> Option<String> {
        let mut table = self.table.lock();
        Some(table.entry(name).monitor.as_ref()?.kubeconfig_hash.clone())
    }

    /// Records that a member's monitor now has the kubeconfig with this `hash`.
    pub(super) fn set_monitored_kubeconfig(&self, name: &str, hash: String) {
        if let Some(monitor) = &mut self.table.lock().entry(name).monitor {
            monitor.kubeconfig_hash = hash;
        }
    }

    /// Replaces the monitor of a member, which stops the old monitor.
    pub(super) fn set_monitor(&self, name: &str, monitor: Option<RunningMonitor>) {
        self.table.lock().entry(name).monitor = monitor;
    }

    /// The namespaces that a member's SyncTarget lists.
    pub(super) fn granted(&self, name: &str) -> Result<Scope> {
        match self.targets.cache.get(&Key::global(name))? {
            Some(target) if !target.meta.is_deleting() => granted_namespaces(&target.meta),
            _ => Ok(Scope::NONE),
        }
    }

    /// See [`HealthTable::expire`].
    pub(super) fn expire(&self) {
        self.table.lock().expire(|name| self.has_target(name));
    }

    fn has_target(&self, name: &str) -> bool {
        !matches!(self.targets.cache.get(&Key::global(name)), Ok(None))
    }
}
