//! What pods ask of a member, and how many more would fit.

use std::ops::{Add, Mul, Sub};

use quintet::{cache::Listing, parse::parse_quantity};
use serde::Deserialize;
use serde_json::Value;

use super::capacity::{Constraints, Node};

/// CPU, memory and pods, in thousandths. As whole numbers they can be added and subtracted again
/// exactly.
#[derive(Clone, Copy, Default)]
pub struct ResourceRequests([i128; 3]);

impl ResourceRequests {
    /// What one pod with this spec requests.
    pub fn of(pod: &Value) -> Self {
        Self([requested(pod, "cpu"), requested(pod, "memory"), 1.0].map(thousandths))
    }

    /// How many pods that demand `each` fit into this amount.
    fn fits(self, each: Self) -> i128 {
        let needed = self.0.into_iter().zip(each.0).filter(|&(_, each)| each > 0);
        needed
            .map(|(free, each)| free.max(0) / each)
            .min()
            .unwrap_or_default()
    }
}

/// How much of `resource` a pod's containers request. A limit stands in for a missing request.
fn requested(pod: &Value, resource: &str) -> f64 {
    let mut total = 0.0;
    for container in pod["containers"].as_array().into_iter().flatten() {
        let request = container["resources"]["requests"][resource].as_str();
        let limit = container["resources"]["limits"][resource].as_str();
        if let Some(quantity) = request.or(limit) {
            total += parse_quantity(quantity).unwrap_or_default();
        }
    }
    total
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "the cast saturates, which leaves room to multiply and add"
)]
fn thousandths(amount: f64) -> i128 {
    ((amount * 1000.0).round() as i64).into()
}

impl Add for ResourceRequests {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] + other.0[index]))
    }
}

impl Sub for ResourceRequests {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] - other.0[index]))
    }
}

impl Mul<u32> for ResourceRequests {
    type Output = Self;

    fn mul(self, replicas: u32) -> Self {
        Self(self.0.map(|amount| amount * i128::from(replicas)))
    }
}

/// How many pods with this spec fit beside what is `taken`, or `None` if no node is known. The
/// estimate is high: pods that are not the controller's are not counted, and neither is affinity.
pub fn room(nodes: &Listing<Node>, taken: ResourceRequests, pod: &Value) -> Option<u32> {
    let each = ResourceRequests::of(pod);
    let constraints = Constraints::deserialize(pod).unwrap_or_default();
    let size = |node: &Node| ResourceRequests(node.allocatable.map(thousandths));
    let free = nodes.iter().map(|(_, node)| size(node)).reduce(Add::add)? - taken;
    let on_empty_nodes: i128 = nodes
        .iter()
        .filter(|(_, node)| constraints.allow(node))
        .map(|(_, node)| size(node).fits(each))
        .sum();
    Some(
        free.fits(each)
            .min(on_empty_nodes)
            .try_into()
            .unwrap_or(u32::MAX),
    )
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    /// Nodes of four CPUs, each with a spec and a Ready status.
    fn nodes(nodes: &[(Value, &str)]) -> Listing<Node> {
        let node = |(spec, ready): &(Value, &str)| {
            let conditions = json!([{"type": "Ready", "status": ready}]);
            let status =
                json!({"allocatable": {"cpu": "4", "pods": "10"}, "conditions": conditions});
            let node =
                json!({"metadata": {"labels": {"os": "linux"}}, "spec": spec, "status": status});
            (
                Arc::default(),
                Arc::new(serde_json::from_value(node).unwrap()),
            )
        };
        nodes.iter().map(node).collect()
    }

    fn pod(cpu: &str) -> Value {
        json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]})
    }

    #[test]
    fn room_counts_the_other_workloads_and_is_never_negative() {
        let beside = |cpu| {
            room(
                &nodes(&[(json!({}), "True")]),
                ResourceRequests::of(&pod(cpu)),
                &pod("500m"),
            )
        };
        assert_eq!([beside("1"), beside("9")], [Some(6), Some(0)]);
        assert_eq!(
            room(&Vec::new(), ResourceRequests::default(), &pod("1")),
            None
        );
    }

    #[test]
    fn only_nodes_that_can_run_the_pod_count() {
        let tainted = json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]});
        let nodes = nodes(&[
            (json!({}), "True"),
            (json!({}), "Unknown"),
            (tainted, "True"),
        ]);
        let room_with = |cpu, field: &str, value| {
            let mut pod = pod(cpu);
            pod[field] = value;
            room(&nodes, ResourceRequests::default(), &pod)
        };
        assert_eq!(
            room_with("1", "nodeSelector", json!({"os": "linux"})),
            Some(4)
        );
        assert_eq!(
            room_with("1", "nodeSelector", json!({"os": "windows"})),
            Some(0)
        );
        assert_eq!(
            room_with(
                "1",
                "tolerations",
                json!([{"key": "gpu", "operator": "Exists"}])
            ),
            Some(8)
        );
        assert_eq!(
            room_with("5", "tolerations", json!([{"operator": "Exists"}])),
            Some(0)
        );
        assert_eq!(
            crate::model::capacity::NodeTotals::of(&nodes).allocatable["cpu"].0,
            "4000m"
        );
    }
}
