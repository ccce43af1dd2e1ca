//! `Retry-After`. A call that the server has asked to wait is refused here until then, whoever repeats it.

use std::{collections::HashMap, time::Duration};

use http::{Response, StatusCode, header::RETRY_AFTER};
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

const LONGEST: Duration = Duration::from_mins(5);

/// By method and path.
#[derive(Default)]
pub(crate) struct RetryAfter(Mutex<HashMap<String, Instant>>);

impl RetryAfter {
    /// Starts the pause that `response` asks for, and says so in a Status. Flow control's own answer is plain text.
    pub fn heed(&self, call: &str, response: &Response<Body>) -> Option<Response<Body>> {
        let header = response
            .headers()
            .get(RETRY_AFTER)
            .filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS);
        let pause = Duration::from_secs(header?.to_str().ok()?.parse().ok()?).min(LONGEST);
        let now = Instant::now();
        let mut ends = self.0.lock();
        ends.retain(|_, end| *end > now);
        ends.insert(call.into(), now + pause);
        Some(too_many_requests(pause))
    }

    pub fn refusal(&self, call: &str) -> Option<Response<Body>> {
        let left = self
            .0
            .lock()
            .get(call)?
            .saturating_duration_since(Instant::now());
        (!left.is_zero()).then(|| too_many_requests(left))
    }
}

fn too_many_requests(pause: Duration) -> Response<Body> {
    let status = json!({
        "kind": "Status", "status": "Failure", "code": 429, "reason": "TooManyRequests",
        "message": "the API server is busy, and has asked us to wait",
        "details": {"retryAfterSeconds": pause.as_millis().div_ceil(1000)},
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
        let pauses = RetryAfter::default();
        let said = pauses
            .heed("GET /a", &busy)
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
        assert!(pauses.refusal("GET /a").is_some() && pauses.refusal("GET /b").is_none());
        tokio::time::advance(Duration::from_secs(3)).await;
        assert!(pauses.refusal("GET /a").is_none());
    }
}
