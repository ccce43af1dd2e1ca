//! Tells which pod or node has an address.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use jiff::Timestamp;
use quintet::{
    cache::Projection,
    meta::{Labels, Meta, PackedLabels},
};
use serde::Deserialize;

/// Calico records a node's tunnel addresses in annotations such as
/// `projectcalico.org/IPv4VXLANTunnelAddr`.
const TUNNEL_ANNOTATION: (&str, &str) = ("projectcalico.org/", "TunnelAddr");

/// The pods, nodes and namespaces that clients may belong to.
#[derive(Default)]
pub struct ClientIndex {
    /// Whether the first lists are complete. Until then, an address that is missing proves nothing.
    pub is_loaded: bool,
    /// The labels of each namespace.
    pub namespaces: HashMap<String, Labels>,
    pods: HashMap<IpAddr, Vec<Arc<Pod>>>,
    /// How many nodes claim each address.
    nodes: HashMap<IpAddr, usize>,
}

impl ClientIndex {
    /// The pod that has `address`. An old pod still shows its address for a moment after another
    /// has been given it, so the newest pod that is not terminating wins.
    pub fn pod_at(&self, address: IpAddr) -> Option<&Pod> {
        self.pods
            .get(&address)?
            .iter()
            .max_by_key(|pod| (!pod.is_terminating, pod.created))
            .map(Arc::as_ref)
    }

    /// Whether `address` is a node's.
    pub fn is_node(&self, address: IpAddr) -> bool {
        self.nodes.contains_key(&address)
    }

    /// Applies one change of a pod.
    pub fn replace_pod(&mut self, old: Option<&CachedPod>, new: Option<&CachedPod>) {
        if let Some(CachedPod(old)) = old {
            for address in &old.addresses {
                let holders = self.pods.entry(*address).or_default();
                holders.retain(|holder| !Arc::ptr_eq(holder, old));
                if holders.is_empty() {
                    self.pods.remove(address);
                }
            }
        }
        if let Some(CachedPod(new)) = new {
            for address in &new.addresses {
                self.pods
                    .entry(*address)
                    .or_insert_with(|| Vec::with_capacity(1))
                    .push(new.clone());
            }
        }
    }

    /// Applies one change of a node.
    pub fn replace_node(&mut self, old: Option<&Node>, new: Option<&Node>) {
        for address in old.into_iter().flat_map(|node| &node.addresses) {
            if let Some(claims @ 2..) = self.nodes.remove(address) {
                self.nodes.insert(*address, claims - 1);
            }
        }
        for address in new.into_iter().flat_map(|node| &node.addresses) {
            *self.nodes.entry(*address).or_default() += 1;
        }
    }
}

/// What a policy can tell about a client pod.
#[derive(PartialEq)]
pub struct Pod {
    pub namespace: Box<str>,
    pub labels: PackedLabels,
    pub is_terminating: bool,
    created: Timestamp,
    /// Empty for a pod on the host's network, whose connections come from its node's address.
    addresses: Box<[IpAddr]>,
}

/// A [`Pod`] that the cache shares with the [`ClientIndex`].
#[derive(PartialEq, Deserialize)]
#[serde(from = "Raw")]
pub struct CachedPod(Arc<Pod>);

/// The addresses from which a node connects to pods.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Raw")]
pub struct Node {
    pub addresses: Vec<IpAddr>,
}

impl Projection for CachedPod {}
impl Projection for Node {}

impl From<Raw> for CachedPod {
    fn from(
        Raw {
            metadata,
            spec,
            status,
        }: Raw,
    ) -> Self {
        let addresses = if spec.host_network {
            Vec::new()
        } else {
            status.pod_ips
        };
        Self(Arc::new(Pod {
            is_terminating: metadata.is_deleting(),
            namespace: metadata.namespace.into(),
            labels: metadata.labels,
            created: metadata.creation_timestamp,
            addresses: addresses.iter().filter_map(Address::parse).collect(),
        }))
    }
}

impl From<Raw> for Node {
    fn from(
        Raw {
            metadata,
            spec,
            status,
        }: Raw,
    ) -> Self {
        let mut addresses: Vec<IpAddr> =
            status.addresses.iter().filter_map(Address::parse).collect();
        // Network plugins keep the first two addresses of a node's range for its tunnel and its
        // bridge.
        for range in spec
            .pod_cidrs
            .iter()
            .filter_map(|range| range.parse::<IpNet>().ok())
        {
            let singles = range
                .trunc()
                .subnets(range.max_prefix_len())
                .into_iter()
                .flatten();
            addresses.extend(singles.take(2).map(|single| single.addr()));
        }
        let (prefix, suffix) = TUNNEL_ANNOTATION;
        let tunnels = metadata
            .annotations
            .pairs()
            .filter(|(name, _)| name.starts_with(prefix) && name.ends_with(suffix));
        addresses.extend(tunnels.filter_map(|(_, address)| address.parse::<IpAddr>().ok()));
        Self { addresses }
    }
}

/// A pod or a node.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Raw {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    host_network: bool,
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(rename = "podIPs")]
    pod_ips: Vec<Address>,
    addresses: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    #[serde(alias = "ip")]
    address: String,
}

impl Address {
    /// Returns `None` for a node's host name.
    fn parse(&self) -> Option<IpAddr> {
        self.address.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn pod(metadata: &Value, host_network: bool) -> CachedPod {
        let status = json!({"podIPs": [{"ip": "10.0.0.7"}, {"ip": "fd00::7"}]});
        from_value(
            json!({"metadata": metadata, "spec": {"hostNetwork": host_network}, "status": status}),
        )
        .unwrap()
    }

    #[test]
    fn an_address_belongs_to_the_pod_that_has_it_now() {
        let terminating = pod(
            &json!({"namespace": "old", "deletionTimestamp": "2026-01-01T00:00:00Z"}),
            false,
        );
        let started = pod(&json!({"namespace": "new"}), false);
        let on_host = pod(&json!({"namespace": "host"}), true);
        let mut clients = ClientIndex::default();
        for (old, new, expected) in [
            (None, Some(&on_host), None),
            (None, Some(&started), Some("new")),
            (None, Some(&terminating), Some("new")),
            (Some(&terminating), None, Some("new")),
            (Some(&started), None, None),
        ] {
            clients.replace_pod(old, new);
            for address in ["10.0.0.7", "fd00::7"] {
                assert_eq!(
                    clients
                        .pod_at(address.parse().unwrap())
                        .map(|pod| &*pod.namespace),
                    expected
                );
            }
        }
        assert!(clients.pods.is_empty());
    }

    #[test]
    fn a_node_also_has_the_addresses_of_its_bridge_and_tunnel() {
        let node: Node = from_value(json!({
            "metadata": {"annotations": {"projectcalico.org/IPv4IPIPTunnelAddr": "10.9.0.64", "other": "10.9.0.65"}},
            "spec": {"podCIDRs": ["10.1.0.0/24", "fd00:1::/64"]},
            "status": {"addresses": [{"address": "192.0.2.1"}, {"address": "node-1"}]},
        }))
        .unwrap();
        let addresses: Vec<String> = node.addresses.iter().map(IpAddr::to_string).collect();
        assert_eq!(
            addresses,
            [
                "192.0.2.1",
                "10.1.0.0",
                "10.1.0.1",
                "fd00:1::",
                "fd00:1::1",
                "10.9.0.64"
            ]
        );
    }
}
