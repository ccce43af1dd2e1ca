//! The answers of Prometheus' query API, and of the servers that imitate it.

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use crate::outcome::truncate;

const MESSAGE_LIMIT: usize = 300;
/// Some releases put such remarks on a query's style among the warnings.
const REMARK: &str = "PromQL info";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Answer {
    error_type: Option<String>,
    error: String,
    /// Thanos and Mimir say here that a store did not answer.
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics says so here.
    is_partial: bool,
    data: Value,
}

/// The `data` of an answer that is complete.
///
/// An error quotes the body only where that has Prometheus' own form, since the address may have been
/// chosen by someone who must not read what other servers say.
pub fn complete_data(status: StatusCode, body: &[u8]) -> Result<Value, String> {
    let answer = serde_json::from_slice::<Answer>(body);
    if let Ok(Answer {
        error_type: Some(_),
        error,
        ..
    }) = &answer
    {
        return Err(format!(
            "it answered {status}: {}",
            truncate(error, MESSAGE_LIMIT)
        ));
    }
    if !status.is_success() {
        return Err(format!("it answered {status}"));
    }
    let answer = answer.map_err(|_| "the answer is not JSON in Prometheus' form")?;
    if answer.data.get("result").is_none() {
        return Err("the answer is not a query's result".into());
    }
    match answer
        .warnings
        .iter()
        .flatten()
        .find(|warning| !warning.starts_with(REMARK))
    {
        Some(warning) => Err(format!(
            "the answer may be partial: {}",
            truncate(warning, MESSAGE_LIMIT)
        )),
        None if answer.is_partial => Err("the answer is partial".into()),
        None => Ok(answer.data),
    }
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
