//! The Prometheus trigger.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, header};
use http_body_util::Empty;
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quintet::{Error, Result, json, tls};
use rustls::ClientConfig;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::{TcpStream, lookup_host};

use super::address::{AddressPolicy, Url};
use crate::{
    api::Trigger,
    fetch::{Failure, Fetched, fetch},
};

const QUERY_LIMIT: Duration = Duration::from_secs(5);
const RESPONSE_LIMIT: usize = 64 * 1024;
const REDIRECT_LIMIT: usize = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    query: String,
    #[serde(default)]
    threshold: Value,
    server_address: Option<String>,
    uptime_filter: Option<String>,
    headers: Option<BTreeMap<String, String>>,
}

pub struct Prometheus {
    policy: AddressPolicy,
    tls: Arc<ClientConfig>,
}

impl Prometheus {
    pub fn new(policy: AddressPolicy) -> Result<Self, rustls::Error> {
        Ok(Self { policy, tls: Arc::new(tls::client_with_system_roots()?) })
    }

    /// Whether the trigger's value is below its threshold.
    pub async fn is_idle(&self, trigger: &Trigger, cooldown: Duration) -> Result<bool> {
        let metadata = json::decode::<Metadata>(&trigger.metadata.to_string());
        let metadata = metadata.map_err(|why| Error::invalid_spec(why).context("metadata"))?;
        let threshold = threshold(&metadata.threshold)?;
        let address = match metadata.server_address.as_deref().filter(|address| !address.is_empty()) {
            Some(address) => Url::of_server(address),
            None => {
                self.policy.default.clone().ok_or("no serverAddress, and the controller has no --prometheus-address")
            }
        };
        let address = address.map_err(Error::invalid_spec)?;
        let headers = self.headers(&address, &metadata.headers.unwrap_or_default())?;
        let ask = async |query: &str| {
            let answer = tokio::time::timeout(QUERY_LIMIT, self.query(&address, headers.clone(), query)).await;
            let answer = answer.unwrap_or_else(|_| Err(format!("no answer within {QUERY_LIMIT:?}").into()));
            answer.map_err(|why| Error::wait("TriggerFailed", format!("cannot query Prometheus: {why}")))
        };

        // A Prometheus that was down saw no traffic, whether or not there was any.
        let filter = metadata.uptime_filter.as_deref().filter(|filter| !filter.is_empty());
        let (filter, seconds) = (filter.unwrap_or(r#"container="prometheus""#), cooldown.as_secs());
        #[expect(clippy::float_cmp, reason = "`up` is exactly 0 or 1")]
        let was_up = ask(&format!("min_over_time((max(up{{{filter}}}) or vector(0))[{seconds}s:])")).await? == 1.0;
        if !was_up {
            let message = format!("up{{{filter}}} has not been 1 for a whole cooldown, so no sleep starts");
            return Err(Error::wait("PrometheusNotUp", message));
        }
        Ok(is_below(ask(&metadata.query).await?, threshold))
    }

    fn headers(&self, address: &Url, own: &BTreeMap<String, String>) -> Result<HeaderMap> {
        let credential = self.policy.credential_for(address).or(address.basic_auth.as_deref());
        let own = own.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut headers = HeaderMap::new();
        for (name, value) in credential.map(|value| ("authorization", value)).into_iter().chain(own) {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            header
                .and_then(|(name, value)| headers.try_insert(name, value).ok())
                .ok_or_else(|| Error::invalid_spec(format!("the header {name} is invalid")))?;
        }
        Ok(headers)
    }

    async fn query(&self, address: &Url, mut headers: HeaderMap, query: &str) -> Result<f64, Failure> {
        let query = utf8_percent_encode(query, NON_ALPHANUMERIC);
        let target = format!("{}/api/v1/query?query={query}&time={:.0}", address.target, Timestamp::now());
        let mut url = Url { target, ..address.clone() };
        for _ in 0..=REDIRECT_LIMIT {
            let answer = self.get(&url, &headers).await?;
            let (status, location) = (answer.response.status(), answer.response.headers().get(header::LOCATION));
            let next = match location {
                _ if status == StatusCode::OK => return Ok(sole_sample(&answer.body(RESPONSE_LIMIT).await?)?),
                Some(location) if status.is_redirection() => url.redirected(location.to_str()?)?,
                _ => return Err(format!("it answered {status}").into()),
            };
            if !next.is_same_server(&url) {
                headers.clear();
            }
            url = next;
        }
        Err("too many redirects".into())
    }

    /// Dials the very addresses that were checked, so a name cannot change its answer in between.
    async fn get(&self, url: &Url, headers: &HeaderMap) -> Result<Fetched, Failure> {
        // What the allowlist refuses is not even looked up.
        self.policy.check(url, &[])?;
        let resolved: Vec<SocketAddr> = lookup_host((url.host.as_str(), url.port)).await?.collect();
        self.policy.check(url, &resolved.iter().map(SocketAddr::ip).collect::<Vec<_>>())?;
        let mut request = Request::get(&url.target).body(Empty::new())?;
        request.headers_mut().clone_from(headers);
        request.headers_mut().try_insert(header::HOST, url.authority.parse()?)?;
        let tls = if url.tls { Some((self.tls.clone(), url.host.clone().try_into()?)) } else { None };
        fetch(TcpStream::connect(resolved.as_slice()).await?, tls, request).await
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

/// NaN, null and -1 mean "no data" to KubeElasti's users, and count as activity.
#[expect(clippy::float_cmp, reason = "-1 is a marker, not a measurement")]
fn is_below(value: f64, threshold: f64) -> bool {
    value < threshold && value != -1.0
}

/// Nothing from the body goes into an error: the address is the spec author's choice.
fn sole_sample(body: &[u8]) -> Result<f64, String> {
    let body: Value = serde_json::from_slice(body).map_err(|_| "the answer is not JSON")?;
    match body["data"]["result"].as_array().map(Vec::as_slice) {
        Some([series]) if series["value"].get(1).is_some_and(Value::is_null) => Ok(f64::NAN),
        Some([series]) => {
            let sample = series["value"][1].as_str().and_then(|text| text.parse::<f64>().ok());
            sample.filter(|sample| !sample.is_infinite()).ok_or_else(|| "the value is not a finite number".into())
        }
        _ => Err("the query must return exactly one series; try `sum(...) or vector(0)`".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
        assert!(sole_sample(br#"{"data": {"result": [{"value": [0, null]}]}}"#).unwrap().is_nan());
        assert!(sole_sample(b"<html>").is_err());
    }

    #[test]
    fn a_threshold_is_a_number_or_a_string() {
        assert_eq!([json!(0.5), json!("0.5")].map(|value| threshold(&value)), [Ok(0.5), Ok(0.5)]);
        assert!(threshold(&json!("inf")).is_err());
    }

    proptest::proptest! {
        #[test]
        fn any_answer_is_refused_or_not_infinite(body in r#"\{"data":(7|\{"result":\[(\{"value":(7|\[0(,(null|7|"(inf|1e999|NaN|é|1)"))?\])\},?){0,2}\]\})\}"#) {
            assert!(!sole_sample(body.as_bytes()).is_ok_and(f64::is_infinite));
        }
    }
}
