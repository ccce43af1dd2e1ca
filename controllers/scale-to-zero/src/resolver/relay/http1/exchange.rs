//! Relays a request, those pipelined behind it and their responses, in both directions at once,
//! until the connection is idle again or has ended.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::{
    body::Body,
    head::{ParseError, Request, RequestInfo, Response, blank_lines},
};
use crate::resolver::{
    backend::Backend,
    metrics::METRICS,
    refusal::Refusal,
    relay::peer::{Ending, Peer, transfer},
    service_state::ReleasePermit,
};

/// Further pipelined requests wait in the client's socket.
const PIPELINE_LIMIT: usize = 128;

/// What is known before an exchange begins.
pub struct ExchangeOptions<'a> {
    pub backend: &'a Backend,
    /// Whatever follows the first request is for the same pod, so it need not wait or be
    /// understood.
    pub is_dedicated: bool,
    /// The connection has carried a request before.
    pub is_reused: bool,
    /// The start of the response, if the client already has it.
    pub sent_ahead: &'static [u8],
    /// The first request's place in the release window.
    pub release_permit: Option<ReleasePermit>,
}

/// The relaying of one or more requests, from the first byte until the connection is idle again.
pub struct Exchange<'a> {
    options: ExchangeOptions<'a>,
    client: &'a mut Peer,
    pod: &'a mut Peer,
    upload: Body,
    download: Body,
    /// The requests whose final responses have not begun, and when each arrived.
    awaited: VecDeque<(RequestInfo, Instant)>,
    has_answered: bool,
    /// Either side may go on sending after the other has closed.
    is_tunnel: bool,
    /// The client has been told `Connection: close`.
    is_last: bool,
}

impl<'a> Exchange<'a> {
    /// Prepares an exchange. Unless [`Self::begin`] is called, it relays the rest of the connection
    /// unread.
    pub fn new(options: ExchangeOptions<'a>, client: &'a mut Peer, pod: &'a mut Peer) -> Self {
        Self {
            options,
            client,
            pod,
            upload: Body::Opaque,
            download: Body::Opaque,
            awaited: VecDeque::new(),
            has_answered: false,
            is_tunnel: false,
            is_last: false,
        }
    }

    /// Takes on the request whose head is the client's next `head_length` bytes.
    pub fn begin(&mut self, head_length: usize, info: RequestInfo, body: Body, arrived: Instant) {
        self.client.mark_scanned(head_length);
        self.upload = body;
        self.awaited.push_back((info, arrived));
        if self.download == Body::Opaque {
            self.download = Body::NONE;
        }
    }

    /// Whether any of the pod's bytes are on their way to the client.
    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    /// Relays until the connection is idle, or fails with the way in which it ends. It can be
    /// cancelled and run again.
    pub async fn run(&mut self) -> Result<(), Ending> {
        loop {
            self.scan_responses();
            let is_paused = self.scan_requests()?;
            if self.is_idle() {
                return if self.is_last {
                    Err(Ending::Close)
                } else {
                    Ok(())
                };
            }
            if let Some(ending) = self.ending() {
                return Err(ending);
            }
            transfer(self.client, self.pod, is_paused).await;
        }
    }

    /// Records the requests that are left without a response.
    pub fn abandon(self) {
        let refusal = if self.pod.has_ended() {
            Refusal::NoAnswer
        } else {
            Refusal::ClientLeft
        };
        for (info, arrived) in self.awaited {
            METRICS.refused_request(
                &self.options.backend.route(),
                &info.method,
                refusal,
                arrived.elapsed(),
            );
        }
    }

    fn is_idle(&self) -> bool {
        let is_uploaded = self.upload == Body::NONE && self.client.is_flushed();
        is_uploaded && !self.expects_response() && self.pod.is_flushed()
    }

    fn expects_response(&self) -> bool {
        !self.awaited.is_empty() || self.download != Body::NONE
    }

    fn ending(&self) -> Option<Ending> {
        let is_answered_early = self.awaited.is_empty() && self.upload.is_under_way();
        match (self.client.ending(), self.pod.ending()) {
            (Some(Ending::Reset), _) => Some(Ending::Reset),
            // A reset would overtake the response that tells the client why its upload was cut off.
            (_, Some(Ending::Reset)) if is_answered_early && !self.download.is_under_way() => {
                Some(Ending::Close)
            }
            (None, Some(Ending::Close)) if self.is_tunnel || is_answered_early => None,
            (_, ending) => ending,
        }
    }

    /// Marks as much of the client's input as the pod may have. Returns whether the rest has to
    /// wait for the next exchange.
    fn scan_requests(&mut self) -> Result<bool, Ending> {
        while !self.client.unscanned().is_empty() {
            if self.upload != Body::NONE {
                let was_framed = self.upload != Body::Opaque;
                let length = self.upload.scan(self.client.unscanned());
                self.client.mark_scanned(length);
                if was_framed && self.upload == Body::Opaque && !self.options.is_dedicated {
                    return Err(Ending::Close);
                }
                continue;
            }
            if !self.options.is_dedicated || self.is_last || !self.expects_response() {
                return Ok(true);
            }
            if self.download == Body::Opaque
                || self.awaited.back().is_some_and(|(info, _)| info.may_switch)
            {
                self.upload = Body::Opaque;
                continue;
            }
            self.client
                .mark_scanned(blank_lines(self.client.unscanned()));
            match Request::parse(self.client.unscanned()) {
                Ok(request) if self.awaited.len() >= PIPELINE_LIMIT || self.is_probe(&request) => {
                    return Ok(true);
                }
                Ok(request) => {
                    let (info, body) = request.framing();
                    self.begin(request.length, info, body, Instant::now());
                }
                Err(ParseError::Partial) if !self.client.has_ended() => break,
                Err(_) => self.upload = Body::Opaque,
            }
        }
        Ok(false)
    }

    fn is_probe(&self, request: &Request<'_>) -> bool {
        self.options
            .backend
            .state
            .borrow()
            .rules
            .answer(request)
            .is_some()
    }

    /// Marks the pod's output for relaying, up to a head that is not whole yet.
    fn scan_responses(&mut self) {
        while !self.pod.unscanned().is_empty() {
            if self.download != Body::NONE {
                let length = self.download.scan(self.pod.unscanned());
                self.pod.mark_scanned(length);
                continue;
            }
            match self.scan_response_head() {
                Ok(()) => {}
                Err(ParseError::Partial) if !self.pod.has_ended() => break,
                Err(_) => {
                    self.download = Body::Opaque;
                    self.awaited.clear();
                }
            }
        }
        if !self.pod.is_flushed() {
            self.has_answered = true;
            self.options.release_permit = None;
            self.options.sent_ahead = self.pod.skip(self.options.sent_ahead);
        }
    }

    fn scan_response_head(&mut self) -> Result<(), ParseError> {
        let (info, arrived) = self.awaited.front().ok_or(ParseError::NotHttp)?;
        let response = Response::parse(self.pod.unscanned())?;
        let mut length = response.length();
        self.is_tunnel = response.switches(info);
        if self.is_tunnel || !response.status.is_informational() {
            METRICS.request(
                &self.options.backend.route(),
                &info.method,
                response.status,
                arrived.elapsed(),
            );
            self.download = response.body(info);
            self.awaited.pop_front();
            if self.is_tunnel {
                self.upload = Body::Opaque;
            } else if self.may_be_last()
                && should_ask_to_reconnect(self.options.backend, self.options.is_reused)
            {
                let head = response.with_connection_close();
                self.pod.replace(length, &head);
                length = head.len();
                self.is_last = true;
            }
        }
        self.pod.mark_scanned(length);
        Ok(())
    }

    /// Whether closing after the response that now begins would cut off no request.
    fn may_be_last(&self) -> bool {
        let is_client_done = self.upload == Body::NONE && self.client.unscanned().is_empty();
        is_client_done && self.awaited.is_empty() && self.download != Body::Opaque
    }
}

/// Whether a response is to tell the client to connect again. Closing an idle connection instead
/// would race with its next request. A client that has not reused its connection may never do so,
/// and its response is left as it is.
pub fn should_ask_to_reconnect(backend: &Backend, is_reused: bool) -> bool {
    backend.is_shutting_down() || (is_reused && backend.can_be_bypassed())
}
