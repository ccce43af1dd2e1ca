//! One client's HTTP/1 connection.
//!
//! Messages are read only to learn where they end, so that an idle connection neither keeps its
//! workload awake nor depends on its pod. Where that cannot be told, the rest of the connection is
//! relayed unread, and the pod decides what it means.

mod body;
mod exchange;
mod head;
mod incoming;
mod pod;

use std::{sync::Arc, time::Duration};

use tokio::{
    io::AsyncWriteExt,
    time::{Instant, sleep_until, timeout},
};

use self::{
    body::Body,
    exchange::{Exchange, ExchangeOptions, should_ask_to_reconnect},
    head::{ParseError, Request},
    incoming::IncomingRequest,
    pod::PodConnection,
};
use super::{
    hold::{self, HeldClient, RESPONSE_START},
    local_response::{LocalResponse, begin_hold, probe_overdue},
    origin::{ClientOrigin, IDLE_LIMIT},
    peer::{Ending, Peer},
};
use crate::resolver::{
    backend::{Backend, PendingRequest},
    buffer_charge::BufferCharge,
    metrics::METRICS,
    refusal::Refusal,
    service_state::ReleasePermit,
};

/// A pod that closes this soon after a response, and is still in service as long after that, meant
/// the client to see the close. Any other close is hidden from an idle client.
const PROMPT_CLOSE: Duration = Duration::from_millis(250);

/// A client's connection, and the connection to the pod that served its last request.
struct Connection {
    origin: ClientOrigin,
    client: Peer,
    pod: Option<PodConnection>,
    is_reused: bool,
    /// How much of [`RESPONSE_START`] the client has had for its current request.
    sent_ahead: usize,
}

/// A request's backend, and the resolver's own response if the request does not count.
type Routed = Result<(Arc<Backend>, Option<Box<LocalResponse>>), Refusal>;

/// Serves requests until the connection ends.
pub async fn serve(origin: ClientOrigin, client: Peer) {
    let mut connection = Connection {
        origin,
        client,
        pod: None,
        is_reused: false,
        sent_ahead: 0,
    };
    let ending = loop {
        if let Err(ending) = connection.serve_request().await {
            break ending;
        }
        connection.is_reused = true;
        connection.sent_ahead = 0;
    };
    if let Some(pod) = connection.pod.take()
        && ending == Ending::Reset
    {
        pod.peer.reset();
    }
    connection.client.end(ending).await;
}

impl Connection {
    /// Serves one request. Returns `Ok` if the connection can take another.
    async fn serve_request(&mut self) -> Result<(), Ending> {
        let (request, routed) = self.next_request().await?;
        if let Ok((backend, _)) = &routed
            && !self.origin.admits_request(backend).await
        {
            return Err(Ending::Reset);
        }
        match routed {
            Err(refusal) => {
                let answer = LocalResponse::refusal(refusal, request.call_kind);
                self.refuse(&request, &answer).await
            }
            Ok((backend, None)) => self.forward(&backend, &request).await,
            // With all traffic going through the resolver, no health check would otherwise reach
            // the pods.
            Ok((backend, Some(answer))) if backend.route().in_path => {
                self.forward_probe(&backend, &request, &answer).await
            }
            Ok((backend, Some(answer))) => {
                self.answer(
                    &request,
                    &answer,
                    should_ask_to_reconnect(&backend, self.is_reused),
                )
                .await
            }
        }
    }

    /// Waits for the next head, and meanwhile lets go of a pod that closes its connection.
    async fn next_request(&mut self) -> Result<(IncomingRequest, Routed), Ending> {
        let idle_since = Instant::now();
        let time_limit = if self.is_reused {
            IDLE_LIMIT
        } else {
            self.origin.shared.limits.header_timeout
        };
        let mut charge = BufferCharge::new(self.origin.pages());
        let mut is_just_answered = self.pod.is_some();
        let mut closed_promptly = None;
        loop {
            if let Some(request) = self.read_request()? {
                return Ok(request);
            }
            charge
                .set(self.client.unscanned().len())
                .map_err(|_| Ending::Close)?;
            tokio::select! {
                biased;
                () = self.client.receive() => closed_promptly = None,
                Some(pod) = PodConnection::until_readable(&mut self.pod) => {
                    if !pod.peer.has_ended() && pod.is_in_service() {
                        return Err(Box::pin(self.relay_unsolicited(pod)).await);
                    }
                    if is_just_answered && self.client.unscanned().is_empty() {
                        closed_promptly = Some((pod.backend, pod.address));
                    }
                }
                () = sleep_until(idle_since + PROMPT_CLOSE), if is_just_answered => is_just_answered = false,
                () = sleep_until(idle_since + if closed_promptly.is_some() { PROMPT_CLOSE * 2 } else { time_limit }) => {
                    if closed_promptly.take().is_none_or(|(backend, address)| backend.leads_to(address)) {
                        return Err(Ending::Close);
                    }
                }
            }
        }
    }

    /// Parses and routes the next head. Returns `None` while more of it is to come.
    fn read_request(&self) -> Result<Option<(IncomingRequest, Routed)>, Ending> {
        let bytes = self.client.unscanned();
        let own_backend = self.origin.connection_backend();
        let problem = match Request::parse(bytes) {
            Ok(head) => {
                let request = IncomingRequest::of(&head);
                if own_backend.is_none() && request.body == Body::Opaque {
                    return Ok(Some((request, Err(Refusal::Malformed))));
                }
                let routed = self.origin.request_backend(&head).map(|backend| {
                    let probe_response =
                        LocalResponse::for_uncounted(&backend, self.origin.peer, &head)
                            .map(Box::new);
                    (backend, probe_response)
                });
                return Ok(Some((request, routed)));
            }
            Err(problem) => problem,
        };
        let refusal = match problem {
            ParseError::Partial if !self.client.has_ended() => return Ok(None),
            // A head that was broken off is no reason to wake a workload.
            ParseError::Partial
                if bytes.trim_ascii().is_empty()
                    || !own_backend.is_some_and(|backend| backend.has_pods()) =>
            {
                return Err(Ending::Close);
            }
            ParseError::Partial | ParseError::NotHttp => Refusal::Malformed,
            ParseError::TooLarge => Refusal::HeadTooLarge,
        };
        let routed = own_backend
            .map(|backend| (backend.clone(), None))
            .ok_or(refusal);
        Ok(Some((IncomingRequest::unreadable(problem), routed)))
    }

    /// Counts the request, holds it until there is a pod, and relays it.
    async fn forward(
        &mut self,
        backend: &Arc<Backend>,
        request: &IncomingRequest,
    ) -> Result<(), Ending> {
        let in_flight = backend.service.count_in_flight();
        let (mut pod, release_permit) = match self
            .hold(
                backend,
                begin_hold(backend, self.origin.peer, request.call_kind),
                request,
            )
            .await
        {
            Ok(reached) => reached,
            Err(refusal) => {
                drop(in_flight);
                if let Some(info) = &request.info {
                    METRICS.refused_request(
                        &backend.route(),
                        &info.method,
                        refusal,
                        request.arrived.elapsed(),
                    );
                } else if refusal != Refusal::ClientLeft {
                    METRICS.refused_connection(&backend.route());
                }
                if refusal == Refusal::ClientLeft {
                    return Err(Ending::Reset);
                }
                let answer = LocalResponse::after_hold(backend, refusal, request.call_kind);
                return self.refuse(request, &answer).await;
            }
        };
        let _in_flight = backend.while_relayed(in_flight);
        let options = ExchangeOptions {
            release_permit,
            ..self.options(backend)
        };
        let mut exchange = Exchange::new(options, &mut self.client, &mut pod.peer);
        request.begin(&mut exchange);
        let outcome = exchange.run().await;
        let has_answered = exchange.has_answered();
        exchange.abandon();
        self.pod = Some(pod);
        // The client would have seen the pod close, but it has already had the start of a response.
        if !has_answered && self.sent_ahead > 0 {
            let answer = LocalResponse::refusal(Refusal::NoAnswer, request.call_kind);
            return self.answer(request, &answer, true).await;
        }
        outcome
    }

    /// Forwards a probe request, which is not counted and never waits. If no pod answers it, the
    /// client gets `fallback`.
    async fn forward_probe(
        &mut self,
        backend: &Arc<Backend>,
        request: &IncomingRequest,
        fallback: &LocalResponse,
    ) -> Result<(), Ending> {
        let Ok((mut pod, _)) = self
            .hold(
                backend,
                backend.begin_request(self.origin.peer).without_waiting(),
                request,
            )
            .await
        else {
            return self
                .answer(
                    request,
                    fallback,
                    should_ask_to_reconnect(backend, self.is_reused),
                )
                .await;
        };
        let options = ExchangeOptions {
            is_dedicated: false,
            ..self.options(backend)
        };
        let mut exchange = Exchange::new(options, &mut self.client, &mut pod.peer);
        request.begin(&mut exchange);
        let outcome = tokio::select! {
            outcome = exchange.run() => Some(outcome),
            () = probe_overdue(backend, pod.address) => None,
        };
        let outcome = match outcome {
            _ if !exchange.has_answered() => return self.answer(request, fallback, true).await,
            Some(outcome) => outcome,
            None => exchange.run().await,
        };
        self.pod = Some(pod);
        outcome
    }

    /// Relays what a pod sends with no request, such as a 408 before it closes an idle connection.
    async fn relay_unsolicited(&mut self, mut pod: PodConnection) -> Ending {
        if self.origin.connection_backend().is_none() {
            return Ending::Close;
        }
        let _in_flight = pod.backend.service.count_in_flight();
        let options = self.options(&pod.backend);
        Exchange::new(options, &mut self.client, &mut pod.peer)
            .run()
            .await
            .err()
            .unwrap_or(Ending::Close)
    }

    /// Waits for a connection to a pod, and reuses the last connection if its pod is still usable.
    async fn hold(
        &mut self,
        backend: &Arc<Backend>,
        mut pending: PendingRequest<'_>,
        request: &IncomingRequest,
    ) -> Result<(PodConnection, Option<ReleasePermit>), Refusal> {
        let held_client = if request.is_http {
            let unread_body = request.unread_body(self.client.unscanned().len());
            HeldClient::Http1 {
                unread_body,
                sent_ahead: &mut self.sent_ahead,
            }
        } else {
            HeldClient::Opaque {
                may_half_close: true,
            }
        };
        tokio::select! {
            biased;
            pod = PodConnection::connect(backend, &mut pending, self.pod.take()) => Ok((pod?, pending.dispatched())),
            refusal = hold::watch(&mut self.client, backend, held_client) => Err(refusal),
        }
    }

    fn options<'a>(&self, backend: &'a Backend) -> ExchangeOptions<'a> {
        ExchangeOptions {
            backend,
            is_dedicated: self.origin.connection_backend().is_some(),
            is_reused: self.is_reused,
            sent_ahead: &RESPONSE_START[..self.sent_ahead],
            release_permit: None,
        }
    }

    async fn refuse(
        &mut self,
        request: &IncomingRequest,
        answer: &LocalResponse,
    ) -> Result<(), Ending> {
        self.answer(
            request,
            answer,
            self.origin.shared.shutting_down.is_cancelled(),
        )
        .await
    }

    /// Answers in the pod's place. A request's body is not read, so it ends the connection.
    async fn answer(
        &mut self,
        request: &IncomingRequest,
        answer: &LocalResponse,
        is_last: bool,
    ) -> Result<(), Ending> {
        let is_last = is_last || !request.allows_reuse();
        let bytes = request.encode(answer, is_last);
        let sent = timeout(
            IDLE_LIMIT,
            self.client.socket.write_all(&bytes[self.sent_ahead..]),
        )
        .await;
        if is_last || !matches!(sent, Ok(Ok(()))) {
            return Err(Ending::Close);
        }
        self.client.replace(request.head_length, &[]);
        Ok(())
    }
}
