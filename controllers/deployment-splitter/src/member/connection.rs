//! A member for as long as it answers. Each namespace has a session of its own, so that a namespace
//! which the controller may not watch stops no other.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quintet::{
    cache::{Cache, Scope, Watch},
    meta::{Key, MetaOnly, kinds},
    outcome::Result,
    queue::{Priority, Queue},
};

use super::{client::MemberClient, session::Session, usage::UsageReader, writer::MemberWriter};
use crate::model::{
    capacity::{Node, NodeTotals},
    resource_requests::{self, ResourceRequests},
    template::Template,
    usage::PodUsage,
};

/// How long a member or a namespace that is no longer granted is watched after a workload last used
/// it.
pub const IDLE_TIMEOUT: Duration = Duration::from_mins(1);

/// The caches and the writer of a member that answers.
pub struct Connection {
    /// The member's Kubernetes version.
    pub version: String,
    pub writer: MemberWriter,
    pub(super) client: Arc<MemberClient>,
    usage: UsageReader,
    /// Optional: without the permission to list nodes, only the capacity is missing.
    nodes: Cache<Node>,
    /// Optional too. Without it, a namespace that has gone looks like a namespace that is
    /// forbidden.
    namespaces: Cache<MetaOnly>,
    /// By namespace, where `None` is all namespaces.
    sessions: Mutex<BTreeMap<Option<String>, OpenSession>>,
}

struct OpenSession {
    session: Arc<Session>,
    last_used: Instant,
}

/// The replicas of each workload in a member, within the scopes that could be read.
#[derive(Default)]
pub(super) struct ReplicaCounts(Vec<(Scope, HashMap<Key, u32>)>);

impl ReplicaCounts {
    /// The replicas of `workload`, or `None` if its namespace could not be read.
    pub fn get(&self, workload: &Key) -> Option<u32> {
        let (_, replicas) = self
            .0
            .iter()
            .find(|(scope, _)| scope.contains(&workload.namespace))?;
        Some(replicas.get(workload).copied().unwrap_or(0))
    }
}

impl Connection {
    /// Starts the cluster-wide caches. A change to a node adds the SyncTarget to `targets`.
    pub(super) fn start(client: Arc<MemberClient>, version: String, targets: Queue) -> Self {
        let watch = |kind| Watch::new(&client.cluster, kind, Scope::All);
        let nodes = Cache::start(watch(kinds::NODE));
        let target = Key::global(&client.target);
        nodes.on_any_change(move || targets.add(target.clone(), Priority::Background));

        let namespaces = Cache::start(watch(kinds::NAMESPACE).metadata_only());
        let workloads = client.workloads.clone();
        namespaces.on_change(move |change| {
            if change.old.is_none() || change.new.is_none() {
                workloads.add_all(Some(&change.key.name));
            }
        });
        let workloads = client.workloads.clone();
        namespaces.on_synced(move || workloads.add_all(None));

        Self {
            version,
            writer: MemberWriter::start(client.workloads.clone()),
            client,
            usage: UsageReader::new(),
            nodes,
            namespaces,
            sessions: Mutex::default(),
        }
    }

    /// The name of the member's SyncTarget.
    pub fn target(&self) -> &str {
        &self.client.target
    }

    /// A hash of the member's address and CA.
    pub fn server(&self) -> &str {
        &self.client.server
    }

    /// Whether the member is known not to have `namespace`.
    pub fn lacks_namespace(&self, namespace: &str) -> bool {
        matches!(self.namespaces.get(&Key::global(namespace)), Ok(None))
    }

    /// The session for `namespace`, which need not be among the namespaces that are `granted`.
    pub fn session(&self, namespace: &str, granted: &Scope) -> Arc<Session> {
        match granted {
            Scope::All => self.open(None),
            Scope::Namespaces(_) => self.open(Some(namespace)),
        }
    }

    /// Opens and returns the sessions for what is `granted`. Closes the others once they are idle.
    pub fn sync_sessions(&self, granted: &Scope) -> Vec<Arc<Session>> {
        let is_all = *granted == Scope::All;
        self.sessions.lock().retain(|key, open| match key {
            None => is_all,
            Some(_) if is_all => false,
            Some(namespace) => {
                granted.contains(namespace) || open.last_used.elapsed() < IDLE_TIMEOUT
            }
        });
        match granted {
            Scope::All => vec![self.open(None)],
            Scope::Namespaces(names) => names.iter().map(|name| self.open(Some(name))).collect(),
        }
    }

    fn open(&self, namespace: Option<&str>) -> Arc<Session> {
        let mut sessions = self.sessions.lock();
        let open = sessions
            .entry(namespace.map(Into::into))
            .or_insert_with(|| OpenSession {
                session: Arc::new(Session::start(self.client.clone(), namespace)),
                last_used: Instant::now(),
            });
        open.last_used = Instant::now();
        open.session.clone()
    }

    /// The sessions that are open.
    pub fn sessions(&self) -> Vec<Arc<Session>> {
        self.sessions
            .lock()
            .values()
            .map(|open| open.session.clone())
            .collect()
    }

    /// The sums over the nodes, if those can be read.
    pub fn node_totals(&self) -> Option<NodeTotals> {
        Some(NodeTotals::of(&self.nodes.list(None).ok()?))
    }

    /// How many pods of `template` fit beside what the other workloads have requested, whether or
    /// not that runs yet.
    pub fn room(&self, workload: &Key, template: &Template) -> Option<u32> {
        let mut taken = ResourceRequests::default();
        for session in self.sessions() {
            taken = taken + session.requests.lock().demand_beside(workload);
        }
        resource_requests::room(&self.nodes.list(None).ok()?, taken, template.pod_spec())
    }

    /// The pods in `namespace` that `selector` picks, with their metrics.
    pub async fn usage(&self, namespace: &str, selector: &str) -> Result<Vec<PodUsage>> {
        self.usage.read(&self.client, namespace, selector).await
    }

    /// The replicas that the member has now.
    pub(super) fn replica_counts(&self) -> ReplicaCounts {
        let mut counts = Vec::new();
        for session in self.sessions() {
            if let Ok(replicas) = session.replicas_by_workload() {
                counts.push((session.scope.clone(), replicas));
            }
        }
        ReplicaCounts(counts)
    }
}
