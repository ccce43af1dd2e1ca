//! The observer's decisions: which of a pod's connections are a use of the pod.

mod probe_budget;
#[cfg(test)]
mod tests;
mod usage;

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use jiff::Timestamp;
use quintet::meta::elapsed;

use self::probe_budget::ProbeBudget;
pub use self::usage::{Usage, Use, linger};
use crate::model::{
    activity::{Client, Origin},
    connection::Connection,
    observed_pod::ObservedPod,
    route::ObservedPort,
};

/// Where `peer` is, as seen from `pod`. `probing` has the addresses from which the kubelet is known
/// to make its probes.
pub fn origin(peer: IpAddr, pod: &ObservedPod, probing: &[IpAddr]) -> Origin {
    // Istio's ambient mode gives the kubelet's probes a link-local address.
    let is_link_local = matches!(peer, IpAddr::V4(peer) if peer.is_link_local());
    if peer.is_loopback() || pod.addresses.contains(&peer) {
        Origin::SamePod
    } else if is_link_local || pod.node_addresses.contains(&peer) || probing.contains(&peer) {
        Origin::Node
    } else {
        Origin::Elsewhere
    }
}

/// Judges the incoming connections of one pod, by the settings of one ElastiService.
pub struct Meter {
    pod: Arc<ObservedPod>,
    /// The ports that the Service leads to.
    pub targets: Vec<u16>,
    ignored_ports: Vec<u16>,
    closes_idle_connections: bool,
    budgets: HashMap<u16, ProbeBudget>,
    /// The open connections that may be probes, with when each was first and last seen.
    possible_probes: HashMap<u64, (Timestamp, Timestamp)>,
    /// A client whose open connection the present scan has found.
    found: Option<Client>,
    /// A client whose open connection the last whole scan found.
    pub connected: Option<Client>,
}

enum Verdict {
    NoUse,
    Use,
    /// A use, unless it is one of the pod's probes.
    PossibleProbe,
}

impl Meter {
    pub fn new(pod: Arc<ObservedPod>, routes: &[ObservedPort], now: Timestamp) -> Self {
        let probed = pod.probes.iter().map(|probe| probe.port);
        let budget = |port| Some((port, ProbeBudget::new(&pod.probes, port, now)?));
        let mut meter = Self {
            budgets: probed.filter_map(budget).collect(),
            pod: pod.clone(),
            targets: Vec::new(),
            ignored_ports: Vec::new(),
            closes_idle_connections: false,
            possible_probes: HashMap::new(),
            found: None,
            connected: None,
        };
        meter.update(pod, routes);
        meter
    }

    /// Takes in a change of the pod's status, or of the service's `routes`.
    pub fn update(&mut self, pod: Arc<ObservedPod>, routes: &[ObservedPort]) {
        let targets = routes.iter().map(|route| &route.target);
        let ignored = routes.iter().flat_map(|route| &route.ignored_ports);
        self.targets = targets.filter_map(|port| pod.ports.number(port)).collect();
        self.ignored_ports = ignored.filter_map(|port| pod.ports.number(port)).collect();
        self.closes_idle_connections = routes.iter().all(|route| route.closes_idle_connections);
        self.pod = pod;
    }

    /// Judges a connection that has closed. One that brought no data was a TCP health check.
    pub fn closed(
        &mut self,
        connection: &Connection,
        origin: Origin,
        now: Timestamp,
    ) -> Option<Use> {
        let first_seen = self.possible_probes.remove(&connection.id);
        let is_use = match self.verdict(connection.port, origin) {
            _ if connection.received == 0 => false,
            Verdict::NoUse => false,
            Verdict::Use => true,
            Verdict::PossibleProbe => {
                first_seen.is_some_and(|(at, _)| elapsed(at, now) > self.pod.probe_timeout)
                    || (origin == Origin::Node && !self.fits_budget(connection, now))
            }
        };
        is_use.then(|| Use::of(connection, origin, now))
    }

    /// Judges a connection that a scan has found open.
    pub fn open(&mut self, connection: &Connection, origin: Origin, now: Timestamp) -> Option<Use> {
        let is_use = match self.verdict(connection.port, origin) {
            Verdict::NoUse => false,
            Verdict::Use => true,
            Verdict::PossibleProbe => self.outlasts_a_probe(connection, now),
        };
        if !is_use {
            return None;
        }
        let seen = Use::of(connection, origin, now);
        if connection.is_established && !self.closes_idle_connections {
            self.found = self.found.or(seen.client);
        }
        (connection.received > 0).then_some(seen)
    }

    /// Ends the scan that was made at the time `now`.
    pub fn end_scan(&mut self, now: Timestamp) {
        self.connected = self.found.take();
        self.possible_probes
            .retain(|_, (_, last_seen)| *last_seen == now);
    }

    fn verdict(&self, port: u16, origin: Origin) -> Verdict {
        let pod = &self.pod;
        if self.ignored_ports.contains(&port) {
            return Verdict::NoUse;
        }
        match origin {
            // A pod's containers call one another for their own reasons.
            Origin::SamePod if !self.targets.contains(&port) || pod.ports.has_exporter() => {
                Verdict::NoUse
            }
            Origin::SamePod if pod.has_exec_probe => Verdict::PossibleProbe,
            // Until the pod is ready, its startup probe may run on any port.
            Origin::Node if !pod.is_ready || pod.probes.iter().any(|probe| probe.port == port) => {
                Verdict::PossibleProbe
            }
            _ => Verdict::Use,
        }
    }

    fn outlasts_a_probe(&mut self, connection: &Connection, now: Timestamp) -> bool {
        let (first_seen, last_seen) = self
            .possible_probes
            .entry(connection.id)
            .or_insert((now, now));
        *last_seen = now;
        elapsed(*first_seen, now).max(connection.idle) > self.pod.probe_timeout
    }

    /// Whether the kubelet's probes account for a short connection from the node.
    fn fits_budget(&mut self, connection: &Connection, now: Timestamp) -> bool {
        // The kubelet keeps to no schedule while a pod is not ready.
        if !self.pod.is_ready {
            for budget in self.budgets.values_mut() {
                budget.restart(now);
            }
            return true;
        }
        let budget = self.budgets.get_mut(&connection.port);
        budget.is_some_and(|budget| budget.admits(connection, now))
    }
}
