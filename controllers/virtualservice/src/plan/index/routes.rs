//! What users' routes mean for first calls, and for telling which host was called.

use std::collections::HashMap;

use quintet::meta::Key;

use super::view::View;
use crate::model::{
    audience::Audience,
    host,
    route::{GatewayRoute, Laziness, VirtualService},
    snapshot::find,
};

/// For each destination, the hosts that are routed to it.
pub struct Routes(HashMap<String, Vec<(String, Audience)>>);

impl Routes {
    pub fn new(view: &View) -> Self {
        let mut routes: HashMap<String, Vec<_>> = HashMap::new();
        for (key, rules) in &view.mesh.virtual_services {
            let audience = audience_of(view, key, rules);
            let delegates = rules
                .delegates
                .iter()
                .filter_map(|at| Some((at, find(&view.mesh.virtual_services, at)?)));
            let delegates = delegates
                .filter(|(at, delegate)| audience_of(view, at, delegate).includes(&key.namespace));
            for (at, rules_there) in delegates.chain([(&**key, &**rules)]) {
                for destination in &rules_there.destinations {
                    let hosts = rules.hosts.iter().filter(|host| !host.starts_with('*'));
                    let hosts = hosts.map(|host| (view.expand(host, key), audience.clone()));
                    routes
                        .entry(view.expand(destination, at))
                        .or_default()
                        .extend(hosts);
                }
            }
        }
        for (key, route) in view
            .mesh
            .gateway_routes
            .iter()
            .flat_map(|(_, routes)| routes)
        {
            for backend in &route.backends {
                routes
                    .entry(view.full_name(backend))
                    .or_default()
                    .extend(parents_of(view, key, route));
            }
        }
        Self(routes)
    }

    /// The hosts that are routed to `destination`. A destination that no route leads to was called
    /// by its own name.
    pub fn hosts_leading_to<'a>(&'a self, destination: &'a str, namespace: &str) -> Vec<&'a str> {
        let routed = self
            .0
            .get(destination)
            .into_iter()
            .flatten()
            .filter(|(_, audience)| audience.includes(namespace));
        let hosts: Vec<&str> = routed.map(|(host, _)| &**host).collect();
        if hosts.is_empty() {
            vec![destination]
        } else {
            hosts
        }
    }
}

/// The namespaces to which a VirtualService is exported.
fn audience_of(view: &View, key: &Key, rules: &VirtualService) -> Audience {
    rules.export_to.audience(
        &key.namespace,
        &view.config.default_virtual_service_export_to,
    )
}

/// The namespaces whose calls a VirtualService routes.
pub fn callers_of(view: &View, key: &Key, rules: &VirtualService) -> Audience {
    let sources = rules.sources.as_ref().unwrap_or(&Audience::Everyone);
    audience_of(view, key, rules).intersection(sources)
}

/// Why the `route` that takes calls to `host` to `destinations` makes callers import that host.
/// `None` if a first call may go without the route.
pub fn reason_to_import(
    view: &View,
    route: &str,
    laziness: &Laziness,
    host: &str,
    mut destinations: impl Iterator<Item = String>,
) -> Option<String> {
    let service = host::service_named(host, &view.settings.domain).and_then(|key| {
        view.service(&key)
            .filter(|service| view.is_public(&key, service))
    });
    let keeps_the_port = service.is_some_and(|service| {
        let is_the_only_port = |named: &u16| service.ports.iter().all(|port| port.number == *named);
        laziness.ports.iter().all(is_the_only_port)
    });
    let only_tunes = laziness.only_tunes && keeps_the_port && destinations.all(|to| to == host);
    let remark = match (only_tunes, laziness.is_accepted) {
        // A call that another import has brought a cluster for would never be logged.
        _ if view.settings.log_misses_only => "",
        (true, accepted) if accepted.unwrap_or(view.settings.lazy_routes) => return None,
        (true, _) => ", which could be lazy",
        (false, Some(true)) => {
            ", which cannot be lazy: it does more than set timeouts and retries for a Service that all can see"
        }
        (false, _) => "",
    };
    Some(format!("routed by {route}{remark}"))
}

/// The hosts that a Gateway API route is for. A route outside its parent's namespace applies only
/// to its own namespace.
pub fn parents_of(view: &View, key: &Key, route: &GatewayRoute) -> Vec<(String, Audience)> {
    let audience = |parent: &Key| {
        if parent.namespace == key.namespace {
            Audience::Everyone
        } else {
            Audience::only(&key.namespace)
        }
    };
    let mut parents: Vec<_> = route
        .services
        .iter()
        .map(|parent| (view.full_name(parent), audience(parent)))
        .collect();
    for parent in &route.entries {
        let hosts = find(&view.mesh.entries, parent)
            .into_iter()
            .flat_map(|entry| &entry.hosts);
        parents.extend(hosts.map(|host| (host.clone(), audience(parent))));
    }
    parents
}
