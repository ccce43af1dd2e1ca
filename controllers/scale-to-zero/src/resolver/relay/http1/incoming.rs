//! A request whose head has arrived, and how the resolver's own response to it is written.

use http::Method;
use tokio::time::Instant;

use super::{
    body::Body,
    exchange::Exchange,
    head::{ParseError, Request, RequestInfo},
};
use crate::resolver::relay::local_response::{CallKind, LocalResponse};

/// What is known of a request. Its bytes are still in the client's read buffer, unscanned.
pub struct IncomingRequest {
    pub head_length: usize,
    /// `None` if the head could not be read.
    pub info: Option<RequestInfo>,
    pub body: Body,
    pub is_http: bool,
    pub call_kind: CallKind,
    pub arrived: Instant,
}

impl IncomingRequest {
    /// The request that has `head`.
    pub fn of(head: &Request<'_>) -> Self {
        let (info, body) = head.framing();
        let call_kind = CallKind::of(head);
        Self {
            head_length: head.length,
            info: Some(info),
            body,
            is_http: true,
            call_kind,
            arrived: Instant::now(),
        }
    }

    /// A request whose head could not be parsed.
    pub fn unreadable(problem: ParseError) -> Self {
        let is_http = problem == ParseError::TooLarge;
        Self {
            head_length: 0,
            info: None,
            body: Body::Opaque,
            is_http,
            call_kind: CallKind::Http,
            arrived: Instant::now(),
        }
    }

    /// How much of its body follows the first `read` bytes of the request, if that is known.
    pub fn unread_body(&self, read: usize) -> Option<u64> {
        let Body::Length(length) = self.body else {
            return None;
        };
        length.checked_sub((read - self.head_length) as u64)
    }

    /// Hands the request to `exchange`, if its head could be parsed.
    pub fn begin(&self, exchange: &mut Exchange<'_>) {
        if let Some(info) = &self.info {
            exchange.begin(self.head_length, info.clone(), self.body, self.arrived);
        }
    }

    /// Whether another request can follow if the resolver answers this one without reading its
    /// body.
    pub fn allows_reuse(&self) -> bool {
        self.body == Body::NONE && self.info.as_ref().is_some_and(|info| info.is_persistent)
    }

    /// The bytes of `answer` as the response to this request.
    pub fn encode(&self, answer: &LocalResponse, is_last: bool) -> Vec<u8> {
        let is_to_head = self
            .info
            .as_ref()
            .is_some_and(|info| info.method == Method::HEAD);
        let status = answer.response.status();
        let mut lines = vec![format!(
            "HTTP/1.1 {} {}",
            status.as_str(),
            status.canonical_reason().unwrap_or_default()
        )];
        for (name, value) in answer
            .response
            .headers()
            .iter()
            .chain(answer.trailers.iter().flatten())
        {
            lines.push(format!("{name}: {}", value.to_str().unwrap_or_default()));
        }
        lines.push(format!(
            "connection: {}",
            if is_last { "close" } else { "keep-alive" }
        ));
        let mut body = &[][..];
        if !is_to_head && !matches!(status.as_u16(), 204 | 304) {
            body = answer.response.body();
            lines.push(format!("content-length: {}", body.len()));
        }
        [lines.join("\r\n").as_bytes(), b"\r\n\r\n", body].concat()
    }
}
