//! `spec.awakeHours`: the days and hours in which a workload is kept awake.

use std::sync::LazyLock;

use jiff::{
    Timestamp, ToSpan,
    civil::{Date, Time},
    tz::TimeZone,
};
use regex::Regex;

use super::schedule;

const FORM: &str =
    "it must be days, hours and perhaps a time zone, such as `Mon-Fri 08:00-19:00 Europe/Berlin`";

/// Spans of time that recur each week.
pub struct AwakeHours {
    spans: Vec<Span>,
    zone: TimeZone,
}

/// A span that begins on each of some days. If it ends no later in the day than it begins, it ends
/// on the next day.
struct Span {
    /// Sunday is 0.
    days: Vec<usize>,
    from: Time,
    to: Time,
}

impl AwakeHours {
    /// Reads spans that are separated by semicolons or line breaks. A time zone after any of them
    /// holds for all.
    pub fn parse(text: &str) -> Result<Self, String> {
        #[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
        static SPAN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([^0-9]*)([0-9:.]+) *- *([0-9:.]+)(?: +(\S+))?$").unwrap()
        });
        let text = text.trim().trim_matches(['"', '\'']).replace('–', "-");
        let mut spans = Vec::new();
        let mut zone = None;
        for item in text.split([';', '\n']).map(str::trim) {
            if item.is_empty() {
                continue;
            }
            let parts = SPAN.captures(item).ok_or(FORM)?;
            spans.push(Span::parse(&parts[1], &parts[2], &parts[3])?);
            if let Some(name) = parts.get(4) {
                let named = schedule::time_zone(name.as_str())?;
                if *zone.get_or_insert_with(|| named.clone()) != named {
                    return Err("it must name only one time zone".into());
                }
            }
        }
        if spans.is_empty() {
            return Err(FORM.into());
        }
        Ok(Self {
            spans,
            zone: zone.unwrap_or(TimeZone::UTC),
        })
    }

    /// When the hours next begin, if `now` is outside them.
    pub fn next_start(&self, now: Timestamp) -> Option<Timestamp> {
        let coming = self.around(now).filter(|(_, end)| *end > now);
        coming
            .map(|(start, _)| start)
            .min()
            .filter(|start| *start > now)
    }

    /// The first time from `now` on that is outside the hours. `None` if they never end.
    pub fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        let mut spans: Vec<_> = self.around(now).collect();
        spans.sort();
        let mut free = now;
        for (start, end) in spans {
            if start > free {
                return Some(free);
            }
            free = free.max(end);
        }
        None
    }

    /// The start and the end of each span, from the day before `now` to over a week after.
    fn around(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, Timestamp)> {
        let yesterday = self.zone.to_datetime(now).date().saturating_sub(1.day());
        yesterday.series(1.day()).take(10).flat_map(move |date| {
            self.spans
                .iter()
                .filter_map(move |span| span.on(date, &self.zone))
        })
    }
}

impl Span {
    fn parse(days: &str, from: &str, to: &str) -> Result<Self, String> {
        let span = Self {
            days: parse_days(days)?,
            from: parse_time(from)?,
            to: parse_time(to)?,
        };
        if from == to {
            return Err(format!(
                "it begins and ends at {from}; for whole days, write 00:00-24:00"
            ));
        }
        if from.parse::<u8>().is_ok_and(|hour| hour <= 12)
            && span.to < span.from
            && span.to != Time::midnight()
        {
            return Err(format!(
                "{from}-{to} would end on the next morning; write 24-hour times, such as 09:00-17:00"
            ));
        }
        Ok(span)
    }

    fn on(&self, date: Date, zone: &TimeZone) -> Option<(Timestamp, Timestamp)> {
        let weekday = date.weekday().to_sunday_zero_offset().unsigned_abs();
        if !self.days.contains(&weekday.into()) {
            return None;
        }
        let last_date = if self.to > self.from {
            date
        } else {
            date.tomorrow().ok()?
        };
        let start = zone.to_timestamp(date.to_datetime(self.from)).ok()?;
        let end = zone.to_timestamp(last_date.to_datetime(self.to)).ok()?;
        Some((start, end))
    }
}

/// Reads names of days, and lists and ranges of them. No days means every day.
fn parse_days(text: &str) -> Result<Vec<usize>, String> {
    let text = text.trim().replace(" -", "-").replace("- ", "-");
    if text.is_empty() {
        return Ok((0..7).collect());
    }
    let mut days = Vec::new();
    for item in text.split([',', ' ']).filter(|item| !item.is_empty()) {
        days.extend(
            schedule::weekdays(item).ok_or_else(|| {
                format!("{item:?} is no day; write days such as Mon-Fri or Sat,Sun")
            })?,
        );
    }
    Ok(days)
}

fn parse_time(text: &str) -> Result<Time, String> {
    let (hour, minute) = text.split_once([':', '.']).unwrap_or((text, "00"));
    let time = match (hour.parse(), minute.parse()) {
        (Ok(24), Ok(0)) => Some(Time::midnight()),
        (Ok(hour), Ok(value)) if minute.len() == 2 => Time::new(hour, value, 0, 0).ok(),
        _ => None,
    };
    time.ok_or_else(|| format!("{text:?} is no time of day; write one from 00:00 to 24:00"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OFFICE: &str = "Mon-Fri 08:00-19:00 Europe/Berlin";

    fn at(text: &str) -> Timestamp {
        format!("2027-{text}:00Z").parse().unwrap()
    }

    #[test]
    fn office_hours_leave_the_nights_and_the_weekends_free() {
        let hours = AwakeHours::parse(OFFICE).unwrap();
        // 1 January is a Friday, and Berlin is an hour ahead.
        assert_eq!(hours.next_start(at("01-01T17:59")), None);
        assert_eq!(hours.next_end(at("01-01T07:00")), Some(at("01-01T18:00")));
        for now in ["01-01T18:00", "01-02T12:00", "01-04T06:59"] {
            assert_eq!(hours.next_start(at(now)), Some(at("01-04T07:00")), "{now}");
            assert_eq!(hours.next_end(at(now)), Some(at(now)));
        }
        // The clocks go forward on 28 March.
        assert_eq!(hours.next_start(at("03-27T12:00")), Some(at("03-29T06:00")));
    }

    #[test]
    fn spans_may_run_past_midnight_and_into_one_another() {
        let hours = AwakeHours::parse("Fri 22:00-02:00; Sat 01:00-06:00").unwrap();
        assert_eq!(hours.next_start(at("01-02T00:30")), None);
        assert_eq!(hours.next_end(at("01-01T23:00")), Some(at("01-02T06:00")));
        let always = AwakeHours::parse("00:00-24:00").unwrap();
        assert_eq!(always.next_end(at("01-01T23:00")), None);
    }

    #[test]
    fn the_hours_are_read_as_people_type_them() {
        let spans = |text| {
            let hours = AwakeHours::parse(text).unwrap();
            let mut spans: Vec<_> = hours.around(at("01-01T00:00")).collect();
            spans.sort();
            spans
        };
        for text in [
            "mon-fri 8-19 europe/berlin",
            " \"Monday - Friday 8.00 – 19.00 Europe/Berlin\"\n",
            "Mon, Tue, Wed-Fri 08:00-19:00 Europe/Berlin",
            "Mon 08:00-19:00\r\nTue-Fri 08:00-19:00 Europe/Berlin;",
        ] {
            assert_eq!(spans(text), spans(OFFICE), "{text}");
        }
    }

    #[test]
    fn a_refusal_names_the_part_that_is_wrong() {
        for (text, part) in [
            ("", "such as"),
            ("Mon-Fri", "such as"),
            ("Mon-Fri 8am-7pm", "such as"),
            ("Mo-Fr 08:00-19:00", "Mo-Fr"),
            ("08:00-25:00", "25:00"),
            ("8.5-19", "8.5"),
            ("Mon-Fri 9-5", "24-hour"),
            ("08:00-08:00", "whole days"),
            ("08:00-19:00 Berlin", "no time zone Berlin"),
            ("Mon 8-9 UTC; Tue 8-9 Asia/Tokyo", "one time zone"),
        ] {
            let message = AwakeHours::parse(text).err().unwrap();
            assert!(message.contains(part), "{text}: {message}");
        }
    }
}
