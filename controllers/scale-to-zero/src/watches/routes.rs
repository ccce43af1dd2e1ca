//! The cache of routes.

use quintet::{
    app::App,
    children::{Child, Children},
    meta::{Key, Owner, kinds},
    outcome::Result,
    queue::Queue,
};

use crate::model::route::{Route, RouteConfigMap};

/// The routes' ConfigMaps, in the controller's own namespace.
#[derive(Clone)]
pub struct RouteCache {
    pub config_maps: Children,
    pub namespace: String,
    pub instance: String,
}

impl RouteCache {
    pub(super) fn start(app: &mut App, queue: &Queue) -> Self {
        let ownership = Route::ownership(&app.instance);
        Self {
            config_maps: app.children(app.watch_own(kinds::CONFIG_MAP), ownership, queue),
            namespace: app.namespace.clone(),
            instance: app.instance.clone(),
        }
    }

    /// The routes of `owner` that are in use, in the order of the Service's port numbers.
    pub fn in_use(&self, owner: &Owner) -> Result<Vec<Route>> {
        let mut routes = self.with_retired(owner)?;
        routes.retain(|route| route.retired.is_none());
        Ok(routes)
    }

    /// All routes of `owner`, in the same order.
    pub fn with_retired(&self, owner: &Owner) -> Result<Vec<Route>> {
        let config_maps = self.config_maps.of(owner)?;
        let mut routes: Vec<_> = config_maps
            .iter()
            .filter_map(|child| Self::decode(child))
            .collect();
        routes.sort_by_key(|route| route.port.number);
        Ok(routes)
    }

    /// The ElastiService that has the resolver port `port`.
    pub fn owner_of(&self, port: u16) -> Option<Key> {
        self.config_maps
            .cache()
            .get(&self.key(port))
            .ok()??
            .owner_key()
    }

    /// Whether no route has the resolver port `port`.
    pub fn is_free(&self, port: u16) -> Result<bool> {
        Ok(self.config_maps.cache().get(&self.key(port))?.is_none())
    }

    /// The key of the ConfigMap of the resolver port `port`.
    pub fn key(&self, port: u16) -> Key {
        Key::new(&self.namespace, format!("{}-port-{port}", self.instance))
    }

    /// The route in a ConfigMap, if it decodes.
    pub fn decode(config_map: &Child) -> Option<Route> {
        config_map.decode().ok().map(|RouteConfigMap(route)| route)
    }
}
