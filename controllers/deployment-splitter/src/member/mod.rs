//! Keeps a connection to each member, and reports on its SyncTarget whether it works.

mod kubeconfig;

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::Time};
use parking_lot::Mutex;
use quintet::{
    App, Cache, Children, Cluster, Controller, Done, Error, Key, Manager, Meta, Outcome, Priority, Queue, Referenced,
    Result, Scope, Watch, json::sha256, kinds,
};

use crate::{
    NAME,
    api::target::{Managed, SYNC_TARGET, Spec, Status, granted_namespaces},
    split::Splits,
};

const CALL_LIMIT: Duration = Duration::from_secs(5);
const PROBE_PERIOD: Duration = Duration::from_secs(20);
const SECRET_SUFFIX: &str = "-kubeconfig";

struct Connection {
    cluster: Cluster,
    copies: Children,
    /// What it was made from. A change to either makes a new one.
    origin: (String, Scope),
    healthy: bool,
}

/// The member clusters.
#[derive(Clone)]
pub struct Members {
    pub targets: Cache<Managed>,
    connections: Arc<Mutex<HashMap<String, Connection>>>,
}

impl Members {
    /// Our Deployments in a member, unless it cannot be reached.
    pub fn copies(&self, target: &str) -> Option<Children> {
        let connections = self.connections.lock();
        connections.get(target).filter(|connection| connection.healthy).map(|connection| connection.copies.clone())
    }
}

pub fn manage(app: &mut App, hub_id: String, splits: Splits) -> Members {
    let queue = Queue::new("sync-target");
    let targets: Cache<Managed> = app.cache(app.watch(SYNC_TARGET).within(Scope::All));
    let secrets = app.referenced(app.watch_own(kinds::SECRET));
    secrets.enqueue(&queue, |key| key.name.strip_suffix(SECRET_SUFFIX).map(Key::global).into_iter().collect());
    let members = Members { targets: targets.clone(), connections: Arc::default() };
    let connector = Connector {
        hub: app.cluster.clone(),
        namespace: app.namespace.clone(),
        manager: Manager::away_from_owner(NAME, hub_id),
        queue: queue.clone(),
        members: members.clone(),
        secrets,
        splits,
    };
    app.manage(&queue, &targets, connector);
    members
}

struct Connector {
    hub: Cluster,
    namespace: String,
    manager: Manager,
    queue: Queue,
    members: Members,
    secrets: Referenced,
    splits: Splits,
}

impl Controller for Connector {
    type Spec = Spec;
    type Status = Status;

    async fn reconcile(&self, meta: &Meta, _: &Spec, status: &mut Status) -> Outcome {
        // Backoff alone would notice a member's return only minutes later.
        self.queue.add_after(meta.key(), PROBE_PERIOD);
        let (cluster, copies) = self.connect(meta).await.inspect_err(|error| {
            if error.next == quintet::Next::Wait {
                self.forget(&meta.key());
            }
        })?;
        let version = cluster.version().await.map_err(|error| Error::retry("Unreachable", error.message));
        let problem = copies.cache().fill().problem(kinds::DEPLOYMENT);
        self.set_health(&meta.name, version.is_ok() && problem.is_none());
        let version = version?;

        let now = Timestamp::now();
        let age = |Time(beat): &Time| now.duration_since(*beat).unsigned_abs();
        // Writing it brings another pass, which must not write again.
        if status.last_syncer_heartbeat_time.as_ref().is_none_or(|beat| age(beat) >= PROBE_PERIOD / 2) {
            status.last_syncer_heartbeat_time = Some(Time(now));
        }
        Ok(match problem {
            Some(why) => Done::pending("Connecting", why),
            None => Done::ready("Connected", format!("Kubernetes {version}")),
        })
    }

    fn forget(&self, key: &Key) {
        if self.members.connections.lock().remove(&key.name).is_some() {
            self.splits.enqueue_all();
        }
    }
}

impl Connector {
    async fn connect(&self, target: &Meta) -> Result<(Cluster, Children)> {
        let key = Key::new(&self.namespace, format!("{}{SECRET_SUFFIX}", target.name));
        let secret = self.secrets.fetch::<Secret>(&key).await?;
        let missing = || Error::wait("NoKubeconfig", format!("put the member's kubeconfig in Secret {key}, key value"));
        let bytes = secret.and_then(|secret| secret.data?.remove("value")).ok_or_else(missing)?.0;
        let origin = (sha256(&bytes), granted_namespaces(target));
        if let Some(known) = self.members.connections.lock().get(&target.name).filter(|known| known.origin == origin) {
            return Ok((known.cluster.clone(), known.copies.clone()));
        }

        let unusable = |error: Error| Error::wait("InvalidKubeconfig", format!("Secret {key}: {error}"));
        let cluster =
            self.hub.connect_peer(kubeconfig::load(&bytes).await.map_err(unusable)?, CALL_LIMIT).map_err(unusable)?;
        let copies = Children::start(Watch::new(&cluster, kinds::DEPLOYMENT, origin.1.clone()), self.manager.clone());
        copies.enqueue_owners(&self.splits.queue);
        let (queue, own_key) = (self.queue.clone(), target.key());
        copies.cache().on_filled(move || queue.add(own_key.clone(), Priority::Change));
        let connection = Connection { cluster: cluster.clone(), copies: copies.clone(), origin, healthy: false };
        self.members.connections.lock().insert(target.name.clone(), connection);
        Ok((cluster, copies))
    }

    fn set_health(&self, target: &str, healthy: bool) {
        let mut connections = self.members.connections.lock();
        if connections.get_mut(target).is_some_and(|known| std::mem::replace(&mut known.healthy, healthy) != healthy) {
            self.splits.enqueue_all();
        }
    }
}
