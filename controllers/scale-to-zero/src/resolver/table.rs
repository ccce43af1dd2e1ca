//! The lanes that this resolver has, and the ways to find them.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::RwLock;
use quintet::Key;

use super::{Shared, lane::Lane, quota::Share, tenant::Tenant};
use crate::{report::Usage, route::Route};

pub struct Table {
    /// Connections to the shared port belong to no service.
    pub shared_port_connections: Arc<Share>,
    pub shared_port_pages: Arc<Share>,
    shared: Arc<Shared>,
    /// By the key of the public Service.
    lanes: RwLock<HashMap<Key, Vec<Arc<Lane>>>>,
}

impl Table {
    pub fn new(shared: Arc<Shared>) -> Arc<Self> {
        let (shared_port_connections, shared_port_pages) = (shared.connections.share(), shared.pages.share());
        Arc::new(Self { shared_port_connections, shared_port_pages, shared, lanes: RwLock::default() })
    }

    pub fn add(&self, route: Route) -> Arc<Lane> {
        let mut lanes = self.lanes.write();
        let siblings = lanes.entry(route.owner.sibling(&route.binding.service)).or_default();
        let known = siblings.iter().map(|lane| &lane.tenant).find(|tenant| tenant.key == route.owner).cloned();
        let tenant = known.unwrap_or_else(|| Arc::new(Tenant::new(route.owner.clone(), &self.shared)));
        let lane = Arc::new(Lane::new(route, tenant, self.shared.clone()));
        siblings.push(lane.clone());
        lane
    }

    pub fn remove(&self, lane: &Arc<Lane>) {
        let route = lane.route();
        if let Entry::Occupied(mut siblings) = self.lanes.write().entry(route.owner.sibling(&route.binding.service)) {
            siblings.get_mut().retain(|other| !Arc::ptr_eq(other, lane));
            if siblings.get().is_empty() {
                siblings.remove();
            }
        }
    }

    /// The lane that a routing header names.
    pub fn find(&self, name: &str) -> Option<Arc<Lane>> {
        let (service, port) = parse_name(name)?;
        let lanes = self.lanes.read();
        let on_port = lanes.get(&service)?.iter().filter(|lane| lane.route().port.number == port);
        on_port.min_by_key(|lane| lane.route().retired.is_some()).cloned()
    }

    /// What passes through a retired port is no longer its owner's concern.
    pub fn usage(&self, now: Timestamp) -> BTreeMap<Key, Usage> {
        let lanes = self.lanes.read();
        let used = lanes.values().flatten().filter_map(|lane| {
            let route = Some(lane.route()).filter(|route| route.retired.is_none())?;
            Some((route.owner.clone(), lane.tenant.usage(route.cooldown, now)?))
        });
        used.collect()
    }
}

/// Reads `service.namespace[.svc[.<cluster domain>]][:port][/...]`.
fn parse_name(name: &str) -> Option<(Key, u16)> {
    let authority = name.split('/').next()?.to_ascii_lowercase();
    let (host, port) = authority.split_once(':').unwrap_or((&authority, "80"));
    let mut labels = host.split('.');
    let (service, namespace) = (labels.next()?, labels.next()?);
    matches!(labels.next(), None | Some("svc")).then_some((Key::new(namespace, service), port.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_names_a_service_only_in_the_clusters_own_forms() {
        for (name, port) in [("web.shop.svc.cluster.local:81/*", 81), ("Web.shop.svc", 80), ("web.shop:8080", 8080)] {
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
