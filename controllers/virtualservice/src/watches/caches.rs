//! A cache for each kind in the mesh.

use std::{net::IpAddr, sync::Arc};

use quintet::{
    app::App,
    cache::{Cache, Listing, Projection, Scope, Watch},
    client::Cluster,
    meta::{Key, Kind, PackedLabels, kinds},
    outcome::Result,
};
use tokio::sync::Notify;

use crate::{
    api::{Settings, caller_key, kinds as mesh_kinds},
    model::{
        candidate::{Candidate, Mode, Namespace},
        config::{ConfigMap, Istiod},
        destination::{DestinationRule, ServiceEntry},
        extension::Extension,
        pod::{Pod, WorkloadEntry},
        policy::PeerAuthentication,
        proxy::{EnvoyFilter, Sidecar, Telemetry},
        route::{GatewayRoute, VirtualService},
        service::{Service, ServiceRange},
        snapshot::Snapshot,
        workload::Workload,
    },
    plan::{attribution::ServiceLookup, index::MeshIndex},
};

/// The ServiceCIDR that the API server makes from its own flags.
const DEFAULT_RANGE: &str = "kubernetes";
/// Selects the pods that have not finished. A finished pod keeps its address in its status, though
/// another pod may have that address by now.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// The caches of the mesh. All but those of workloads watch all namespaces, since a callee and the
/// rules about it can be in any.
#[derive(Clone)]
pub struct MeshCaches {
    /// Where callers are managed.
    scope: Scope,
    pub namespaces: Cache<Namespace>,
    pub services: Cache<Service>,
    service_ranges: Cache<ServiceRange>,
    workloads: [Cache<Workload>; mesh_kinds::WORKLOADS.len()],
    pub pods: Cache<Pod>,
    pub sidecars: Cache<Sidecar>,
    pub envoy_filters: Cache<EnvoyFilter>,
    config_maps: Cache<ConfigMap>,
    istiods: Cache<Istiod>,
    workload_entries: Cache<WorkloadEntry>,
    extensions: [Cache<Extension>; 3],
    telemetries: Cache<Telemetry>,
    virtual_services: Cache<VirtualService>,
    gateway_routes: [Cache<GatewayRoute>; mesh_kinds::GATEWAY_ROUTES.len()],
    entries: Cache<ServiceEntry>,
    destination_rules: Cache<DestinationRule>,
    peer_authentications: Cache<PeerAuthentication>,
}

impl MeshCaches {
    pub fn start(cluster: &Cluster, scope: Scope, settings: &Settings) -> Self {
        let all = |kind: Kind| Watch::new(cluster, kind, Scope::All);
        let control_plane =
            |kind: Kind| Watch::new(cluster, kind, Scope::only(&settings.istio_namespace));
        Self {
            workloads: mesh_kinds::WORKLOADS
                .map(|kind| Cache::start(Watch::new(cluster, kind, scope.clone()))),
            scope,
            service_ranges: Cache::start(all(mesh_kinds::SERVICE_CIDR)),
            namespaces: Cache::start(all(kinds::NAMESPACE)),
            services: Cache::start(all(kinds::SERVICE)),
            pods: Cache::start(all(kinds::POD).with_fields(UNFINISHED)),
            sidecars: Cache::start(all(mesh_kinds::SIDECAR)),
            envoy_filters: Cache::start(all(mesh_kinds::ENVOY_FILTER)),
            config_maps: Cache::start(control_plane(kinds::CONFIG_MAP)),
            istiods: Cache::start(control_plane(kinds::DEPLOYMENT).labelled("app=istiod")),
            workload_entries: Cache::start(all(mesh_kinds::WORKLOAD_ENTRY)),
            extensions: mesh_kinds::EXTENSIONS.map(|kind| Cache::start(all(kind))),
            telemetries: Cache::start(all(mesh_kinds::TELEMETRY)),
            virtual_services: Cache::start(all(mesh_kinds::VIRTUAL_SERVICE)),
            gateway_routes: mesh_kinds::GATEWAY_ROUTES.map(|kind| Cache::start(all(kind))),
            entries: Cache::start(all(mesh_kinds::SERVICE_ENTRY)),
            destination_rules: Cache::start(all(mesh_kinds::DESTINATION_RULE)),
            peer_authentications: Cache::start(all(mesh_kinds::PEER_AUTHENTICATION)),
        }
    }

    /// Makes `app` depend on the caches, and returns a signal of every change in them. While
    /// `releasing`, no cache is required, since a release must also work once Istio has gone.
    pub fn register(&self, app: &mut App, releasing: bool) -> Arc<Notify> {
        let mut registration = Registration {
            app,
            releasing,
            changed: Arc::default(),
        };
        registration.add_required(&self.namespaces);
        registration.add_required(&self.services);
        registration.add_required(&self.pods);
        registration.add_required(&self.sidecars);
        registration.add_required(&self.config_maps);
        registration.add_required(&self.istiods);
        registration.add_required(&self.telemetries);
        registration.add_required(&self.virtual_services);
        registration.add_required(&self.entries);
        registration.add_required(&self.destination_rules);
        registration.add_required(&self.peer_authentications);
        self.workloads
            .iter()
            .for_each(|workloads| registration.add_required(workloads));
        registration.add_optional(&self.service_ranges);
        registration.add_optional(&self.envoy_filters);
        registration.add_optional(&self.workload_entries);
        self.extensions
            .iter()
            .for_each(|extensions| registration.add_optional(extensions));
        self.gateway_routes
            .iter()
            .for_each(|routes| registration.add_optional(routes));
        registration.changed
    }

    /// Copies every cache. Fails while any is loading. The large caches come last, so that failing
    /// is cheap.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let range = self.service_ranges.get(&Key::global(DEFAULT_RANGE))?;
        Ok(Snapshot {
            service_range: range.and_then(|range| range.0),
            sidecars: self.sidecars.list(None)?,
            envoy_filters: self.envoy_filters.list(None)?,
            config_maps: self.config_maps.list(None)?,
            istiods: self.istiods.list(None)?,
            workload_entries: self.workload_entries.list(None)?,
            extensions: list_by_kind(&self.extensions)?,
            telemetries: self.telemetries.list(None)?,
            virtual_services: self.virtual_services.list(None)?,
            gateway_routes: list_by_kind(&self.gateway_routes)?,
            entries: self.entries.list(None)?,
            destination_rules: self.destination_rules.list(None)?,
            peer_authentications: self.peer_authentications.list(None)?,

            namespaces: self.namespaces.list(None)?,
            services: self.services.list(None)?,
            workloads: list_by_kind(&self.workloads)?,
            pods: self.pods.list(None)?,
        })
    }

    /// The Service or workload behind the key `caller`, if it exists.
    pub fn candidate(&self, caller: &Key) -> Result<Option<Arc<Candidate>>> {
        let (kind, key) = caller_key::object_of(caller);
        Ok(
            match self.workloads.iter().find(|cache| cache.kind() == kind) {
                Some(workloads) => workloads
                    .get(&key)?
                    .map(|workload| workload.candidate.clone()),
                None => self
                    .services
                    .get(&key)?
                    .map(|service| service.candidate.clone()),
            },
        )
    }

    /// Whether `key` is a caller, by `index` or by the Services that are newer than it.
    pub fn is_caller(&self, index: &MeshIndex, key: &Key) -> Result<bool> {
        let namespace = self.namespaces.get(&Key::global(&key.namespace))?;
        let service = self.services.get(key)?;
        let mode = service.and_then(|service| service.candidate.mode_in(namespace.as_deref()));
        Ok(index.callers.contains_key(key) || Mode::makes_a_caller(mode))
    }

    /// The managed callers that select a pod, whether or not the pod is ready.
    pub fn callers_of(
        &self,
        index: &MeshIndex,
        namespace: &str,
        pod: &Pod,
    ) -> Result<Listing<Candidate>> {
        let mut callers = Vec::new();
        if self.scope.contains(namespace) {
            let parent = self.namespaces.get(&Key::global(namespace))?;
            let services = self.services_selecting(namespace, &pod.labels)?.into_iter();
            callers.extend(services.map(|(key, service)| (key, service.candidate.clone())));
            callers.retain(|(_, service)| Mode::makes_a_caller(service.mode_in(parent.as_deref())));
            callers.extend(index.workloads_selecting(namespace, &pod.labels).cloned());
        }
        Ok(callers)
    }

    /// The Services of `namespace` that select a pod with these `labels`.
    pub fn services_selecting(
        &self,
        namespace: &str,
        labels: &PackedLabels,
    ) -> Result<Listing<Service>> {
        let mut services = Vec::new();
        for pair in labels.pairs() {
            services.extend(self.services.find(&Service::selecting(namespace, pair))?);
        }
        services.retain(|(_, service)| service.selector().selects(labels));
        Ok(services)
    }
}

impl ServiceLookup for MeshCaches {
    fn has_service(&self, key: &Key) -> bool {
        matches!(self.services.get(key), Ok(Some(_)))
    }

    fn service_at(&self, address: IpAddr) -> Option<(Arc<Key>, Arc<Service>)> {
        self.services.find(&address.to_string()).ok()?.pop()
    }
}

fn list_by_kind<T: Projection>(caches: &[Cache<T>]) -> Result<Vec<(Kind, Listing<T>)>> {
    caches
        .iter()
        .map(|cache| Ok((cache.kind(), cache.list(None)?)))
        .collect()
}

/// Adds caches to an `App`, and joins their changes into one signal.
struct Registration<'a> {
    app: &'a mut App,
    releasing: bool,
    changed: Arc<Notify>,
}

impl Registration<'_> {
    fn add_required<T: Projection>(&mut self, cache: &Cache<T>) {
        if !self.releasing {
            self.app.add_required(cache);
        }
        self.add_optional(cache);
    }

    fn add_optional<T: Projection>(&mut self, cache: &Cache<T>) {
        self.app.add_optional(cache);

        let changed = self.changed.clone();
        cache.on_any_change(move || changed.notify_one());
    }
}
