//! A request whose head has arrived, and our own answer to one.

use http::Method;
use tokio::time::Instant;

use super::{
    body::Body,
    exchange::Exchange,
    head::{Asked, NoHead, Request},
};
use crate::resolver::relay::local_response::{Answer, Dialect};

/// What we know of a request. Its bytes are still the client's unscanned ones.
pub struct Incoming {
    pub head_length: usize,
    /// `None` if the head could not be read.
    pub asked: Option<Asked>,
    pub body: Body,
    pub is_http: bool,
    pub dialect: Dialect,
    pub arrived: Instant,
}

impl Incoming {
    pub fn of(head: &Request<'_>) -> Self {
        let (asked, body) = head.framing();
        let dialect = Dialect::of(head);
        Self {
            head_length: head.length,
            asked: Some(asked),
            body,
            is_http: true,
            dialect,
            arrived: Instant::now(),
        }
    }

    pub fn unreadable(problem: NoHead) -> Self {
        let is_http = problem == NoHead::TooLarge;
        Self {
            head_length: 0,
            asked: None,
            body: Body::Opaque,
            is_http,
            dialect: Dialect::Http,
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

    pub fn begin(&self, exchange: &mut Exchange<'_>) {
        if let Some(asked) = &self.asked {
            exchange.begin(self.head_length, asked.clone(), self.body, self.arrived);
        }
    }

    /// Whether another request can follow one that we answer ourselves, without reading its body.
    pub fn allows_reuse(&self) -> bool {
        self.body == Body::NONE && self.asked.as_ref().is_some_and(|asked| asked.is_persistent)
    }

    /// `answer` as the response to this request.
    pub fn encode(&self, answer: &Answer, is_last: bool) -> Vec<u8> {
        let is_to_head = self
            .asked
            .as_ref()
            .is_some_and(|asked| asked.method == Method::HEAD);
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
