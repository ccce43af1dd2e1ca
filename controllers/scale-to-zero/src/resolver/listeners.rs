//! Keeps a lane and a listening socket for each route, and tells the lanes where their pods are.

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
    Shared,
    backend::Backend,
    listening, prober,
    relay::{EntryPoint, serve},
    socket,
    table::BackendTable,
};
use crate::model::{
    endpoints::Slice,
    route::{HEADER_PORT, Route, RouteConfigMap},
};

const REBIND_PAUSE: Duration = Duration::from_secs(1);
/// Going through all routes, and reporting all ports, takes the longer the more there are. Changes
/// of routes that come within this many times that share the next round. Endpoints never wait.
const RESYNC_PAUSE_FACTOR: u32 = 30;
const LONGEST_RESYNC_PAUSE: Duration = Duration::from_secs(1);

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

struct Listener {
    backend: Arc<Backend>,
    service: Key,
    private_service: Key,
    _tasks: [AbortOnDropHandle<()>; 2],
}

/// What has changed since the last look.
#[derive(Default)]
struct Changes {
    everything: bool,
    services: HashSet<Key>,
}

impl Listeners {
    /// While a cache cannot be read, as after an uninstall has removed our role, the lanes keep
    /// what they last knew.
    pub async fn run(self) {
        let changes = Arc::new(Mutex::new(Changes::default()));
        let changed = Arc::new(Notify::new());
        let announce = {
            let changes = changes.clone();
            let changed = changed.clone();
            move |service: Option<Key>| {
                match service {
                    Some(service) => drop(changes.lock().services.insert(service)),
                    None => changes.lock().everything = true,
                }
                changed.notify_one();
            }
        };
        let [on_routes, on_slice, on_slices] = std::array::from_fn(|_| announce.clone());
        self.routes.on_any_change(move || on_routes(None));
        self.slices.on_change(move |change| {
            change
                .sides()
                .for_each(|it| on_slice(Some(change.key.sibling(&it.service))))
        });
        self.slices.on_synced(move || on_slices(None));

        let mut ports = BTreeMap::new();
        let mut shared_port = None;
        let mut complete = false;
        let mut is_resync_due = true;
        let mut next_resync = Instant::now();
        loop {
            let Changes {
                everything,
                services,
            } = std::mem::take(&mut *changes.lock());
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
            let is_affected = |port: &&Listener| {
                services.contains(&port.service) || services.contains(&port.private_service)
            };
            ports
                .values()
                .filter(|port| everything || is_affected(port))
                .for_each(|port| self.follow_slices(port));
            if everything {
                self.ports.send_replace(Some(
                    ports
                        .keys()
                        .copied()
                        .chain(shared_port.as_ref().map(|_| HEADER_PORT))
                        .collect(),
                ));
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
                () = changed.notified() => {}
                () = sleep_until(next_resync), if is_resync_due => {}
            }
        }
    }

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
        }
    }

    /// Says whether every route has its socket. Connections to a port that is closed live on.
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
        ports.retain(|number, Listener { backend, .. }| {
            let old = backend.route();
            let new = wanted.get(number).filter(|new| {
                (&new.owner, &new.binding.service) == (&old.owner, &old.binding.service)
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
                let service = route.owner.sibling(&route.binding.service);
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
