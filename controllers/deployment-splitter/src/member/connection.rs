//! A member for as long as it answers. Each namespace has a session of its own, so that one which we may
//! not watch stops no other.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use quintet::{
    cache::{Cache, Scope, Watch},
    children::Ownership,
    client::Cluster,
    meta::{Key, MetaOnly, kinds},
    queue::Priority,
};
use tokio::{sync::Semaphore, time::Instant};

use super::{Session, monitor::Monitor};
use crate::{
    NAME,
    api::target::Resources,
    model::{
        capacity::{self, Node},
        demand::{self, Demand},
        template::Template,
    },
    workload::Queues,
};

/// How long a member or namespace that is no longer granted is watched after a workload last asked for it.
pub const LINGER: Duration = Duration::from_mins(1);
const WRITERS: usize = 4;

pub struct Connection {
    pub(super) version: String,
    /// See [`Monitor::server`].
    pub server: String,
    link: Arc<Link>,
    /// Optional: without the right to list nodes, only the capacity is missing.
    nodes: Cache<Node>,
    /// Optional too. Without it, a namespace that has gone looks like one that we may not read.
    namespaces: Cache<MetaOnly>,
    /// By namespace, where `None` is all.
    sessions: Mutex<BTreeMap<Option<String>, OpenSession>>,
}

struct OpenSession {
    session: Arc<Session>,
    last_asked_for: Instant,
}

/// What the sessions of one connection have in common.
pub(super) struct Link {
    /// The name of the SyncTarget.
    pub target: String,
    pub cluster: Cluster,
    pub manager: Ownership,
    /// The identity of our own cluster.
    pub hub: String,
    pub copy_secrets: bool,
    pub writers: Semaphore,
    pub workloads: Queues,
}

/// The replicas of each workload in a member, within the scopes that could be read.
#[derive(Default)]
pub(super) struct Census(Vec<(Scope, HashMap<Key, u32>)>);

impl Census {
    pub fn replicas(&self, workload: &Key) -> Option<u32> {
        let (_, replicas) = self
            .0
            .iter()
            .find(|(scope, _)| scope.contains(&workload.namespace))?;
        Some(replicas.get(workload).copied().unwrap_or(0))
    }
}

impl Connection {
    pub(super) fn start(
        Monitor {
            name,
            cluster,
            server,
            hub,
            members,
        }: &Monitor,
        version: String,
    ) -> Arc<Self> {
        let link = Link {
            target: name.clone(),
            cluster: cluster.clone(),
            manager: Ownership::by_instance_label(NAME, &members.options.hub_id)
                .in_source_cluster(hub),
            hub: hub.clone(),
            copy_secrets: members.options.copy_secrets,
            writers: Semaphore::new(WRITERS),
            workloads: members.workloads.clone(),
        };
        let nodes = Cache::start(Watch::new(cluster, kinds::NODE, Scope::All));
        let queue = members.queue.clone();
        let key = Key::global(name);
        nodes.on_any_change(move || queue.add(key.clone(), Priority::Background));
        let namespaces =
            Cache::start(Watch::new(cluster, kinds::NAMESPACE, Scope::All).metadata_only());
        let workloads = members.workloads.clone();
        namespaces.on_change(move |change| {
            if change.old.is_none() || change.new.is_none() {
                workloads.add_all(Some(&change.key.name));
            }
        });
        let workloads = members.workloads.clone();
        namespaces.on_synced(move || workloads.add_all(None));
        let link = Arc::new(link);
        Arc::new(Self {
            version,
            server: server.clone(),
            link,
            nodes,
            namespaces,
            sessions: Mutex::default(),
        })
    }

    /// Whether the member is known not to have `namespace`.
    pub fn lacks(&self, namespace: &str) -> bool {
        self.namespaces
            .get(&Key::global(namespace))
            .is_ok_and(|found| found.is_none())
    }

    /// The session for `namespace`, which need not be among those that are `granted`.
    pub fn session(&self, namespace: &str, granted: &Scope) -> Arc<Session> {
        self.open((*granted != Scope::All).then_some(namespace))
    }

    /// Opens the sessions for what is `granted`, and closes the others once nobody asks for them.
    pub(super) fn cover(&self, granted: &Scope) -> Vec<Arc<Session>> {
        let is_all = *granted == Scope::All;
        self.sessions.lock().retain(|key, open| match key {
            None => is_all,
            Some(namespace) => {
                !is_all && (granted.contains(namespace) || open.last_asked_for.elapsed() < LINGER)
            }
        });
        match granted {
            Scope::All => vec![self.open(None)],
            Scope::Namespaces(names) => names.iter().map(|name| self.open(Some(name))).collect(),
        }
    }

    fn open(&self, namespace: Option<&str>) -> Arc<Session> {
        let mut sessions = self.sessions.lock();
        let start = || OpenSession {
            session: Session::start(self.link.clone(), namespace),
            last_asked_for: Instant::now(),
        };
        let open = sessions
            .entry(namespace.map(Into::into))
            .or_insert_with(start);
        open.last_asked_for = Instant::now();
        open.session.clone()
    }

    pub fn sessions(&self) -> Vec<Arc<Session>> {
        self.sessions
            .lock()
            .values()
            .map(|open| open.session.clone())
            .collect()
    }

    pub(super) fn capacity(&self) -> Option<(Resources, Resources)> {
        Some(capacity::sums(&self.nodes.list(None).ok()?))
    }

    /// How many of `template`'s pods fit beside what our other workloads have ordered, arrived or not.
    pub fn room(&self, workload: &Key, template: &Template) -> Option<u32> {
        let demands = self
            .sessions()
            .into_iter()
            .map(|session| session.courier.demand_beside(workload));
        let taken = demands.fold(Demand::default(), |sum, demand| sum + demand);
        demand::room(
            &self.nodes.list(None).ok()?,
            taken,
            &template.spec["template"]["spec"],
        )
    }

    pub(super) fn census(&self) -> Census {
        let sessions = self.sessions();
        Census(
            sessions
                .iter()
                .filter_map(|session| Some((session.scope.clone(), session.census().ok()?)))
                .collect(),
        )
    }
}
