//! Evaluates ingress NetworkPolicies for TCP, as the API's documentation defines them.
//!
//! A pod's network plugin sees only the resolver as the client. So the resolver evaluates the
//! policies in the plugin's place, and the controller makes sure that the resolver is able to.
//!
//! ```text
//! policies + destination + port -> Access;  Access + client -> yes or no
//! ```

mod destination;
mod policy;
#[cfg(test)]
pub mod tests;

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::SelectorExt;
use quintet::meta::Labels;

pub use self::{
    destination::Destination,
    policy::{Peer, Policy},
};

/// Who may connect to one port of a pod, apart from its node, which always may.
#[derive(Debug, PartialEq)]
pub enum Access<'a> {
    Anyone,
    Only(Vec<&'a Peer>),
}

/// A client that is a pod.
pub struct ClientPod<'a> {
    pub namespace: &'a str,
    pub labels: &'a Labels,
    pub namespace_labels: &'a Labels,
}

impl<'a> Access<'a> {
    /// Who may connect to `destination`. `policies` are those of the destination's namespace, and
    /// `target` is a Service's `targetPort`.
    pub fn to(
        destination: &Destination,
        target: &IntOrString,
        policies: impl IntoIterator<Item = &'a Policy>,
    ) -> Self {
        let mut isolating = policies
            .into_iter()
            .filter(|policy| policy.isolates(destination))
            .peekable();
        if isolating.peek().is_none() {
            return Self::Anyone;
        }
        let rules = isolating
            .flat_map(|policy| &policy.rules)
            .filter(|rule| rule.covers(destination, target));
        let peers: Vec<&Peer> = rules.flat_map(|rule| &rule.from).collect();
        if peers.contains(&&Peer::Anyone) {
            Self::Anyone
        } else {
            Self::Only(peers)
        }
    }

    /// Whether a client at `address` is admitted. `pod` is the pod that has that address, if any is
    /// known to.
    pub fn admits(&self, address: IpAddr, pod: Option<&ClientPod>) -> bool {
        let Self::Only(peers) = self else { return true };
        peers.iter().any(|peer| match peer {
            Peer::Anyone => true,
            Peer::Block { cidr, except } => {
                cidr.contains(&address)
                    && !except.iter().any(|excepted| excepted.contains(&address))
            }
            Peer::SameNamespace { namespace, pods } => {
                pod.is_some_and(|pod| pod.namespace == namespace && pods.matches(pod.labels))
            }
            Peer::Pods { namespaces, pods } => pod.is_some_and(|pod| {
                namespaces.matches(pod.namespace_labels) && pods.matches(pod.labels)
            }),
        })
    }
}
