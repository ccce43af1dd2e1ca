//! Settings for one service. They are annotations, so that they also work under KubeElasti's CRD.

use std::time::Duration;

use quintet::{
    meta::Meta,
    outcome::{Error, Result},
    parse::{parse_bool, parse_duration, parse_list},
};
use serde::{Deserialize, Serialize};

const HOLD_TIMEOUT: &str = "quintet.dev/hold-timeout";
const MAX_HELD: &str = "quintet.dev/max-held";
const EARLY_RELEASE: &str = "quintet.dev/early-release";
const DIAL: &str = "quintet.dev/dial";
/// The annotation that lists the other ways to the pods whose clients need not keep them awake.
pub const IGNORE: &str = "quintet.dev/ignore-traffic";
const KNOWN: [&str; 6] = [
    "quintet.dev/paused",
    HOLD_TIMEOUT,
    MAX_HELD,
    EARLY_RELEASE,
    DIAL,
    IGNORE,
];

/// The resolver's settings for one service. What is not set follows the resolver's flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tuning {
    pub hold_timeout: Option<Duration>,
    pub max_held: Option<usize>,
    pub early_release: Option<bool>,
    pub dial: Option<Dial>,
}

/// How the resolver reaches a workload.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Dial {
    Pods,
    /// The private Service, for meshes that do not let pods be dialled.
    Service,
}

impl Tuning {
    /// Reads the annotations. A setting that cannot be read is left out, and the others still hold.
    /// [`check`] reports it.
    pub fn of(meta: &Meta) -> Self {
        Self {
            hold_timeout: read(meta, HOLD_TIMEOUT, parse_duration).unwrap_or_default(),
            max_held: read(meta, MAX_HELD, parse_count).unwrap_or_default(),
            early_release: read(meta, EARLY_RELEASE, parse_bool).unwrap_or_default(),
            dial: read(meta, DIAL, parse_dial).unwrap_or_default(),
        }
    }
}

/// The list in the annotation [`IGNORE`].
pub fn ignored_traffic(meta: &Meta) -> Result<Vec<String>> {
    read(meta, IGNORE, parse_list).map(Option::unwrap_or_default)
}

/// Fails if one of the controller's annotations cannot be read, or is misspelt.
pub fn check(meta: &Meta) -> Result<()> {
    read(meta, HOLD_TIMEOUT, parse_duration)?;
    read(meta, MAX_HELD, parse_count)?;
    read(meta, EARLY_RELEASE, parse_bool)?;
    read(meta, DIAL, parse_dial)?;
    ignored_traffic(meta)?;
    for (name, value) in meta.annotations.pairs() {
        if let Some(meant) = misspelt(name) {
            return Err(Error::invalid_annotation(
                name,
                value,
                format!("there is no such annotation; write {meant}"),
            ));
        }
    }
    Ok(())
}

/// The annotation of which `name` is a near miss. Any other may be meant for another controller.
fn misspelt(name: &str) -> Option<&'static str> {
    let lower = name.to_ascii_lowercase();
    KNOWN
        .into_iter()
        .find(|&known| known != name && strsim::levenshtein(known, &lower) <= 2)
}

fn read<T>(
    meta: &Meta,
    name: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    let read = |text| parse(text).map_err(|why| Error::invalid_annotation(name, text, why));
    meta.annotation(name).map(read).transpose()
}

fn parse_count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| "it must be a whole number above zero, such as 500".into())
}

fn parse_dial(text: &str) -> Result<Dial, String> {
    clap::ValueEnum::from_str(text.trim(), true).map_err(|_| "it must be pods or service".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(pairs: &[(&str, &str)]) -> Meta {
        let annotations: quintet::meta::Labels = pairs
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect();
        Meta {
            annotations: annotations.into(),
            ..Meta::default()
        }
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        let meta = annotated(&[
            (DIAL, "Service "),
            (EARLY_RELEASE, "no"),
            (HOLD_TIMEOUT, "2 min"),
            (MAX_HELD, " 5"),
            ("quintet.dev/dependencies", "a"),
        ]);
        let expected = Tuning {
            hold_timeout: Some(Duration::from_mins(2)),
            max_held: Some(5),
            early_release: Some(false),
            dial: Some(Dial::Service),
        };
        assert_eq!((Tuning::of(&meta), check(&meta)), (expected, Ok(())));
    }

    #[test]
    fn a_bad_value_names_its_annotation_and_costs_no_other() {
        for (name, value) in [
            (MAX_HELD, "0"),
            (HOLD_TIMEOUT, "5"),
            (EARLY_RELEASE, "maybe"),
            ("quintet.dev/pause", "true"),
        ] {
            let meta = annotated(&[(name, value), (DIAL, "service")]);
            assert!(check(&meta).unwrap_err().message.contains(name), "{name}");
            assert_eq!(
                Tuning::of(&meta),
                Tuning {
                    dial: Some(Dial::Service),
                    ..Tuning::default()
                }
            );
        }
    }
}
