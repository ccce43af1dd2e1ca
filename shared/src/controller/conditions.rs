//! Status conditions, by kstatus' rules.

use jiff::Timestamp;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::outcome::{AnyReason, CommonReason, Next, Outcome, truncate};

const MESSAGE_LIMIT: usize = 4096;

/// The condition `name` among `conditions`.
pub fn find<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == name)
}

/// Whether the condition `name` is among `conditions`, and true.
pub fn is_true(conditions: &[Condition], name: &str) -> bool {
    find(conditions, name).is_some_and(|condition| condition.status == "True")
}

/// A condition as a reconcile finds it, before it is given a generation and a transition time.
#[derive(Clone, Debug, PartialEq)]
pub struct ConditionUpdate {
    /// The condition's type, such as `Available`.
    pub name: String,
    /// `None` is `Unknown`.
    pub status: Option<bool>,
    /// The name of a reason, or several names joined by commas.
    pub reason: String,
    pub message: String,
}

impl ConditionUpdate {
    /// A condition whose `status` is `true`, `false`, or `None` for `Unknown`.
    pub fn new(
        name: impl Into<String>,
        status: impl Into<Option<bool>>,
        reason: impl Into<AnyReason>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            status: status.into(),
            reason: reason.into().to_string(),
            message: message.into(),
        }
    }
}

/// How a reconcile ended, which [`super::Status::conclude`] records in a status.
pub struct Conclusion<'a> {
    pub outcome: &'a Outcome,
    /// The conditions that the reconcile reported beside its outcome.
    pub conditions: &'a [ConditionUpdate],
    /// The generation that was reconciled.
    pub generation: i64,
    pub paused: bool,
    pub now: Timestamp,
}

impl Conclusion<'_> {
    /// The outcome's reason, whether it is a success or a failure.
    pub fn reason(&self) -> AnyReason {
        match self.outcome {
            Ok(done) => done.reason,
            Err(error) => error.reason,
        }
    }

    /// The outcome's message, cut to the length that a condition may have.
    pub fn message(&self) -> &str {
        let message = match self.outcome {
            Ok(done) => &done.message,
            Err(error) => &error.message,
        };
        truncate(message, MESSAGE_LIMIT)
    }

    /// A condition with the outcome's reason and message.
    pub fn condition(&self, name: &str, status: impl Into<Option<bool>>) -> ConditionUpdate {
        ConditionUpdate::new(name, status, self.reason(), self.message())
    }

    /// Sets one of `conditions`. Its transition time moves only when its status does.
    pub fn set(&self, conditions: &mut Vec<Condition>, update: &ConditionUpdate) {
        let status = match update.status {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let mut condition = Condition {
            type_: update.name.clone(),
            status: status.into(),
            reason: update.reason.clone(),
            message: truncate(&update.message, MESSAGE_LIMIT).into(),
            observed_generation: Some(self.generation),
            last_transition_time: Time(self.now),
        };
        match conditions.iter_mut().find(|old| old.type_ == update.name) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.clone();
                }
                *old = condition;
            }
            None => conditions.push(condition),
        }
    }

    /// Sets the conditions that the reconcile reported beside its outcome.
    pub fn set_reported(&self, conditions: &mut Vec<Condition>) {
        for update in self.conditions {
            self.set(conditions, update);
        }
    }

    /// Sets `Ready`. Sets `Reconciling` or `Stalled` while it holds, and otherwise removes it.
    pub fn set_kstatus(&self, conditions: &mut Vec<Condition>) {
        let is_ready = self.outcome.as_ref().is_ok_and(|done| done.ready);
        let is_stalled = self
            .outcome
            .as_ref()
            .is_err_and(|error| error.next == Next::Stall);
        let is_paused = self.paused && !is_stalled;
        let is_reconciling = !is_ready && !is_stalled && !is_paused;

        let ready = if is_paused {
            let message = format!(
                "paused by the annotation quintet.dev/paused; {}",
                self.message()
            );
            ConditionUpdate::new("Ready", None, CommonReason::Paused, message)
        } else {
            self.condition("Ready", is_ready)
        };
        self.set(conditions, &ready);
        for (name, holds) in [("Reconciling", is_reconciling), ("Stalled", is_stalled)] {
            if holds {
                self.set(conditions, &self.condition(name, true));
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

    /// Concludes at the time `second`, which is also the generation. Returns a short form.
    fn conclude(
        conditions: &mut Vec<Condition>,
        outcome: &Outcome,
        paused: bool,
        second: i64,
    ) -> String {
        let now = Timestamp::from_second(second).unwrap();
        Conclusion {
            outcome,
            conditions: &[],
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
        let short: Vec<_> = conditions
            .iter()
            .map(|condition| format!("{}={}", condition.type_, condition.status))
            .collect();
        short.join(" ")
    }

    #[test]
    fn each_outcome_replaces_the_conditions_of_the_last() {
        let mut conditions = Vec::new();
        for (outcome, paused, expected) in [
            (
                Ok(Done::pending(CommonReason::CacheLoading, "")),
                false,
                "Ready=False Reconciling=True",
            ),
            (
                Err(Error::invalid_spec("")),
                false,
                "Ready=False Stalled=True",
            ),
            (
                Err(Error::contested("")),
                false,
                "Ready=False Reconciling=True",
            ),
            (Ok(Done::nothing()), true, "Ready=Unknown"),
            (Ok(Done::nothing()), false, "Ready=True"),
        ] {
            assert_eq!(conclude(&mut conditions, &outcome, paused, 1), expected);
        }
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Vec::new();
        conclude(&mut conditions, &Err(Error::contested("")), false, 1);
        conclude(
            &mut conditions,
            &Err(Error::wait(CommonReason::NameTaken, "")),
            false,
            2,
        );
        assert_eq!(conditions[0].last_transition_time.0.as_second(), 1);
        conclude(&mut conditions, &Ok(Done::nothing()), false, 3);
        assert_eq!(conditions[0].last_transition_time.0.as_second(), 3);
    }
}
