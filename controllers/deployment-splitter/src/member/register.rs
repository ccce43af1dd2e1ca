//! The health of each member. It is kept in memory: after a restart the waits begin again, which moves nothing.

use std::{collections::HashMap, mem::discriminant, sync::Arc, time::Duration};

use quintet::{meta::Key, outcome::Error};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Census, Connection, LINGER};
use crate::plan::{Contact, Outages};

/// After this, a member that has not answered yet counts as down.
const CONNECTING_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Health {
    Connecting,
    /// It has answered for the first time, and our caches of it are filling.
    Listing,
    Up(Arc<Connection>),
    Down(Error),
    /// It answers, and refuses us.
    Denied(Error),
    NoKubeconfig(Error),
}

/// What one workload can know of a member.
pub struct Reach {
    pub contact: Contact,
    pub connection: Option<Arc<Connection>>,
    /// The workload's replicas there when the last connection ended.
    pub last_seen: Option<u32>,
}

pub(super) struct Register {
    members: HashMap<String, Entry>,
    outages: Outages,
}

pub(super) struct Entry {
    pub health: Health,
    since: Instant,
    /// When it last had a SyncTarget, or a workload that still had a copy there.
    needed: Instant,
    census: Census,
    /// With the hash of the kubeconfig that it uses.
    pub monitor: Option<(String, AbortOnDropHandle<()>)>,
}

impl Register {
    pub fn new(failover_after: Duration) -> Self {
        Self {
            members: HashMap::new(),
            outages: Outages::new(failover_after),
        }
    }

    pub fn entry(&mut self, name: &str) -> &mut Entry {
        let now = Instant::now();
        let new = || Entry {
            health: Health::Connecting,
            since: now,
            needed: now,
            census: Census::default(),
            monitor: None,
        };
        self.members.entry(name.into()).or_insert_with(new)
    }

    /// Says whether workloads are affected.
    pub fn set(&mut self, name: &str, health: Health) -> bool {
        let answers = match health {
            Health::Listing | Health::Up(_) | Health::Denied(_) => Some(true),
            Health::Connecting | Health::Down(_) => Some(false),
            Health::NoKubeconfig(_) => None,
        };
        let now = Instant::now();
        self.outages.set(name, answers, now);
        let entry = self.entry(name);
        let is_change = discriminant(&entry.health) != discriminant(&health);
        let is_news = is_change || matches!(health, Health::Up(_));
        if let Health::Up(ended) = std::mem::replace(&mut entry.health, health) {
            entry.census = ended.census();
        }
        if is_change {
            entry.since = now;
        }
        is_news
    }

    pub fn reach(&mut self, name: &str, workload: &Key) -> Reach {
        let now = Instant::now();
        let counted = self.outages.counted(name, now);
        let entry = self.entry(name);
        entry.needed = now;
        let lasted = now - entry.since;
        let (contact, connection) = match &entry.health {
            Health::Connecting if lasted < CONNECTING_LIMIT => (Contact::Connecting, None),
            Health::Listing => (Contact::Connecting, None),
            Health::Up(connection) => (Contact::Up(lasted), Some(connection.clone())),
            Health::Connecting | Health::Down(_) => (Contact::Down { lasted, counted }, None),
            Health::Denied(error) => (Contact::Denied(error.clone()), None),
            Health::NoKubeconfig(error) => (Contact::NoKubeconfig(error.clone()), None),
        };
        let last_seen = if connection.is_none() {
            entry.census.replicas(workload)
        } else {
            None
        };
        Reach {
            contact,
            connection,
            last_seen,
        }
    }

    pub fn connections(&self) -> Vec<Arc<Connection>> {
        let connection = |entry: &Entry| match &entry.health {
            Health::Up(connection) => Some(connection.clone()),
            _ => None,
        };
        self.members.values().filter_map(connection).collect()
    }

    pub fn remove(&mut self, name: &str) {
        self.members.remove(name);
        self.outages.set(name, None, Instant::now());
    }

    /// Lets go of the members that have no SyncTarget, once no workload asks for them any more.
    pub fn expire(&mut self, has_target: impl Fn(&str) -> bool) {
        let mut expired = Vec::new();
        for (name, entry) in &mut self.members {
            if has_target(name) {
                entry.needed = Instant::now();
            } else if entry.needed.elapsed() > LINGER {
                expired.push(name.clone());
            }
        }
        for name in &expired {
            self.remove(name);
        }
    }
}
