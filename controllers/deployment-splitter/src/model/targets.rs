//! Which members a list of names and selectors picks, and with what weight and bounds.

use std::fmt::Display;

use kube::core::{Selector, SelectorExt};
use quintet::{
    meta::Labels,
    outcome::{Error, Result},
};

use super::member::ObservedMember;
use crate::api::{overrides::MemberSelector, split::Target};

/// `spec.targets`, or the targets of an override or a wave, validated.
pub struct Targets(Vec<Entry>);

#[derive(Default)]
struct Entry {
    /// Such as `spec.targets[0]`.
    field: String,
    target: Target,
    selector: Selector,
}

impl Entry {
    fn new(field: String, target: Target) -> Result<Self> {
        let invalid = |why: &dyn Display| Error::invalid_spec(format!("{field}: {why}"));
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
            selector: selector.try_into().map_err(|error| invalid(&error))?,
            field,
            target,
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
        Self::at("spec.targets", targets.to_vec())
    }

    /// Validates the list at `field`, whose entries have no weights. An empty list is [`Self::all`].
    pub fn picking(field: &str, selectors: &[MemberSelector]) -> Result<Self> {
        let targets = selectors.iter().map(|entry| Target {
            name: entry.name.clone(),
            selector: entry.selector.clone(),
            ..Target::default()
        });
        Self::at(field, targets.collect())
    }

    fn at(field: &str, targets: Vec<Target>) -> Result<Self> {
        if targets.is_empty() {
            return Ok(Self::all());
        }
        let entries = targets
            .into_iter()
            .enumerate()
            .map(|(index, target)| Entry::new(format!("{field}[{index}]"), target));
        Ok(Self(entries.collect::<Result<_>>()?))
    }

    /// The SyncTargets that are given by name, each after the field of its entry.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .filter_map(|entry| Some((entry.field.as_str(), entry.target.name.as_deref()?)))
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
