//! The spec of a split, validated.

use std::sync::Arc;

use quintet::{
    meta::Key,
    outcome::{Error, Result},
};

use super::{
    autoscaler::Autoscaler,
    dependencies::{DependencyKind, DependencyName, OptIns},
    overrides::Overrides,
    staging::Waves,
    targets::Targets,
};
use crate::api::split::{Mode, Spec};

/// The parts of a split's spec that can be invalid, and its choices.
pub struct ValidSpec {
    pub targets: Targets,
    pub choices: Choices,
    pub overrides: Arc<Overrides>,
    pub included: Vec<DependencyName>,
    pub waves: Option<Waves>,
    pub autoscaler: Option<Autoscaler>,
}

impl ValidSpec {
    /// Validates `spec`.
    pub fn new(spec: &Spec) -> Result<Self> {
        let choices = Choices::of(spec);
        Ok(Self {
            targets: Targets::new(spec.targets.as_deref().unwrap_or_default())?,
            choices,
            overrides: Arc::new(Overrides::new(spec.overrides.clone().unwrap_or_default())?),
            included: included(spec, choices)?,
            waves: spec.rollout.as_ref().map(Waves::new).transpose()?,
            autoscaler: Autoscaler::of(spec)?,
        })
    }

    /// The spec that a root has in effect: all members, equally, with the defaults.
    pub fn of_root() -> Self {
        Self {
            targets: Targets::all(),
            choices: Choices::of(&Spec::default()),
            overrides: Arc::default(),
            included: Vec::new(),
            waves: None,
            autoscaler: None,
        }
    }
}

/// The fields of a split's spec that cannot be invalid, with their defaults filled in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent options")]
pub struct Choices {
    pub mode: Mode,
    pub failback: bool,
    pub member_autoscaling: bool,
    pub opt_ins: OptIns,
    pub create_namespace: bool,
    pub adopt: bool,
    pub allow_hub_replicas: bool,
}

impl Choices {
    /// The choices of a split.
    pub fn of(spec: &Spec) -> Self {
        Self {
            mode: spec.mode.unwrap_or_default(),
            failback: spec.failback.unwrap_or(true),
            member_autoscaling: spec.member_autoscaling.unwrap_or(false),
            opt_ins: OptIns {
                secrets: spec.copy_secrets.unwrap_or(false),
                roles: spec.copy_roles.unwrap_or(false),
            },
            create_namespace: spec.create_namespace.unwrap_or(false),
            adopt: spec.adopt.unwrap_or(false),
            allow_hub_replicas: spec.allow_hub_replicas.unwrap_or(false),
        }
    }
}

fn included(spec: &Spec, choices: Choices) -> Result<Vec<DependencyName>> {
    let mut names = Vec::new();
    for (index, object) in spec.include.iter().flatten().enumerate() {
        let invalid = |why: &str| Error::invalid_spec(format!("spec.include[{index}]: {why}"));
        let kind = DependencyKind::parse(&object.kind);
        let kind = kind.map_err(|why| invalid(&format!("the kind {why}")))?;
        if !choices.opt_ins.allow(kind) {
            return Err(invalid(
                "Secrets need copySecrets, and Roles and bindings copyRoles",
            ));
        }
        if !Key::global(&object.name).is_valid() {
            return Err(invalid("no object can have that name"));
        }
        names.push(kind.named(&object.name));
    }
    Ok(names)
}
