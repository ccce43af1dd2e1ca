//! The responses that the resolver makes itself: refusals, the waiting page, and those of
//! `probeResponse`.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use jiff::Timestamp;
use tokio::time::timeout;

use crate::{
    model::probe_rules::RequestHead,
    resolver::{
        backend::{Backend, PendingRequest},
        refusal::{Refusal, RefusalText},
        waiting_page,
    },
};

/// The longest that a request which matches `probeResponse` waits for a running pod's answer.
const PROBE_LIMIT: Duration = Duration::from_secs(30);

/// What a caller expects: an HTTP status, a page, or a gRPC status.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CallKind {
    #[default]
    Http,
    /// A browser that is opening a page.
    Navigation,
    Grpc,
    GrpcWeb,
}

impl CallKind {
    /// Tells the kind from the request's headers.
    pub fn of(request: &impl RequestHead) -> Self {
        match request.values("content-type").next() {
            Some(value) if value.starts_with(b"application/grpc-web") => Self::GrpcWeb,
            Some(value) if value.starts_with(b"application/grpc") => Self::Grpc,
            _ if waiting_page::is_navigation(request) => Self::Navigation,
            _ => Self::Http,
        }
    }
}

/// A whole response that the resolver makes itself.
pub struct LocalResponse {
    pub response: Response<Bytes>,
    pub trailers: Option<HeaderMap>,
}

impl LocalResponse {
    /// The response that tells a client of `refusal`.
    pub fn refusal(refusal: Refusal, call_kind: CallKind) -> Self {
        let RefusalText { status, text, .. } = refusal.text();
        if matches!(call_kind, CallKind::Grpc | CallKind::GrpcWeb) {
            return Self::grpc_error(status, text, call_kind);
        }
        let mut response = Response::new(Bytes::from(text));
        *response.status_mut() = status;
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response
                .headers_mut()
                .insert(RETRY_AFTER, HeaderValue::from(5));
        }
        Self {
            response,
            trailers: None,
        }
    }

    /// The response to a request that must not count as a use of the workload: it matches
    /// `probeResponse`, or `client` is an ignored source.
    pub fn for_uncounted(
        backend: &Backend,
        client: IpAddr,
        request: &impl RequestHead,
    ) -> Option<Self> {
        let is_turned_away =
            || backend.ignores(client) && (!backend.is_awake() || backend.route().in_path);
        Self::for_probe(backend, request).or_else(|| {
            is_turned_away().then(|| Self::refusal(Refusal::Ignored, CallKind::of(request)))
        })
    }

    /// The response that the backend's `probeResponse` has for `request`, if any.
    fn for_probe(backend: &Backend, request: &impl RequestHead) -> Option<Self> {
        let rules = backend.state.borrow().rules.clone();
        let response = rules.answer(request)?;
        let call_kind = CallKind::of(request);
        Some(match (call_kind, response.status().is_success()) {
            (CallKind::Grpc, true) => Self::grpc_success(request.path_and_query()),
            (CallKind::Grpc | CallKind::GrpcWeb, false) => {
                Self::grpc_error(response.status(), "probeResponse", call_kind)
            }
            _ => Self {
                response,
                trailers: None,
            },
        })
    }

    /// The response to a request that got no pod of `backend`.
    pub fn after_hold(backend: &Backend, refusal: Refusal, call_kind: CallKind) -> Self {
        if call_kind == CallKind::Navigation
            && let Some(response) =
                waiting_page::response(&backend.state.borrow(), refusal, Timestamp::now())
        {
            return Self {
                response,
                trailers: None,
            };
        }
        Self::refusal(refusal, call_kind)
    }

    /// A successful gRPC response. An empty message is valid for any method, but would tell a
    /// health check `UNKNOWN`.
    fn grpc_success(method: &[u8]) -> Self {
        const SERVING: &[u8] = b"\0\0\0\0\x02\x08\x01";
        const EMPTY: &[u8] = b"\0\0\0\0\0";
        let message = if method.starts_with(b"/grpc.health.v1.Health/") {
            SERVING
        } else {
            EMPTY
        };
        let mut response = Response::new(Bytes::from(message));
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        Self {
            response,
            trailers: Some(grpc_status(StatusCode::OK, "")),
        }
    }

    fn grpc_error(status: StatusCode, text: &'static str, call_kind: CallKind) -> Self {
        let content_type = if call_kind == CallKind::GrpcWeb {
            "application/grpc-web"
        } else {
            "application/grpc"
        };
        let mut response = Response::new(Bytes::new());
        *response.headers_mut() = grpc_status(status, text);
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        Self {
            response,
            trailers: None,
        }
    }
}

/// Starts the hold of a request. A browser that can be shown the waiting page is held only briefly.
pub fn begin_hold(backend: &Backend, client: IpAddr, call_kind: CallKind) -> PendingRequest<'_> {
    let pending = backend.begin_request(client);
    if call_kind == CallKind::Navigation && backend.route().waiting_page.is_some() {
        return pending.refused_after(waiting_page::DELAY, Refusal::Waking);
    }
    pending
}

/// The trailers with which a gRPC call ends when it is refused after its response has begun.
pub fn grpc_trailers(refusal: Refusal) -> HeaderMap {
    let RefusalText { status, text, .. } = refusal.text();
    grpc_status(status, text)
}

/// The gRPC status fields, by gRPC's own mapping from HTTP statuses.
fn grpc_status(status: StatusCode, text: &'static str) -> HeaderMap {
    let code = match status.as_u16() {
        200 => 0,              // OK
        400 => 13,             // INTERNAL
        401 => 16,             // UNAUTHENTICATED
        403 => 7,              // PERMISSION_DENIED
        404 => 12,             // UNIMPLEMENTED
        429 | 502..=504 => 14, // UNAVAILABLE
        _ => 2,                // UNKNOWN
    };
    let mut fields = HeaderMap::new();
    fields.insert("grpc-status", HeaderValue::from(code));
    fields.insert("grpc-message", HeaderValue::from_static(text));
    fields
}

/// Waits until a probe request that was sent to `pod` should get its `probeResponse` after all: the
/// pod has gone, or has been silent for too long.
pub async fn probe_overdue(backend: &Backend, pod: SocketAddr) {
    let _ = timeout(PROBE_LIMIT, backend.until_gone(pod)).await;
}
