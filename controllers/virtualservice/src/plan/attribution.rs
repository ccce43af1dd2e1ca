//! Whom the calls in an access log went to.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use quintet::meta::Key;

use super::index::{MeshIndex, caller::Warnings, wildcard};
use crate::{
    api::{Callee, Reason},
    model::{
        host::{self, PLAIN_HOST},
        logged_call::{LoggedCall, LoggedCalls},
        service::Service,
    },
};

/// The Services that exist now. The index may be too old to have a Service that was just called.
pub trait ServiceLookup {
    fn has_service(&self, key: &Key) -> bool;

    /// The Service that has this ClusterIP.
    fn service_at(&self, address: IpAddr) -> Option<(Arc<Key>, Arc<Service>)>;
}

/// Callees, each with whether a request named it by its ClusterIP.
pub type Called = BTreeMap<Callee, bool>;

/// What a batch of log entries shows.
#[derive(Debug, Default)]
pub struct Attribution {
    pub called: Called,
    /// How many calls to Services left the sidecar without mTLS.
    pub unencrypted: u64,
    pub warnings: Warnings,
}

/// Finds the callees of the `calls` that a pod in `namespace` made.
pub fn attribute(
    index: &MeshIndex,
    services: &impl ServiceLookup,
    namespace: &str,
    calls: &LoggedCalls,
) -> Attribution {
    let wildcard = wildcard::host(&index.settings);
    let mut attribution = Attribution::default();
    for (call, count) in calls {
        let callees = callees_of(index, services, namespace, call);
        let host = host::of_authority(call.authority());
        let service = callees
            .iter()
            .find(|callee| matches!(callee, Callee::Service(_)) && index.offers(callee, namespace));
        match service {
            Some(callee) if is_passed_through(call.cluster()) => {
                attribution.unencrypted += count;
                let message =
                    format!("a call to {callee}, which was not imported, went without mTLS");
                attribution
                    .warnings
                    .insert(Reason::UnencryptedCall, message);
            }
            None if host::of_cluster(call.cluster()) == Some(&wildcard) => {
                let message = format!(
                    "{host:.253?} is no Service, but was called with mTLS; a ServiceEntry prevents that"
                );
                attribution
                    .warnings
                    .insert(Reason::MistakenForService, message);
            }
            _ => {}
        }

        let addressed = callee_at(services, &host);
        for callee in callees {
            let by_address = addressed.as_ref() == Some(&callee);
            *attribution.called.entry(callee).or_default() |= by_address;
        }
    }
    attribution
}

/// The callees of one call. Only what exists is learned. The dialled address is surer than the Host
/// header, and the header is surer than the cluster, which routing has chosen.
fn callees_of(
    index: &MeshIndex,
    services: &impl ServiceLookup,
    namespace: &str,
    call: &LoggedCall,
) -> Vec<Callee> {
    if call.cluster().starts_with("inbound|") || call.cluster().starts_with("InboundPassthrough") {
        return Vec::new();
    }
    let mut callees = Vec::new();
    let mut goes_by_host = true;
    if let Some((key, service)) = service_at(services, call.dialled()) {
        callees.push(Callee::Service(Key::clone(&key)));
        // On an HTTP port a sidecar goes by the Host header, whichever Service was dialled.
        goes_by_host = service.ports.iter().any(|port| port.is_http());
    }
    if goes_by_host {
        let host = host::of_authority(call.authority());
        callees.extend(callee_of_host(index, services, namespace, &host));
        callees.dedup();
    }

    let Some(destination) = host::of_cluster(call.cluster()) else {
        return callees;
    };
    // With no authority in the log, only the cluster shows that the Host named another Service.
    if callees.is_empty() || call.authority().is_empty() {
        let behind = index.callees_behind(destination, namespace);
        let direct = index.callee_named(destination, namespace);
        if !behind
            .iter()
            .chain(&direct)
            .any(|callee| callees.contains(callee))
        {
            callees.extend(behind);
        }
    }
    // istiod has a cluster only for what exists somewhere.
    if callees.is_empty() && index.may_be_remote(destination) {
        callees.push(Callee::Entry(destination.into()));
    }
    callees
}

/// What a Host header names: a ClusterIP, any form of a Service's name, or a ServiceEntry's host.
fn callee_of_host(
    index: &MeshIndex,
    services: &impl ServiceLookup,
    namespace: &str,
    host: &str,
) -> Option<Callee> {
    if let Some(callee) = callee_at(services, host) {
        return Some(callee);
    }
    match host::service_of(host, namespace, &index.settings.domain) {
        Some(key) if services.has_service(&key) => Some(Callee::Service(key)),
        _ => index.callee_named(host, namespace),
    }
}

fn callee_at(services: &impl ServiceLookup, address: &str) -> Option<Callee> {
    let (key, _) = service_at(services, address)?;
    Some(Callee::Service(Key::clone(&key)))
}

fn service_at(services: &impl ServiceLookup, address: &str) -> Option<(Arc<Key>, Arc<Service>)> {
    services.service_at(address.parse::<IpAddr>().ok()?.to_canonical())
}

/// Whether a call that went to this cluster left without mTLS, for want of a route.
fn is_passed_through(cluster: &str) -> bool {
    cluster.starts_with("PassthroughCluster") || host::of_cluster(cluster) == Some(PLAIN_HOST)
}
