//! Removes the slices of an ElastiService that has gone. They have no owner reference, and one that is
//! left would go on sending a part of its Service's traffic to the resolver. The Service gets its
//! pods back first. Our `NetworkPolicies` go last.

use quintet::{
    app::App,
    cache::Cache,
    children::Children,
    client::Cluster,
    controller::Reconciler,
    meta::{Key, Owner},
    outcome::{Done, Outcome},
    queue::Queue,
};
use serde::de::IgnoredAny;

use super::selector;
use crate::api::{CachedElastiService, kinds::ELASTI_SERVICE, names::SERVICE_NAME_LABEL};

/// A finalizer can be torn off, or be released before the cache shows the newest slice.
pub fn sweep(
    app: &mut App,
    objects: &Cache<CachedElastiService>,
    slices: &Children,
    policies: &Children,
) {
    let queue = Queue::new("scale-to-zero-strays");
    slices.enqueue_owners(&queue);
    policies.enqueue_owners(&queue);
    objects.enqueue(&queue, |change| {
        change
            .new
            .map_or_else(|| vec![change.key.clone()], |_| Vec::new())
    });
    app.check_rbac(&app.watch(ELASTI_SERVICE), &["get"]);
    let sweeper = Sweeper {
        cluster: app.cluster.clone(),
        objects: objects.clone(),
        slices: slices.clone(),
        policies: policies.clone(),
    };
    app.add_reconciler(&queue, objects, sweeper);
}

struct Sweeper {
    cluster: Cluster,
    objects: Cache<CachedElastiService>,
    slices: Children,
    policies: Children,
}

impl Reconciler for Sweeper {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let owner = Owner::named(ELASTI_SERVICE, key.clone());
        if self.objects.get(key)?.is_none()
            && !(self.slices.of(&owner)?.is_empty() && self.policies.of(&owner)?.is_empty())
            && self
                .cluster
                .get::<IgnoredAny>(ELASTI_SERVICE, key)
                .await?
                .is_none()
        {
            for slice in self.slices.of(&owner)? {
                let service = key.sibling(slice.meta.label(SERVICE_NAME_LABEL).unwrap_or_default());
                selector::set_withheld(&self.cluster, &service, false).await?;
            }
            self.slices.prune(&owner, &[]).await?;
            self.policies.prune(&owner, &[]).await?;
        }
        Ok(Done::nothing())
    }
}
