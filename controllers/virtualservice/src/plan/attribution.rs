//! Whom the calls in an access log went to.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use quintet::meta::Key;

use super::index::{MeshIndex, caller::Warnings};
use crate::{
    api::{Callee, Reason},
    model::{
        host,
        logged_call::{LoggedCall, LoggedCalls},
        own_hosts::OwnHosts,
        service::Service,
    },
};

/// The Services that exist now. The index may be too old to have a Service that was just called.
pub trait ServiceLookup {
    fn has_service(&self, key: &Key) -> bool;

    /// The Service that has this ClusterIP.
    fn service_at(&self, address: IpAddr) -> Option<(Arc<Key>, Arc<Service>)>;
}

/// What a batch of log entries shows.
#[derive(Debug, Default)]
pub struct Attribution {
    pub called: BTreeSet<Callee>,
    /// How many calls left the sidecar without the mTLS that they should have had.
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
    let with_mtls = OwnHosts::new(&index.settings).http();
    let mut attribution = Attribution::default();
    for (call, count) in calls {
        let callees = callees_of(index, services, namespace, call);
        let expects_mtls = |callee: &&Callee| matches!(callee, Callee::Service(key) if index.expects_mtls(key, namespace));
        if call.cluster().starts_with("PassthroughCluster")
            && let Some(callee) = callees.iter().find(expects_mtls)
        {
            attribution.unencrypted += count;
            let message = format!("a call to {callee} went without mTLS");
            attribution
                .warnings
                .insert(Reason::UnencryptedCall, message);
        } else if callees.is_empty() && host::of_cluster(call.cluster()) == Some(&with_mtls) {
            let host = host::of_authority(call.authority());
            let message = format!(
                "{host:.253?} is no Service, but was called with mTLS; a ServiceEntry prevents that"
            );
            attribution
                .warnings
                .insert(Reason::MistakenForService, message);
        }
        attribution.called.extend(callees);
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
