//! The caches for workloads that a NetworkPolicy isolates. The resolver must be able to judge such
//! a workload's clients, and must itself be admitted to the pods.

use quintet::{
    app::App,
    cache::Cache,
    children::{Children, Ownership},
    meta::kinds,
    queue::Queue,
};

use crate::{
    api::{
        CachedElastiService,
        names::{NAME, RESOLVER_LABELS},
    },
    model::{network_policy::Policy, resolver_pod::ResolverPod},
};

/// What the controller watches for the sake of NetworkPolicies.
pub struct PolicyCaches {
    pub policies: Cache<Policy>,
    /// The policies that the controller writes to admit the resolver.
    pub children: Children,
    pub resolver_pods: Cache<ResolverPod>,
}

impl PolicyCaches {
    pub(super) fn start(
        app: &mut App,
        queue: &Queue,
        elasti_services: &Cache<CachedElastiService>,
    ) -> Self {
        let policies: Cache<Policy> = app.cache(app.watch(kinds::NETWORK_POLICY));
        let all = elasti_services.clone();
        policies.enqueue(queue, move |change| {
            if change.sides().any(|policy| policy.isolated.is_some()) {
                all.keys(Some(&change.key.namespace))
            } else {
                Vec::new()
            }
        });

        let selector = RESOLVER_LABELS
            .map(|(name, value)| format!("{name}={value}"))
            .join(",");
        let resolver_pods: Cache<ResolverPod> =
            app.cache(app.watch_own(kinds::POD).labelled(selector));
        let all = elasti_services.clone();
        resolver_pods.enqueue(queue, move |change| {
            if change.sides().any(|pod| pod.sidecar.is_some()) {
                all.keys(None)
            } else {
                Vec::new()
            }
        });

        // Each child's owner reference is to the user's policy, so a label names the ElastiService.
        let ownership = Ownership::by_instance_label(NAME, &app.instance);
        let children = app.children(app.watch(kinds::NETWORK_POLICY), ownership, queue);
        Self {
            policies,
            children,
            resolver_pods,
        }
    }
}
