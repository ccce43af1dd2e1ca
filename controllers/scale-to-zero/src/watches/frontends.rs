//! The ingresses and load balancers in front of a Service. Some of them cannot reach a resolver.

use quintet::{
    app::App,
    cache::{Cache, Projection, Scope},
    meta::{Key, Kind, kinds},
    outcome::Result,
    queue::Queue,
};

use crate::{
    api::CachedElastiService,
    model::frontend::{Ingress, IngressClass, TargetGroupBinding, VirtualServer},
    plan::frontends::Frontends,
};

const INGRESS_CLASS: Kind = Kind::new("networking.k8s.io/v1", "IngressClass", "ingressclasses");
const TARGET_GROUP_BINDING: Kind = Kind::new(
    "elbv2.k8s.aws/v1beta1",
    "TargetGroupBinding",
    "targetgroupbindings",
);
/// F5's NGINX Ingress has these beside Ingresses, with the same `upstreams`.
const VIRTUAL_SERVERS: [Kind; 3] = [
    Kind::new("k8s.nginx.org/v1", "VirtualServer", "virtualservers"),
    Kind::new(
        "k8s.nginx.org/v1",
        "VirtualServerRoute",
        "virtualserverroutes",
    ),
    Kind::new("k8s.nginx.org/v1", "TransportServer", "transportservers"),
];

/// The caches of everything that can stand in front of a Service.
pub struct FrontendCaches {
    ingresses: Cache<Ingress>,
    /// `None` in an installation that is confined to some namespaces, which may not read them.
    classes: Option<Cache<IngressClass>>,
    bindings: Cache<TargetGroupBinding>,
    virtual_servers: [Cache<VirtualServer>; 3],
}

impl FrontendCaches {
    pub(super) fn start(
        app: &mut App,
        queue: &Queue,
        elasti_services: &Cache<CachedElastiService>,
    ) -> Self {
        let ingresses = app.cache(app.watch(kinds::INGRESS));
        enqueue_backends(&ingresses, queue, elasti_services);
        let bindings = app.optional_cache(app.watch(TARGET_GROUP_BINDING));
        enqueue_backends(&bindings, queue, elasti_services);
        let virtual_servers = VIRTUAL_SERVERS.map(|kind| app.optional_cache(app.watch(kind)));
        for cache in &virtual_servers {
            enqueue_backends(cache, queue, elasti_services);
        }
        let mut classes = None;
        if app.scope == Scope::All {
            let cache = app.cache(app.watch(INGRESS_CLASS));
            let all = elasti_services.clone();
            cache.enqueue(queue, move |_| all.keys(None));
            classes = Some(cache);
        }
        Self {
            ingresses,
            classes,
            bindings,
            virtual_servers,
        }
    }

    /// What stands in front of `service`. An optional kind that is not listed yet counts as absent,
    /// so that it holds up no wake-up.
    pub fn of(&self, service: &Key) -> Result<Frontends> {
        let term = kinds::SERVICE.reference(service);
        let virtual_servers = self.virtual_servers.iter().flat_map(|cache| {
            cache
                .find(&term)
                .unwrap_or_default()
                .into_iter()
                .map(|(key, server)| (cache.kind().name, key, server))
        });
        Ok(Frontends {
            ingresses: self.ingresses.find(&term)?,
            classes: self
                .classes
                .as_ref()
                .map(|classes| classes.list(None))
                .transpose()?
                .unwrap_or_default(),
            bindings: self.bindings.find(&term).unwrap_or_default(),
            virtual_servers: virtual_servers.collect(),
        })
    }

    /// Fails while [`Self::of`] may have missed something.
    pub fn check_listed(&self, service: &Key) -> Result<()> {
        self.bindings.get(service)?;
        self.virtual_servers
            .iter()
            .try_for_each(|cache| cache.get(service).map(drop))
    }
}

/// Enqueues the ElastiServices behind each frontend that changes. Both are indexed by Service.
fn enqueue_backends<T: Projection>(
    frontends: &Cache<T>,
    queue: &Queue,
    elasti_services: &Cache<CachedElastiService>,
) {
    let elasti_services = elasti_services.clone();
    frontends.enqueue(queue, move |change| {
        change
            .sides()
            .flat_map(|frontend| frontend.index(change.key))
            .flat_map(|term| elasti_services.keys_with(&term))
            .collect()
    });
}
