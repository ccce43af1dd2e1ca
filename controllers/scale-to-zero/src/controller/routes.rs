//! Hands out resolver ports.

use std::hash::{Hash, Hasher};

use quintet::{Children, Error, Key, Next, Owner, Result};

use super::objects::{PublicService, private_service_name};
use crate::route::{Route, Stored};

/// Above the admin port and below Linux's ephemeral range.
const FIRST_PORT: u16 = 10_000;
const PORT_COUNT: u16 = 20_000;

pub struct Routes {
    pub config_maps: Children,
    pub namespace: String,
    pub instance: String,
}

impl Routes {
    pub fn of(&self, owner: &Owner) -> Result<Vec<Route>> {
        let children = self.config_maps.of(owner)?;
        Ok(children.iter().filter_map(|child| child.decode().ok()).map(|Stored(route)| route).collect())
    }

    /// One route for each port of `service`, in its order. A port keeps the route that it has.
    pub async fn assign(&self, owner: &Owner, service: &PublicService) -> Result<Vec<Route>> {
        let (existing, mut routes) = (self.of(owner)?, Vec::new());
        for (port_name, protocol) in service.ports() {
            let mut route = Route {
                resolver_port: 0,
                owner: owner.key.clone(),
                private_service: private_service_name(&service.name),
                port_name: port_name.into(),
                protocol,
            };
            route.resolver_port = match existing.iter().find(|old| old.port_name == port_name) {
                Some(old) => old.resolver_port,
                None => self.free_port(&route)?,
            };
            // If another pass has just taken the port, the retry sees that and picks the next.
            let applied = self.config_maps.apply(owner, self.key(route.resolver_port), route.config_map()).await;
            applied.map_err(|error| Error { next: Next::Retry, ..error })?;
            routes.push(route);
        }
        Ok(routes)
    }

    pub async fn prune(&self, owner: &Owner, keep: &[Route]) -> Result<()> {
        let keys: Vec<Key> = keep.iter().map(|route| self.key(route.resolver_port)).collect();
        self.config_maps.prune(owner, &keys.iter().map(|key| key.name.as_str()).collect::<Vec<_>>()).await
    }

    /// The search starts at a hash, so that a freed port is unlikely to go to another service soon.
    fn free_port(&self, route: &Route) -> Result<u16> {
        let mut hasher = fnv::FnvHasher::default();
        (&route.owner, &route.port_name).hash(&mut hasher);
        let start = u16::try_from(hasher.finish() % u64::from(PORT_COUNT)).unwrap_or_default();
        for port in (start..PORT_COUNT).chain(0..start).map(|offset| FIRST_PORT + offset) {
            if self.config_maps.cache().get(&self.key(port))?.is_none() {
                return Ok(port);
            }
        }
        Err(Error::wait("NoFreePort", format!("all {PORT_COUNT} resolver ports are in use")))
    }

    fn key(&self, port: u16) -> Key {
        Key::new(&self.namespace, format!("{}-port-{port}", self.instance))
    }
}
