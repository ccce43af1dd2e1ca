//! Which Services a first call can reach just as their own clusters would.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use ipnet::IpNet;
use quintet::meta::Key;

use super::view::View;
use crate::model::{
    audience::Audience,
    pod::{DataPlane, Pod},
    port::{Port, Protocol},
    service::Service,
};

/// The most ports that a ServiceEntry takes.
const MAX_PORTS: usize = 256;
/// The port of the API server and of most webhooks. If first calls took it, all those would be imported.
const HTTPS_PORT: u16 = 443;

/// The Services of the cluster, by how a first call to each travels.
pub struct Coverage<'a> {
    /// The Services to which a first call has mTLS, whether or not they are imported anyway.
    pub with_mtls: BTreeMap<&'a Key, &'a Service>,
    /// All other Services. A first call to one of them is passed through.
    pub passed_through: BTreeMap<&'a Key, &'a Service>,
    /// The ports on which every restricted sidecar has an HTTP listener. Without a listener, a
    /// whole connection would be passed through, and no later import would reach it.
    pub http_ports: BTreeSet<u16>,
    /// The ports on which a connection to any address of `service_range` gets mTLS.
    pub tcp_ports: BTreeSet<u16>,
    pub service_range: Option<IpNet>,
    /// Every port that some Service or ServiceEntry declares as HTTP.
    declared_as_http: BTreeSet<u16>,
}

impl<'a> Coverage<'a> {
    pub fn new(view: &View<'a>) -> Self {
        let services = view.mesh.services.iter();
        let (with_mtls, passed_through) = services
            .map(|(key, service)| (&**key, &**service))
            .partition(|(key, service)| takes_mtls(view, key, service));
        let entries = view.mesh.entries.iter().map(|(_, entry)| &entry.ports[..]);
        let all_ports = view.services().map(|(_, service)| &service.ports[..]);
        let mut coverage = Self {
            with_mtls,
            passed_through,
            http_ports: http_ports(view),
            tcp_ports: BTreeSet::new(),
            service_range: view.mesh.service_range,
            declared_as_http: http_numbers(all_ports.chain(entries).flatten()).collect(),
        };
        coverage.tcp_ports = coverage.tcp_only_ports(view);
        coverage
    }

    /// The TCP ports of Services with sidecars, less those where a ServiceEntry would capture what a
    /// caller cannot import. One Service is enough for a port: if that took two, a Service could be
    /// dropped from every Sidecar, with its connections, because someone else has made another.
    fn tcp_only_ports(&self, view: &View) -> BTreeSet<u16> {
        let carried = self.with_mtls.iter().filter(|(key, service)| {
            self.is_in_range(service) && view.pods_of(key).next().is_some()
        });
        let ports = carried
            .flat_map(|(_, service)| &service.ports)
            .filter(|port| port.is_opaque());
        let mut ports: BTreeSet<u16> = ports.map(|port| port.number).collect();

        let hidden = self.passed_through.iter();
        let hidden = hidden.filter(|(key, service)| !view.is_public(key, service));
        let entries = view
            .mesh
            .entries
            .iter()
            .filter(|(_, entry)| entry.is_addressless);
        for port in (hidden.flat_map(|(_, service)| &service.ports[..]))
            .chain(entries.flat_map(|(_, entry)| &entry.ports))
        {
            ports.remove(&port.number);
        }
        ports.remove(&HTTPS_PORT);
        &ports - &self.declared_as_http
    }

    fn is_in_range(&self, service: &Service) -> bool {
        let mut addresses = service.addresses.iter();
        self.service_range
            .is_some_and(|range| addresses.all(|address| range.contains(address)))
    }

    /// Why a Service has to be imported before it is called.
    pub fn gap(&self, view: &View, key: &Key, service: &Service) -> Option<String> {
        if let Some(why) = unreachable_by_address(view, key, service) {
            return Some(why.into());
        }
        let has_mtls = self.with_mtls.contains_key(key);
        service.ports.iter().find_map(|&port| {
            let Port { number, protocol } = port;
            let why = if protocol == Protocol::Http {
                (!self.http_ports.contains(&number)).then_some("is one HTTP port too many")
            } else if !has_mtls {
                let is_captured =
                    self.tcp_ports.contains(&number) || self.declared_as_http.contains(&number);
                is_captured.then_some("has no sidecar, but would be captured for other Services")
            } else if protocol == Protocol::Sniffed {
                Some("has no declared protocol")
            } else {
                let is_carried = self.tcp_ports.contains(&number) && self.is_in_range(service);
                (!is_carried).then_some("is TCP, and no first connection to it would have mTLS")
            };
            Some(format!("its port {number} {}", why?))
        })
    }
}

/// Whether a first call to a Service is to have mTLS. While only some pods have a sidecar, the
/// Service is imported. The oldest pod decides, so that the answer changes only at the end of a
/// rollout, when every caller has had that import for some time.
fn takes_mtls(view: &View, key: &Key, service: &Service) -> bool {
    let oldest = view.pods_of(key).min_by_key(|pod| pod.created);
    !service.addresses.is_empty()
        && !service.selector().is_empty()
        && view.is_public(key, service)
        && oldest.is_none_or(Pod::has_sidecar)
}

/// Why a call to a Service's address would not do what a call through its own cluster does.
fn unreachable_by_address(view: &View, key: &Key, service: &Service) -> Option<&'static str> {
    let pods: Vec<&Pod> = view.pods_of(key).collect();
    let pods = || pods.iter().copied();
    if service.alias_of.is_some() {
        Some("an ExternalName Service")
    } else if service.is_headless() {
        Some("a headless Service")
    } else if service.ports.is_empty() {
        // The Service has only UDP ports, which no sidecar takes.
        None
    } else if !view.is_public(key, service) {
        Some("it is not exported to all, and first calls are the same for all")
    } else if key.namespace == "default" && key.name == "kubernetes" {
        // The API server has no pods, but its address always leads to it.
        None
    } else if view
        .workload_entry_of(&key.namespace, service.selector())
        .is_some()
    {
        Some("it selects WorkloadEntries, which its address does not lead to")
    } else if pods().all(|pod| pod.is_starting_or_stopping) {
        Some("it has no running pods here, so it may be asleep or served from another cluster")
    } else if pods().any(|pod| pod.data_plane == DataPlane::Ambient) {
        Some("it has ambient pods")
    } else if pods().any(Pod::has_sidecar) && !pods().all(Pod::has_sidecar) {
        Some("only some of its pods have a sidecar")
    } else if service.has_persistent_sessions() {
        Some("it has persistent sessions")
    } else {
        None
    }
}

/// The most used of the HTTP ports on which every unrestricted sidecar has a listener.
fn http_ports(view: &View) -> BTreeSet<u16> {
    let services = view
        .services()
        .filter(|(key, service)| service.alias_of.is_none() && view.is_public(key, service));
    let entries = view.mesh.entries.iter().filter(|(key, entry)| {
        !entry.is_for_one_revision && view.audience_of_entry(key, entry) == Audience::Everyone
    });
    let ports = (services.flat_map(|(_, service)| &service.ports[..]))
        .chain(entries.flat_map(|(_, entry)| &entry.ports));
    let mut uses = BTreeMap::<u16, usize>::new();
    for port in http_numbers(ports) {
        *uses.entry(port).or_default() += 1;
    }
    let mut uses = Vec::from_iter(uses);
    uses.sort_by_key(|&(_, uses)| Reverse(uses));
    uses.into_iter()
        .take(MAX_PORTS)
        .map(|(port, _)| port)
        .collect()
}

fn http_numbers<'a>(ports: impl Iterator<Item = &'a Port>) -> impl Iterator<Item = u16> {
    ports.filter(|port| port.is_http()).map(|port| port.number)
}
