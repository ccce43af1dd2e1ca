//! What the readings of an ElastiService's triggers add up to.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{
    meta::elapsed,
    outcome::{Error, Result},
};

use super::{inputs::TriggerState, period::Period};
use crate::{api::Spec, model::awake_hours::AwakeHours};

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

/// Whether `spec.enabledPeriod` and `spec.awakeHours` allow a sleep.
#[derive(Debug, PartialEq)]
pub enum SleepWindow {
    /// They do, for this much longer.
    Open(Duration),
    /// They do not, or one cannot be read, for the given reason.
    Closed(Option<Error>),
}

/// Whether `spec` allows a sleep at the time `now`.
pub fn sleep_window(spec: &Spec, now: Timestamp) -> SleepWindow {
    let (period, hours) = match schedule(spec, now) {
        Ok(schedule) => schedule,
        Err(error) => return SleepWindow::Closed(Some(error)),
    };
    let of_period = period.map(|period| period.left_at(now));
    let of_hours = hours.map(|hours| Some(elapsed(now, hours.next_start(now)?)));
    match of_period.into_iter().chain(of_hours).min() {
        None => SleepWindow::Open(Duration::MAX),
        Some(Some(left)) => SleepWindow::Open(left),
        Some(None) => SleepWindow::Closed(None),
    }
}

/// The first time from `from` on at which `spec` allows a sleep, if that is in sight.
pub fn next_opening(spec: &Spec, from: Timestamp) -> Option<Timestamp> {
    /// How often the two schedules may put the opening off in turn.
    const ROUNDS: usize = 16;
    let (period, hours) = schedule(spec, from).ok()?;
    let mut time = from;
    for _ in 0..ROUNDS {
        if let Some(hours) = &hours {
            time = hours.next_end(time)?;
        }
        match &period {
            Some(period) if period.left_at(time).is_none() => time = period.next_start(time)?,
            _ => return Some(time),
        }
    }
    None
}

fn schedule(spec: &Spec, now: Timestamp) -> Result<(Option<Period>, Option<AwakeHours>)> {
    let period = spec
        .enabled_period
        .as_ref()
        .map(|period| Period::parse(period, now));
    let hours = spec
        .awake_hours
        .as_deref()
        .map(AwakeHours::parse)
        .transpose();
    let hours = hours.map_err(|why| {
        Error::invalid_spec(format!("spec.awakeHours: {why}; the workload stays awake"))
    })?;
    Ok((period.transpose()?, hours))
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
    fn a_sleep_needs_both_the_period_and_the_end_of_the_awake_hours() {
        let spec = spec(json!({"awakeHours": "02:00-05:00", "enabledPeriod": {"duration": "4h"}}));
        let at = |hour| MIDNIGHT + HOUR * hour;
        assert_eq!(sleep_window(&spec, at(1)), SleepWindow::Open(HOUR));
        for hour in [3, 6] {
            assert_eq!(sleep_window(&spec, at(hour)), SleepWindow::Closed(None));
            assert_eq!(next_opening(&spec, at(hour)), Some(at(24)));
        }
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
