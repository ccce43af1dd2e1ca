//! The Prometheus trigger.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use quintet::{Error, Result, json};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Trigger;

const QUERY_LIMIT: Duration = Duration::from_secs(5);
const RESPONSE_LIMIT: usize = 64 * 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    query: String,
    #[serde(default)]
    threshold: Value,
    server_address: Option<String>,
    uptime_filter: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

pub struct Prometheus {
    client: Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
    default_address: Option<String>,
}

impl Prometheus {
    pub fn new(default_address: Option<String>) -> std::io::Result<Self> {
        #[expect(deprecated, reason = "kube already links ring, and one provider is enough")]
        let tls =
            HttpsConnectorBuilder::new().with_provider_and_native_roots(rustls::crypto::ring::default_provider())?;
        let connector = tls.https_or_http().enable_http1().build();
        Ok(Self { client: Client::builder(TokioExecutor::new()).build(connector), default_address })
    }

    /// Whether the trigger's value is below its threshold.
    pub async fn is_idle(&self, trigger: &Trigger, cooldown: Duration) -> Result<bool> {
        let metadata = json!(trigger.metadata.clone().unwrap_or_default()).to_string();
        let metadata: Metadata = json::decode(&metadata).map_err(Error::invalid_spec)?;
        let threshold = threshold(&metadata.threshold)?;
        let mut addresses = [&metadata.server_address, &self.default_address].into_iter().flatten();
        let address = addresses
            .find(|address| !address.is_empty())
            .ok_or_else(|| Error::invalid_spec("no serverAddress, and the controller has no --prometheus-address"))?;
        let ask = async |query: &str| {
            let answer = tokio::time::timeout(QUERY_LIMIT, self.query(address, &metadata.headers, query)).await;
            let answer = answer.unwrap_or_else(|_| Err(format!("no answer within {QUERY_LIMIT:?}")));
            answer.map_err(|why| Error::wait("TriggerFailed", format!("cannot query Prometheus: {why}")))
        };

        // A Prometheus that was down saw no traffic, whether or not there was any.
        let filter = metadata.uptime_filter.as_deref().filter(|filter| !filter.is_empty());
        let (filter, seconds) = (filter.unwrap_or(r#"container="prometheus""#), cooldown.as_secs());
        if ask(&format!("min_over_time((max(up{{{filter}}}) or vector(0))[{seconds}s:])")).await? < 1.0 {
            let message = format!("up{{{filter}}} has not been 1 for a whole cooldown, so no sleep starts");
            return Err(Error::wait("PrometheusNotUp", message));
        }
        Ok(is_below(ask(&metadata.query).await?, threshold))
    }

    async fn query(&self, address: &str, headers: &BTreeMap<String, String>, query: &str) -> Result<f64, String> {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let request = http::Request::get(format!("{}/api/v1/query?query={query}", address.trim_end_matches('/')));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(Empty::new()).map_err(|error| error.to_string())?;
        let response = self.client.request(request).await.map_err(|error| Error::caused_by("", &error).message)?;
        if response.status() != http::StatusCode::OK {
            return Err(format!("it answered {}", response.status()));
        }
        let body = Limited::new(response.into_body(), RESPONSE_LIMIT).collect().await;
        sole_sample(&body.map_err(|error| error.to_string())?.to_bytes())
    }
}

fn threshold(value: &Value) -> Result<f64> {
    let number = match value {
        Value::Null => Some(0.0),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    number.filter(|number| number.is_finite()).ok_or_else(|| Error::invalid_spec("threshold is not a number"))
}

/// NaN and -1 mean "no data" to KubeElasti's users, and count as activity.
#[expect(clippy::float_cmp, reason = "-1 is a marker, not a measurement")]
fn is_below(value: f64, threshold: f64) -> bool {
    value < threshold && value != -1.0
}

/// Nothing from the body goes into an error: the address is the spec author's choice.
fn sole_sample(body: &[u8]) -> Result<f64, String> {
    let body: Value = serde_json::from_slice(body).map_err(|_| "the answer is not JSON")?;
    match body["data"]["result"].as_array().map(Vec::as_slice) {
        Some([series]) => {
            let sample = series["value"][1].as_str().and_then(|text| text.parse::<f64>().ok());
            sample.filter(|sample| !sample.is_infinite()).ok_or_else(|| "the value is not a finite number".into())
        }
        _ => Err("the query must return exactly one series; try `sum(...) or vector(0)`".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(values: &[&str]) -> Result<f64, String> {
        let series: Vec<_> = values.iter().map(|value| json!({"value": [0, value]})).collect();
        sole_sample(json!({"data": {"result": series}}).to_string().as_bytes())
    }

    #[test]
    fn only_one_finite_value_below_the_threshold_is_idle() {
        assert!(is_below(answer(&["0.004"]).unwrap(), 0.01));
        for active in ["0.01", "NaN", "-1"] {
            assert!(!is_below(answer(&[active]).unwrap(), 0.01), "{active}");
        }
        for odd in [&[][..], &["0", "0"], &["-Inf"], &["none"]] {
            assert!(answer(odd).is_err(), "{odd:?}");
        }
        assert!(sole_sample(b"<html>").is_err());
    }

    #[test]
    fn a_threshold_is_a_number_or_a_string() {
        assert_eq!([json!(0.5), json!("0.5")].map(|value| threshold(&value)), [Ok(0.5), Ok(0.5)]);
        assert!(threshold(&json!("inf")).is_err());
    }
}
