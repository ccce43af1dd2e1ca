//! Decides whether a client is admitted, from what was last known of the cluster.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use super::client_index::ClientIndex;
use crate::model::{
    network_policy::{Access, ClientPod, Policy},
    route::Route,
};

/// What was last known of the cluster. Unlike a cache, it can be read while the API server refuses
/// the resolver.
#[derive(Default)]
pub struct Snapshot {
    /// By namespace. `None` until they have been listed.
    pub policies: Option<HashMap<String, Vec<Arc<Policy>>>>,
    /// Empty while no route needs it.
    pub clients: ClientIndex,
}

/// Whether a client may use a route.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Admitted,
    Refused,
    /// The address may belong to a pod that has only just started.
    UnknownClient,
    /// The policies, the clients or the pod template are not known yet.
    Loading,
}

impl Snapshot {
    /// Who may use `route`. `None` until the policies have been listed, and the route has the pod
    /// template that is needed to apply them.
    pub fn access(&self, route: &Route) -> Option<Access<'_>> {
        Some(match self.policies.as_ref()?.get(&route.owner.namespace) {
            Some(_) if route.template.is_none() => return None,
            Some(policies) => route.access(policies.iter().map(Arc::as_ref)),
            None => Access::Anyone,
        })
    }

    /// Decides on one client of `route`.
    pub fn decide(&self, route: &Route, client: IpAddr) -> Decision {
        let Some(access) = self.access(route) else {
            return Decision::Loading;
        };
        if access.admits(client, None) {
            return Decision::Admitted;
        }
        if !self.clients.is_loaded {
            return Decision::Loading;
        }
        let Some(pod) = self.clients.pod_at(client) else {
            // A pod's own node may always reach it, and a pod that is woken may start on any node.
            return if self.clients.is_node(client) {
                Decision::Admitted
            } else {
                Decision::UnknownClient
            };
        };
        let Some(namespace_labels) = self.clients.namespaces.get(&*pod.namespace) else {
            return Decision::UnknownClient;
        };
        let client_pod = ClientPod {
            namespace: &pod.namespace,
            labels: &pod.labels.to_map(),
            namespace_labels,
        };
        if access.admits(client, Some(&client_pod)) {
            Decision::Admitted
        } else if pod.is_terminating {
            // Its address may have passed to a new pod.
            Decision::UnknownClient
        } else {
            Decision::Refused
        }
    }
}
