//! A `prometheus` trigger's `metadata`, and what a value means under it.

use std::{collections::BTreeMap, time::Duration};

use quintet::{
    meta::json,
    outcome::{Error, Result},
    parse::parse_quantity,
};
use serde::Deserialize;
use serde_json::Value;

const DEFAULT_UPTIME_FILTER: &str = r#"container="prometheus""#;

/// A trigger's `metadata`. Unknown keys are refused, since a misspelt key could have the wrong
/// server asked.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Metadata {
    pub query: String,
    #[serde(default)]
    threshold: Value,
    server_address: Option<String>,
    uptime_filter: Option<String>,
    headers: Option<BTreeMap<String, Value>>,
}

impl Metadata {
    pub fn read(metadata: &Value) -> Result<Self> {
        let text = if metadata.is_null() {
            "{}".into()
        } else {
            metadata.to_string()
        };
        json::decode(&text).map_err(|why| Error::invalid_spec(why).context("metadata"))
    }

    pub fn server_address(&self) -> Option<&str> {
        self.server_address
            .as_deref()
            .map(str::trim)
            .filter(|address| !address.is_empty())
    }

    /// The headers to send. A value may be a number, since YAML reads a tenant such as `1` that
    /// way.
    pub fn headers(&self) -> impl Iterator<Item = (&str, String)> {
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), |text| text.trim().into())
        };
        self.headers
            .iter()
            .flatten()
            .map(move |(name, value)| (name.as_str(), text(value)))
    }

    /// The threshold. As in KubeElasti, a missing threshold is zero.
    pub fn threshold(&self) -> Result<f64> {
        let number = match &self.threshold {
            Value::Null => Some(0.0),
            Value::String(text) => parse_quantity(text).ok(),
            other => other.as_f64(),
        };
        number.ok_or_else(|| {
            Error::invalid_spec("metadata.threshold must be a number, such as 0.5, \"0.5\" or 500m")
        })
    }

    /// The series that say whether Prometheus was up. The filter may come with its braces, or with
    /// the name too.
    pub fn uptime_series(&self) -> String {
        let filter = self.uptime_filter.as_deref().unwrap_or_default().trim();
        let braced = filter
            .strip_prefix("up{")
            .or(filter.strip_prefix('{'))
            .and_then(|rest| rest.strip_suffix('}'));
        format!(
            "up{{{}}}",
            if filter.is_empty() {
                DEFAULT_UPTIME_FILTER
            } else {
                braced.unwrap_or(filter)
            }
        )
    }

    /// A query that gives 1 if Prometheus has been up for the whole `cooldown`. Without a step of
    /// its own, the subquery would take the server's evaluation interval, and a short cooldown
    /// would hold no point.
    pub fn uptime_query(&self, cooldown: Duration) -> String {
        let series = self.uptime_series();
        let seconds = cooldown.as_secs();
        let step = (seconds / 10).clamp(1, 30);
        format!("min_over_time((max({series}) or vector(0))[{seconds}s:{step}s])")
    }
}

/// Whether `value` counts as idle. NaN, null and -1 mean "no data" to KubeElasti's users, and count
/// as activity.
#[expect(clippy::float_cmp, reason = "-1 is a marker, not a measurement")]
pub fn is_below(value: f64, threshold: f64) -> bool {
    value < threshold && value != -1.0
}

/// Fails if a trigger that is not idle is unlikely ever to be, because of its `threshold`.
pub fn check_reachable(threshold: f64) -> Result<()> {
    if threshold > 0.0 {
        return Ok(());
    }
    Err(Error::invalid_spec(
        "metadata.threshold is missing or not above zero, so no rate or count is ever below it and the workload never \
         sleeps; give one such as \"0.01\"",
    ))
}

/// The value of a scalar, or of a vector with one series.
pub fn sole_sample(data: &Value) -> Result<f64, String> {
    let sample = match data["result"].as_array().map(Vec::as_slice) {
        Some([_, sample]) if data["resultType"] == "scalar" => sample,
        Some([series]) if series["value"].get(1).is_some() => &series["value"][1],
        _ => return Err(
            "the query must return one number or exactly one series; try `sum(...) or vector(0)`"
                .into(),
        ),
    };
    let number = if sample.is_null() {
        Some(f64::NAN)
    } else {
        sample.as_str().and_then(|text| text.parse().ok())
    };
    number
        .filter(|number| !number.is_infinite())
        .ok_or_else(|| "the value is not a finite number".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(values: &[Value]) -> Result<f64, String> {
        let series: Vec<_> = values
            .iter()
            .map(|value| json!({"value": [0, value]}))
            .collect();
        sole_sample(&json!({"resultType": "vector", "result": series}))
    }

    fn with(name: &str, value: Value) -> Result<Metadata> {
        Metadata::read(&Value::from_iter([("query", "up".into()), (name, value)]))
    }

    #[test]
    fn only_one_finite_value_below_the_threshold_is_idle() {
        assert!(is_below(answer(&[json!("0.004")]).unwrap(), 0.01));
        assert_eq!(
            sole_sample(&json!({"resultType": "scalar", "result": [7, "0.5"]})),
            Ok(0.5)
        );
        for active in [json!("0.01"), json!("NaN"), json!("-1"), Value::Null] {
            assert!(
                !is_below(answer(std::slice::from_ref(&active)).unwrap(), 0.01),
                "{active}"
            );
        }
        for odd in [
            vec![],
            vec![json!("0"); 2],
            vec![json!("-Inf")],
            vec![json!("1e999")],
            vec![json!("none")],
        ] {
            assert!(answer(&odd).is_err(), "{odd:?}");
        }
    }

    #[test]
    fn a_threshold_is_a_number_a_string_or_a_quantity() {
        for value in [
            json!(0.5),
            json!("0.5"),
            json!(" 0.5 "),
            json!("500m"),
            json!("5e-1"),
        ] {
            assert_eq!(
                with("threshold", value.clone()).unwrap().threshold(),
                Ok(0.5),
                "{value}"
            );
        }
        for value in [json!("inf"), json!("0,5"), json!(true)] {
            assert!(
                with("threshold", value)
                    .unwrap()
                    .threshold()
                    .is_err_and(|error| error.message.contains("500m"))
            );
        }
        let missing = with("headers", Value::Null).unwrap().threshold().unwrap();
        assert!(check_reachable(missing).is_err() && check_reachable(0.01).is_ok());
    }

    #[test]
    fn a_misspelt_key_is_named_with_the_right_ones() {
        let message = with("serverAdress", "http://a".into())
            .err()
            .unwrap()
            .message;
        assert!(
            message.contains("serverAdress") && message.contains("serverAddress"),
            "{message}"
        );
    }

    #[test]
    fn the_uptime_query_has_points_within_any_cooldown_and_takes_any_form_of_filter() {
        for filter in [r#"job="a""#, r#" {job="a"}"#, r#"up{job="a"}"#] {
            let query = with("uptimeFilter", filter.into())
                .unwrap()
                .uptime_query(Duration::from_secs(5));
            assert_eq!(
                query,
                r#"min_over_time((max(up{job="a"}) or vector(0))[5s:1s])"#
            );
        }
    }

    #[test]
    fn a_header_may_be_a_number() {
        let metadata = with(
            "headers",
            json!({"X-Scope-OrgID": 1, "Authorization": "Bearer a\n"}),
        )
        .unwrap();
        let expected = [
            ("Authorization", "Bearer a".to_owned()),
            ("X-Scope-OrgID", "1".to_owned()),
        ];
        assert_eq!(
            metadata.headers().collect::<BTreeMap<_, _>>(),
            expected.into()
        );
    }

    proptest::proptest! {
        #[test]
        fn any_finite_sample_is_read_exactly_and_no_infinite_one_is_read(
            value in proptest::num::f64::NORMAL | proptest::num::f64::ZERO | proptest::num::f64::INFINITE,
        ) {
            let read = answer(&[json!(format!("{value:e}"))]).ok().map(f64::to_bits);
            assert_eq!(read, value.is_finite().then(|| value.to_bits()));
        }
    }
}
