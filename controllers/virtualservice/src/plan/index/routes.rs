//! From where a call ended up, back to the host that was called.

use std::collections::HashMap;

use quintet::meta::Key;

use super::view::View;
use crate::model::{
    audience::Audience,
    routing::{Condition, GatewayRoute, VirtualService},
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

pub fn audience_of(view: &View, key: &Key, rules: &VirtualService) -> Audience {
    rules.export_to.audience(
        &key.namespace,
        &view.config.default_virtual_service_export_to,
    )
}

/// When the HTTP routes of a VirtualService apply, with those of its delegates in their place.
pub fn conditions_of(view: &View, key: &Key, rules: &VirtualService) -> Vec<Condition> {
    let mut conditions = Vec::new();
    for condition in &rules.conditions {
        let asks_more = condition.port.is_some()
            || condition.source_namespace.is_some()
            || condition.has_source_labels;
        match &condition.delegate {
            Some(at) if !asks_more => {
                let delegate = find(&view.mesh.virtual_services, at);
                let delegate = delegate
                    .filter(|delegate| audience_of(view, at, delegate).includes(&key.namespace));
                conditions.extend(
                    delegate
                        .into_iter()
                        .flat_map(|delegate| delegate.conditions.iter().cloned()),
                );
            }
            _ => conditions.push(condition.clone()),
        }
    }
    conditions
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
