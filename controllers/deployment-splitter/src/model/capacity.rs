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

/// Each with the unit in which it is summed, and that unit's suffix.
const RESOURCES: [(&str, f64, &str); 3] = [
    ("cpu", 1e-3, "m"),
    ("memory", 1024.0, "Ki"),
    ("pods", 1.0, ""),
];
/// Taints with this prefix only mirror a node's conditions, and come and go with them.
const CONDITION_TAINTS: &str = "node.kubernetes.io/";

#[derive(PartialEq, Deserialize)]
#[serde(from = "v1::Node")]
pub struct Node {
    capacity: [f64; 3],
    /// Zero while it is cordoned or not ready.
    pub(super) allocatable: [f64; 3],
    labels: PackedLabels,
    /// Those that keep pods off.
    taints: Vec<Taint>,
}

impl Projection for Node {}

impl From<v1::Node> for Node {
    fn from(node: v1::Node) -> Self {
        let spec = node.spec.unwrap_or_default();
        let status = node.status.unwrap_or_default();
        let is_down = status
            .conditions
            .iter()
            .flatten()
            .any(|it| it.type_ == "Ready" && it.status != "True");
        let read = |resources: Option<Resources>| {
            RESOURCES
                .map(|(name, ..)| parse_quantity(&resources.as_ref()?.get(name)?.0).ok())
                .map(Option::unwrap_or_default)
        };
        let mut taints = spec.taints.unwrap_or_default();
        taints.retain(|taint| {
            taint.effect != "PreferNoSchedule" && !taint.key.starts_with(CONDITION_TAINTS)
        });
        Self {
            capacity: read(status.capacity),
            allocatable: if is_down || spec.unschedulable == Some(true) {
                [0.0; 3]
            } else {
                read(status.allocatable)
            },
            labels: node.metadata.labels.unwrap_or_default().into(),
            taints,
        }
    }
}

/// The fields of a pod's spec that rule nodes out.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Constraints {
    node_selector: Labels,
    tolerations: Vec<Toleration>,
}

impl Constraints {
    pub fn allow(&self, node: &Node) -> bool {
        self.node_selector
            .iter()
            .all(|(name, value)| node.labels.get(name) == Some(value))
            && node.taints.iter().all(|taint| {
                self.tolerations
                    .iter()
                    .any(|toleration| tolerates(toleration, taint))
            })
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers = |field: &Option<String>, value: &str| {
        field.as_ref().is_none_or(|it| it.is_empty() || it == value)
    };
    let takes_any_value = toleration.operator.as_deref() == Some("Exists");
    covers(&toleration.key, &taint.key)
        && covers(&toleration.effect, &taint.effect)
        && (takes_any_value || toleration.value == taint.value)
}

/// The capacity, and what is allocatable to pods that have no toleration.
pub fn sums(nodes: &Listing<Node>) -> (Resources, Resources) {
    let sum = |of: fn(&Node) -> [f64; 3]| {
        let totals = RESOURCES
            .into_iter()
            .enumerate()
            .map(|(index, (name, unit, suffix))| {
                let total = nodes
                    .iter()
                    .fold(0.0, |total, (_, node)| total + of(node)[index]);
                (
                    name.into(),
                    Quantity(format!("{:.0}{suffix}", total / unit)),
                )
            });
        totals.collect()
    };
    (
        sum(|node| node.capacity),
        sum(|node| {
            if node.taints.is_empty() {
                node.allocatable
            } else {
                [0.0; 3]
            }
        }),
    )
}
