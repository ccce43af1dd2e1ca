//! Hands out resolver ports, and takes them back after a quarantine.

mod reclaimer;

use std::hash::{Hash, Hasher};

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::Cache,
    children::{Child, Children},
    client::Cluster,
    meta::{Key, Owner, kinds},
    outcome::{Error, Next, Result},
    queue::Queue,
};

use self::reclaimer::Reclaimer;
use crate::{
    api::{CachedElastiService, kinds::ELASTI_SERVICE},
    model::route::{PORTS, Route, RouteConfigMap},
};

#[derive(Clone)]
pub struct Routes {
    cluster: Cluster,
    config_maps: Children,
    namespace: String,
    instance: String,
}

impl Routes {
    pub fn start(
        app: &mut App,
        owners: &Queue,
        objects: &Cache<CachedElastiService>,
        slices: &Children,
    ) -> Self {
        let config_maps = app.children(
            app.watch_own(kinds::CONFIG_MAP),
            Route::ownership(&app.instance),
            owners,
        );
        let namespace = app.namespace.clone();
        let instance = app.instance.clone();
        let routes = Self {
            cluster: app.cluster.clone(),
            config_maps,
            namespace,
            instance,
        };

        let queue = Queue::new("scale-to-zero-ports");
        let cache = routes.config_maps.cache().clone();
        cache.enqueue_changed(&queue);
        app.check_rbac(&app.watch(ELASTI_SERVICE), &["get"]);
        app.add_reconciler(
            &queue,
            &cache,
            Reclaimer {
                routes: routes.clone(),
                objects: objects.clone(),
                slices: slices.clone(),
            },
        );
        let ports = cache.clone();
        slices.cache().enqueue(&queue, move |change| {
            let deleted = change.old.filter(|_| change.new.is_none());
            deleted
                .and_then(Child::owner_key)
                .map(|owner| ports.keys_with(&owner.to_string()))
                .unwrap_or_default()
        });
        objects.enqueue(&queue, move |change| match change.new {
            Some(_) => Vec::new(),
            None => cache.keys_with(&change.key.to_string()),
        });
        let all = routes.clone();
        app.after_release(move || all.clone().delete_all());
        routes
    }

    /// Those that are in use, in the order of the Service's port numbers.
    pub fn of(&self, owner: &Owner) -> Result<Vec<Route>> {
        let mut routes = self.with_retired(owner)?;
        routes.retain(|route| route.retired.is_none());
        Ok(routes)
    }

    fn with_retired(&self, owner: &Owner) -> Result<Vec<Route>> {
        let mut routes: Vec<_> = self
            .config_maps
            .of(owner)?
            .iter()
            .filter_map(|child| decode(child))
            .collect();
        routes.sort_by_key(|route| route.port.number);
        Ok(routes)
    }

    pub fn owner_of(&self, port: u16) -> Option<Key> {
        self.config_maps
            .cache()
            .get(&self.key(port))
            .ok()??
            .owner_key()
    }

    /// Gives each of `wanted` the port that it has or last had, or else a free one, and retires the rest.
    pub async fn assign(&self, owner: &Owner, mut wanted: Vec<Route>) -> Result<Vec<Route>> {
        let existing = self.with_retired(owner)?;
        wanted.sort_by_key(|route| route.port.number);
        let names: Vec<String> = wanted.iter().map(|route| route.port.name.clone()).collect();
        for route in &mut wanted {
            let mut candidates = existing
                .iter()
                .filter(|old| old.binding.service == route.binding.service);
            let same_name = candidates
                .clone()
                .find(|old| old.port.name == route.port.name);
            let is_renamed = |old: &&Route| {
                old.port.number == route.port.number && !names.contains(&old.port.name)
            };
            route.resolver_port = match same_name.or_else(|| candidates.find(is_renamed)) {
                Some(old) => old.resolver_port,
                None => self.free_port(route)?,
            };
            // If another pass has just taken the port, the retry sees that and picks the next.
            self.write(owner, route).await.map_err(|error| Error {
                next: Next::Retry,
                ..error
            })?;
        }
        for old in existing {
            if old.retired.is_none()
                && wanted
                    .iter()
                    .all(|route| route.resolver_port != old.resolver_port)
            {
                self.write(
                    owner,
                    &Route {
                        retired: Some(Timestamp::now()),
                        ..old
                    },
                )
                .await?;
            }
        }
        Ok(wanted)
    }

    /// For the end of a release, when no controller is left to end a quarantine.
    async fn delete_all(self) -> Result<()> {
        let cluster = self.cluster.unfenced();
        let selector = Route::ownership(&self.instance).selector();
        for child in cluster
            .list::<Child>(kinds::CONFIG_MAP, &self.namespace, &selector)
            .await?
        {
            cluster
                .delete(kinds::CONFIG_MAP, &child.meta.key(), &child.meta.uid)
                .await?;
        }
        Ok(())
    }

    async fn write(&self, owner: &Owner, route: &Route) -> Result<()> {
        self.config_maps
            .apply(owner, self.key(route.resolver_port), route.config_map())
            .await
            .map(drop)
    }

    /// The search starts at a hash, so that concurrent passes seldom want the same port.
    fn free_port(&self, route: &Route) -> Result<u16> {
        let mut hasher = fnv::FnvHasher::default();
        (&route.owner, &route.port.name).hash(&mut hasher);
        let start = PORTS.start
            + u16::try_from(hasher.finish() % u64::from(PORTS.end - PORTS.start))
                .unwrap_or_default();
        for port in (start..PORTS.end).chain(PORTS.start..start) {
            if self.config_maps.cache().get(&self.key(port))?.is_none() {
                return Ok(port);
            }
        }
        Err(Error::wait(
            "NoFreePort",
            format!("all {} resolver ports are in use", PORTS.len()),
        ))
    }

    fn key(&self, port: u16) -> Key {
        Key::new(&self.namespace, format!("{}-port-{port}", self.instance))
    }
}

fn decode(config_map: &Child) -> Option<Route> {
    config_map.decode().ok().map(|RouteConfigMap(route)| route)
}
