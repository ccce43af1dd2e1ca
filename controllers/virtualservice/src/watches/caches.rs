//! A cache for each kind in the mesh.

use std::{net::IpAddr, sync::Arc};

use quintet::{
    app::App,
    cache::{Cache, Listing, Projection, Scope, Watch},
    client::Cluster,
    meta::{Key, Kind, kinds},
    outcome::Result,
};
use tokio::sync::Notify;

use crate::{
    api::{Settings, kinds as mesh_kinds},
    model::{
        config::{ConfigMap, Istiod},
        extension::Extension,
        pod::{Pod, WorkloadEntry},
        policy::Policy,
        proxy::{EnvoyFilter, Sidecar, Telemetry},
        record::{BY_ADDRESS, Record},
        routing::{DestinationRule, GatewayRoute, ServiceEntry, VirtualService},
        service::{Mode, Namespace, Service},
        snapshot::Snapshot,
    },
    plan::attribution::ServiceLookup,
};

/// Selects the pods that have not finished. A finished pod keeps its address in its status, though
/// another pod may have that address by now.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// The caches of the mesh. They watch all namespaces, since a callee and the rules about it can be
/// in any.
#[derive(Clone)]
pub struct MeshCaches {
    /// Where callers are managed.
    scope: Scope,
    pub namespaces: Cache<Namespace>,
    pub services: Cache<Service>,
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
    peer_authentications: Cache<Policy>,
    authorization_policies: Cache<Policy>,
}

impl MeshCaches {
    pub fn start(cluster: &Cluster, scope: Scope, settings: &Settings) -> Self {
        let all = |kind: Kind| Watch::new(cluster, kind, Scope::All);
        let control_plane =
            |kind: Kind| Watch::new(cluster, kind, Scope::only(&settings.istio_namespace));
        Self {
            scope,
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
            authorization_policies: Cache::start(all(mesh_kinds::AUTHORIZATION_POLICY)),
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
        registration.add_required(&self.authorization_policies);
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
    pub fn snapshot(&self, records: &Cache<Record>) -> Result<Snapshot> {
        let records = records.find(BY_ADDRESS)?;
        Ok(Snapshot {
            called_by_address: records
                .iter()
                .flat_map(|(_, record)| record.calls.by_address())
                .cloned()
                .collect(),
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
            authorization_policies: self.authorization_policies.list(None)?,
            namespaces: self.namespaces.list(None)?,
            services: self.services.list(None)?,
            pods: self.pods.list(None)?,
        })
    }

    /// Whether the Service exists and is a caller.
    pub fn is_caller(&self, key: &Key) -> Result<bool> {
        let parent = self.namespaces.get(&Key::global(&key.namespace))?;
        Ok(self
            .services
            .get(key)?
            .is_some_and(|service| service.mode_in(parent.as_deref()) != Mode::Off))
    }

    /// The managed callers that select a pod, whether or not the pod is ready.
    pub fn callers_of(&self, namespace: &str, pod: &Pod) -> Result<Listing<Service>> {
        let mut callers = Vec::new();
        if self.scope.contains(namespace) {
            let parent = self.namespaces.get(&Key::global(namespace))?;
            for pair in pod.labels.pairs() {
                callers.extend(self.services.find(&Service::selecting(namespace, pair))?);
            }
            callers.retain(|(_, service)| {
                service.selector.selects(&pod.labels)
                    && service.mode_in(parent.as_deref()) != Mode::Off
            });
        }
        Ok(callers)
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

fn list_by_kind<T: Projection>(caches: &[Cache<T>]) -> Result<Vec<(&'static str, Listing<T>)>> {
    caches
        .iter()
        .map(|cache| Ok((cache.kind().name, cache.list(None)?)))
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
