//! Settings that are annotations, so that they work on a Service and a Namespace too, and under
//! KubeElasti's CRD.

use std::time::Duration;

use quintet::{
    meta::{Labels, Meta},
    outcome::{Error, Result},
    parse::{parse_bool, parse_duration, parse_list, parse_name},
};

use super::{
    ignored::{IgnoredPorts, Source},
    tuning::{Dial, Tuning, WaitingPage},
};

/// On a Service or a Namespace: the cooldown, or `never`.
pub const SLEEP_AFTER: &str = "quintet.dev/sleep-after";
/// On a Service or a Namespace: the value of `spec.awakeHours`.
pub const AWAKE_HOURS: &str = "quintet.dev/awake-hours";
/// The other ways to the pods whose clients need not keep them awake.
pub const IGNORE_TRAFFIC: &str = "quintet.dev/ignore-traffic";
pub const IGNORE_PORTS: &str = "quintet.dev/ignore-ports";
pub const IGNORE_SOURCES: &str = "quintet.dev/ignore-sources";
pub const CLOSE_IDLE_CONNECTIONS: &str = "quintet.dev/close-idle-connections";
pub const WAKE_WITH: &str = "quintet.dev/wake-with";
const PAUSED: &str = "quintet.dev/paused";
const HOLD_TIMEOUT: &str = "quintet.dev/hold-timeout";
const MAX_HELD: &str = "quintet.dev/max-held";
const EARLY_RELEASE: &str = "quintet.dev/early-release";
const DIAL: &str = "quintet.dev/dial";
const WAITING_PAGE: &str = "quintet.dev/waiting-page";
const WAITING_PAGE_HTML: &str = "quintet.dev/waiting-page-html";

/// The annotations that an ElastiService takes.
const SETTINGS: [&str; 12] = [
    PAUSED,
    HOLD_TIMEOUT,
    MAX_HELD,
    EARLY_RELEASE,
    DIAL,
    IGNORE_TRAFFIC,
    IGNORE_PORTS,
    IGNORE_SOURCES,
    CLOSE_IDLE_CONNECTIONS,
    WAKE_WITH,
    WAITING_PAGE,
    WAITING_PAGE_HTML,
];
/// The annotations that have the controller keep an ElastiService.
const ADOPTING: [&str; 2] = [SLEEP_AFTER, AWAKE_HOURS];
/// The largest waiting page. Every resolver keeps a copy for each port.
const PAGE_LIMIT: usize = 64 * 1024;

/// The settings of one ElastiService. A setting that cannot be read counts as absent, and the
/// others still hold. [`Self::check`] reports it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotations(Labels);

impl Annotations {
    /// Takes each setting from the first of `objects` that has it.
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Meta>) -> Self {
        let mut settings = Labels::new();
        for meta in objects {
            for (name, value) in meta.annotations.pairs() {
                if SETTINGS.contains(&name) {
                    settings.entry(name.into()).or_insert_with(|| value.into());
                }
            }
        }
        Self(settings)
    }

    /// The settings as they were typed.
    pub fn into_map(self) -> Labels {
        self.0
    }

    pub fn tuning(&self) -> Tuning {
        Tuning {
            hold_timeout: self.read(HOLD_TIMEOUT, parse_duration),
            max_held: self.read(MAX_HELD, parse_count),
            early_release: self.read(EARLY_RELEASE, parse_bool),
            dial: self.read(DIAL, Dial::parse),
        }
    }

    pub fn ignored_traffic(&self) -> Vec<String> {
        self.read(IGNORE_TRAFFIC, parse_list).unwrap_or_default()
    }

    pub fn ignored_ports(&self) -> IgnoredPorts {
        self.read(IGNORE_PORTS, IgnoredPorts::parse)
            .unwrap_or_default()
    }

    pub fn ignored_sources(&self) -> Vec<Source> {
        self.read(IGNORE_SOURCES, Source::parse_list)
            .unwrap_or_default()
    }

    /// Whether a sleep may close connections that have carried nothing for a cooldown.
    pub fn closes_idle_connections(&self) -> bool {
        self.read(CLOSE_IDLE_CONNECTIONS, parse_bool)
            .unwrap_or_default()
    }

    /// The names of the Services that wake together with this one.
    pub fn wake_with(&self) -> Vec<String> {
        self.read(WAKE_WITH, parse_services).unwrap_or_default()
    }

    /// The waiting page, if it is turned on. A page of the user's own turns it on too.
    pub fn waiting_page(&self) -> Option<WaitingPage> {
        let html = self.read(WAITING_PAGE_HTML, parse_page);
        let shows_details = match self.read(WAITING_PAGE, parse_page_switch) {
            Some(PageSwitch::Off) => return None,
            None if html.is_none() => return None,
            switch => switch == Some(PageSwitch::WithDetails),
        };
        Some(WaitingPage {
            shows_details,
            html,
        })
    }

    /// Fails if a setting cannot be read.
    pub fn check(&self) -> Result<()> {
        self.try_read(HOLD_TIMEOUT, parse_duration)?;
        self.try_read(MAX_HELD, parse_count)?;
        self.try_read(EARLY_RELEASE, parse_bool)?;
        self.try_read(DIAL, Dial::parse)?;
        self.try_read(IGNORE_TRAFFIC, parse_list)?;
        self.try_read(IGNORE_PORTS, IgnoredPorts::parse)?;
        self.try_read(IGNORE_SOURCES, Source::parse_list)?;
        self.try_read(CLOSE_IDLE_CONNECTIONS, parse_bool)?;
        self.try_read(WAKE_WITH, parse_services)?;
        self.try_read(WAITING_PAGE, parse_page_switch)?;
        self.try_read(WAITING_PAGE_HTML, parse_page)?;
        Ok(())
    }

    fn read<T>(&self, name: &str, parse: fn(&str) -> Result<T, String>) -> Option<T> {
        self.try_read(name, parse).unwrap_or_default()
    }

    fn try_read<T>(&self, name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        let read =
            |text: &String| parse(text).map_err(|why| Error::invalid_annotation(name, text, why));
        self.0.get(name).map(read).transpose()
    }
}

/// The value of [`SLEEP_AFTER`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SleepAfter {
    Never,
    Cooldown(Duration),
}

impl SleepAfter {
    /// The longest cooldown that an ElastiService can have.
    const LONGEST: Duration = Duration::from_hours(7 * 24);

    /// Reads the annotation of `meta`. A label counts too, as `kubectl label` is easily typed in
    /// place of `kubectl annotate`.
    pub fn of(meta: &Meta) -> Result<Option<Self>> {
        let text = meta.annotation(SLEEP_AFTER).or(meta.label(SLEEP_AFTER));
        let read = |text| {
            Self::parse(text).ok_or_else(|| {
                let why = "it must be never, or a time from a second to a week, such as 15m or 2h";
                Error::invalid_annotation(SLEEP_AFTER, text, why)
            })
        };
        text.map(read).transpose()
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_matches(['"', '\'']);
        if text.eq_ignore_ascii_case("never") {
            return Some(Self::Never);
        }
        let cooldown = parse_duration(text).ok()?;
        (Duration::from_secs(1)..=Self::LONGEST)
            .contains(&cooldown)
            .then_some(Self::Cooldown(cooldown))
    }
}

/// Whether a Service or a Namespace has an annotation that asks for ElastiServices, or a near miss
/// of one.
pub fn mentions_sleep(meta: &Meta) -> bool {
    let mut names = meta.annotations.pairs().map(|(name, _)| name);
    meta.label(SLEEP_AFTER).is_some()
        || names.any(|name| ADOPTING.iter().any(|known| is_near(name, known)))
}

/// Fails if an annotation of `meta` is a near miss of one of the controller's. Any other may be
/// meant for another controller.
pub fn check_spelling(meta: &Meta) -> Result<()> {
    for (name, value) in meta.annotations.pairs() {
        let mut known = SETTINGS.iter().chain(&ADOPTING);
        if let Some(meant) = known.find(|&&known| known != name && is_near(name, known)) {
            let why = format!("there is no such annotation; write {meant}");
            return Err(Error::invalid_annotation(name, value, why));
        }
    }
    Ok(())
}

/// Fails if an ElastiService has an annotation that belongs on its Service.
pub fn check_placement(elasti_service: &Meta) -> Result<()> {
    for (name, field) in [(SLEEP_AFTER, "cooldownPeriod"), (AWAKE_HOURS, "awakeHours")] {
        if let Some(value) = elasti_service.annotation(name) {
            let why = format!("it belongs on a Service or a Namespace; here, set spec.{field}");
            return Err(Error::invalid_annotation(name, value, why));
        }
    }
    Ok(())
}

fn is_near(name: &str, known: &str) -> bool {
    name.len().abs_diff(known.len()) <= 2
        && strsim::levenshtein(known, &name.to_ascii_lowercase()) <= 2
}

fn parse_count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| "it must be a whole number above zero, such as 500".into())
}

fn parse_services(text: &str) -> Result<Vec<String>, String> {
    let parse = |name: &String| {
        parse_name(name)
            .map_err(|_| format!("it must name Services of the same namespace, and not {name:?}"))
    };
    parse_list(text)?.iter().map(parse).collect()
}

/// The value of [`WAITING_PAGE`].
#[derive(Clone, Copy, PartialEq)]
enum PageSwitch {
    Off,
    On,
    WithDetails,
}

fn parse_page_switch(text: &str) -> Result<PageSwitch, String> {
    match parse_bool(text) {
        Ok(true) => Ok(PageSwitch::On),
        Ok(false) => Ok(PageSwitch::Off),
        Err(_) if text.trim().eq_ignore_ascii_case("details") => Ok(PageSwitch::WithDetails),
        Err(_) => Err(format!(
            "it must be true, false or details; a page of your own goes in {WAITING_PAGE_HTML}"
        )),
    }
}

fn parse_page(text: &str) -> Result<String, String> {
    if !text.contains('<') {
        return Err("it must be the HTML itself, and not the name of a file or an object".into());
    }
    if text.len() > PAGE_LIMIT {
        return Err(format!("it must be at most {} KiB", PAGE_LIMIT / 1024));
    }
    Ok(text.into())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn annotated(pairs: &[(&str, &str)]) -> Meta {
        let annotations: Labels = pairs
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect();
        Meta {
            annotations: annotations.into(),
            ..Meta::default()
        }
    }

    fn settings(pairs: &[(&str, &str)]) -> Annotations {
        Annotations::of([&annotated(pairs)])
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        let settings = settings(&[
            (DIAL, "Service "),
            (EARLY_RELEASE, "no"),
            (HOLD_TIMEOUT, "2 min"),
            (MAX_HELD, " 5"),
            (WAKE_WITH, "[\"api\", db]\n"),
            ("quintet.dev/dependencies", "a"),
        ]);
        let expected = Tuning {
            hold_timeout: Some(Duration::from_mins(2)),
            max_held: Some(5),
            early_release: Some(false),
            dial: Some(Dial::Service),
        };
        assert_eq!((settings.tuning(), settings.check()), (expected, Ok(())));
        assert_eq!(settings.wake_with(), ["api", "db"]);
    }

    #[test]
    fn a_bad_value_names_its_annotation_and_costs_no_other() {
        let huge = "<".repeat(PAGE_LIMIT + 1);
        for (name, value) in [
            (MAX_HELD, "0"),
            (HOLD_TIMEOUT, "5"),
            (EARLY_RELEASE, "maybe"),
            (WAKE_WITH, "other/api"),
            (IGNORE_PORTS, "70000"),
            (IGNORE_SOURCES, "monitoring"),
            (WAITING_PAGE, "<p>Wait"),
            (WAITING_PAGE_HTML, "page.html"),
            (WAITING_PAGE_HTML, &huge),
        ] {
            let settings = settings(&[(name, value), (DIAL, "service")]);
            let message = settings.check().unwrap_err().message;
            assert!(message.contains(name) && message.len() < 500, "{message}");
            let only_dial = Tuning {
                dial: Some(Dial::Service),
                ..Tuning::default()
            };
            assert_eq!(settings.tuning(), only_dial);
        }
    }

    #[test]
    fn the_first_object_that_has_a_setting_gives_it() {
        let near = annotated(&[(MAX_HELD, "1")]);
        let far = annotated(&[(MAX_HELD, "2"), (DIAL, "service")]);
        let tuning = Annotations::of([&near, &far]).tuning();
        assert_eq!(
            (tuning.max_held, tuning.dial),
            (Some(1), Some(Dial::Service))
        );
    }

    #[test]
    fn a_misspelt_or_misplaced_annotation_is_told_what_to_write() {
        for (name, meant) in [
            ("quintet.dev/pause", PAUSED),
            ("quintet.dev/sleepAfter", SLEEP_AFTER),
        ] {
            let error = check_spelling(&annotated(&[(name, "1")])).unwrap_err();
            assert!(error.message.ends_with(meant), "{error}");
        }
        assert!(mentions_sleep(&annotated(&[(
            "quintet.dev/sleep_after",
            ""
        )])));
        assert!(!mentions_sleep(&annotated(&[(WAKE_WITH, "api")])));
        let misplaced = check_placement(&annotated(&[(SLEEP_AFTER, "5m")]));
        assert!(misplaced.unwrap_err().message.contains("cooldownPeriod"));
    }

    #[test]
    fn sleep_after_is_a_time_with_a_unit_or_never() {
        let read = |text| SleepAfter::of(&annotated(&[(SLEEP_AFTER, text)])).ok()?;
        let quarter = Some(SleepAfter::Cooldown(Duration::from_mins(15)));
        for text in ["15m", " 15 min\n", "\"15M\"", "0.25h"] {
            assert_eq!(read(text), quarter, "{text}");
        }
        assert_eq!(read("Never"), Some(SleepAfter::Never));
        for text in ["15", "", "0s", "500ms", "8d", "true"] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn a_page_of_ones_own_turns_the_waiting_page_on_unless_it_is_turned_off() {
        let page = |pairs| settings(pairs).waiting_page();
        let own = (WAITING_PAGE_HTML, "<p>Wait");
        let (only_own, turned_off) = ([own], [own, (WAITING_PAGE, "off")]);
        assert_eq!(page(&[]), None);
        assert_eq!(
            page(&[(WAITING_PAGE, "True")]),
            Some(WaitingPage::default())
        );
        assert!(page(&[(WAITING_PAGE, "details")]).unwrap().shows_details);
        assert_eq!(page(&only_own).unwrap().html.unwrap(), "<p>Wait");
        assert_eq!(page(&turned_off), None);
    }
}
