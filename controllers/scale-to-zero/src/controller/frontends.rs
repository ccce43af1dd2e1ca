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

pub struct FrontendCaches {
    ingresses: Cache<Ingress>,
    /// A release that is confined to some namespaces may not read these.
    classes: Option<Cache<IngressClass>>,
    bindings: Cache<TargetGroupBinding>,
    virtual_servers: [Cache<VirtualServer>; 3],
}

impl FrontendCaches {
    pub fn start(app: &mut App, queue: &Queue, objects: &Cache<CachedElastiService>) -> Self {
        let ingresses = app.cache(app.watch(kinds::INGRESS));
        enqueue_backends(&ingresses, queue, objects);
        let bindings = app.optional_cache(app.watch(TARGET_GROUP_BINDING));
        enqueue_backends(&bindings, queue, objects);
        let virtual_servers = VIRTUAL_SERVERS.map(|kind| app.optional_cache(app.watch(kind)));
        for cache in &virtual_servers {
            enqueue_backends(cache, queue, objects);
        }
        let classes = (app.scope == Scope::All).then(|| app.cache(app.watch(INGRESS_CLASS)));
        if let Some(classes) = &classes {
            let all = objects.clone();
            classes.enqueue(queue, move |_| all.keys(None));
        }
        Self {
            ingresses,
            classes,
            bindings,
            virtual_servers,
        }
    }

    /// A kind that is not listed yet counts as absent here, so that it holds up no wake-up.
    pub fn of(&self, service: &Key) -> Result<Frontends> {
        let term = kinds::SERVICE.reference(service);
        let virtual_servers = self.virtual_servers.iter().flat_map(|cache| {
            cache
                .find(&term)
                .unwrap_or_default()
                .into_iter()
                .map(|(key, it)| (cache.kind().name, key, it))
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

/// Each projection is indexed by the Services that it leads to, as ElastiServices are.
fn enqueue_backends<T: Projection>(
    frontends: &Cache<T>,
    queue: &Queue,
    objects: &Cache<CachedElastiService>,
) {
    let objects = objects.clone();
    frontends.enqueue(queue, move |change| {
        change
            .sides()
            .flat_map(|it| it.index(change.key))
            .flat_map(|term| objects.keys_with(&term))
            .collect()
    });
}
