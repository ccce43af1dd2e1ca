//! Settings for one service. They are annotations, so that they also work under KubeElasti's CRD.

use std::time::Duration;

use quintet::{Error, Meta, Result, parse_duration};
use serde::{Deserialize, Serialize};

/// What is not set follows the resolver's flags.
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
    pub fn of(meta: &Meta) -> Result<Self> {
        fn read<T, E: ToString>(meta: &Meta, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>> {
            let invalid = |why: E| Error::invalid_spec(why.to_string()).context(format_args!("annotation {name}"));
            meta.annotation(name).map(parse).transpose().map_err(invalid)
        }
        let dial = |text: &str| clap::ValueEnum::from_str(text, false).map_err(|_| "must be pods or service");
        let positive = |text: &str| text.parse().map(std::num::NonZeroUsize::get);
        Ok(Self {
            hold_timeout: read(meta, "quintet.dev/hold-timeout", parse_duration)?,
            max_held: read(meta, "quintet.dev/max-held", positive)?,
            early_release: read(meta, "quintet.dev/early-release", str::parse)?,
            dial: read(meta, "quintet.dev/dial", dial)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(name: &str, value: &str) -> Result<Tuning> {
        let annotations = quintet::Labels::from([(format!("quintet.dev/{name}"), value.into())]);
        Tuning::of(&Meta { annotations: annotations.into(), ..Meta::default() })
    }

    #[test]
    fn a_bad_value_names_its_annotation() {
        assert_eq!(annotated("dial", "service"), Ok(Tuning { dial: Some(Dial::Service), ..Tuning::default() }));
        for (name, value) in [("dial", "mesh"), ("max-held", "0"), ("hold-timeout", "5"), ("early-release", "no")] {
            assert!(annotated(name, value).unwrap_err().message.contains(name), "{name}");
        }
    }
}
