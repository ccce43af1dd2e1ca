//! Starts every cache of the controller.

use quintet::{
    app::App,
    cache::{Cache, MetadataWatch},
    children::{Children, Ownership},
    controller::Spec as _,
    meta::{Key, MetaOnly, kinds},
    queue::Queue,
};

use super::{
    frontends::FrontendCaches, network_policies::PolicyCaches, observers::Observers,
    resolvers::Resolvers, routes::RouteCache,
};
use crate::{
    api::{
        CachedElastiService, Spec, TargetKind,
        kinds::{ELASTI_SERVICE, ROLLOUT, SCALED_OBJECT},
        names::{KUBEELASTI, MANAGED_BY_LABEL, NAME, SERVICE_NAME_LABEL},
    },
    model::{endpoints::Slice, scaled_object::ScaledObject, service_selector::ServiceSelector},
};

/// Everything that the controller watches.
pub struct Watches {
    pub elasti_services: Cache<CachedElastiService>,
    /// The selectors of all Services.
    pub services: Cache<ServiceSelector>,
    pub private_services: Children,
    /// The slices of the private Services, which list the pods.
    pub private_slices: Cache<Slice>,
    /// The slices that the controller adds to users' Services.
    pub slices: Children,
    /// The few slices that name no manager, as KubeElasti's do not.
    pub unmanaged_slices: Cache<MetaOnly>,
    pub scaled_objects: Cache<ScaledObject>,
    pub routes: RouteCache,
    pub resolvers: Resolvers,
    pub observers: Observers,
    pub frontends: FrontendCaches,
    pub network_policies: PolicyCaches,
    /// These only announce changes. A reconcile reads its workload from the API server.
    pub(super) workloads: Vec<MetadataWatch>,
}

impl Watches {
    /// Starts the caches, and has their changes add ElastiServices to `queue`.
    pub fn start(app: &mut App, queue: &Queue) -> Self {
        let elasti_services = watch_elasti_services(app, queue);
        let private_services = watch_private_services(app, queue, &elasti_services);
        // With an owner reference, a foreground deletion would remove the slices before the
        // workload is awake.
        let ownership = Ownership::by_instance_label(NAME, &app.instance);
        let slices = app.children(app.watch(kinds::ENDPOINT_SLICE), ownership, queue);
        let routes = RouteCache::start(app, queue);
        Self {
            services: watch_services(app, queue, &elasti_services),
            private_slices: watch_private_slices(app, queue, &private_services),
            unmanaged_slices: watch_unmanaged_slices(app, queue, &elasti_services),
            scaled_objects: watch_scaled_objects(app, queue, &elasti_services),
            resolvers: Resolvers::start(app, queue, &elasti_services, routes.clone()),
            frontends: FrontendCaches::start(app, queue, &elasti_services),
            network_policies: PolicyCaches::start(app, queue, &elasti_services),
            observers: Observers::start(app, queue),
            workloads: watch_workloads(app, queue, &elasti_services),
            elasti_services,
            private_services,
            slices,
            routes,
        }
    }
}

fn watch_elasti_services(app: &mut App, queue: &Queue) -> Cache<CachedElastiService> {
    let cache: Cache<CachedElastiService> = app.cache(app.watch(ELASTI_SERVICE));
    let all = cache.clone();
    // A Service or a workload that one ElastiService stops naming may be what another waits for.
    cache.enqueue(queue, move |change| {
        let Some(old) = change.old else {
            return Vec::new();
        };
        let Ok(old_spec) = &old.spec else {
            return Vec::new();
        };
        if change.new.is_some_and(|new| new.spec == old.spec) {
            return Vec::new();
        }
        old_spec
            .references(change.key)
            .iter()
            .flat_map(|term| all.keys_with(term))
            .collect()
    });
    // The other ElastiServices of a workload may have waited for this one to answer for its Service.
    let all = cache.clone();
    cache.enqueue(queue, move |change| {
        match (change.old, change.new.map(|new| &new.spec)) {
            (None, Some(Ok(spec))) => all.keys_with(&spec.scale_target_ref.reference(change.key)),
            _ => Vec::new(),
        }
    });
    cache
}

fn watch_workloads(
    app: &mut App,
    queue: &Queue,
    elasti_services: &Cache<CachedElastiService>,
) -> Vec<MetadataWatch> {
    let mut watches = Vec::new();
    for kind in TargetKind::ALL.map(TargetKind::kind) {
        let watch = app.watch(kind);
        app.check_rbac(&watch, &["get", "list", "watch", "patch", "patch/scale"]);
        // Argo Rollouts need not be installed.
        let watch = if kind == ROLLOUT {
            MetadataWatch::start(watch)
        } else {
            app.metadata_watch(watch)
        };
        watch.enqueue_referrers(queue, elasti_services);
        watches.push(watch);
    }
    watches
}

fn watch_services(
    app: &mut App,
    queue: &Queue,
    elasti_services: &Cache<CachedElastiService>,
) -> Cache<ServiceSelector> {
    let services: Cache<ServiceSelector> = app.cache(app.watch(kinds::SERVICE));
    services.enqueue_referrers(queue, elasti_services);
    let elasti_services = elasti_services.clone();
    // Any Service's selector may open or close a way to pods that could not wake them.
    services.enqueue(queue, move |change| {
        let old = change.old.and_then(ServiceSelector::labels);
        let new = change.new.and_then(ServiceSelector::labels);
        if old == new {
            return Vec::new();
        }
        elasti_services.keys_with(&Spec::unqueried_in(&change.key.namespace))
    });
    services
}

fn watch_private_services(
    app: &mut App,
    queue: &Queue,
    elasti_services: &Cache<CachedElastiService>,
) -> Children {
    let ownership = Ownership::by_owner_reference(NAME).taking_over_from(KUBEELASTI);
    let services = app.children(app.watch(kinds::SERVICE), ownership, queue);
    let elasti_services = elasti_services.clone();
    // Another ElastiService may be waiting for the name of a private Service that is deleted.
    services
        .cache()
        .enqueue(queue, move |change| match change.new {
            Some(_) => Vec::new(),
            None => elasti_services.keys(Some(&change.key.namespace)),
        });
    services
}

fn watch_private_slices(app: &mut App, queue: &Queue, private_services: &Children) -> Cache<Slice> {
    // Kubernetes copies a Service's labels to its slices.
    let selector = Ownership::by_owner_reference(NAME).selector();
    let slices: Cache<Slice> = app.cache(app.watch(kinds::ENDPOINT_SLICE).labelled(selector));
    let private_services = private_services.cache().clone();
    slices.enqueue(queue, move |change| {
        let owner = |slice: &Slice| -> Option<Key> {
            let service = private_services
                .get(&change.key.sibling(&slice.service))
                .ok()??;
            service.owner_key()
        };
        change.sides().filter_map(owner).collect()
    });
    slices
}

fn watch_unmanaged_slices(
    app: &mut App,
    queue: &Queue,
    elasti_services: &Cache<CachedElastiService>,
) -> Cache<MetaOnly> {
    let selector = format!("{SERVICE_NAME_LABEL},!{MANAGED_BY_LABEL}");
    let slices: Cache<MetaOnly> = app.cache(
        app.watch(kinds::ENDPOINT_SLICE)
            .labelled(selector)
            .metadata_only(),
    );
    let elasti_services = elasti_services.clone();
    slices.enqueue(queue, move |change| {
        let services = change
            .sides()
            .filter_map(|slice| slice.metadata.label(SERVICE_NAME_LABEL));
        let terms = services.map(|name| kinds::SERVICE.reference(&change.key.sibling(name)));
        terms
            .flat_map(|term| elasti_services.keys_with(&term))
            .collect()
    });
    slices
}

fn watch_scaled_objects(
    app: &mut App,
    queue: &Queue,
    elasti_services: &Cache<CachedElastiService>,
) -> Cache<ScaledObject> {
    let watch = app.watch(SCALED_OBJECT);
    app.check_rbac(&watch, &["get", "patch"]);
    let scaled_objects = app.optional_cache(watch);
    scaled_objects.enqueue_referrers(queue, elasti_services);
    scaled_objects
}
