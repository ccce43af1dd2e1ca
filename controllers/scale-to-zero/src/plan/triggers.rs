//! What the readings of an ElastiService's triggers add up to.

use std::time::Duration;

use jiff::Timestamp;
use quintet::outcome::{Error, Result};

use super::{inputs::TriggerState, period::Period};
use crate::api::Spec;

/// What the triggers said, and why they could not say more.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TriggerResult {
    pub state: TriggerState,
    pub problem: Option<Error>,
}

/// What one trigger said.
pub enum Reading {
    Idle,
    /// With the reason why the trigger will never be idle, if there is such a reason.
    Active(Option<Error>),
}

impl TriggerResult {
    /// The result that the `reading` of `spec.triggers[index]` settles. `None` if that trigger is
    /// idle, so that the next must be read.
    pub fn of_reading(index: usize, reading: Result<Reading>, now: Timestamp) -> Option<Self> {
        let (state, problem) = match reading {
            Ok(Reading::Idle) => return None,
            Ok(Reading::Active(problem)) => (TriggerState::Active(now), problem),
            Err(error) => (TriggerState::Unknown, Some(error)),
        };
        Some(Self {
            state,
            problem: problem.map(|error| error.context(format_args!("spec.triggers[{index}]"))),
        })
    }

    /// Whether this result calls for a reconcile after `previous`. To be still idle does not.
    pub fn is_news_after(&self, previous: &Self) -> bool {
        let is_still_idle = matches!(
            (previous.state, self.state),
            (TriggerState::Idle(_), TriggerState::Idle(_))
        );
        !is_still_idle && self != previous
    }
}

/// Whether `spec.enabledPeriod` allows a sleep.
#[derive(Debug, PartialEq)]
pub enum SleepWindow {
    /// It does, for this much longer.
    Open(Duration),
    /// It does not, or it cannot be read, for the given reason.
    Closed(Option<Error>),
}

/// Whether `spec` allows a sleep at the time `now`.
pub fn sleep_window(spec: &Spec, now: Timestamp) -> SleepWindow {
    let Some(period) = &spec.enabled_period else {
        return SleepWindow::Open(Duration::MAX);
    };
    match Period::parse(period, now).map(|period| period.left_at(now)) {
        Ok(Some(left)) => SleepWindow::Open(left),
        Ok(None) => SleepWindow::Closed(None),
        Err(error) => SleepWindow::Closed(Some(error)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::tests::spec;

    const MIDNIGHT: Timestamp = Timestamp::UNIX_EPOCH;
    const HOUR: Duration = Duration::from_hours(1);

    #[test]
    fn a_trigger_that_fails_is_neither_idle_nor_active() {
        assert_eq!(
            TriggerResult::of_reading(0, Ok(Reading::Idle), MIDNIGHT),
            None
        );
        let failed =
            TriggerResult::of_reading(1, Err(Error::invalid_spec("why")), MIDNIGHT).unwrap();
        assert_eq!(failed.state, TriggerState::Unknown);
        assert_eq!(failed.problem.unwrap().message, "spec.triggers[1]: why");
    }

    #[test]
    fn renewed_activity_is_news_and_continued_idleness_is_not() {
        let is_news = |before, after| {
            TriggerResult {
                state: after,
                problem: None,
            }
            .is_news_after(&TriggerResult {
                state: before,
                problem: None,
            })
        };
        assert!(is_news(
            TriggerState::Active(MIDNIGHT),
            TriggerState::Active(MIDNIGHT + HOUR)
        ));
        assert!(is_news(TriggerState::Unknown, TriggerState::Idle(MIDNIGHT)));
        assert!(!is_news(
            TriggerState::Idle(MIDNIGHT),
            TriggerState::Idle(MIDNIGHT + HOUR)
        ));
    }

    #[test]
    fn a_period_that_is_over_or_unreadable_allows_no_sleep() {
        let window = |duration, now| {
            sleep_window(&spec(json!({"enabledPeriod": {"duration": duration}})), now)
        };
        assert_eq!(window("2h", MIDNIGHT + HOUR), SleepWindow::Open(HOUR));
        assert_eq!(window("1h", MIDNIGHT + HOUR), SleepWindow::Closed(None));
        assert!(matches!(
            window("soon", MIDNIGHT),
            SleepWindow::Closed(Some(_))
        ));
    }
}
