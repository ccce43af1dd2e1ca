//! Keeps a backend and a listening socket for each route, and tells the backends where their pods
//! are.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use quintet::{
    cache::{Cache, Scope},
    client::Cluster,
    meta::Key,
};
use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    backend::Backend,
    listening, prober,
    relay::{origin::EntryPoint, serve},
    shared::Shared,
    socket,
    table::BackendTable,
};
use crate::model::{
    endpoints::Slice,
    route::{HEADER_PORT, Route, RouteConfigMap},
};

const REBIND_PAUSE: Duration = Duration::from_secs(1);
/// A resync goes through all routes and reports all ports, so it takes longer the more there are.
/// The next resync waits this many times as long as the last took. Endpoints never wait.
const RESYNC_PAUSE_FACTOR: u32 = 30;
const LONGEST_RESYNC_PAUSE: Duration = Duration::from_secs(1);

/// The task that follows routes and slices.
pub struct Listeners {
    pub shared: Arc<Shared>,
    pub table: Arc<BackendTable>,
    pub cluster: Cluster,
    pub scope: Scope,
    pub routes: Cache<RouteConfigMap>,
    pub slices: Cache<Slice>,
    pub address: Option<IpAddr>,
    pub route_header: Option<http::HeaderName>,
    /// The ports that are open, once all routes have been tried.
    pub ports: watch::Sender<Option<BTreeSet<u16>>>,
}

/// One open port, with the tasks that accept its clients and probe its pods.
struct Listener {
    backend: Arc<Backend>,
    service: Key,
    private_service: Key,
    _tasks: [AbortOnDropHandle<()>; 2],
}

/// What has changed since the loop last ran.
#[derive(Default)]
struct Changes {
    everything: bool,
    services: HashSet<Key>,
}

/// The changes that the caches have announced, and the loop has yet to act on.
#[derive(Default)]
struct PendingChanges {
    changes: Mutex<Changes>,
    arrived: Notify,
}

impl PendingChanges {
    fn add_everything(&self) {
        self.changes.lock().everything = true;
        self.arrived.notify_one();
    }

    fn add_service(&self, service: Key) {
        self.changes.lock().services.insert(service);
        self.arrived.notify_one();
    }

    fn take(&self) -> Changes {
        std::mem::take(&mut *self.changes.lock())
    }
}

impl Listeners {
    /// Follows the caches for ever. While a cache cannot be read, as after an uninstall has removed
    /// the resolver's role, the backends keep what they last knew.
    pub async fn run(self) {
        let pending = self.subscribe();

        let mut ports = BTreeMap::new();
        let mut shared_port = None;
        let mut complete = false;
        let mut is_resync_due = true;
        let mut next_resync = Instant::now();
        loop {
            let Changes {
                everything,
                services,
            } = pending.take();
            let started = Instant::now();
            is_resync_due |= everything;
            let everything = is_resync_due && started >= next_resync;
            if everything {
                if let (None, Some(name)) = (&shared_port, &self.route_header) {
                    let entry = EntryPoint::Header(name.clone(), self.table.clone());
                    shared_port = self
                        .bind(HEADER_PORT)
                        .map(|socket| self.accept(socket, entry));
                }
                complete = self.follow_routes(&mut ports)
                    && shared_port.is_some() == self.route_header.is_some();
            }
            for port in ports.values() {
                if everything
                    || services.contains(&port.service)
                    || services.contains(&port.private_service)
                {
                    self.follow_slices(port);
                }
            }
            if everything {
                let mut open: BTreeSet<u16> = ports.keys().copied().collect();
                if shared_port.is_some() {
                    open.insert(HEADER_PORT);
                }
                self.ports.send_replace(Some(open));
                self.shared.report_due.notify_one();
                let pause = if complete {
                    (started.elapsed() * RESYNC_PAUSE_FACTOR).min(LONGEST_RESYNC_PAUSE)
                } else {
                    REBIND_PAUSE
                };
                is_resync_due = !complete;
                next_resync = Instant::now() + pause;
            }
            tokio::select! {
                () = pending.arrived.notified() => {}
                () = sleep_until(next_resync), if is_resync_due => {}
            }
        }
    }

    /// Starts to collect the changes of routes and slices.
    fn subscribe(&self) -> Arc<PendingChanges> {
        let pending = Arc::new(PendingChanges::default());
        let on_route = pending.clone();
        self.routes.on_any_change(move || on_route.add_everything());
        let on_slice = pending.clone();
        self.slices.on_change(move |change| {
            for slice in change.sides() {
                on_slice.add_service(change.key.sibling(&slice.service));
            }
        });
        let on_synced = pending.clone();
        self.slices.on_synced(move || on_synced.add_everything());
        pending
    }

    /// Tells one backend its pods and its phase.
    fn follow_slices(
        &self,
        Listener {
            backend,
            service,
            private_service,
            ..
        }: &Listener,
    ) {
        let route = backend.route();
        if let Ok(slices) = self.slices.find(&private_service.to_string()) {
            backend.publish(
                slices
                    .iter()
                    .flat_map(|(_, slice)| slice.addresses(&route.port.name))
                    .collect(),
            );
        }
        if let Ok(slices) = self.slices.find(&service.to_string()) {
            let to_resolver = slices
                .iter()
                .find(|(_, slice)| slice.has_port_number(route.entry_port()));
            backend.set_phase(to_resolver.map(|(_, slice)| slice.phase));
            backend.set_progress(to_resolver.and_then(|(_, slice)| slice.progress.clone()));
        }
    }

    /// Opens and closes ports to match the routes, and returns whether every route has its socket.
    /// Connections to a port that is closed live on.
    fn follow_routes(&self, ports: &mut BTreeMap<u16, Listener>) -> bool {
        let Ok(stored) = self.routes.list(None) else {
            return false;
        };
        let routes = stored
            .iter()
            .map(|(_, stored)| &stored.0)
            .filter(|route| self.scope.contains(&route.owner.namespace));
        let wanted: BTreeMap<u16, &Route> =
            routes.map(|route| (route.resolver_port, route)).collect();
        let sources = wanted.values().flat_map(|route| &route.ignored_sources);
        self.shared.source_pods.follow(&self.cluster, sources);
        ports.retain(|number, Listener { backend, .. }| {
            let old = backend.route();
            let new = wanted.get(number).filter(|new| {
                (&new.owner, &new.binding.service, new.headless)
                    == (&old.owner, &old.binding.service, old.headless)
            });
            match new {
                Some(route) => backend.set_route(route),
                None => self.table.remove(backend),
            }
            new.is_some()
        });
        for (&number, &route) in &wanted {
            if !ports.contains_key(&number)
                && let Some(socket) = self.bind(number)
            {
                let backend = self.table.add(route.clone());
                let early_release = prober::run(self.cluster.clone(), backend.clone());
                let checking = listening::run(backend.clone(), self.shared.report_due.clone());
                let probing = tokio::spawn(async { tokio::join!(early_release, checking).0 });
                let tasks = [
                    self.accept(socket, EntryPoint::Port(backend.clone())),
                    AbortOnDropHandle::new(probing),
                ];
                let service = route.owner.sibling(route.entry_service());
                let private_service = route.owner.sibling(route.binding.private_service());
                ports.insert(
                    number,
                    Listener {
                        backend,
                        service,
                        private_service,
                        _tasks: tasks,
                    },
                );
            }
        }
        ports.len() == wanted.len()
    }

    fn bind(&self, port: u16) -> Option<TcpListener> {
        socket::listen(self.address, port)
            .inspect_err(|error| tracing::warn!("cannot listen on port {port}: {error}"))
            .ok()
    }

    fn accept(&self, socket: TcpListener, entry: EntryPoint) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(accept(self.shared.clone(), socket, entry)))
    }
}

/// Serves each client of `socket`, until the resolver closes its ports.
pub async fn accept(shared: Arc<Shared>, socket: TcpListener, entry: EntryPoint) {
    while let Some((client, peer)) = shared
        .closing
        .run_until_cancelled(quintet::net::accept(&socket))
        .await
    {
        shared
            .open
            .spawn(serve(shared.clone(), entry.clone(), client, peer.ip()));
    }
}
