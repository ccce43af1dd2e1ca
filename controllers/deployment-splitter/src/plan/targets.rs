//! Which members a workload may use, and with what weight and bounds.

use kube::core::{Selector, SelectorExt};
use quintet::{
    meta::{Key, Labels, sha256},
    outcome::{Error, Result},
};

use super::{division::Member, standing::Standing, webster::Claim};
use crate::{api::split::Target, model::progress::count};

/// `spec.targets`, checked.
pub struct Targets(Vec<(Target, Selector)>);

impl Targets {
    pub fn all() -> Self {
        Self(vec![(Target::default(), Selector::default())])
    }

    pub fn new(targets: &[Target]) -> Result<Self> {
        let rule = |(number, target): (usize, &Target)| {
            let invalid = |why: &dyn std::fmt::Display| {
                Error::invalid_spec(format!("spec.targets[{number}]: {why}"))
            };
            if target.name.is_some() == target.selector.is_some() {
                return Err(invalid(&"give either a name or a selector"));
            }
            if target.max.is_some_and(|max| Some(max) < target.min) {
                return Err(invalid(&"min exceeds max"));
            }
            let selector = target
                .selector
                .clone()
                .unwrap_or_default()
                .try_into()
                .map_err(|error| invalid(&error))?;
            Ok((target.clone(), selector))
        };
        if targets.is_empty() {
            Ok(Self::all())
        } else {
            targets
                .iter()
                .enumerate()
                .map(rule)
                .collect::<Result<_>>()
                .map(Self)
        }
    }

    /// The SyncTargets that are given by name, each with the position of its entry.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0
            .iter()
            .enumerate()
            .filter_map(|(number, (target, _))| Some((number, target.name.as_deref()?)))
    }

    /// The first entry that matches a member.
    pub fn find(&self, name: &str, labels: &Labels) -> Option<&Target> {
        let matches = |(target, selector): &&(Target, Selector)| {
            target.name.as_deref().is_none_or(|it| it == name) && selector.matches(labels)
        };
        self.0.iter().find(matches).map(|(target, _)| target)
    }

    pub(super) fn claim(&self, workload: &Key, member: &Member) -> Claim {
        // Differs between workloads, so that their odd replicas do not all land on one member.
        let tie_break =
            u64::from_str_radix(&sha256(format!("{workload}/{}", member.name))[..16], 16)
                .unwrap_or_default();
        let target = if member.standing == Standing::Removed {
            None
        } else {
            self.find(&member.name, &member.labels)
        };
        let Some(target) = target else {
            return Claim {
                weight: 0,
                min: 0,
                max: 0,
                tie_break,
            };
        };
        let weight = target.weight.map_or(1, count);
        let min = target.min.map_or(0, count);
        Claim {
            weight,
            min,
            max: if weight == 0 {
                min
            } else {
                target.max.map_or(u32::MAX, count)
            },
            tie_break,
        }
    }
}
