//! A workload: a split or a root, in the one form that the plan takes.

use quintet::{
    meta::{Meta, Owner},
    outcome::{Error, Result},
    parse::parse_list,
};

use super::{
    dependencies::{DependencyName, uncopied},
    group::Group,
    rollout_status::count,
    source::CopySource,
    split::{Choices, ValidSpec},
    staging::Staging,
    targets::Targets,
};
use crate::api::{
    names::{ABANDON_ANNOTATION, DEFAULTED_REPLICAS_ANNOTATION},
    split::{Placement, Spec, Status},
};

/// A split or a root, validated.
pub struct Workload<'a> {
    pub owner: &'a Owner,
    /// The present revision.
    pub source: &'a CopySource,
    pub total: Total,
    pub targets: &'a Targets,
    pub choices: Choices,
    /// What the pods need and the controller does not copy, such as `Secret tls`.
    pub uncopied: Vec<String>,
    /// `spec.include`.
    pub included: &'a [DependencyName],
    pub group: Option<Group<'a>>,
    pub staging: Option<Staging<'a>>,
    pub record: Record<'a>,
}

impl<'a> Workload<'a> {
    /// A workload that is in no group, and has no staged rollout.
    pub fn new(
        owner: &'a Owner,
        spec: &'a ValidSpec,
        source: &'a CopySource,
        total: Total,
        record: Record<'a>,
    ) -> Self {
        Self {
            owner,
            source,
            total,
            targets: &spec.targets,
            choices: spec.choices,
            uncopied: uncopied(&source.template, &source.dependencies),
            included: &spec.included,
            group: None,
            staging: None,
            record,
        }
    }
}

/// The replicas over all members.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Total {
    /// The user has chosen this total.
    Given(u32),
    Omitted,
    /// The user omitted the total, and the controller has filled this in.
    Defaulted(u32),
    /// `spec.autoscaling` has chosen this total, and may choose no less than `min`.
    Autoscaled {
        replicas: u32,
        min: u32,
    },
}

impl Total {
    /// The total of a split, apart from its autoscaler.
    pub fn of(meta: &Meta, spec: &Spec, status: &Status) -> Self {
        let Some(total) = spec.replicas.map(count) else {
            return Self::Omitted;
        };
        if meta.annotation(DEFAULTED_REPLICAS_ANNOTATION) != Some(&total.to_string()) {
            Self::Given(total)
        } else if status.autoscaling.is_some() {
            // The value is from before the autoscaler, and must not stop what that has started.
            Self::Omitted
        } else {
            Self::Defaulted(total)
        }
    }
}

/// What the last reconcile recorded, in a split's status or on a root's leaves.
pub struct Record<'a> {
    pub placements: &'a [Placement],
    /// A hash of the weights and limits that the last plan divided the replicas by. `None` until a
    /// plan has been made, as on a hub that was rebuilt.
    pub basis: Option<&'a str>,
    /// The revision that the last plan was made for, if that is recorded.
    pub revision: Option<&'a str>,
    /// The members whose copies the user has told the controller to forget.
    pub abandoned: Vec<String>,
}

impl<'a> Record<'a> {
    /// Fails if the `workload`'s list of abandoned members cannot be read.
    pub fn new(
        workload: &Meta,
        placements: &'a [Placement],
        basis: Option<&'a str>,
    ) -> Result<Self> {
        let list = workload.annotation(ABANDON_ANNOTATION).unwrap_or_default();
        let abandoned = parse_list(list)
            .map_err(|why| Error::invalid_annotation(ABANDON_ANNOTATION, list, why))?;
        Ok(Self {
            placements,
            basis,
            revision: None,
            abandoned,
        })
    }

    /// A record whose `placements` name every copy, so that no other member is searched for one.
    pub fn complete(workload: &Meta, placements: &'a [Placement]) -> Result<Self> {
        Self::new(workload, placements, Some(""))
    }

    /// The recorded placement in `member`.
    pub fn placement(&self, member: &str) -> Option<&Placement> {
        self.placements
            .iter()
            .find(|placement| placement.target == member)
    }
}
