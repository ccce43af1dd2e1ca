//! The lanes that this resolver has, and the ways to find them.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::RwLock;
use quintet::meta::Key;

use super::{Shared, backend::Lane, quota::Share, service_state::Tenant};
use crate::model::{endpoints::Phase, report::Usage, route::Route};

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
        let shared_port_connections = shared.connections.share();
        let shared_port_pages = shared.pages.share();
        Arc::new(Self {
            shared_port_connections,
            shared_port_pages,
            shared,
            lanes: RwLock::default(),
        })
    }

    pub fn add(&self, route: Route) -> Arc<Lane> {
        let mut lanes = self.lanes.write();
        let siblings = lanes
            .entry(route.owner.sibling(&route.binding.service))
            .or_default();
        let known = siblings
            .iter()
            .map(|lane| &lane.tenant)
            .find(|tenant| tenant.key == route.owner)
            .cloned();
        let tenant =
            known.unwrap_or_else(|| Arc::new(Tenant::new(route.owner.clone(), &self.shared)));
        let lane = Arc::new(Lane::new(route, tenant, self.shared.clone()));
        siblings.push(lane.clone());
        lane
    }

    pub fn remove(&self, lane: &Arc<Lane>) {
        let route = lane.route();
        if let Entry::Occupied(mut siblings) = self
            .lanes
            .write()
            .entry(route.owner.sibling(&route.binding.service))
        {
            siblings.get_mut().retain(|other| !Arc::ptr_eq(other, lane));
            if siblings.get().is_empty() {
                siblings.remove();
            }
        }
    }

    /// The lane that a routing header names, if its Service leads here.
    pub fn find(&self, name: &str) -> Option<Arc<Lane>> {
        let (service, port) = parse_name(name)?;
        let lanes = self.lanes.read();
        let on_port = lanes
            .get(&service)?
            .iter()
            .filter(|lane| lane.route().port.number == port);
        on_port
            .filter(|lane| lane.view.borrow().phase.is_some())
            .min_by_key(|lane| lane.route().retired.is_some())
            .cloned()
    }

    /// What passes through a retired port is no longer its owner's concern.
    pub fn usage(&self, now: Timestamp) -> BTreeMap<Key, Usage> {
        let mut services = BTreeMap::new();
        for lane in self.lanes.read().values().flatten() {
            let view = lane.view.borrow();
            if view.route.retired.is_some() {
                continue;
            }
            let tenant = &lane.tenant;
            let known = services.remove(&tenant.key);
            let mut usage = known
                .or_else(|| tenant.usage(view.route.cooldown, now))
                .unwrap_or_default();
            usage.pausing |= view.phase == Some(Phase::FallingAsleep);
            // Connections to the shared port belong to no service, but their requests do.
            let has_clients = tenant.connections.used() > 0 || (view.route.by_header && usage.busy);
            usage.connected |= view.phase == Some(Phase::Leaving) && has_clients;
            usage.listening += view.listening;
            if usage != Usage::default() {
                services.insert(tenant.key.clone(), usage);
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
