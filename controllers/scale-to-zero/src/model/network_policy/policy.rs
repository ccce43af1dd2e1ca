//! The ingress half of a NetworkPolicy, with the API's defaults spelled out.
//!
//! Every policy decodes, since a policy that was skipped would isolate nothing. A part that cannot
//! be read admits nobody.

use std::ops::RangeInclusive;

use ipnet::IpNet;
use k8s_openapi::{
    api::networking::v1::{
        NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::core::{Selector, SelectorExt};
use quintet::{cache::Projection, children::Ownership, meta::Meta};
use serde::Deserialize;

use super::destination::{Destination, is_tcp};
use crate::api::names::NAME;

/// What is cached of a NetworkPolicy.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "Raw")]
pub struct Policy {
    pub name: String,
    pub uid: String,
    /// The pods that it isolates for ingress. `None` if it is about egress alone, or is the
    /// controller's own.
    pub isolated: Option<Selector>,
    pub(super) rules: Vec<Rule>,
}

/// Admits each of `from` to each of `ports`.
#[derive(Debug, PartialEq)]
pub(super) struct Rule {
    pub from: Vec<Peer>,
    ports: Vec<Ports>,
}

/// An item of a rule's `from`.
#[derive(Debug, PartialEq)]
pub enum Peer {
    Anyone,
    Block {
        cidr: IpNet,
        except: Vec<IpNet>,
    },
    /// Pods of the policy's own namespace.
    SameNamespace {
        namespace: String,
        pods: Selector,
    },
    Pods {
        namespaces: Selector,
        pods: Selector,
    },
}

/// An item of a rule's `ports` that is about TCP.
#[derive(Debug, PartialEq)]
enum Ports {
    All,
    Range(RangeInclusive<i32>),
    Named(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Raw {
    metadata: Meta,
    spec: NetworkPolicySpec,
}

impl Projection for Policy {}

impl From<Raw> for Policy {
    fn from(Raw { metadata, spec }: Raw) -> Self {
        let types = spec.policy_types.unwrap_or_default();
        let is_ingress = types.is_empty() || types.iter().any(|name| name == "Ingress");
        let is_own = Ownership::by_owner_reference(NAME).has_marked(&metadata);
        let selector =
            Selector::try_from(spec.pod_selector.unwrap_or_default()).unwrap_or_default();
        let rules = spec
            .ingress
            .into_iter()
            .flatten()
            .map(|rule| Rule::new(rule, &metadata.namespace))
            .collect();
        Self {
            name: metadata.name,
            uid: metadata.uid,
            isolated: (is_ingress && !is_own).then_some(selector),
            rules,
        }
    }
}

impl Policy {
    /// Whether the policy isolates `destination`. Network plugins commonly take a pod on the host's
    /// network for its node, which no policy isolates.
    pub fn isolates(&self, destination: &Destination) -> bool {
        !destination.host_network
            && self
                .isolated
                .as_ref()
                .is_some_and(|pods| pods.matches(&destination.labels))
    }
}

impl Rule {
    fn new(rule: NetworkPolicyIngressRule, namespace: &str) -> Self {
        let from = match rule.from {
            Some(peers) if !peers.is_empty() => peers
                .into_iter()
                .filter_map(|peer| Peer::new(peer, namespace))
                .collect(),
            _ => vec![Peer::Anyone],
        };
        let ports = match rule.ports {
            Some(ports) if !ports.is_empty() => ports.into_iter().filter_map(Ports::new).collect(),
            _ => vec![Ports::All],
        };
        Self { from, ports }
    }

    /// Whether the rule is about the port of `destination` to which a Service's `target` leads.
    pub fn covers(&self, destination: &Destination, target: &IntOrString) -> bool {
        let number = destination.port_number(target);
        self.ports.iter().any(|ports| match (ports, number) {
            (Ports::All, _) => true,
            (Ports::Range(range), Some(number)) => range.contains(&number),
            (Ports::Range(_), None) => false,
            (Ports::Named(name), Some(number)) => destination.ports.get(name) == Some(&number),
            (Ports::Named(name), None) => {
                matches!(target, IntOrString::String(target) if target == name)
            }
        })
    }
}

impl Peer {
    fn new(peer: NetworkPolicyPeer, namespace: &str) -> Option<Self> {
        if let Some(block) = peer.ip_block {
            let except = block
                .except
                .iter()
                .flatten()
                .map(|cidr| parse_cidr(cidr))
                .collect::<Option<_>>()?;
            return Some(Self::Block {
                cidr: parse_cidr(&block.cidr)?,
                except,
            });
        }
        match (peer.namespace_selector, peer.pod_selector) {
            (Some(namespaces), pods) => Some(Self::Pods {
                namespaces: namespaces.try_into().ok()?,
                pods: pods.unwrap_or_default().try_into().ok()?,
            }),
            (None, Some(pods)) => Some(Self::SameNamespace {
                namespace: namespace.into(),
                pods: pods.try_into().ok()?,
            }),
            (None, None) => None,
        }
    }
}

/// Reads a CIDR block. The API server also takes IPv4 addresses with leading zeros, and reads them
/// as decimal.
fn parse_cidr(text: &str) -> Option<IpNet> {
    if text.contains(':') {
        return text.parse().ok();
    }
    let numbers: Vec<u8> = text
        .split(['.', '/'])
        .map(|number| number.parse().ok())
        .collect::<Option<_>>()?;
    let (&prefix, octets) = numbers.split_last()?;
    IpNet::new(<[u8; 4]>::try_from(octets).ok()?.into(), prefix).ok()
}

impl Ports {
    fn new(port: NetworkPolicyPort) -> Option<Self> {
        let ports = match port.port {
            None => Self::All,
            Some(IntOrString::Int(first)) => Self::Range(first..=port.end_port.unwrap_or(first)),
            Some(IntOrString::String(name)) => Self::Named(name),
        };
        is_tcp(port.protocol.as_deref()).then_some(ports)
    }
}
