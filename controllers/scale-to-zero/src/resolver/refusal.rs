//! The reasons for which the resolver answers a request with an error.

use http::StatusCode;

/// Why a request gets no response from a pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// A limit on held requests or on buffered bytes has been reached.
    Full,
    /// No pod became ready within the hold timeout.
    TimedOut,
    /// A browser has waited for long enough to be shown the waiting page.
    Waking,
    /// The client is an ignored source, for which the workload is not woken.
    Ignored,
    /// The client closed its connection first.
    ClientLeft,
    /// The controller has found that no pod is going to be ready.
    StartFailed,
    /// The pod closed the connection, and may have received the request.
    NoAnswer,
    /// On the shared port: the request names no Service that has a route.
    NoRoute,
    /// On the shared port: the request cannot be parsed, and so cannot be routed.
    Malformed,
    /// On the shared port: the head is too large to be parsed.
    HeadTooLarge,
}

/// How a refusal is shown to the client and in the metrics.
pub struct RefusalText {
    pub status: StatusCode,
    pub text: &'static str,
    /// The `error` label of the request metric.
    pub label: &'static str,
}

impl Refusal {
    /// The status, the body and the metric label of this refusal.
    pub fn text(self) -> RefusalText {
        let (status, text, label) = match self {
            Self::Full => (
                StatusCode::SERVICE_UNAVAILABLE,
                "too many requests are waiting",
                "queue full",
            ),
            Self::TimedOut => (
                StatusCode::GATEWAY_TIMEOUT,
                "no pod became ready in time",
                "timeout",
            ),
            Self::StartFailed => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the workload failed to start",
                "start failed",
            ),
            Self::Waking => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the workload is starting",
                "waiting page",
            ),
            Self::Ignored => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the workload is asleep",
                "ignored source",
            ),
            Self::NoAnswer => (
                StatusCode::BAD_GATEWAY,
                "the pod did not answer",
                "bad gateway",
            ),
            Self::ClientLeft => (StatusCode::BAD_REQUEST, "", "client left"),
            Self::NoRoute => (
                StatusCode::NOT_FOUND,
                "no ElastiService has the Service that this request names",
                "no route",
            ),
            Self::Malformed => (
                StatusCode::BAD_REQUEST,
                "the request is malformed",
                "malformed",
            ),
            Self::HeadTooLarge => (
                StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
                "the headers are too large",
                "too large",
            ),
        };
        RefusalText {
            status,
            text,
            label,
        }
    }
}
