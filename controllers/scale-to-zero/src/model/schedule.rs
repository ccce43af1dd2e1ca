//! Cron schedules as robfig/cron reads them, which KubeElasti uses, and as people write them.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::tz::TimeZone;

const FORMS: &str = "it must be five fields of numbers, names, lists, ranges and steps, such as `0 22 * * MON-FRI`, or a \
                     word such as `@daily`";

struct Field {
    name: &'static str,
    first: usize,
    last: usize,
    /// The names of the values from `first` on. Three letters or more will do.
    names: &'static [&'static str],
}

const MONTHS: &[&str] = &[
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// Sunday is also 7.
const WEEKDAY: Field = Field {
    name: "day of the week",
    first: 0,
    last: 6,
    names: &[
        "sunday",
        "monday",
        "tuesday",
        "wednesday",
        "thursday",
        "friday",
        "saturday",
    ],
};
const FIELDS: [Field; 5] = [
    Field {
        name: "minute",
        first: 0,
        last: 59,
        names: &[],
    },
    Field {
        name: "hour",
        first: 0,
        last: 23,
        names: &[],
    },
    Field {
        name: "day of the month",
        first: 1,
        last: 31,
        names: &[],
    },
    Field {
        name: "month",
        first: 1,
        last: 12,
        names: MONTHS,
    },
    WEEKDAY,
];

/// Reads a schedule and its time zone. Each field is spelt out as a list of numbers, which croner
/// and robfig/cron read alike.
pub fn parse(text: &str) -> Result<(Cron, TimeZone), String> {
    let mut words: Vec<&str> = text.split_whitespace().collect();
    let mut zone = TimeZone::UTC;
    if let Some(name) = words
        .first()
        .and_then(|first| first.strip_prefix("CRON_TZ=").or(first.strip_prefix("TZ=")))
    {
        zone = time_zone(name)?;
        words.remove(0);
    }
    if let [word] = words[..] {
        words = shorthand(word).ok_or(FORMS)?.split(' ').collect();
    }
    if words.len() != FIELDS.len() {
        return Err(FORMS.into());
    }
    let fields: Result<Vec<String>, String> = FIELDS
        .iter()
        .zip(words)
        .map(|(field, word)| field.spell_out(word))
        .collect();
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .build();
    Ok((parser.parse(&fields?.join(" ")).map_err(|_| FORMS)?, zone))
}

pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name)
        .map_err(|_| format!("there is no time zone {name}; name one such as Europe/Berlin"))
}

/// The days that a name such as `Mon`, or a range such as `Fri-Mon`, stands for. Sunday is 0.
pub fn weekdays(item: &str) -> Option<Vec<usize>> {
    WEEKDAY.values_of(item)
}

fn shorthand(word: &str) -> Option<&'static str> {
    Some(match word.to_ascii_lowercase().as_str() {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        _ => return None,
    })
}

impl Field {
    /// Rewrites `list` as plain numbers. A star stays a star, since cron fires on either kind of
    /// day if both are restricted.
    fn spell_out(&self, list: &str) -> Result<String, String> {
        let mut values = Vec::new();
        for item in list.split(',') {
            if matches!(item, "*" | "?" | "*/1" | "?/1") {
                return Ok("*".into());
            }
            values.extend(self.values_of(item).ok_or_else(|| self.refusal(item))?);
        }
        Ok(values
            .iter()
            .map(usize::to_string)
            .collect::<Vec<_>>()
            .join(","))
    }

    /// The values of one item of a list. A range may run past the end and on from the start, as
    /// `FRI-MON` and `22-6` do.
    fn values_of(&self, item: &str) -> Option<Vec<usize>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|&step| step > 0)?)),
            None => (item, None),
        };
        let (from, to) = match range.split_once('-') {
            _ if matches!(range, "*" | "?") => (self.first, self.last),
            Some((from, to)) => (self.value_of(from)?, self.value_of(to)?),
            None if step.is_some() => (self.value_of(range)?, self.last),
            None => (self.value_of(range)?, self.value_of(range)?),
        };
        let count = self.last - self.first + 1;
        let to = if to < from { to + count } else { to };
        Some(
            (from..=to)
                .step_by(step.unwrap_or(1))
                .map(|value| self.first + (value - self.first) % count)
                .collect(),
        )
    }

    fn value_of(&self, word: &str) -> Option<usize> {
        let word = word.to_ascii_lowercase();
        let named = self
            .names
            .iter()
            .position(|name| word.len() >= 3 && name.starts_with(&word));
        let highest = if self.name == WEEKDAY.name {
            7
        } else {
            self.last
        };
        let number = word
            .parse()
            .ok()
            .filter(|number| (self.first..=highest).contains(number));
        named.map(|index| self.first + index).or(number)
    }

    fn refusal(&self, item: &str) -> String {
        let Self {
            name,
            first,
            last,
            names,
        } = self;
        let or_name = names
            .first()
            .map(|name| format!(" or a name such as {}", name[..3].to_uppercase()))
            .unwrap_or_default();
        format!(
            "the {name} is {item:?}, but it must be {first} to {last}{or_name}, or a list, range or step of those"
        )
    }
}
