//! Ends quarantines, and retires the ports of an owner that went without being finalized.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{
    cache::Cache,
    children::Children,
    controller::Reconciler,
    meta::{Key, Owner, elapsed, json, kinds},
    outcome::{Done, Outcome},
};
use serde::de::IgnoredAny;

use super::{Routes, decode};
use crate::{
    api::{CachedElastiService, kinds::ELASTI_SERVICE},
    model::route::Route,
};

/// A proxy with stale endpoints may dial a port long after its slice is gone, and must not reach
/// another tenant's service.
const QUARANTINE: Duration = Duration::from_mins(10);

pub struct Reclaimer {
    pub routes: Routes,
    pub objects: Cache<CachedElastiService>,
    /// A quarantine begins only once none of these leads to the port.
    pub slices: Children,
}

impl Reconciler for Reclaimer {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let Routes {
            cluster,
            config_maps,
            ..
        } = &self.routes;
        let Some(child) = config_maps.cache().get(key)? else {
            return Ok(Done::nothing());
        };
        let Some(route) = decode(&child) else {
            return Ok(Done::nothing());
        };
        let now = Timestamp::now();
        if let Some(since) = route.retired {
            let left = QUARANTINE.saturating_sub(elapsed(since, now));
            if !left.is_zero() {
                return Ok(Done::nothing().requeue_after(left));
            }
            // Its owner may be taking it back at this moment.
            cluster
                .delete_unchanged(kinds::CONFIG_MAP, &child.meta)
                .await?;
        } else if self.objects.get(&route.owner)?.is_none()
            && self
                .slices
                .of(&Owner::named(ELASTI_SERVICE, route.owner.clone()))?
                .is_empty()
            && cluster
                .get::<IgnoredAny>(ELASTI_SERVICE, &route.owner)
                .await?
                .is_none()
        {
            let retired = Route {
                retired: Some(now),
                ..route
            }
            .config_map();
            let patch = json::on_version(&child.meta.resource_version, retired);
            cluster.merge(kinds::CONFIG_MAP, key, &patch).await?;
        }
        Ok(Done::nothing())
    }
}
