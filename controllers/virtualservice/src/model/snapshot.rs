//! The objects of the whole mesh at one moment.

use std::sync::Arc;

use ipnet::IpNet;
use quintet::{
    cache::Listing,
    meta::{Key, Kind},
};

use super::{
    candidate::Namespace,
    config::{ConfigMap, Istiod},
    destination::{DestinationRule, ServiceEntry},
    extension::Extension,
    pod::{Pod, WorkloadEntry},
    policy::PeerAuthentication,
    proxy::{EnvoyFilter, Sidecar, Telemetry},
    route::{GatewayRoute, VirtualService},
    service::Service,
    workload::Workload,
};

/// The contents of every cache of the mesh.
#[derive(Default)]
pub struct Snapshot {
    pub namespaces: Listing<Namespace>,
    pub services: Listing<Service>,
    /// The cluster's first range of ClusterIPs, if the API server tells it.
    pub service_range: Option<IpNet>,
    /// A list for each kind. Only the namespaces that are watched for callers are in it.
    pub workloads: Vec<(Kind, Listing<Workload>)>,
    pub pods: Listing<Pod>,
    pub sidecars: Listing<Sidecar>,
    pub envoy_filters: Listing<EnvoyFilter>,
    pub config_maps: Listing<ConfigMap>,
    pub istiods: Listing<Istiod>,
    pub workload_entries: Listing<WorkloadEntry>,
    pub extensions: Vec<(Kind, Listing<Extension>)>,
    pub telemetries: Listing<Telemetry>,
    pub virtual_services: Listing<VirtualService>,
    pub gateway_routes: Vec<(Kind, Listing<GatewayRoute>)>,
    pub entries: Listing<ServiceEntry>,
    pub destination_rules: Listing<DestinationRule>,
    pub peer_authentications: Listing<PeerAuthentication>,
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
