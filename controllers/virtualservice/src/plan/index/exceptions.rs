//! The names under the wildcard that a sidecar with the whole mesh would pass through as they are.
//! Each needs an exception, but only where neither its Service nor a rule of the user's has a
//! route.

use std::collections::{BTreeMap, BTreeSet};

use quintet::meta::Key;

use super::{routes, view::View};
use crate::model::{
    audience::Audience,
    host,
    port::{Port, Protocol},
    routing::{Condition, VirtualService},
    service::Service,
};

/// Bounds a chain of ExternalName Services, which may be a loop.
const MAX_ALIASES: usize = 8;
/// The one port on which istiod routes a VirtualService's host that has no Service.
pub const DEFAULT_PORT: u16 = 80;

/// How many forms of each name the wildcard matches: in full, with a final dot, and up to `.svc`.
pub const FORMS: usize = 3;

/// Who has a route for a name, and on which ports.
type Route = (Audience, Vec<u16>);

/// A name of a hidden Service, of an ExternalName or headless Service, or of a pod below a Service.
pub struct ExceptedHost {
    pub host: String,
    routes: Vec<Route>,
}

/// The ports and the namespaces for which some hosts are excepted.
pub type Exceptions<'a> = BTreeMap<(Vec<u16>, Vec<&'a str>), Vec<&'a str>>;

/// The excepted hosts of a wildcard that takes `ports`.
pub fn find(view: &View, ports: &BTreeSet<u16>) -> Vec<ExceptedHost> {
    let mut excepted_hosts = Vec::new();
    for (key, service) in &view.mesh.services {
        let full_name = view.full_name(key);
        let own_routes = if service.is_headless() {
            Some(routes_to(view, &full_name, 0))
        } else if service.alias_of.is_some() {
            Some(routes_to(view, &full_name, MAX_ALIASES))
        } else if view.is_public(key, service)
            || !service
                .ports
                .iter()
                .any(|port| ports.contains(&port.number))
        {
            None
        } else {
            // The callers that can see the Service import it, and its address leads nowhere on
            // other ports.
            Some(vec![(
                view.audience_of(key, service),
                ports.iter().copied().collect(),
            )])
        };
        excepted_hosts.extend(
            own_routes
                .iter()
                .flat_map(|routes| forms(view, full_name.clone(), routes)),
        );

        // istiod has routes for the names of pods only below a headless Service.
        let pod_routes = if service.is_headless() {
            own_routes.unwrap_or_default()
        } else {
            Vec::new()
        };
        let pods = view.pods_of(key, service);
        let named =
            pods.filter(|pod| service.is_headless() || pod.subdomain.as_deref() == Some(&key.name));
        for hostname in named.filter_map(|pod| pod.hostname.as_deref()) {
            excepted_hosts.extend(forms(view, format!("{hostname}.{full_name}"), &pod_routes));
        }
    }
    excepted_hosts
}

/// The excepted host for each form of the full name `host`, which has `own_routes` from its
/// Service.
fn forms(view: &View, host: String, own_routes: &[Route]) -> [ExceptedHost; FORMS] {
    let mut routes = own_routes.to_vec();
    routes.extend(entries_with(view, |pattern| host::covers(pattern, &host)));
    routes.extend(routed_alias(view, &host));
    let short = host
        .strip_suffix(&view.settings.domain)
        .unwrap_or(&host)
        .trim_end_matches('.');
    [short.to_owned(), format!("{host}."), host].map(|form| {
        let routes = routes
            .iter()
            .cloned()
            .chain(virtual_services_for(view, &form))
            .collect();
        ExceptedHost { host: form, routes }
    })
}

/// Groups the excepted hosts by where they have no route, among the wildcard's `ports` and `users`.
pub fn group<'a>(
    excepted_hosts: &'a [ExceptedHost],
    ports: &BTreeSet<u16>,
    users: &BTreeSet<&'a str>,
) -> Exceptions<'a> {
    let mut exceptions = Exceptions::new();
    for excepted_host in excepted_hosts {
        let mut namespaces_by_ports: BTreeMap<Vec<u16>, Vec<&str>> = BTreeMap::new();
        for &namespace in users {
            let unrouted: Vec<u16> = ports
                .iter()
                .copied()
                .filter(|&port| !excepted_host.is_routed(namespace, port))
                .collect();
            if !unrouted.is_empty() {
                namespaces_by_ports
                    .entry(unrouted)
                    .or_default()
                    .push(namespace);
            }
        }
        for group in namespaces_by_ports {
            exceptions
                .entry(group)
                .or_default()
                .push(&excepted_host.host);
        }
    }
    exceptions
}

impl ExceptedHost {
    fn is_routed(&self, namespace: &str, port: u16) -> bool {
        self.routes
            .iter()
            .any(|(audience, ports)| ports.contains(&port) && audience.includes(namespace))
    }
}

/// The routes of the Service or ServiceEntry with exactly this host. An alias has those of its
/// target.
fn routes_to(view: &View, host: &str, aliases_left: usize) -> Vec<Route> {
    let Some((key, service)) = service_named(view, host) else {
        return entries_with(view, |name| name == host).collect();
    };
    let audience = view.audience_of(&key, service);
    match &service.alias_of {
        None => vec![(audience, numbers(&service.ports))],
        Some(_) if aliases_left == 0 => Vec::new(),
        Some(target) => {
            let routes = routes_to(view, target, aliases_left - 1).into_iter();
            routes
                .map(|(others, ports)| (others.intersection(&audience), ports))
                .collect()
        }
    }
}

/// The routes of the ServiceEntries that have a host which `fits`.
fn entries_with(view: &View, fits: impl Fn(&str) -> bool) -> impl Iterator<Item = Route> {
    let entries = view
        .mesh
        .entries
        .iter()
        .filter(move |(_, entry)| entry.hosts.iter().any(|host| fits(host)));
    entries.map(|(key, entry)| (view.audience_of_entry(key, entry), numbers(&entry.ports)))
}

/// A VirtualService gives every name of an alias a route on the ports that the alias declares.
fn routed_alias(view: &View, host: &str) -> Vec<Route> {
    let Some((key, service)) = service_named(view, host) else {
        return Vec::new();
    };
    let own = (view.audience_of(&key, service), numbers(&service.ports));
    view.virtual_services_for(host)
        .iter()
        .flat_map(|(at, rules)| routed_by(view, at, rules, &own))
        .collect()
}

/// A VirtualService routes a host, just as written, on the default port and on those of its other
/// hosts.
fn virtual_services_for(view: &View, host: &str) -> Vec<Route> {
    let mut routes = Vec::new();
    for (key, rules) in view.virtual_services_for(host) {
        let siblings = rules
            .hosts
            .iter()
            .flat_map(|sibling| routes_to(view, &view.expand(sibling, key), 0));
        let offered = siblings.chain([(Audience::Everyone, vec![DEFAULT_PORT])]);
        routes.extend(offered.flat_map(|offered| routed_by(view, key, rules, &offered)));
    }
    routes
}

/// Narrows an audience and its ports to those for which a VirtualService has a route.
fn routed_by(
    view: &View,
    key: &Key,
    rules: &VirtualService,
    (audience, ports): &Route,
) -> Vec<Route> {
    let audience = audience.intersection(&routes::audience_of(view, key, rules));
    let narrow = |condition: Condition| {
        let sources = condition
            .source_namespace
            .as_deref()
            .map_or(Audience::Everyone, Audience::only);
        let ports = ports
            .iter()
            .copied()
            .filter(|&port| condition.port.is_none_or(|only| only == u32::from(port)));
        (audience.intersection(&sources), ports.collect())
    };
    routes::conditions_of(view, key, rules)
        .into_iter()
        .filter(Condition::is_decidable)
        .map(narrow)
        .collect()
}

/// A VirtualService that may route an excepted host for only some pods of a namespace. No exception
/// would suit them all.
pub fn undecidable<'a>(view: &View<'a>, excepted_hosts: &[ExceptedHost]) -> Option<&'a Key> {
    let mut routing = excepted_hosts
        .iter()
        .flat_map(|excepted_host| view.virtual_services_for(&excepted_host.host));
    let found = routing.find(|(key, rules)| {
        let conditions = routes::conditions_of(view, key, rules);
        !conditions.contains(&Condition::default())
            && !conditions.iter().all(Condition::is_decidable)
    });
    found.map(|(key, _)| *key)
}

fn service_named<'a>(view: &View<'a>, host: &str) -> Option<(Key, &'a Service)> {
    let key = host::service_named(host, &view.settings.domain)?;
    view.service(&key).map(|service| (key, service))
}

/// The ports on which a request is routed by its Host.
fn numbers(ports: &[Port]) -> Vec<u16> {
    ports
        .iter()
        .filter(|port| matches!(port.protocol, Protocol::Http | Protocol::Sniffed))
        .map(|port| port.number)
        .collect()
}
