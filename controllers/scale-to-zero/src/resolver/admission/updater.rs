//! Keeps the snapshot current. Pods, namespaces and nodes are watched only while a policy restricts
//! some route.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use quintet::{
    app::App,
    cache::{Cache, Change, Projection, Scope, SyncState, Watch},
    meta::{Labels, MetaOnly, kinds},
};
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use super::{
    client_index::{CachedPod, ClientIndex, Node},
    gateways,
    snapshot::Snapshot,
};
use crate::{
    api::names::NAMESPACE_NAME_LABEL,
    model::{
        network_policy::{Access, Policy},
        route::RouteConfigMap,
    },
};

/// Changes of policies and routes that come within this time are handled together.
const BATCH_WINDOW: Duration = Duration::from_millis(100);
/// A finished pod still shows the address that it has given back.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Feeds a [`Snapshot`] from the API server.
pub struct SnapshotUpdater {
    snapshot: watch::Sender<Snapshot>,
    policies: Cache<Policy>,
    routes: Cache<RouteConfigMap>,
    scope: Scope,
    pods: Watch,
    namespaces: Watch,
    nodes: Watch,
    changed: Arc<Notify>,
    has_loaded: Arc<AtomicBool>,
}

/// The caches that fill the [`ClientIndex`], for as long as they are kept.
struct ClientCaches {
    pods: Cache<CachedPod>,
    /// An installation that is confined to some namespaces may not read these.
    cluster_wide: Option<(Cache<MetaOnly>, Cache<Node>)>,
}

impl SnapshotUpdater {
    /// Starts the cache of policies. The resolver is unready until it can first decide on the
    /// clients of all routes.
    pub fn new(
        app: &mut App,
        snapshot: watch::Sender<Snapshot>,
        routes: Cache<RouteConfigMap>,
    ) -> Self {
        let updater = Self {
            snapshot,
            policies: app.cache(app.watch(kinds::NETWORK_POLICY)),
            routes,
            scope: app.scope.clone(),
            pods: app.watch(kinds::POD).with_fields(UNFINISHED),
            namespaces: app.watch(kinds::NAMESPACE).metadata_only(),
            nodes: app.watch(kinds::NODE),
            changed: Arc::default(),
            has_loaded: Arc::default(),
        };
        app.check_rbac(&updater.pods, &["list", "watch"]);
        if updater.scope == Scope::All {
            app.check_rbac(&updater.namespaces, &["list", "watch"]);
            app.check_rbac(&updater.nodes, &["list", "watch"]);
        }
        let has_loaded = updater.has_loaded.clone();
        app.unready_while(move || {
            if has_loaded.load(Ordering::Relaxed) {
                None
            } else {
                Some("cannot evaluate NetworkPolicies yet".into())
            }
        });
        updater
    }

    /// Keeps the snapshot current for ever.
    pub async fn run(self) {
        self.policies.on_any_change(self.notifier());
        self.routes.on_any_change(self.notifier());
        let mut client_caches = None;
        loop {
            self.copy_policies();
            if let Some(is_needed) = self.is_client_index_needed() {
                if is_needed && client_caches.is_none() {
                    client_caches = Some(self.start_client_caches());
                } else if !is_needed && client_caches.take().is_some() {
                    self.snapshot
                        .send_modify(|snapshot| snapshot.clients = ClientIndex::default());
                }
                if client_caches.as_ref().is_none_or(ClientCaches::are_ready) {
                    self.snapshot
                        .send_modify(|snapshot| snapshot.clients.is_loaded = is_needed);
                    self.has_loaded.store(true, Ordering::Relaxed);
                }
            }
            sleep(BATCH_WINDOW).await;
            self.changed.notified().await;
        }
    }

    fn copy_policies(&self) {
        let Ok(policies) = self.policies.list(None) else {
            return;
        };
        let mut by_namespace: HashMap<String, Vec<Arc<Policy>>> = HashMap::new();
        for (key, policy) in policies {
            by_namespace
                .entry(key.namespace.clone())
                .or_default()
                .push(policy);
        }
        self.snapshot
            .send_modify(|snapshot| snapshot.policies = Some(by_namespace));
    }

    /// Whether a policy restricts any route. `None` while routes or policies are unknown.
    fn is_client_index_needed(&self) -> Option<bool> {
        let routes = self.routes.list(None).ok()?;
        let snapshot = self.snapshot.borrow();
        snapshot.policies.as_ref()?;
        Some(
            routes
                .iter()
                .any(|(_, stored)| matches!(snapshot.access(&stored.0), Some(Access::Only(_)))),
        )
    }

    fn start_client_caches(&self) -> ClientCaches {
        let namespaces = match &self.scope {
            Scope::All => HashMap::new(),
            Scope::Namespaces(names) => {
                let labels =
                    |name: &String| Labels::from([(NAMESPACE_NAME_LABEL.into(), name.clone())]);
                names
                    .iter()
                    .map(|name| (name.clone(), labels(name)))
                    .collect()
            }
        };
        let mut clients = ClientIndex::default();
        clients.namespaces = namespaces;
        clients.replace_node(
            None,
            Some(&Node {
                addresses: gateways::read(),
            }),
        );
        self.snapshot
            .send_modify(|snapshot| snapshot.clients = clients);
        let pods = self.start_cache(&self.pods, |clients, change| {
            clients.replace_pod(change.old, change.new);
        });
        let mut cluster_wide = None;
        if self.scope == Scope::All {
            let nodes = self.start_cache(&self.nodes, |clients, change| {
                clients.replace_node(change.old, change.new);
            });
            let namespaces = self.start_cache(&self.namespaces, replace_namespace);
            cluster_wide = Some((namespaces, nodes));
        }
        ClientCaches { pods, cluster_wide }
    }

    fn start_cache<T: Projection>(
        &self,
        watch: &Watch,
        apply: fn(&mut ClientIndex, &Change<T>),
    ) -> Cache<T> {
        let cache = Cache::start(watch.clone());
        let snapshot = self.snapshot.clone();
        cache.on_change(move |change| {
            snapshot.send_modify(|snapshot| apply(&mut snapshot.clients, change));
        });
        cache.on_synced(self.notifier());
        cache
    }

    fn notifier(&self) -> impl Fn() + Clone + use<> {
        let changed = self.changed.clone();
        move || changed.notify_one()
    }
}

impl ClientCaches {
    fn are_ready(&self) -> bool {
        let cluster_wide = self
            .cluster_wide
            .iter()
            .flat_map(|(namespaces, nodes)| [namespaces.sync_state(), nodes.sync_state()]);
        cluster_wide
            .chain([self.pods.sync_state()])
            .all(|state| state == SyncState::Synced)
    }
}

fn replace_namespace(clients: &mut ClientIndex, change: &Change<MetaOnly>) {
    match change.new {
        Some(namespace) => clients
            .namespaces
            .insert(change.key.name.clone(), namespace.metadata.labels.to_map()),
        None => clients.namespaces.remove(&change.key.name),
    };
}
