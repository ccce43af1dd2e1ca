//! What each observer tells the controller about the pods on its node.

use std::{collections::BTreeMap, net::IpAddr, ops::Not};

use jiff::Timestamp;
use quintet::meta::Key;
use serde::{Deserialize, Serialize};

use super::lease::Content;

/// One observer's report, by ElastiService.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct NodeActivity {
    pub services: BTreeMap<Key, Activity>,
}

impl Content for NodeActivity {
    const LABEL: &str = "quintet.dev/observer-of";

    fn times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.services.values_mut().flat_map(|activity| {
            let starts = activity.pods.values_mut().filter_map(|pod| match pod {
                Coverage::Since(since) => Some(since),
                Coverage::Blind(_) => None,
            });
            starts.chain(&mut activity.last_use)
        })
    }
}

/// One observer's view of one ElastiService.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Activity {
    /// The workload's pods on the node, by name.
    pub pods: BTreeMap<String, Coverage>,
    /// The pods are in use, or were a moment ago.
    #[serde(skip_serializing_if = "Not::not")]
    pub busy: bool,
    /// When the pods were last used. Left out while busy, so that steady traffic causes no writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_use: Option<Timestamp>,
    /// One of those who use the pods, or the last who did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
    /// The observer knows that the workload is falling asleep, and reports any use at once.
    #[serde(skip_serializing_if = "Not::not")]
    pub alert: bool,
}

/// Whether the observer sees a pod's connections.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Coverage {
    /// It has, without a gap, since this time.
    Since(Timestamp),
    /// It does not, for this reason.
    Blind(String),
}

/// Who has used a pod.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Client {
    pub address: IpAddr,
    pub origin: Origin,
    /// The pod's port.
    pub port: u16,
    /// The client merely has a connection open, which has carried nothing for a while.
    pub is_idle: bool,
}

/// Where a connection comes from.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// The pod's own network: a sidecar, an exec probe, or `kubectl port-forward`.
    SamePod,
    /// The pod's node: the kubelet, a process in the node's network, or a client whose address the
    /// node has replaced with its own.
    Node,
    Elsewhere,
}
