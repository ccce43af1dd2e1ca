//! Frees resolver ports: ends their quarantines, and retires the routes of an ElastiService that
//! went without being finalized.

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::Cache,
    children::{Child, Children},
    client::Cluster,
    controller::Reconciler,
    meta::{Key, Owner, json, kinds},
    outcome::{Done, Outcome, Result},
    queue::Queue,
};

use super::context::Context;
use crate::{
    api::{CachedElastiService, kinds::ELASTI_SERVICE},
    model::route::Route,
    plan::routes::{CachedOwner, Reclaim, reclaim},
    watches::RouteCache,
};

/// Has the leader reconcile each route's ConfigMap.
pub fn register(app: &mut App, context: &Context) {
    let watches = &context.watches;
    let queue = Queue::new("scale-to-zero-ports");
    let config_maps = watches.routes.config_maps.cache();
    config_maps.enqueue_changed(&queue);

    let routes = config_maps.clone();
    watches.slices.cache().enqueue(&queue, move |change| {
        match change.old.and_then(Child::owner_key) {
            Some(owner) if change.new.is_none() => routes.keys_with(&owner.to_string()),
            _ => Vec::new(),
        }
    });
    let routes = config_maps.clone();
    watches
        .elasti_services
        .enqueue(&queue, move |change| match change.new {
            Some(_) => Vec::new(),
            None => routes.keys_with(&change.key.to_string()),
        });

    let reclaimer = Reclaimer {
        cluster: context.cluster.clone(),
        routes: watches.routes.clone(),
        elasti_services: watches.elasti_services.clone(),
        slices: watches.slices.clone(),
    };
    app.add_reconciler(&queue, config_maps, reclaimer);

    let cluster = context.cluster.unfenced();
    let routes = watches.routes.clone();
    app.after_release(move || delete_all(cluster.clone(), routes.clone()));
}

struct Reclaimer {
    cluster: Cluster,
    routes: RouteCache,
    elasti_services: Cache<CachedElastiService>,
    slices: Children,
}

impl Reconciler for Reclaimer {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let Some(config_map) = self.routes.config_maps.cache().get(key)? else {
            return Ok(Done::nothing());
        };
        let Some(mut route) = RouteCache::decode(&config_map) else {
            return Ok(Done::nothing());
        };
        let now = Timestamp::now();
        match reclaim(&route, self.owner_of(&route)?, now) {
            Reclaim::Keep => {}
            Reclaim::Wait(left) => return Ok(Done::nothing().requeue_after(left)),
            Reclaim::Delete => {
                // The owner may be taking the port back at this moment.
                self.cluster
                    .delete_unchanged(kinds::CONFIG_MAP, &config_map.meta)
                    .await?;
            }
            Reclaim::Retire => {
                if !self.cluster.exists(ELASTI_SERVICE, &route.owner).await? {
                    route.retired = Some(now);
                    self.cluster
                        .patch(
                            kinds::CONFIG_MAP,
                            &config_map.meta.version(),
                            json::encode(&route.config_map())?,
                        )
                        .await?;
                }
            }
        }
        Ok(Done::nothing())
    }
}

impl Reclaimer {
    fn owner_of(&self, route: &Route) -> Result<CachedOwner> {
        let owner = Owner::named(ELASTI_SERVICE, route.owner.clone());
        Ok(CachedOwner {
            exists: self.elasti_services.get(&owner.key)?.is_some(),
            has_slices: !self.slices.of(&owner)?.is_empty(),
        })
    }
}

/// Deletes every route at the end of a release, when no controller is left to end a quarantine.
async fn delete_all(cluster: Cluster, routes: RouteCache) -> Result<()> {
    let selector = Route::ownership(&routes.instance).selector();
    let config_maps: Vec<Child> = cluster
        .list(kinds::CONFIG_MAP, &routes.namespace, &selector)
        .await?;
    for Child { meta, .. } in &config_maps {
        cluster
            .delete(kinds::CONFIG_MAP, &meta.key(), &meta.uid)
            .await?;
    }
    Ok(())
}
