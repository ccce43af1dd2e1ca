//! Keeps an HTTP listener on every port that a first call may go to.
//!
//! Without a listener, a sidecar passes the whole connection through. That connection is not logged
//! while it lives, and no later import brings it mTLS. With a listener, each request is routed and
//! logged. istiod makes the listener only if some import has the port.

use std::collections::{BTreeMap, BTreeSet};

use super::view::View;
use crate::model::{
    audience::Audience,
    host::{self, Import},
    port::Port,
};

/// For each port, the hosts that would bring its listener. Those that are imported anyway come
/// first.
#[derive(Default)]
pub struct Listeners(BTreeMap<u16, Vec<Candidate>>);

#[derive(Clone)]
struct Candidate {
    host: String,
    namespace: String,
    audience: Audience,
    is_lazy: bool,
}

impl Listeners {
    /// `is_imported` says if a host of a namespace is always imported. The `served` ports have a
    /// listener already.
    pub fn new(
        view: &View,
        is_imported: impl Fn(&str, &str) -> bool,
        served: &BTreeSet<u16>,
    ) -> Self {
        let mut candidates: BTreeMap<u16, Vec<Candidate>> = BTreeMap::new();
        let ambiguous = ambiguous_hosts(view);
        let mut offer = |namespace: &str, host: String, audience: Audience, ports: &[Port]| {
            if ambiguous.contains(&*host) {
                return;
            }
            let is_lazy = !is_imported(namespace, &host);
            let candidate = Candidate {
                host,
                namespace: namespace.into(),
                audience,
                is_lazy,
            };
            for port in ports
                .iter()
                .filter(|port| port.is_http() && !served.contains(&port.number))
            {
                candidates
                    .entry(port.number)
                    .or_default()
                    .push(candidate.clone());
            }
        };
        for (key, service) in view
            .services()
            .filter(|(_, service)| service.alias_of.is_none())
        {
            offer(
                &key.namespace,
                view.full_name(key),
                view.audience_of(key, service),
                &service.ports,
            );
        }
        for (key, entry) in view
            .mesh
            .entries
            .iter()
            .filter(|(_, entry)| !entry.is_for_one_revision)
        {
            for host in entry.hosts.iter().filter(|host| host::is_importable(host)) {
                offer(
                    &key.namespace,
                    host.clone(),
                    view.audience_of_entry(key, entry),
                    &entry.ports,
                );
            }
        }
        for hosts in candidates.values_mut() {
            hosts.sort_by_key(|candidate| candidate.is_lazy);
        }
        Self(candidates)
    }

    /// What the callers of `namespace` must import for each port, if they can have no more than
    /// `limits`.
    pub fn imports(&self, namespace: &str, limits: &[Import]) -> Vec<(u16, Import)> {
        let is_available = |candidate: &&Candidate| {
            candidate.audience.includes(namespace)
                && host::is_imported(limits.iter(), &candidate.namespace, &candidate.host)
        };
        let chosen = self
            .0
            .iter()
            .filter_map(|(&port, hosts)| Some((port, hosts.iter().find(is_available)?)));
        chosen
            .filter(|(_, listener)| listener.is_lazy)
            .map(|(port, listener)| (port, Import::anywhere(&listener.host)))
            .collect()
    }
}

/// The hosts that are defined more than once. A sidecar may get the ports of only one definition.
fn ambiguous_hosts<'a>(view: &View<'a>) -> BTreeSet<&'a str> {
    let mut seen = BTreeSet::new();
    let is_service = |name| {
        host::service_named(name, &view.settings.domain)
            .is_some_and(|key| view.service(&key).is_some())
    };
    let hosts = view
        .mesh
        .entries
        .iter()
        .flat_map(|(_, entry)| &entry.hosts)
        .map(String::as_str);
    hosts
        .filter(|&name| !seen.insert(name) || is_service(name))
        .collect()
}
