//! A member's capacity: the sums over its nodes.

use std::sync::Arc;

use k8s_openapi::{api::core::v1, apimachinery::pkg::api::resource::Quantity};
use quintet::{Key, Projection};
use serde::Deserialize;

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
            RESOURCES.map(|(name, ..)| parse(&resources.as_ref()?.get(name)?.0)).map(Option::unwrap_or_default)
        };
        Self { capacity: read(status.capacity), allocatable: read(status.allocatable.filter(|_| !cordoned)) }
    }
}

/// The capacity, and what is allocatable.
pub fn sums(nodes: &[(Key, Arc<Node>)]) -> (Resources, Resources) {
    let sum = |of: fn(&Node) -> [f64; 3]| {
        let totals = RESOURCES.into_iter().enumerate().map(|(index, (name, unit, suffix))| {
            let total = nodes.iter().fold(0.0, |total, (_, node)| total + of(node)[index]);
            (name.into(), Quantity(format!("{:.0}{suffix}", total / unit)))
        });
        totals.collect()
    };
    (sum(|node| node.capacity), sum(|node| node.allocatable))
}

fn parse(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = |prefix: &str| {
        ["k", "M", "G", "T", "P", "E"]
            .iter()
            .zip(1..)
            .find(|(it, _)| it.eq_ignore_ascii_case(prefix))
            .map(|(_, power)| power)
    };
    let unit = match &quantity[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        suffix => match suffix.strip_suffix('i') {
            Some(prefix) => 1024_f64.powi(power(prefix)?),
            None => 1000_f64.powi(power(suffix)?),
        },
    };
    Some(number.parse::<f64>().ok()? * unit).filter(|value| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_each_notation() {
        for (text, value) in
            [("4", 4.0), ("1500m", 1.5), ("2Ki", 2048.0), ("1Mi", 1_048_576.0), ("3M", 3e6), ("1e3", 1e3)]
        {
            assert_eq!(parse(text), Some(value), "{text}");
        }
        assert_eq!(["", "Gi", "1x", "1é", "1e999"].map(parse), [None; 5]);
    }
}
