//! The leaves that a root has on the hub.

use std::{collections::BTreeMap, sync::Arc};

use quintet::{children::Child, meta::json, outcome::Result};

use super::rollout_status::RolloutStatus;
use crate::api::{leaf::LeafRecord, names::PLACEMENT_ANNOTATION, split::Placement};

/// The name of the leaf of `root` for `member`, which is also the name of the copy there.
pub fn leaf_name(root: &str, member: &str) -> String {
    format!("{root}--{member}")
}

/// A root's leaves, by member.
#[derive(Default)]
pub struct Leaves(BTreeMap<String, Leaf>);

struct Leaf {
    object: Arc<Child>,
    /// `None` for a leaf that kcp's splitter made.
    record: Option<LeafRecord>,
}

/// Who takes a leaf to its member.
#[derive(Clone)]
pub enum LeafSync {
    /// The controller has pushed the leaf, and has written the leaf's status too.
    Pushed,
    /// A syncer may, and then reports this progress in the leaf's status.
    External(Box<RolloutStatus>),
}

impl Leaves {
    /// Sorts the `children` of the root named `root` by member.
    pub fn new(root: &str, children: Vec<Arc<Child>>) -> Self {
        let prefix = leaf_name(root, "");
        let mut leaves = BTreeMap::new();
        for object in children {
            if let Some(member) = object.meta.name.strip_prefix(&prefix) {
                let record = object
                    .meta
                    .annotation(PLACEMENT_ANNOTATION)
                    .and_then(|text| json::decode(text).ok());
                leaves.insert(member.to_owned(), Leaf { object, record });
            }
        }
        Self(leaves)
    }

    /// Whether the controller has pushed the leaf for `member`.
    pub fn is_pushed(&self, member: &str) -> bool {
        let record = self.0.get(member).and_then(|leaf| leaf.record.as_ref());
        record.is_some_and(|record| record.pushed)
    }

    /// Who takes each leaf to its member.
    pub fn syncs(&self) -> Result<BTreeMap<String, LeafSync>> {
        let mut syncs = BTreeMap::new();
        for (member, leaf) in &self.0 {
            let progress = RolloutStatus::of(&leaf.object)?;
            let sync = if self.is_pushed(member) {
                LeafSync::Pushed
            } else {
                LeafSync::External(Box::new(progress))
            };
            syncs.insert(member.clone(), sync);
        }
        Ok(syncs)
    }

    /// The basis of the last plan.
    pub fn basis(&self) -> Option<&str> {
        self.records().next().map(|record| record.basis.as_str())
    }

    /// The recorded placements.
    pub fn placements(&self) -> Vec<Placement> {
        self.records()
            .filter_map(|record| record.placement.clone())
            .collect()
    }

    /// The recorded placements of the leaves that the controller has pushed.
    pub fn pushed_placements(&self) -> Vec<Placement> {
        let pushed = self.records().filter(|record| record.pushed);
        pushed
            .filter_map(|record| record.placement.clone())
            .collect()
    }

    fn records(&self) -> impl Iterator<Item = &LeafRecord> {
        self.0.values().filter_map(|leaf| leaf.record.as_ref())
    }
}

/// Which kind of workload is being reconciled.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    Split,
    /// With its leaves by member, whose status speaks for the members that have no kubeconfig.
    Root(&'a BTreeMap<String, LeafSync>),
}

impl Form<'_> {
    /// The name that the copy of `template` has in `member`.
    pub fn copy_name(self, template: &str, member: &str) -> String {
        match self {
            Self::Split => template.into(),
            Self::Root(_) => leaf_name(template, member),
        }
    }
}
