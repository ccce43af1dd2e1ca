//! A member's nodes, and the sums over them.

use k8s_openapi::{
    api::core::v1::{self, Taint, Toleration},
    apimachinery::pkg::api::resource::Quantity,
};
use quintet::{
    cache::{Listing, Projection},
    meta::{Labels, PackedLabels},
    parse::parse_quantity,
};
use serde::Deserialize;

use crate::api::target::Resources;

/// A resource that is summed over nodes.
struct Resource {
    name: &'static str,
    /// The unit in which the sum is written.
    unit: f64,
    suffix: &'static str,
}

const RESOURCES: [Resource; 3] = [
    Resource {
        name: "cpu",
        unit: 1e-3,
        suffix: "m",
    },
    Resource {
        name: "memory",
        unit: 1024.0,
        suffix: "Ki",
    },
    Resource {
        name: "pods",
        unit: 1.0,
        suffix: "",
    },
];
/// The prefix of the taints that only mirror a node's conditions, and come and go with them.
const CONDITION_TAINTS: &str = "node.kubernetes.io/";

/// An amount of each of the [`RESOURCES`].
type Amounts = [f64; 3];

/// What a Node offers to pods.
#[derive(PartialEq, Deserialize)]
#[serde(from = "v1::Node")]
pub struct Node {
    capacity: Amounts,
    /// Zero while the node is cordoned or not ready.
    pub(super) allocatable: Amounts,
    labels: PackedLabels,
    /// The taints that keep pods off.
    taints: Vec<Taint>,
}

impl Projection for Node {}

impl From<v1::Node> for Node {
    fn from(node: v1::Node) -> Self {
        let spec = node.spec.unwrap_or_default();
        let status = node.status.unwrap_or_default();
        let mut conditions = status.conditions.iter().flatten();
        let is_down =
            conditions.any(|condition| condition.type_ == "Ready" && condition.status != "True");
        let allocatable = if is_down || spec.unschedulable == Some(true) {
            Amounts::default()
        } else {
            amounts(&status.allocatable.unwrap_or_default())
        };
        let mut taints = spec.taints.unwrap_or_default();
        taints.retain(|taint| {
            taint.effect != "PreferNoSchedule" && !taint.key.starts_with(CONDITION_TAINTS)
        });
        Self {
            capacity: amounts(&status.capacity.unwrap_or_default()),
            allocatable,
            labels: node.metadata.labels.unwrap_or_default().into(),
            taints,
        }
    }
}

/// Reads `resources`. A quantity that is missing or unreadable is zero.
fn amounts(resources: &Resources) -> Amounts {
    RESOURCES.map(|resource| match resources.get(resource.name) {
        Some(Quantity(text)) => parse_quantity(text).unwrap_or_default(),
        None => 0.0,
    })
}

/// The fields of a pod's spec that rule nodes out.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Constraints {
    node_selector: Labels,
    tolerations: Vec<Toleration>,
}

impl Constraints {
    /// Whether the pod may run on `node`.
    pub fn allow(&self, node: &Node) -> bool {
        let is_selected = self
            .node_selector
            .iter()
            .all(|(name, value)| node.labels.get(name) == Some(value));
        let is_tolerated = |taint| {
            self.tolerations
                .iter()
                .any(|toleration| tolerates(toleration, taint))
        };
        is_selected && node.taints.iter().all(is_tolerated)
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers = |field: &Option<String>, value: &str| {
        field
            .as_ref()
            .is_none_or(|field| field.is_empty() || field == value)
    };
    let takes_any_value = toleration.operator.as_deref() == Some("Exists");
    covers(&toleration.key, &taint.key)
        && covers(&toleration.effect, &taint.effect)
        && (takes_any_value || toleration.value == taint.value)
}

/// The sums over a member's nodes, as its SyncTarget shows them.
pub struct NodeTotals {
    pub capacity: Resources,
    /// What is allocatable to pods that have no toleration.
    pub allocatable: Resources,
}

impl NodeTotals {
    /// The sums over `nodes`.
    pub fn of(nodes: &Listing<Node>) -> Self {
        let nodes = nodes.iter().map(|(_, node)| node);
        let untainted = nodes.clone().filter(|node| node.taints.is_empty());
        Self {
            capacity: sum(nodes.map(|node| node.capacity)),
            allocatable: sum(untainted.map(|node| node.allocatable)),
        }
    }
}

fn sum(nodes: impl Iterator<Item = Amounts>) -> Resources {
    let mut totals = Amounts::default();
    for amounts in nodes {
        for (total, amount) in totals.iter_mut().zip(amounts) {
            *total += amount;
        }
    }
    let mut resources = Resources::new();
    for (Resource { name, unit, suffix }, total) in RESOURCES.into_iter().zip(totals) {
        resources.insert(
            name.into(),
            Quantity(format!("{:.0}{suffix}", total / unit)),
        );
    }
    resources
}
