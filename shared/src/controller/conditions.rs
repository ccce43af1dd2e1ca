//! Status conditions, by kstatus' rules.

use jiff::Timestamp;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::outcome::{Next, Outcome, truncate};

const MESSAGE_LIMIT: usize = 4096;

/// What a pass found, to be put into a status.
pub struct Conclusion<'a> {
    pub outcome: &'a Outcome,
    pub generation: i64,
    pub paused: bool,
    pub now: Timestamp,
}

impl Conclusion<'_> {
    pub fn reason(&self) -> &'static str {
        self.outcome
            .as_ref()
            .map_or_else(|error| error.reason, |done| done.reason)
    }

    pub fn message(&self) -> &str {
        truncate(
            self.outcome
                .as_ref()
                .map_or_else(|error| &error.message, |done| &done.message),
            MESSAGE_LIMIT,
        )
    }

    fn is_ready(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|done| done.ready)
    }

    /// Sets one condition; `None` is Unknown. Its transition time moves only when its status does.
    pub fn set(
        &self,
        conditions: &mut Vec<Condition>,
        name: &str,
        holds: Option<bool>,
        reason: &str,
        message: &str,
    ) {
        let mut condition = Condition {
            type_: name.into(),
            status: holds
                .map_or("Unknown", |holds| if holds { "True" } else { "False" })
                .into(),
            reason: reason.into(),
            message: truncate(message, MESSAGE_LIMIT).into(),
            observed_generation: Some(self.generation),
            last_transition_time: Time(self.now),
        };
        match conditions.iter_mut().find(|old| old.type_ == name) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.clone();
                }
                *old = condition;
            }
            None => conditions.push(condition),
        }
    }

    /// Sets `Ready`, and `Reconciling` or `Stalled` for as long as one of them holds.
    pub fn set_kstatus(&self, conditions: &mut Vec<Condition>) {
        let stalled = self
            .outcome
            .as_ref()
            .is_err_and(|error| error.next == Next::Stall);
        let paused = self.paused && !stalled;
        if paused {
            let message = format!(
                "paused by the annotation quintet.dev/paused; {}",
                self.message()
            );
            self.set(conditions, "Ready", None, "Paused", &message);
        } else {
            self.set(
                conditions,
                "Ready",
                Some(self.is_ready()),
                self.reason(),
                self.message(),
            );
        }
        for (name, holds) in [
            ("Reconciling", !self.is_ready() && !stalled && !paused),
            ("Stalled", stalled),
        ] {
            if holds {
                self.set(conditions, name, Some(true), self.reason(), self.message());
            } else {
                conditions.retain(|condition| condition.type_ != name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{Done, Error};

    fn conclude(
        conditions: &mut Vec<Condition>,
        outcome: &Outcome,
        paused: bool,
        second: i64,
    ) -> String {
        let now = Timestamp::from_second(second).unwrap();
        Conclusion {
            outcome,
            generation: second,
            paused,
            now,
        }
        .set_kstatus(conditions);
        assert!(
            conditions
                .iter()
                .all(|condition| condition.observed_generation == Some(second))
        );
        conditions
            .iter()
            .map(|c| format!("{}={}", c.type_, c.status))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn each_outcome_replaces_the_conditions_of_the_last() {
        let mut conditions = Vec::new();
        for (outcome, paused, expected) in [
            (
                Ok(Done::pending("Rolling", "")),
                false,
                "Ready=False Reconciling=True",
            ),
            (
                Err(Error::invalid_spec("")),
                false,
                "Ready=False Stalled=True",
            ),
            (
                Err(Error::wait("Missing", "")),
                false,
                "Ready=False Reconciling=True",
            ),
            (Ok(Done::ready("Fine", "")), true, "Ready=Unknown"),
            (Ok(Done::ready("Fine", "")), false, "Ready=True"),
        ] {
            assert_eq!(conclude(&mut conditions, &outcome, paused, 1), expected);
        }
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Vec::new();
        conclude(&mut conditions, &Err(Error::wait("One", "")), false, 1);
        conclude(&mut conditions, &Err(Error::wait("Other", "")), false, 2);
        assert_eq!(conditions[0].last_transition_time.0.as_second(), 1);
        conclude(&mut conditions, &Ok(Done::nothing()), false, 3);
        assert_eq!(conditions[0].last_transition_time.0.as_second(), 3);
    }
}
