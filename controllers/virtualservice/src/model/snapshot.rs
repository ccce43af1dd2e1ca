//! The objects of the whole mesh at one moment.

use std::{collections::BTreeSet, sync::Arc};

use quintet::{cache::Listing, meta::Key};

use super::{
    config::{ConfigMap, Istiod},
    extension::Extension,
    pod::{Pod, WorkloadEntry},
    policy::Policy,
    proxy::{EnvoyFilter, Sidecar, Telemetry},
    routing::{DestinationRule, GatewayRoute, ServiceEntry, VirtualService},
    service::{Namespace, Service},
};

/// The contents of every cache of the mesh.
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
    /// A list for each kind, with the name of that kind.
    pub extensions: Vec<(&'static str, Listing<Extension>)>,
    pub telemetries: Listing<Telemetry>,
    pub virtual_services: Listing<VirtualService>,
    /// A list for each kind, with the name of that kind.
    pub gateway_routes: Vec<(&'static str, Listing<GatewayRoute>)>,
    pub entries: Listing<ServiceEntry>,
    pub destination_rules: Listing<DestinationRule>,
    pub peer_authentications: Listing<Policy>,
    pub authorization_policies: Listing<Policy>,
    /// The Services that some caller keeps naming by their ClusterIP.
    pub called_by_address: BTreeSet<Key>,
}

/// The part of `all` that is in one namespace.
pub fn within<'a, T>(all: &'a [(Arc<Key>, T)], namespace: &str) -> &'a [(Arc<Key>, T)] {
    let rest = &all[all.partition_point(|(key, _)| key.namespace.as_str() < namespace)..];
    &rest[..rest.partition_point(|(key, _)| key.namespace == namespace)]
}

/// The object at `key`.
pub fn find<'a, T>(all: &'a Listing<T>, key: &Key) -> Option<&'a T> {
    all.binary_search_by(|(other, _)| Key::cmp(other, key))
        .ok()
        .map(|position| &*all[position].1)
}
