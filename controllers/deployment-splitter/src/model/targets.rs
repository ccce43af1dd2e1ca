//! Which members a workload may use, and with what weight and bounds.

use std::fmt::Display;

use kube::core::{Selector, SelectorExt};
use quintet::{
    meta::Labels,
    outcome::{Error, Result},
};

use super::member::ObservedMember;
use crate::api::split::Target;

/// `spec.targets`, validated.
pub struct Targets(Vec<Entry>);

#[derive(Default)]
struct Entry {
    target: Target,
    selector: Selector,
}

impl Entry {
    fn new(index: usize, target: &Target) -> Result<Self> {
        let invalid =
            |why: &dyn Display| Error::invalid_spec(format!("spec.targets[{index}]: {why}"));
        if target.name.is_some() == target.selector.is_some() {
            return Err(invalid(&"give either a name or a selector"));
        }
        if let (Some(min), Some(max)) = (target.min, target.max)
            && min > max
        {
            return Err(invalid(&"min exceeds max"));
        }
        let selector = target.selector.clone().unwrap_or_default();
        Ok(Self {
            target: target.clone(),
            selector: selector.try_into().map_err(|error| invalid(&error))?,
        })
    }

    fn matches(&self, name: &str, labels: &Labels) -> bool {
        let wanted_name = self.target.name.as_deref();
        wanted_name.is_none_or(|wanted| wanted == name) && self.selector.matches(labels)
    }
}

impl Targets {
    /// Every member, with equal weights.
    pub fn all() -> Self {
        Self(vec![Entry::default()])
    }

    /// Validates `spec.targets`. An empty list is [`Self::all`].
    pub fn new(targets: &[Target]) -> Result<Self> {
        if targets.is_empty() {
            return Ok(Self::all());
        }
        let entries = targets
            .iter()
            .enumerate()
            .map(|(index, target)| Entry::new(index, target));
        Ok(Self(entries.collect::<Result<_>>()?))
    }

    /// The SyncTargets that are given by name, each with the index of its entry.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0
            .iter()
            .enumerate()
            .filter_map(|(index, entry)| Some((index, entry.target.name.as_deref()?)))
    }

    /// The first entry that matches a member.
    pub fn find(&self, name: &str, labels: &Labels) -> Option<&Target> {
        let entry = self.0.iter().find(|entry| entry.matches(name, labels))?;
        Some(&entry.target)
    }

    /// Whether any entry matches `member`.
    pub fn matches(&self, member: &ObservedMember) -> bool {
        self.find(&member.name, &member.labels).is_some()
    }
}
