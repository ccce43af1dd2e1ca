//! One pod that the observer watches: its sockets, and a meter for each service that it belongs to.

use std::{
    collections::BTreeMap,
    io,
    net::IpAddr,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use quintet::meta::Key;

use super::namespaces::Namespace;
use crate::{
    model::{
        activity::{Client, Coverage, Origin},
        connection::Connection,
        observed_pod::ObservedPod,
        route::ObservedPort,
    },
    plan::metering::{self, Meter, Usage, Use},
    watches::SourcePods,
};

/// The longest time between two searches for a pod's namespace.
const SLOWEST_SEARCH: Duration = Duration::from_secs(30);

/// One ElastiService whose pods are to be watched.
#[derive(Default)]
pub struct WatchedService {
    /// Never empty.
    pub routes: Vec<ObservedPort>,
    pub usage: Usage,
    pub is_falling_asleep: bool,
}

impl WatchedService {
    pub fn cooldown(&self) -> Duration {
        let first = self.routes.first();
        first.map(|route| route.cooldown).unwrap_or_default()
    }

    /// Whether the routes pick `pod`.
    pub fn has(&self, pod: &ObservedPod) -> bool {
        let mut selectors = self.routes.iter().flat_map(|route| &route.selectors);
        selectors.any(|selector| selector.selects(&pod.labels))
    }

    fn ignores(&self, peer: IpAddr, source_pods: &SourcePods) -> bool {
        let first = self.routes.first();
        first.is_some_and(|route| source_pods.covers(&route.ignored_sources, peer))
    }
}

/// What connections are judged by, and where their uses are recorded.
pub struct Surroundings<'a> {
    pub services: &'a mut BTreeMap<Key, WatchedService>,
    pub source_pods: &'a SourcePods,
    /// The addresses from which the kubelet probes.
    pub probing: &'a [IpAddr],
    pub now: Timestamp,
}

/// A pod of at least one [`WatchedService`].
pub struct WatchedPod {
    pub pod: Arc<ObservedPod>,
    /// The pod's namespace, or why it cannot be seen.
    namespace: Result<Namespace, String>,
    /// By ElastiService, each with the time from which it has seen every connection.
    meters: BTreeMap<Key, (Meter, Timestamp)>,
    appeared: Instant,
    /// When to scan the namespace next, or to search for it.
    due: Instant,
}

impl WatchedPod {
    pub fn new(pod: Arc<ObservedPod>) -> Self {
        let why = if pod.has_host_network {
            "it uses its node's network"
        } else {
            "its network namespace has not been found yet"
        };
        Self {
            pod,
            namespace: Err(why.into()),
            meters: BTreeMap::new(),
            appeared: Instant::now(),
            due: Instant::now(),
        }
    }

    /// Takes in the present state of the pod, and of the `services` that it belongs to.
    pub fn update(&mut self, pod: &Arc<ObservedPod>, services: &[(&Key, &WatchedService)]) {
        let now = Timestamp::now();
        let mut old_meters = std::mem::take(&mut self.meters);
        for &(key, WatchedService { routes, .. }) in services {
            let (mut meter, since) = old_meters.remove(key).unwrap_or_else(|| {
                self.due = Instant::now();
                (Meter::new(pod.clone(), routes, now), now)
            });
            meter.update(pod.clone(), routes);
            self.meters.insert(key.clone(), (meter, since));
        }
        if pod.is_ready && !self.pod.is_ready {
            self.due = Instant::now();
        }
        self.pod = pod.clone();
    }

    /// Where the pod's namespace is mounted, if it has been found.
    pub fn path(&self) -> Option<&Path> {
        Some(&self.namespace.as_ref().ok()?.path)
    }

    pub fn is_search_due(&self) -> bool {
        self.namespace.is_err() && !self.pod.has_host_network && self.due <= Instant::now()
    }

    /// Takes in the result of a search, or the loss of the namespace.
    pub fn set_namespace(&mut self, namespace: Result<Namespace, String>) {
        self.due = Instant::now();
        if namespace.is_err() {
            self.due += self.retry_pause(SLOWEST_SEARCH);
        }
        for (_, since) in self.meters.values_mut() {
            *since = Timestamp::now();
        }
        self.namespace = namespace;
    }

    /// Records the uses since the last call.
    pub fn sample(&mut self, surroundings: &mut Surroundings) {
        if let Err(error) = self
            .scan_if_due(surroundings)
            .and_then(|()| self.read_closed(surroundings))
        {
            self.set_namespace(Err(format!("its sockets cannot be read: {error}")));
        }
    }

    /// For each of the pod's ElastiServices: whether the pod is seen, and a client that has a
    /// connection open.
    pub fn findings(&self) -> impl Iterator<Item = (&Key, Coverage, Option<Client>)> {
        self.meters.iter().map(|(key, (meter, since))| {
            let coverage = match &self.namespace {
                Err(why) => Coverage::Blind(why.clone()),
                Ok(_) if self.is_listening(meter) => Coverage::Since(*since),
                Ok(_) if self.pod.has_runtime_class => Coverage::Blind(
                    "its runtime class keeps its sockets from the node's kernel".into(),
                ),
                Ok(_) => Coverage::Blind("nothing in it listens on the Service's ports".into()),
            };
            (key, coverage, meter.connected)
        })
    }

    fn is_listening(&self, meter: &Meter) -> bool {
        self.namespace.as_ref().is_ok_and(|namespace| {
            let listening = &namespace.sockets.listening;
            meter.targets.iter().any(|port| listening.contains(port))
        })
    }

    fn scan_if_due(&mut self, surroundings: &mut Surroundings) -> io::Result<()> {
        let services = self
            .meters
            .keys()
            .filter_map(|key| surroundings.services.get(key));
        let is_urgent = services.clone().any(|service| service.is_falling_asleep);
        let cooldown = services.map(WatchedService::cooldown).min();
        let Ok(namespace) = &mut self.namespace else {
            return Ok(());
        };
        if !is_urgent && Instant::now() < self.due {
            return Ok(());
        }
        // The sockets keep a namespace alive, though its sandbox has been replaced.
        namespace.path.metadata()?;
        namespace.sockets.scan(|connection| {
            judge(
                &self.pod,
                &mut self.meters,
                surroundings,
                &connection,
                Meter::open,
            );
        })?;
        for (meter, _) in self.meters.values_mut() {
            meter.end_scan(surroundings.now);
        }

        // A connection that keeps carrying data must keep the service busy from scan to scan.
        let mut pause = metering::linger(cooldown.unwrap_or_default()) / 2;
        if !self
            .meters
            .values()
            .all(|(meter, _)| self.is_listening(meter))
        {
            pause = self.retry_pause(pause);
        }
        self.due = Instant::now() + pause;
        Ok(())
    }

    fn read_closed(&mut self, surroundings: &mut Surroundings) -> io::Result<()> {
        let Ok(Namespace { sockets, .. }) = &self.namespace else {
            return Ok(());
        };
        let has_lost_some = sockets.closed(|connection| {
            let is_target = |(meter, _): &(Meter, _)| meter.targets.contains(&connection.port);
            if sockets.listening.contains(&connection.port) || self.meters.values().any(is_target) {
                judge(
                    &self.pod,
                    &mut self.meters,
                    surroundings,
                    &connection,
                    Meter::closed,
                );
            }
        })?;
        if has_lost_some {
            let unknown = Use {
                at: surroundings.now,
                client: None,
            };
            for key in self.meters.keys() {
                if let Some(service) = surroundings.services.get_mut(key) {
                    service.usage.record(unknown, service.cooldown());
                }
            }
        }
        Ok(())
    }

    /// How long to wait for something that a starting pod will soon have, and another never.
    fn retry_pause(&self, longest: Duration) -> Duration {
        (self.appeared.elapsed() / 4).min(longest)
    }
}

/// Has each of the `meters` of `pod` judge an incoming `connection`, and records the uses.
fn judge(
    pod: &ObservedPod,
    meters: &mut BTreeMap<Key, (Meter, Timestamp)>,
    surroundings: &mut Surroundings,
    connection: &Connection,
    verdict: fn(&mut Meter, &Connection, Origin, Timestamp) -> Option<Use>,
) {
    let origin = metering::origin(connection.peer, pod, surroundings.probing);
    for (key, (meter, _)) in meters {
        if let Some(service) = surroundings.services.get_mut(key)
            && !service.ignores(connection.peer, surroundings.source_pods)
            && let Some(seen) = verdict(meter, connection, origin, surroundings.now)
        {
            service.usage.record(seen, service.cooldown());
        }
    }
}
