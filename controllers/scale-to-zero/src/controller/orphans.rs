//! Deletes the slices and the NetworkPolicies of an ElastiService that has gone.
//!
//! A finalizer can be removed by hand, or be released before the cache shows the newest slice. The
//! slices have no owner reference, and a slice that is left would go on sending a part of its
//! Service's traffic to the resolver.

use quintet::{
    app::App,
    cache::Cache,
    children::Children,
    client::Cluster,
    controller::Reconciler,
    meta::{Key, Owner},
    outcome::{Done, Outcome, Result},
    queue::Queue,
};

use super::{context::Context, selector};
use crate::{
    api::{CachedElastiService, kinds::ELASTI_SERVICE, names::SERVICE_NAME_LABEL},
    plan::orphans::{Cached, caches_show_orphans, server_confirms_orphans},
};

/// Has the leader check the owner of each such child, and each ElastiService that is deleted.
pub fn register(app: &mut App, context: &Context) {
    let watches = &context.watches;
    let collector = OrphanCollector {
        cluster: context.cluster.clone(),
        elasti_services: watches.elasti_services.clone(),
        slices: watches.slices.clone(),
        policies: watches.network_policies.children.clone(),
    };
    let queue = Queue::new("scale-to-zero-strays");
    collector.slices.enqueue_owners(&queue);
    collector.policies.enqueue_owners(&queue);
    watches
        .elasti_services
        .enqueue(&queue, |change| match change.new {
            Some(_) => Vec::new(),
            None => vec![change.key.clone()],
        });
    app.add_reconciler(&queue, &watches.elasti_services, collector);
}

struct OrphanCollector {
    cluster: Cluster,
    elasti_services: Cache<CachedElastiService>,
    slices: Children,
    policies: Children,
}

impl Reconciler for OrphanCollector {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let owner = Owner::named(ELASTI_SERVICE, key.clone());
        if !self.has_left_orphans(&owner).await? {
            return Ok(Done::nothing());
        }
        // The Service gets its pods back first, and the policies that admit the resolver go last.
        for slice in self.slices.of(&owner)? {
            let service = key.sibling(slice.meta.label(SERVICE_NAME_LABEL).unwrap_or_default());
            selector::set_withheld(&self.cluster, &service, false).await?;
        }
        self.slices.prune(&owner, &[]).await?;
        self.policies.prune(&owner, &[]).await?;
        Ok(Done::nothing())
    }
}

impl OrphanCollector {
    /// Whether `owner` has children, and a live read confirms that it has gone.
    async fn has_left_orphans(&self, owner: &Owner) -> Result<bool> {
        let has_child = |children: &Children| Ok(!children.of(owner)?.is_empty());
        let cached = Cached {
            owner_exists: self.elasti_services.get(&owner.key)?.is_some(),
            has_slices: has_child(&self.slices),
            has_policies: has_child(&self.policies),
        };
        if !caches_show_orphans(cached)? {
            return Ok(false);
        }
        server_confirms_orphans(self.cluster.exists(ELASTI_SERVICE, &owner.key).await)
    }
}
