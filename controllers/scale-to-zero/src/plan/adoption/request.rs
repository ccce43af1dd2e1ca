//! What the annotations of one Service or Namespace ask for.

use std::time::Duration;

use quintet::{
    meta::Meta,
    outcome::{Error, Result},
};

use crate::{
    api::annotations::{AWAKE_HOURS, SleepAfter, check_spelling},
    model::awake_hours::AwakeHours,
};

/// A request for sleep, or for none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// The object opts out, and asks for nothing else.
    pub is_never: bool,
    pub cooldown: Option<Duration>,
    pub awake_hours: Option<String>,
}

impl Request {
    pub fn of(meta: &Meta) -> Result<Self> {
        let cooldown = match SleepAfter::of(meta)? {
            Some(SleepAfter::Never) => {
                return Ok(Self {
                    is_never: true,
                    ..Self::default()
                });
            }
            Some(SleepAfter::Cooldown(cooldown)) => Some(cooldown),
            None => None,
        };
        check_spelling(meta)?;
        let awake_hours = meta.annotation(AWAKE_HOURS);
        if let Some(text) = awake_hours {
            AwakeHours::parse(text)
                .map_err(|why| Error::invalid_annotation(AWAKE_HOURS, text, why))?;
        }
        Ok(Self {
            is_never: false,
            cooldown,
            awake_hours: awake_hours.map(Into::into),
        })
    }

    /// Whether it asks for sleep.
    pub fn asks(&self) -> bool {
        self.cooldown.is_some() || self.awake_hours.is_some()
    }

    /// This request, with what it leaves open taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            is_never: self.is_never,
            cooldown: self.cooldown.or(other.cooldown),
            awake_hours: self.awake_hours.or(other.awake_hours),
        }
    }
}
