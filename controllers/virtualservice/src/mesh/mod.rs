//! What is known about the mesh: a cache for each kind, and a snapshot of them all.

pub mod config;
pub mod extension;
pub mod pod;
pub mod policy;
pub mod proxy;
pub mod routing;
pub mod source;
pub mod workloads;

use std::{collections::BTreeSet, sync::Arc};

use quintet::{
    app::App,
    cache::{Cache, Listing, Projection, Scope, Watch},
    client::Cluster,
    meta::{Key, Kind, kinds},
    outcome::Result,
};
use tokio::sync::Notify;

use self::{
    config::{ConfigMap, Istiod},
    extension::Extension,
    pod::{Pod, WorkloadEntry},
    policy::Policy,
    proxy::{EnvoyFilter, Sidecar, Telemetry},
    routing::{DestinationRule, GatewayRoute, ServiceEntry, VirtualService},
    workloads::{Mode, Namespace, Service},
};
use crate::{
    api,
    record::{BY_ADDRESS, Record},
    settings::Settings,
};

/// A finished pod keeps its address in its status, though another pod may have it by now.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// A callee, and the rules about it, can be in any namespace. So these watch all of them.
#[derive(Clone)]
pub struct Mesh {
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
    gateway_routes: [Cache<GatewayRoute>; api::GATEWAY_ROUTES.len()],
    entries: Cache<ServiceEntry>,
    destination_rules: Cache<DestinationRule>,
    peer_authentications: Cache<Policy>,
    authorization_policies: Cache<Policy>,
}

#[derive(Default)]
pub struct Snapshot {
    pub namespaces: Listing<Namespace>,
    pub services: Listing<Service>,
    pub pods: Listing<Pod>,
    pub sidecars: Listing<Sidecar>,
    pub envoy_filters: Listing<EnvoyFilter>,
    pub config_maps: Listing<ConfigMap>,
    pub istiods: Listing<Istiod>,
    pub workload_entries: Listing<WorkloadEntry>,
    /// With the name of their kind.
    pub extensions: Vec<(&'static str, Listing<Extension>)>,
    pub telemetries: Listing<Telemetry>,
    pub virtual_services: Listing<VirtualService>,
    /// With the name of their kind.
    pub gateway_routes: Vec<(&'static str, Listing<GatewayRoute>)>,
    pub entries: Listing<ServiceEntry>,
    pub destination_rules: Listing<DestinationRule>,
    pub peer_authentications: Listing<Policy>,
    pub authorization_policies: Listing<Policy>,
    /// The Services that some caller keeps naming by their ClusterIP.
    pub called_by_address: BTreeSet<Key>,
}

impl Mesh {
    pub fn start(cluster: &Cluster, scope: Scope, settings: &Settings) -> Self {
        let all = |kind: Kind| Watch::new(cluster, kind, Scope::All);
        let control_plane =
            |kind: Kind| Watch::new(cluster, kind, Scope::only(&settings.istio_namespace));
        Self {
            scope,
            namespaces: Cache::start(all(kinds::NAMESPACE)),
            services: Cache::start(all(kinds::SERVICE)),
            pods: Cache::start(all(kinds::POD).with_fields(UNFINISHED)),
            sidecars: Cache::start(all(api::SIDECAR)),
            envoy_filters: Cache::start(all(api::ENVOY_FILTER)),
            config_maps: Cache::start(control_plane(kinds::CONFIG_MAP)),
            istiods: Cache::start(control_plane(kinds::DEPLOYMENT).labelled("app=istiod")),
            workload_entries: Cache::start(all(api::WORKLOAD_ENTRY)),
            extensions: api::EXTENSIONS.map(|kind| Cache::start(all(kind))),
            telemetries: Cache::start(all(api::TELEMETRY)),
            virtual_services: Cache::start(all(api::VIRTUAL_SERVICE)),
            gateway_routes: api::GATEWAY_ROUTES.map(|kind| Cache::start(all(kind))),
            entries: Cache::start(all(api::SERVICE_ENTRY)),
            destination_rules: Cache::start(all(api::DESTINATION_RULE)),
            peer_authentications: Cache::start(all(api::PEER_AUTHENTICATION)),
            authorization_policies: Cache::start(all(api::AUTHORIZATION_POLICY)),
        }
    }

    /// Makes `app` depend on the caches. The result is notified of every change in them.
    /// A release must also work once Istio has gone.
    pub fn attach(&self, app: &mut App, releasing: bool) -> Arc<Notify> {
        let mut attaching = Attaching {
            app,
            releasing,
            changed: Arc::default(),
        };
        attaching.require(&self.namespaces);
        attaching.require(&self.services);
        attaching.require(&self.pods);
        attaching.require(&self.sidecars);
        attaching.require(&self.config_maps);
        attaching.require(&self.istiods);
        attaching.require(&self.telemetries);
        attaching.require(&self.virtual_services);
        attaching.require(&self.entries);
        attaching.require(&self.destination_rules);
        attaching.require(&self.peer_authentications);
        attaching.require(&self.authorization_policies);
        attaching.expect(&self.envoy_filters);
        attaching.expect(&self.workload_entries);
        self.extensions
            .iter()
            .for_each(|extensions| attaching.expect(extensions));
        self.gateway_routes
            .iter()
            .for_each(|routes| attaching.expect(routes));
        attaching.changed
    }

    /// Fails while any cache is loading. The large ones come last, so that failing is cheap.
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

    pub fn is_caller(&self, key: &Key) -> Result<bool> {
        let parent = self.namespaces.get(&Key::global(&key.namespace))?;
        Ok(self
            .services
            .get(key)?
            .is_some_and(|service| service.mode_in(parent.as_deref()) != Mode::Off))
    }

    /// The callers of ours that select a pod, whether or not it is ready.
    pub fn callers_of(&self, namespace: &str, pod: &Pod) -> Result<Listing<Service>> {
        let mut callers = Vec::new();
        if self.scope.contains(namespace) {
            let parent = self.namespaces.get(&Key::global(namespace))?;
            for pair in pod.labels.pairs() {
                callers.extend(self.services.find(&Service::selecting(namespace, pair))?);
            }
            callers.retain(|(_, it)| {
                it.selector.selects(&pod.labels) && it.mode_in(parent.as_deref()) != Mode::Off
            });
        }
        Ok(callers)
    }
}

fn list_by_kind<T: Projection>(caches: &[Cache<T>]) -> Result<Vec<(&'static str, Listing<T>)>> {
    caches
        .iter()
        .map(|cache| Ok((cache.kind().name, cache.list(None)?)))
        .collect()
}

struct Attaching<'a> {
    app: &'a mut App,
    releasing: bool,
    changed: Arc<Notify>,
}

impl Attaching<'_> {
    fn require<T: Projection>(&mut self, cache: &Cache<T>) {
        if !self.releasing {
            self.app.add_required(cache);
        }
        self.expect(cache);
    }

    fn expect<T: Projection>(&mut self, cache: &Cache<T>) {
        self.app.add_optional(cache);
        self.follow(cache);
    }

    fn follow<T: Projection>(&self, cache: &Cache<T>) {
        let changed = self.changed.clone();
        cache.on_any_change(move || changed.notify_one());
    }
}

/// The part of `all` that is in one namespace.
pub fn within<'a, T>(all: &'a [(Arc<Key>, T)], namespace: &str) -> &'a [(Arc<Key>, T)] {
    let rest = &all[all.partition_point(|(key, _)| key.namespace.as_str() < namespace)..];
    &rest[..rest.partition_point(|(key, _)| key.namespace == namespace)]
}

pub fn find<'a, T>(all: &'a Listing<T>, key: &Key) -> Option<&'a T> {
    all.binary_search_by(|(other, _)| Key::cmp(other, key))
        .ok()
        .map(|position| &*all[position].1)
}
