//! A workload: a split or a root, in the one form that the plan takes.

use quintet::{
    meta::{Meta, Owner},
    outcome::{Error, Result},
    parse::parse_list,
};

use super::{rollout_status::count, targets::Targets, template::Template};
use crate::api::{
    names::{ABANDON_ANNOTATION, DEFAULTED_REPLICAS_ANNOTATION},
    split::{Placement, Spec},
};

/// A split or a root, validated.
pub struct Workload<'a> {
    pub owner: &'a Owner,
    pub template: &'a Template,
    pub total: Total,
    pub targets: Targets,
    pub choices: Choices,
    /// What the pods need and the controller does not copy, such as `Secret tls`.
    pub uncopied: Vec<String>,
    pub record: Record<'a>,
}

/// The replicas over all members.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Total {
    /// The user has chosen this total.
    Given(u32),
    Omitted,
    /// The user omitted the total, and the controller has filled this in.
    Defaulted(u32),
}

impl Total {
    /// The total of a split.
    pub fn of(meta: &Meta, spec: &Spec) -> Self {
        let Some(total) = spec.replicas.map(count) else {
            return Self::Omitted;
        };
        if meta.annotation(DEFAULTED_REPLICAS_ANNOTATION) == Some(&total.to_string()) {
            Self::Defaulted(total)
        } else {
            Self::Given(total)
        }
    }
}

/// The boolean fields of a split's spec, with their defaults filled in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent options")]
pub struct Choices {
    pub failback: bool,
    pub member_autoscaling: bool,
    pub copy_secrets: bool,
    pub create_namespace: bool,
    pub adopt: bool,
}

impl Choices {
    /// The choices of a root, which are the defaults.
    pub fn of_root() -> Self {
        Self {
            failback: true,
            ..Self::default()
        }
    }

    /// The choices of a split.
    pub fn of(spec: &Spec) -> Self {
        Self {
            failback: spec.failback.unwrap_or(true),
            member_autoscaling: spec.member_autoscaling.unwrap_or(false),
            copy_secrets: spec.copy_secrets.unwrap_or(false),
            create_namespace: spec.create_namespace.unwrap_or(false),
            adopt: spec.adopt.unwrap_or(false),
        }
    }
}

/// What the last reconcile recorded, in a split's status or on a root's leaves.
pub struct Record<'a> {
    pub placements: &'a [Placement],
    /// A hash of the weights and limits that the last plan divided the replicas by. `None` until a
    /// plan has been made, as on a hub that was rebuilt.
    pub basis: Option<&'a str>,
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
