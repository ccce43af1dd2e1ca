//! Obeys `Retry-After`. A call that the server has asked to wait is refused locally until then,
//! whichever part of the process repeats it.

use std::{collections::HashMap, time::Duration};

use http::{Response, StatusCode, header::RETRY_AFTER};
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

const MAX_DELAY: Duration = Duration::from_mins(5);

/// When each delayed call may be made again. A call is named by its method and path.
#[derive(Default)]
pub(super) struct RetryAfter(Mutex<HashMap<String, Instant>>);

impl RetryAfter {
    /// Records the delay that `response` asks for, if any. Returns a response that gives the delay
    /// in a `Status`, since the API server's flow control answers in plain text.
    pub fn record(&self, call: &str, response: &Response<Body>) -> Option<Response<Body>> {
        if response.status() != StatusCode::TOO_MANY_REQUESTS {
            return None;
        }
        let seconds = response
            .headers()
            .get(RETRY_AFTER)?
            .to_str()
            .ok()?
            .parse()
            .ok()?;
        let delay = Duration::from_secs(seconds).min(MAX_DELAY);
        let now = Instant::now();
        let mut allowed_at = self.0.lock();
        allowed_at.retain(|_, at| *at > now);
        allowed_at.insert(call.into(), now + delay);
        Some(too_many_requests(delay))
    }

    /// The response with which to refuse `call`, if it has to wait.
    pub fn refusal(&self, call: &str) -> Option<Response<Body>> {
        let left = self
            .0
            .lock()
            .get(call)?
            .saturating_duration_since(Instant::now());
        if left.is_zero() {
            None
        } else {
            Some(too_many_requests(left))
        }
    }
}

fn too_many_requests(delay: Duration) -> Response<Body> {
    let status = json!({
        "kind": "Status",
        "status": "Failure",
        "code": 429,
        "reason": "TooManyRequests",
        "message": "the API server is busy, and has asked for a pause",
        "details": {"retryAfterSeconds": delay.as_millis().div_ceil(1000)},
    });
    let mut response = Response::new(status.to_string().into_bytes().into());
    *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_call_that_was_asked_to_wait_is_refused_and_only_until_then() {
        let busy = Response::builder()
            .status(429)
            .header(RETRY_AFTER, 3)
            .body(Body::empty())
            .unwrap();
        let retry_after = RetryAfter::default();
        let said = retry_after
            .record("GET /a", &busy)
            .unwrap()
            .into_body()
            .collect_bytes()
            .await
            .unwrap();
        let status: kube::core::Status = serde_json::from_slice(&said).unwrap();
        assert_eq!(
            crate::outcome::Error::from(&status).retry_after,
            Duration::from_secs(3)
        );
        assert!(retry_after.refusal("GET /a").is_some() && retry_after.refusal("GET /b").is_none());
        tokio::time::advance(Duration::from_secs(3)).await;
        assert!(retry_after.refusal("GET /a").is_none());
    }
}
