//! The health of each member. It is kept in memory: after a restart the waits begin again, which
//! moves nothing.

use std::{
    collections::HashMap,
    mem::discriminant,
    sync::Arc,
    time::{Duration, Instant},
};

use quintet::{meta::Key, outcome::Error};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, IDLE_TIMEOUT, ReplicaCounts};
use crate::{model::member::Contact, plan::outages::Outages};

/// After this long, a member that has not answered yet counts as down.
const CONNECTING_TIMEOUT: Duration = Duration::from_secs(5);

/// What the last probe of a member found.
#[derive(Clone)]
pub enum Health {
    /// The member has not answered yet.
    Connecting,
    /// The member has answered for the first time, and its caches are syncing.
    Listing,
    Up(Arc<Connection>),
    Down(Error),
    /// The member answers, and refuses the controller.
    Denied(Error),
    /// The member has no usable kubeconfig.
    NoKubeconfig(Error),
}

/// What one workload can know of a member.
pub struct Access {
    pub contact: Contact,
    pub connection: Option<Arc<Connection>>,
    /// If there is no connection: the workload's replicas when the last connection ended.
    pub last_seen: Option<u32>,
}

/// The task of a monitor, which ends when this is dropped.
pub struct RunningMonitor {
    /// The hash of the kubeconfig that the monitor uses.
    pub kubeconfig_hash: String,
    _task: AbortOnDropHandle<()>,
}

impl RunningMonitor {
    pub fn new(kubeconfig_hash: String, task: AbortOnDropHandle<()>) -> Self {
        Self {
            kubeconfig_hash,
            _task: task,
        }
    }
}

/// An entry for each member.
pub struct HealthTable {
    members: HashMap<String, Entry>,
    outages: Outages,
}

/// What is known of one member.
pub struct Entry {
    pub health: Health,
    pub monitor: Option<RunningMonitor>,
    /// Since when `health` has had this variant.
    since: Instant,
    /// When the member last had a SyncTarget, or a workload that still had a copy there.
    last_used: Instant,
    /// The replicas when the last connection ended.
    last_seen: ReplicaCounts,
}

impl HealthTable {
    pub fn new(failover_after: Duration) -> Self {
        Self {
            members: HashMap::new(),
            outages: Outages::new(failover_after),
        }
    }

    /// The entry of a member, which starts as [`Health::Connecting`].
    pub fn entry(&mut self, name: &str) -> &mut Entry {
        self.members.entry(name.into()).or_insert_with(|| Entry {
            health: Health::Connecting,
            monitor: None,
            since: Instant::now(),
            last_used: Instant::now(),
            last_seen: ReplicaCounts::default(),
        })
    }

    /// Sets the health of a member. Returns whether that affects workloads.
    pub fn set(&mut self, name: &str, health: Health) -> bool {
        let answers = match health {
            Health::Listing | Health::Up(_) | Health::Denied(_) => Some(true),
            Health::Connecting | Health::Down(_) => Some(false),
            Health::NoKubeconfig(_) => None,
        };
        let now = Instant::now();
        self.outages.set(name, answers, now);

        let entry = self.entry(name);
        let has_changed = discriminant(&entry.health) != discriminant(&health);
        if has_changed {
            entry.since = now;
        }
        if let Health::Up(ended) = std::mem::replace(&mut entry.health, health) {
            entry.last_seen = ended.replica_counts();
        }
        has_changed || matches!(entry.health, Health::Up(_))
    }

    /// What `workload` can know of a member. This keeps the member from expiring.
    pub fn access(&mut self, name: &str, workload: &Key) -> Access {
        let now = Instant::now();
        let counted = self.outages.counted(name, now);
        let entry = self.entry(name);
        entry.last_used = now;
        let lasted = now - entry.since;
        let contact = match &entry.health {
            Health::Up(connection) => {
                return Access {
                    contact: Contact::Up(lasted),
                    connection: Some(connection.clone()),
                    last_seen: None,
                };
            }
            Health::Connecting if lasted < CONNECTING_TIMEOUT => Contact::Connecting,
            Health::Listing => Contact::Connecting,
            Health::Connecting | Health::Down(_) => Contact::Down { lasted, counted },
            Health::Denied(error) => Contact::Denied(error.clone()),
            Health::NoKubeconfig(error) => Contact::NoKubeconfig(error.clone()),
        };
        Access {
            contact,
            connection: None,
            last_seen: entry.last_seen.get(workload),
        }
    }

    /// The connections of the members that are up.
    pub fn connections(&self) -> Vec<Arc<Connection>> {
        let connection = |entry: &Entry| match &entry.health {
            Health::Up(connection) => Some(connection.clone()),
            _ => None,
        };
        self.members.values().filter_map(connection).collect()
    }

    /// Forgets a member, and stops its monitor.
    pub fn remove(&mut self, name: &str) {
        self.members.remove(name);
        self.outages.set(name, None, Instant::now());
    }

    /// Removes the members that have no SyncTarget, once no workload uses them any more.
    pub fn expire(&mut self, has_target: impl Fn(&str) -> bool) {
        let mut expired = Vec::new();
        for (name, entry) in &mut self.members {
            if has_target(name) {
                entry.last_used = Instant::now();
            } else if entry.last_used.elapsed() > IDLE_TIMEOUT {
                expired.push(name.clone());
            }
        }
        for name in &expired {
            self.remove(name);
        }
    }
}
