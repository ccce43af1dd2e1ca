//! The responses of Prometheus' query API.

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use crate::outcome::truncate;

/// How many bytes of the server's own message an error quotes.
const MESSAGE_LIMIT: usize = 300;
/// Some releases list notes on a query's style among the warnings, under this prefix.
const STYLE_NOTE: &str = "PromQL info";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Response {
    error_type: Option<String>,
    error: String,
    /// Thanos and Mimir say here that a store did not answer.
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics says here that a store did not answer.
    is_partial: bool,
    data: Value,
}

/// The `data` of a response that is complete.
///
/// An error quotes the body only if the body has Prometheus' own form. Whoever chose the address
/// must not get to read what other servers say.
pub(super) fn complete_data(status: StatusCode, body: &[u8]) -> Result<Value, String> {
    let response = serde_json::from_slice::<Response>(body);
    if let Ok(response) = &response
        && response.error_type.is_some()
    {
        return Err(format!(
            "it answered {status}: {}",
            truncate(&response.error, MESSAGE_LIMIT)
        ));
    }
    if !status.is_success() {
        return Err(format!("it answered {status}"));
    }
    let response = response.map_err(|_| "the answer is not JSON in Prometheus' form")?;
    if response.data.get("result").is_none() {
        return Err("the answer is not a query's result".into());
    }
    let mut warnings = response.warnings.iter().flatten();
    if let Some(warning) = warnings.find(|warning| !warning.starts_with(STYLE_NOTE)) {
        return Err(format!(
            "the answer may be partial: {}",
            truncate(warning, MESSAGE_LIMIT)
        ));
    }
    if response.is_partial {
        return Err("the answer is partial".into());
    }
    Ok(response.data)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(status: u16, body: &Value) -> Result<Value, String> {
        complete_data(
            StatusCode::from_u16(status).unwrap(),
            body.to_string().as_bytes(),
        )
    }

    #[test]
    fn a_partial_answer_is_no_answer() {
        let data = json!({"result": []});
        let thanos = read(200, &json!({"data": data, "warnings": ["store a is down"]}));
        assert_eq!(
            thanos.unwrap_err(),
            "the answer may be partial: store a is down"
        );
        assert_eq!(
            read(200, &json!({"data": data, "isPartial": true})).unwrap_err(),
            "the answer is partial"
        );
        let remarked = json!({"data": data, "isPartial": false, "warnings": ["PromQL info: not a counter"], "infos": ["a"]});
        assert_eq!(read(200, &remarked), Ok(data));
    }

    #[test]
    fn only_prometheus_own_words_are_passed_on() {
        let refusal = json!({"status": "error", "errorType": "bad_data", "error": "unclosed left parenthesis"});
        assert_eq!(
            read(400, &refusal).unwrap_err(),
            "it answered 400 Bad Request: unclosed left parenthesis"
        );
        for status in [200, 403] {
            assert!(
                !read(status, &json!({"error": "secret", "warnings": ["secret"]}))
                    .unwrap_err()
                    .contains("secret")
            );
        }
    }
}
