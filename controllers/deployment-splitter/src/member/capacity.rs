//! A member's capacity: the sums over its nodes.

use std::ops::{Add, Mul, Sub};

use k8s_openapi::{api::core::v1, apimachinery::pkg::api::resource::Quantity};
use quintet::json::parse_quantity;
use quintet::{Listing, Projection};
use serde::Deserialize;
use serde_json::Value;

use crate::api::target::Resources;

/// Each with the unit in which it is summed, and that unit's suffix.
const RESOURCES: [(&str, f64, &str); 3] = [("cpu", 1e-3, "m"), ("memory", 1024.0, "Ki"), ("pods", 1.0, "")];

#[derive(PartialEq, Deserialize)]
#[serde(from = "v1::Node")]
pub struct Node {
    capacity: [f64; 3],
    allocatable: [f64; 3],
}

impl Projection for Node {}

impl From<v1::Node> for Node {
    fn from(node: v1::Node) -> Self {
        let (status, cordoned) =
            (node.status.unwrap_or_default(), node.spec.and_then(|spec| spec.unschedulable) == Some(true));
        let read = |resources: Option<Resources>| {
            RESOURCES.map(|(name, ..)| parse_quantity(&resources.as_ref()?.get(name)?.0)).map(Option::unwrap_or_default)
        };
        Self { capacity: read(status.capacity), allocatable: read(status.allocatable.filter(|_| !cordoned)) }
    }
}

/// The capacity, and what is allocatable.
pub fn sums(nodes: &Listing<Node>) -> (Resources, Resources) {
    let sum = |of: fn(&Node) -> [f64; 3]| {
        let totals = RESOURCES.into_iter().enumerate().map(|(index, (name, unit, suffix))| {
            let total = nodes.iter().fold(0.0, |total, (_, node)| total + of(node)[index]);
            (name.into(), Quantity(format!("{:.0}{suffix}", total / unit)))
        });
        totals.collect()
    };
    (sum(|node| node.capacity), sum(|node| node.allocatable))
}

/// CPU, memory and pods, in thousandths. As whole numbers they can be added and taken off again exactly.
#[derive(Clone, Copy, Default)]
pub struct Demand([i128; 3]);

impl Demand {
    /// What one pod with this spec requests.
    pub fn of(pod: &Value) -> Self {
        let containers = || pod["containers"].as_array().into_iter().flatten().map(|container| &container["resources"]);
        let requested = |name: &str| -> f64 {
            containers()
                .filter_map(|it| parse_quantity(it["requests"][name].as_str().or(it["limits"][name].as_str())?))
                .sum()
        };
        Self([requested("cpu"), requested("memory"), 1.0].map(thousandths))
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates, which leaves room to multiply and add")]
fn thousandths(amount: f64) -> i128 {
    ((amount * 1000.0).round() as i64).into()
}

impl Add for Demand {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] + other.0[index]))
    }
}

impl Sub for Demand {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] - other.0[index]))
    }
}

impl Mul<u32> for Demand {
    type Output = Self;

    fn mul(self, replicas: u32) -> Self {
        Self(self.0.map(|amount| amount * i128::from(replicas)))
    }
}

/// How many pods of `each` fit beside what is `taken`. It errs on the high side: other people's pods are not counted.
pub fn room(nodes: &Listing<Node>, taken: Demand, each: Demand) -> Option<u32> {
    let free = nodes.iter().map(|(_, node)| Demand(node.allocatable.map(thousandths))).reduce(Add::add)? - taken;
    let fitting = free.0.into_iter().zip(each.0).filter(|&(_, each)| each > 0).map(|(free, each)| free.max(0) / each);
    fitting.min().map(|pods| pods.try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn case_08_14_room_counts_our_other_workloads_and_is_never_negative() {
        let nodes = vec![(Arc::default(), Arc::new(Node { capacity: [0.0; 3], allocatable: [4.0, 1e9, 10.0] }))];
        let each = Demand::of(&serde_json::json!({"containers": [{"resources": {"requests": {"cpu": "500m"}}}]}));
        let beside = |cpu| room(&nodes, Demand([cpu, 0.0, 1.0].map(thousandths)), each);
        assert_eq!([beside(1.0), beside(9.0), room(&Vec::new(), each, each)], [Some(6), Some(0), None]);
    }

    #[test]
    fn quantities_are_read_in_each_notation() {
        for (text, value) in
            [("4", 4.0), ("1500m", 1.5), ("2Ki", 2048.0), ("1Mi", 1_048_576.0), ("3M", 3e6), ("1e3", 1e3)]
        {
            assert_eq!(parse_quantity(text), Some(value), "{text}");
        }
        assert_eq!(["", "Gi", "1x", "1é", "1e999"].map(parse_quantity), [None; 5]);
    }
}
