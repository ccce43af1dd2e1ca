//! `spec.rollout`, validated.

use std::time::Duration;

use quintet::{
    outcome::{Error, Result},
    parse::parse_duration,
};

use super::{member::ObservedMember, source::CopySource, targets::Targets};
use crate::api::rollout::{Rollout, RolloutState};

const DEFAULT_SOAK: Duration = Duration::from_mins(1);

/// The order and the pace of a staged rollout.
pub struct Waves {
    /// Empty if each member is a wave.
    pub targets: Vec<Targets>,
    pub soak: Duration,
}

/// What a plan knows of a split's staged rollout.
pub struct Staging<'a> {
    pub waves: &'a Waves,
    /// What the last reconcile recorded.
    pub last: Option<&'a RolloutState>,
    /// The last good revision, if that is not the present one and could be read.
    pub last_good: Option<&'a CopySource>,
    /// The revision that the copies have if the split got its `spec.rollout` only just now.
    pub unstaged_revision: String,
}

impl Waves {
    /// Validates `spec`.
    pub fn new(spec: &Rollout) -> Result<Self> {
        let mut targets = Vec::new();
        for (index, wave) in spec.waves.iter().flatten().enumerate() {
            let field = format!("spec.rollout.waves[{index}].targets");
            if wave.targets.is_empty() {
                return Err(Error::invalid_spec(format!("{field} must pick a member")));
            }
            targets.push(Targets::picking(&field, &wave.targets)?);
        }
        let soak = match spec.soak.as_deref().map(str::trim) {
            None | Some("") => DEFAULT_SOAK,
            Some("0" | "0s" | "0m") => Duration::ZERO,
            Some(text) => parse_duration(text)
                .map_err(|why| Error::invalid_spec(format!("spec.rollout.soak {why}")))?,
        };
        Ok(Self { targets, soak })
    }

    /// The wave of `member`, counted from 1. It is at this `position` among all members, by name.
    pub fn of(&self, member: &ObservedMember, position: usize) -> i32 {
        let mut index = position;
        if !self.targets.is_empty() {
            let picking = self.targets.iter().position(|wave| wave.matches(member));
            index = picking.unwrap_or(self.targets.len());
        }
        i32::try_from(index + 1).unwrap_or(i32::MAX)
    }
}
