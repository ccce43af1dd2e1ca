//! `spec.enabledPeriod`: the times at which sleeping is allowed.

use std::{cmp::Ordering, time::Duration};

use croner::{CivilDateTime, Cron, CronDateTime, CronError, Resolution, Weekday};
use jiff::{
    SignedDuration, Timestamp, Zoned, civil,
    tz::{AmbiguousOffset, TimeZone},
};
use quintet::{
    outcome::{Error, Result},
    parse::parse_duration,
};

use crate::{api::EnabledPeriod, model::schedule};

/// A recurring span of time.
pub struct Period {
    starts: Cron,
    zone: TimeZone,
    length: Duration,
}

impl Period {
    /// Reads `spec`. Also fails if its schedule never fires after `now`.
    pub fn parse(spec: &EnabledPeriod, now: Timestamp) -> Result<Self> {
        let or = |field: &Option<String>, default: &str| {
            field
                .as_deref()
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .unwrap_or(default)
                .to_owned()
        };
        let invalid = |field: &'static str| {
            move |why| {
                Error::invalid_spec(format!(
                    "spec.enabledPeriod.{field}: {why}; the workload stays awake"
                ))
            }
        };
        let (starts, zone) =
            schedule::parse(&or(&spec.schedule, "0 0 * * *")).map_err(invalid("schedule"))?;
        if starts
            .find_next_occurrence(&Moment(now.to_zoned(zone.clone())), true)
            .is_err()
        {
            return Err(invalid("schedule")(
                "no month has such a day, so it never fires".into(),
            ));
        }
        Ok(Self {
            starts,
            zone,
            length: parse_duration(&or(&spec.duration, "24h")).map_err(invalid("duration"))?,
        })
    }

    /// When the first period after `now` starts.
    pub fn next_start(&self, now: Timestamp) -> Option<Timestamp> {
        let whole_seconds = Timestamp::from_second(now.as_second()).ok()?;
        let from = Moment(whole_seconds.to_zoned(self.zone.clone()));
        Some(
            self.starts
                .find_next_occurrence(&from, false)
                .ok()?
                .0
                .timestamp(),
        )
    }

    /// How much is left of the period that `now` is in. `None` outside all periods.
    pub fn left_at(&self, now: Timestamp) -> Option<Duration> {
        let whole_seconds = Timestamp::from_second(now.as_second()).ok()?;
        let start = self
            .starts
            .find_previous_occurrence(&Moment(whole_seconds.to_zoned(self.zone.clone())), true)
            .ok()?;
        self.length
            .checked_sub(now.duration_since(start.0.timestamp()).unsigned_abs())
            .filter(|left| !left.is_zero())
    }
}

/// A time in a zone, for croner. croner supports jiff itself, but not the version that k8s-openapi
/// uses.
#[derive(Clone)]
struct Moment(Zoned);

impl CronDateTime for Moment {
    fn to_civil(&self) -> CivilDateTime {
        let at = &self.0;
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()]
                .map(|part| part.unsigned_abs().into());
        #[expect(clippy::expect_used, reason = "jiff holds no invalid dates")]
        CivilDateTime::from_ymd_hms_opt(at.year().into(), month, day, hour, minute, second)
            .expect("a valid date")
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::Sunday.shift(self.0.weekday().to_sunday_zero_offset().into())
    }

    fn resolve_civil(&self, at: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let resolve = || {
            let [month, day, hour, minute, second] =
                [at.month(), at.day(), at.hour(), at.minute(), at.second()]
                    .map(|part| i8::try_from(part).ok());
            let wall = civil::DateTime::new(
                at.year().try_into().ok()?,
                month?,
                day?,
                hour?,
                minute?,
                second?,
                0,
            )
            .ok()?;
            let zoned = self.0.time_zone().to_ambiguous_zoned(wall);
            Some(match zoned.offset() {
                AmbiguousOffset::Gap { .. } => Resolution::Gap,
                AmbiguousOffset::Unambiguous { .. } => {
                    Resolution::Single(Self(zoned.earlier().ok()?))
                }
                AmbiguousOffset::Fold { .. } => Resolution::Ambiguous(
                    Self(zoned.clone().earlier().ok()?),
                    Self(zoned.later().ok()?),
                ),
            })
        };
        resolve().ok_or(CronError::InvalidDate)
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0
            .checked_add(SignedDuration::from_secs(seconds))
            .ok()
            .map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.timestamp().cmp(&other.0.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(schedule: &str, duration: &str) -> Result<Period> {
        Period::parse(
            &EnabledPeriod {
                schedule: Some(schedule.into()),
                duration: Some(duration.into()),
            },
            Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn a_period_runs_from_the_latest_firing() {
        // 2026-03-02 is a Monday, and Berlin's clocks go forward on the 29th.
        for (schedule, duration, at, minutes_left) in [
            ("0 22 * * *", "12h", "02T22:00:00", Some(720)),
            ("0 22 * * *", "12h", "03T09:59:00", Some(1)),
            ("0 22 * * *", "12h", "03T10:00:00", None),
            ("0 22 * * *", "12h", "02T21:59:59.999", None),
            ("", "", "02T23:59:00", Some(1)),
            ("0 0 ? mar sat,SUN", "1.5h", "01T01:00:00", Some(30)),
            ("0 0 ? mar sat,SUN", "1.5h", "02T01:00:00", None),
            ("0 0 15 * MON", "1h", "02T00:00:00", Some(60)),
            ("0 0 15 * MON", "1h", "15T00:00:00", Some(60)),
            ("0 0 */1 * MON", "1h", "03T00:00:00", None),
            ("10/20 ? * * *", "5m", "02T07:52:00", Some(3)),
            ("0 0 * * 1/2", "1h", "01T00:00:00", None),
            (
                "CRON_TZ=Europe/Berlin 0 22 * * *",
                "1h",
                "28T21:00:00",
                Some(60),
            ),
            ("TZ=Europe/Berlin 0 22 * * *", "1h", "29T20:30:00", Some(30)),
            ("0 0 29 2 *", "24h", "02T00:00:00", None),
            ("@daily", "8 h", "02T07:00:00", Some(60)),
            ("@weekly", "1d", "01T23:00:00", Some(60)),
            ("0 0 * * FRI-MON", "1h", "01T00:00:00", Some(60)),
            ("0 0 * * Friday-Monday", "1h", "02T00:00:00", Some(60)),
            ("0 0 * * FRI-MON", "1h", "03T00:00:00", None),
            ("0 0 * * 6-7", "1h", "01T00:00:00", Some(60)),
            ("0 22-6 * * *", "1h", "02T06:30:00", Some(30)),
            ("0 22-6 * * *", "1h", "02T07:30:00", None),
            ("0 22-6/4 * * *", "1h", "02T02:00:00", Some(60)),
        ] {
            let left = period(schedule, duration)
                .unwrap()
                .left_at(format!("2026-03-{at}Z").parse().unwrap());
            assert_eq!(
                left,
                minutes_left.map(Duration::from_mins),
                "{schedule} at {at}"
            );
        }
    }

    #[test]
    fn what_cannot_be_read_or_never_fires_is_refused_with_the_reason() {
        for (schedule, why) in [
            ("@every 1h", "five fields"),
            ("0 0 0 * * *", "five fields"),
            ("é", "five fields"),
            ("60 0 * * *", "the minute is \"60\", but it must be 0 to 59"),
            ("0 0 L * *", "the day of the month"),
            ("0 0 * * MO", "a name such as SUN"),
            ("*/0 * * * *", "the minute"),
            ("TZ=Mars 0 0 * * *", "no time zone Mars"),
            ("0 0 31 2 *", "never fires"),
        ] {
            let message = period(schedule, "1h").err().unwrap().message;
            assert!(
                message.contains("enabledPeriod.schedule") && message.contains(why),
                "{schedule}: {message}"
            );
        }
        for duration in ["1", "0s", "-1h"] {
            assert!(
                period("0 0 * * *", duration)
                    .is_err_and(|error| error.message.contains("duration")),
                "{duration}"
            );
        }
    }

    proptest::proptest! {
        /// The expected value is worked out by arithmetic, with no cron library.
        #[test]
        fn any_daily_period_ends_when_its_duration_is_over(
            hour in 0..24_u64,
            minute in 0..60_u64,
            length in 1..200_000_u64,
            second in 86_400..4_000_000_000_u64,
        ) {
            let daily = period(&format!("{minute} {hour} * * *"), &format!("{length}s")).unwrap();
            let since_start = (second - hour * 3600 - minute * 60) % 86_400;
            let expected = length.saturating_sub(since_start);
            let left = daily.left_at(Timestamp::UNIX_EPOCH + Duration::from_secs(second));
            assert_eq!(left, (expected > 0).then(|| Duration::from_secs(expected)));
        }

        #[test]
        fn any_schedule_is_refused_or_counts_down_from_each_start(
            schedule in "(TZ=(Asia/Tokyo|é) )?((\\*|\\?|[1-6]|0|31|[0-9]{12}|MON|FEB)([,/-](\\*|[0-9]{1,2}))? ){5}",
            second in 0..4_000_000_000_i64,
        ) {
            let period = match period(&schedule, "1h") {
                Ok(period) => period,
                Err(error) => {
                    assert!(error.message.starts_with("spec.enabledPeriod.schedule: "), "{error}");
                    return Ok(());
                }
            };
            // A period has its whole length left when it starts, and a second less a second later.
            let now = Timestamp::from_second(second).unwrap().to_zoned(period.zone.clone());
            let start = period.starts.find_next_occurrence(&Moment(now), true).unwrap().0.timestamp();
            let hour = Duration::from_hours(1);
            assert_eq!(period.left_at(start), Some(hour));
            assert_eq!(period.left_at(start + Duration::from_secs(1)), Some(Duration::from_secs(3599)));
        }
    }
}
