//! Durations.

use std::{ops::RangeInclusive, time::Duration};

const USABLE: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(24 * 366);

/// Reads a positive duration as Go writes it, such as `1h30m`, or as people do, such as `1d` or `8 hours`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // In lower case, `5M` cannot be taken for months.
    let text = text.trim().to_lowercase();
    let duration = match text.parse::<kube::core::Duration>() {
        Ok(duration) if duration.is_negative() => Duration::ZERO,
        Ok(duration) => duration.into(),
        Err(_) => humantime::parse_duration(&text)
            .map_err(|_| "must be a duration with a unit, such as 500ms, 90s, 1h30m, 1d or 2w")?,
    };
    if !USABLE.contains(&duration) {
        return Err("must be a duration between a millisecond and a year".into());
    }
    Ok(duration)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_and_people_write_them() {
        for (text, seconds) in [
            ("1m30s", 90),
            (".5h", 1800),
            ("1h0m0s", 3600),
            ("1d", 86_400),
            ("1.5d", 129_600),
            ("8 h", 28_800),
            ("1h 30m", 5400),
            ("2 weeks", 1_209_600),
            ("5M", 300),
            (" 10min\n", 600),
        ] {
            assert_eq!(
                parse_duration(text),
                Ok(Duration::from_secs(seconds)),
                "{text}"
            );
        }
    }

    #[test]
    fn a_refusal_says_what_works() {
        for text in ["5", "soon", "1,5h"] {
            assert!(
                parse_duration(text).unwrap_err().contains("such as"),
                "{text}"
            );
        }
        for text in ["", "0s", "-1s", "400d"] {
            assert!(
                parse_duration(text).unwrap_err().contains("between"),
                "{text}"
            );
        }
    }

    proptest::proptest! {
        #[test]
        fn any_duration_that_is_read_is_usable(text in "[-+]?([0-9]{0,22}(\\.[0-9]{0,22})? ?(d|h|m|s|ms|µs|ns|e9|é)?){0,3}") {
            assert!(parse_duration(&text).ok().is_none_or(|duration| USABLE.contains(&duration)));
        }
    }
}
