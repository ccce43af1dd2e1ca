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
    backend::Lane,
    listening, prober,
    relay::{Entry, serve},
    socket,
    table::Table,
};
use crate::model::{
    endpoints::Slice,
    route::{HEADER_PORT, Route, Stored},
};

const REBIND_PAUSE: Duration = Duration::from_secs(1);
/// Going through all routes, and reporting all ports, takes the longer the more there are. Changes
/// of routes that come within this many times that share the next round. Endpoints never wait.
const REST_FACTOR: u32 = 30;
const LONGEST_REST: Duration = Duration::from_secs(1);

pub struct Listeners {
    pub shared: Arc<Shared>,
    pub table: Arc<Table>,
    pub cluster: Cluster,
    pub scope: Scope,
    pub routes: Cache<Stored>,
    pub slices: Cache<Slice>,
    pub address: Option<IpAddr>,
    pub route_header: Option<http::HeaderName>,
    /// The ports that are open, once all routes have been tried.
    pub ports: watch::Sender<Option<BTreeSet<u16>>>,
}

struct Port {
    lane: Arc<Lane>,
    service: Key,
    private_service: Key,
    _tasks: [AbortOnDropHandle<()>; 2],
}

/// What has changed since the last look.
#[derive(Default)]
struct News {
    everything: bool,
    services: HashSet<Key>,
}

impl Listeners {
    /// While a cache cannot be read, as after an uninstall has removed our role, the lanes keep
    /// what they last knew.
    pub async fn run(self) {
        let news = Arc::new(Mutex::new(News::default()));
        let changed = Arc::new(Notify::new());
        let announce = {
            let news = news.clone();
            let changed = changed.clone();
            move |service: Option<Key>| {
                match service {
                    Some(service) => drop(news.lock().services.insert(service)),
                    None => news.lock().everything = true,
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
        let mut is_due = true;
        let mut rested = Instant::now();
        loop {
            let News {
                everything,
                services,
            } = std::mem::take(&mut *news.lock());
            let started = Instant::now();
            is_due |= everything;
            let everything = is_due && started >= rested;
            if everything {
                if let (None, Some(name)) = (&shared_port, &self.route_header) {
                    let entry = Entry::Header(name.clone(), self.table.clone());
                    shared_port = self
                        .bind(HEADER_PORT)
                        .map(|socket| self.accept(socket, entry));
                }
                complete = self.follow_routes(&mut ports)
                    && shared_port.is_some() == self.route_header.is_some();
            }
            let is_affected = |port: &&Port| {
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
                self.shared.news.notify_one();
                let rest = if complete {
                    (started.elapsed() * REST_FACTOR).min(LONGEST_REST)
                } else {
                    REBIND_PAUSE
                };
                is_due = !complete;
                rested = Instant::now() + rest;
            }
            tokio::select! {
                () = changed.notified() => {}
                () = sleep_until(rested), if is_due => {}
            }
        }
    }

    fn follow_slices(
        &self,
        Port {
            lane,
            service,
            private_service,
            ..
        }: &Port,
    ) {
        let route = lane.route();
        if let Ok(slices) = self.slices.find(&private_service.to_string()) {
            lane.publish(
                slices
                    .iter()
                    .flat_map(|(_, slice)| slice.addresses(&route.port.name))
                    .collect(),
            );
        }
        if let Ok(slices) = self.slices.find(&service.to_string()) {
            let ours = slices
                .iter()
                .find(|(_, slice)| slice.has_port_number(route.entry_port()));
            lane.set_phase(ours.map(|(_, slice)| slice.phase));
        }
    }

    /// Says whether every route has its socket. Connections to a port that is closed live on.
    fn follow_routes(&self, ports: &mut BTreeMap<u16, Port>) -> bool {
        let Ok(stored) = self.routes.list(None) else {
            return false;
        };
        let routes = stored
            .iter()
            .map(|(_, stored)| &stored.0)
            .filter(|route| self.scope.contains(&route.owner.namespace));
        let wanted: BTreeMap<u16, &Route> =
            routes.map(|route| (route.resolver_port, route)).collect();
        ports.retain(|number, Port { lane, .. }| {
            let old = lane.route();
            let new = wanted.get(number).filter(|new| {
                (&new.owner, &new.binding.service) == (&old.owner, &old.binding.service)
            });
            match new {
                Some(route) => lane.set_route(route),
                None => self.table.remove(lane),
            }
            new.is_some()
        });
        for (&number, &route) in &wanted {
            if !ports.contains_key(&number)
                && let Some(socket) = self.bind(number)
            {
                let lane = self.table.add(route.clone());
                let scouting = prober::run(self.cluster.clone(), lane.clone());
                let checking = listening::run(lane.clone(), self.shared.news.clone());
                let probing = tokio::spawn(async { tokio::join!(scouting, checking).0 });
                let tasks = [
                    self.accept(socket, Entry::Port(lane.clone())),
                    AbortOnDropHandle::new(probing),
                ];
                let service = route.owner.sibling(&route.binding.service);
                let private_service = route.owner.sibling(route.binding.private_service());
                ports.insert(
                    number,
                    Port {
                        lane,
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

    fn accept(&self, socket: TcpListener, entry: Entry) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(accept(self.shared.clone(), socket, entry)))
    }
}

pub async fn accept(shared: Arc<Shared>, socket: TcpListener, entry: Entry) {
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
