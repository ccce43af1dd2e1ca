//! This resolver's backends, and the ways to find them.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::RwLock;
use quintet::meta::Key;

use super::{backend::Backend, quota::ServiceQuota, service_state::ServiceState, shared::Shared};
use crate::model::{endpoints::Phase, report::Usage, route::Route};

/// All backends of this resolver.
pub struct BackendTable {
    /// Connections to the shared port belong to no service.
    pub shared_port_connections: Arc<ServiceQuota>,
    pub shared_port_pages: Arc<ServiceQuota>,
    shared: Arc<Shared>,
    /// By the key of the public Service.
    backends: RwLock<HashMap<Key, Vec<Arc<Backend>>>>,
}

impl BackendTable {
    /// An empty table.
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        let shared_port_connections = shared.connections.share();
        let shared_port_pages = shared.pages.share();
        Arc::new(Self {
            shared_port_connections,
            shared_port_pages,
            shared,
            backends: RwLock::default(),
        })
    }

    /// Adds a backend for `route`. The ports of one ElastiService share a [`ServiceState`].
    pub fn add(&self, route: Route) -> Arc<Backend> {
        let mut backends = self.backends.write();
        let siblings = backends
            .entry(route.owner.sibling(&route.binding.service))
            .or_default();
        let known = siblings
            .iter()
            .map(|backend| &backend.service)
            .find(|service| service.key == route.owner)
            .cloned();
        let service =
            known.unwrap_or_else(|| Arc::new(ServiceState::new(route.owner.clone(), &self.shared)));
        let backend = Arc::new(Backend::new(route, service, self.shared.clone()));
        siblings.push(backend.clone());
        backend
    }

    /// Removes `backend`, whose open connections live on.
    pub fn remove(&self, backend: &Arc<Backend>) {
        let route = backend.route();
        if let Entry::Occupied(mut siblings) = self
            .backends
            .write()
            .entry(route.owner.sibling(&route.binding.service))
        {
            siblings
                .get_mut()
                .retain(|other| !Arc::ptr_eq(other, backend));
            if siblings.get().is_empty() {
                siblings.remove();
            }
        }
    }

    /// The backend that a routing header names, if its Service leads to this resolver.
    pub fn find(&self, name: &str) -> Option<Arc<Backend>> {
        let (service, port) = parse_name(name)?;
        let backends = self.backends.read();
        let on_port = backends
            .get(&service)?
            .iter()
            .filter(|backend| backend.route().port.number == port);
        on_port
            .filter(|backend| backend.state.borrow().phase.is_some())
            .min_by_key(|backend| backend.route().retired.is_some())
            .cloned()
    }

    /// What to report about each ElastiService. Traffic through a retired port does not count.
    pub fn usage(&self, now: Timestamp) -> BTreeMap<Key, Usage> {
        let mut services = BTreeMap::new();
        for backend in self.backends.read().values().flatten() {
            let state = backend.state.borrow();
            if state.route.retired.is_some() {
                continue;
            }
            let service = &backend.service;
            let known = services.remove(&service.key);
            let mut usage = known
                .or_else(|| service.usage(state.route.cooldown, now))
                .unwrap_or_default();
            usage.pausing |= state.phase == Some(Phase::FallingAsleep);
            // Connections to the shared port belong to no service, but their requests do.
            let has_clients =
                service.connections.used() > 0 || (state.route.by_header && usage.busy);
            usage.connected |= state.phase == Some(Phase::Leaving) && has_clients;
            usage.listening += state.listening;
            if usage != Usage::default() {
                services.insert(service.key.clone(), usage);
            }
        }
        services
    }
}

/// Reads `service.namespace[.svc[.<cluster domain>]][:port][/...]`.
fn parse_name(name: &str) -> Option<(Key, u16)> {
    let authority = name.split('/').next()?.to_ascii_lowercase();
    let (host, port) = authority.split_once(':').unwrap_or((&authority, "80"));
    let mut labels = host.split('.');
    let service = labels.next()?;
    let namespace = labels.next()?;
    matches!(labels.next(), None | Some("svc"))
        .then_some((Key::new(namespace, service), port.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_names_a_service_only_in_the_clusters_own_forms() {
        for (name, port) in [
            ("web.shop.svc.cluster.local:81/*", 81),
            ("Web.shop.svc", 80),
            ("web.shop:8080", 8080),
        ] {
            assert_eq!(parse_name(name), Some(("shop/web".into(), port)), "{name}");
        }
        for name in ["web", "web.shop.com", "192.0.2.1", "web.shop:http", ""] {
            assert_eq!(parse_name(name), None, "{name}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_name_is_refused_or_starts_with_its_service(name in "(web|svc|[.:/É]|[0-9]{1,6}){0,8}") {
            assert!(parse_name(&name).is_none_or(|(key, _)| name.starts_with(&format!("{}.{}", key.name, key.namespace))));
        }
    }
}
