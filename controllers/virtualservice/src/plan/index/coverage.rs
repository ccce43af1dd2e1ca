//! Which first calls the wildcard can carry without catching a call to anything else.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use quintet::meta::Key;

use super::{
    exceptions::{self, ExceptedHost},
    view::View,
    wildcard,
};
use crate::model::{host, host::PLAIN_DOMAIN, service::Service};

/// The most that a ServiceEntry takes.
const MAX_PORTS: usize = 256;
/// How many more Services and pods the wildcard may except than it carries.
const SPARE_EXCEPTIONS: usize = 100;

/// The first calls that the wildcard carries.
#[derive(Default)]
pub struct Coverage {
    pub ports: BTreeSet<u16>,
    /// The namespaces whose Services the wildcard also takes as `name.namespace`.
    pub namespaces: BTreeSet<String>,
    /// For each port, the ClusterIPs that the wildcard takes as a Host.
    pub addresses: BTreeMap<u16, BTreeSet<IpAddr>>,
    pub excepted_hosts: Vec<ExceptedHost>,
    /// Why the wildcard carries nothing.
    obstacle: Option<String>,
}

impl Coverage {
    /// Covers as much of the `lazy` Services as can be.
    pub fn new(view: &View, lazy: &[(&Key, &Service)]) -> Self {
        let ports = ports(view, lazy);
        let excepted_hosts = exceptions::find(view, &ports);
        let obstacle = if excepted_hosts.len() / exceptions::FORMS > lazy.len() + SPARE_EXCEPTIONS {
            Some("the wildcard would need more exceptions than it saves imports".into())
        } else {
            conflicting_rule(view, &excepted_hosts)
                .map(|rule| format!("the wildcard would displace {rule}"))
        };
        if obstacle.is_some() {
            return Self {
                obstacle,
                ..Self::default()
            };
        }
        Self {
            ports,
            namespaces: namespaces(view, lazy),
            excepted_hosts,
            ..Self::default()
        }
    }

    /// Also takes the requests that name a Service by its address.
    pub fn add_addresses(&mut self, service: &Service) {
        for port in &service.ports {
            self.addresses
                .entry(port.number)
                .or_default()
                .extend(&service.addresses);
        }
    }

    /// Why a first call to a Service would not be carried.
    pub fn gap(&self, key: &Key, service: &Service) -> Option<String> {
        if self.obstacle.is_some() {
            return self.obstacle.clone();
        }
        if !self.namespaces.contains(&key.namespace) {
            return Some(format!(
                "the wildcard cannot tell {}.{} from a host outside",
                key.name, key.namespace
            ));
        }
        let port = service
            .ports
            .iter()
            .find(|port| !self.ports.contains(&port.number))?;
        Some(format!("the wildcard cannot take port {}", port.number))
    }
}

/// The most used ports of the `lazy` Services.
fn ports(view: &View, lazy: &[(&Key, &Service)]) -> BTreeSet<u16> {
    let mut uses = BTreeMap::<u16, usize>::new();
    for port in lazy.iter().flat_map(|(_, service)| &service.ports) {
        *uses.entry(port.number).or_default() += 1;
    }
    // No list of exceptions could have every name of a hidden headless Service's pods.
    let hidden = view
        .mesh
        .services
        .iter()
        .filter(|(key, service)| service.is_headless() && !view.is_public(key, service));
    for (_, service) in hidden {
        for port in service
            .ports
            .iter()
            .map(|port| &port.number)
            .chain(&service.target_ports)
        {
            uses.remove(port);
        }
    }
    let mut ports: Vec<u16> = uses.keys().copied().collect();
    ports.sort_by_key(|number| Reverse(uses[number]));
    ports.into_iter().take(MAX_PORTS).collect()
}

/// The namespaces of the `lazy` Services, without those for which `*.<namespace>` would also be a
/// rule for somebody's domain.
fn namespaces(view: &View, lazy: &[(&Key, &Service)]) -> BTreeSet<String> {
    let entries = view.mesh.entries.iter().flat_map(|(_, entry)| &entry.hosts);
    let routed = view
        .mesh
        .virtual_services
        .iter()
        .flat_map(|(_, rules)| &rules.hosts);
    let users = entries
        .chain(routed.filter(|host| host.starts_with('*')))
        .map(|host| host.to_ascii_lowercase());
    let reserved = [
        wildcard::host(view.settings),
        format!("*.{PLAIN_DOMAIN}"),
        "*.svc".into(),
    ];
    let taken: Vec<String> = users.chain(reserved).collect();

    let mut namespaces: BTreeSet<String> =
        lazy.iter().map(|(key, _)| key.namespace.clone()).collect();
    namespaces.retain(|namespace| {
        let pattern = format!("*.{namespace}");
        host::is_valid(&pattern)
            && !taken
                .iter()
                .any(|host| host::covers(&pattern, host) || host::covers(host, &pattern))
    });
    namespaces
}

/// A user's rule that the wildcard would outrank, or that istiod drops once the wildcard matches
/// it.
fn conflicting_rule(view: &View, excepted_hosts: &[ExceptedHost]) -> Option<String> {
    let wildcard_host = wildcard::host(view.settings);
    let covers_wildcard =
        |pattern: &str| host::covers(pattern, &wildcard_host) || host::covers(pattern, "*.svc");
    if let Some((key, _)) = view
        .mesh
        .entries
        .iter()
        .find(|(_, entry)| entry.hosts.iter().any(|host| covers_wildcard(host)))
    {
        return Some(format!("ServiceEntry {key}"));
    }
    if let Some(key) = exceptions::undecidable(view, excepted_hosts) {
        return Some(format!("VirtualService {key}"));
    }
    let conflicts = |pattern: &String| {
        pattern.starts_with('*')
            && (covers_wildcard(pattern)
                || excepted_hosts
                    .iter()
                    .any(|excepted| host::covers(pattern, &excepted.host)))
    };
    let (key, _) = view
        .mesh
        .virtual_services
        .iter()
        .find(|(_, rules)| rules.hosts.iter().any(conflicts))?;
    Some(format!("VirtualService {key}"))
}
