//! One stream: its request's way to a pod, and the response's way back.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream, client::ResponseFuture, server::SendResponse};
use http::{Method, Request, Response, Version};
use tokio::time::{Instant, sleep};

use super::{
    body::{Body, BodyError},
    client::ClientConnection,
    pods::PodConnection,
};
use crate::{
    model::probe_rules::RequestHead,
    resolver::{
        backend::{Backend, PendingRequest},
        buffer_charge::BufferCharge,
        metrics::METRICS,
        refusal::Refusal,
        relay::local_response::{
            CallKind, LocalResponse, begin_hold, grpc_trailers, probe_overdue,
        },
    },
};

/// For how long a stream is offered again to pods that do not process it.
const RETRY_LIMIT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// Roughly what a header field takes beside its name and value. HTTP/2 can name one in a byte.
const FIELD_OVERHEAD: usize = 100;

struct Stream<'a> {
    client_connection: &'a ClientConnection,
    backend: &'a Backend,
    head: Request<()>,
    upload: Body,
    respond: SendResponse<Bytes>,
    is_probe: bool,
}

/// A request that a pod has begun to answer.
struct PodResponse {
    pod: Arc<PodConnection>,
    to_pod: SendStream<Bytes>,
    is_uploaded: bool,
    response: Response<RecvStream>,
}

/// Why a request got no response from a pod.
enum Failure {
    Refused(Refusal),
    /// The pod reset the stream.
    Reset(Reason),
    /// The pod is known not to have acted on it (RFC 9113, section 8.7).
    Unprocessed,
}

/// Serves one stream to its end.
pub async fn serve(
    client_connection: Arc<ClientConnection>,
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
) {
    let (head, source) = request.into_parts();
    let mut head = Request::from_parts(head, ());
    if head.uri().authority().is_none() {
        // h2 leaves out `:authority` only for what it takes to be a converted HTTP/1 request.
        *head.version_mut() = Version::HTTP_11;
    }
    let backend = match client_connection.origin.request_backend(&head) {
        Ok(backend) => backend,
        Err(refusal) => {
            return send(
                &mut respond,
                &head,
                LocalResponse::refusal(refusal, CallKind::of(&head)),
            );
        }
    };
    if !client_connection.origin.admits_request(&backend).await {
        // The connection's other streams may be for services that admit this client.
        return respond.send_reset(Reason::CANCEL);
    }
    let probe_response =
        LocalResponse::for_uncounted(&backend, client_connection.origin.peer, &head);
    let upload = Body::new(source, &client_connection.window, &backend.service.pages).replayable();
    let mut stream = Stream {
        client_connection: &client_connection,
        backend: &backend,
        head,
        upload,
        respond,
        is_probe: probe_response.is_some(),
    };
    match probe_response {
        None => stream.forward().await,
        // With all traffic going through the resolver, no health check would otherwise reach the
        // pods.
        Some(fallback) if backend.route().in_path => stream.forward_probe(fallback).await,
        Some(answer) => stream.answer(answer),
    }
}

impl Stream<'_> {
    /// Counts the request, holds it until there is a pod, and relays it.
    async fn forward(&mut self) {
        let in_flight = self.backend.service.count_in_flight();
        let arrived = Instant::now();
        let call_kind = CallKind::of(&self.head);
        let pending = begin_hold(self.backend, self.client_connection.origin.peer, call_kind);
        let outcome = self.send_with_retries(pending).await;
        let route = self.backend.route();
        let refusal = match outcome {
            Ok(answered) => {
                METRICS.request(
                    &route,
                    self.head.method(),
                    answered.response.status(),
                    arrived.elapsed(),
                );
                let _in_flight = self.backend.while_relayed(in_flight);
                return self.relay(answered).await;
            }
            Err(Failure::Refused(refusal)) => {
                self.answer(LocalResponse::after_hold(self.backend, refusal, call_kind));
                refusal
            }
            Err(Failure::Reset(reason)) => {
                self.respond.send_reset(reason);
                Refusal::NoAnswer
            }
            Err(Failure::Unprocessed) => {
                self.respond.send_reset(Reason::REFUSED_STREAM);
                Refusal::NoAnswer
            }
        };
        METRICS.refused_request(&route, self.head.method(), refusal, arrived.elapsed());
    }

    /// Forwards a probe request, which is not counted and never waits. If no pod answers it, the
    /// client gets `fallback`.
    async fn forward_probe(&mut self, fallback: LocalResponse) {
        match self
            .send_with_retries(
                self.backend
                    .begin_request(self.client_connection.origin.peer)
                    .without_waiting(),
            )
            .await
        {
            Ok(answered) => self.relay(answered).await,
            Err(_) => self.answer(fallback),
        }
    }

    /// Gets the head of a final response, from the first pod that processes the request.
    async fn send_with_retries(
        &mut self,
        mut pending: PendingRequest<'_>,
    ) -> Result<PodResponse, Failure> {
        let mut charge = BufferCharge::new(&self.backend.service.pages);
        charge.set(size(&self.head)).map_err(Failure::Refused)?;
        let mut first_refused = None;
        loop {
            let reached = tokio::select! {
                biased;
                reached = self.client_connection.pods.connect(self.backend, &mut pending) => reached,
                _ = poll_fn(|context| self.respond.poll_reset(context)) => Err(Refusal::ClientLeft),
                refusal = self.upload.hold() => Err(refusal),
            };
            let pod = reached.map_err(Failure::Refused)?;
            let _release_permit = pending.dispatched();
            let overdue = probe_overdue(self.backend, pod.address);
            let is_probe = self.is_probe;
            let outcome = tokio::select! {
                outcome = self.send_to_pod(pod) => outcome,
                () = overdue, if is_probe => Err(Failure::Refused(Refusal::NoAnswer)),
            };
            if !matches!(outcome, Err(Failure::Unprocessed)) || !self.upload.rewind() {
                return outcome;
            }
            match first_refused {
                None => first_refused = Some(Instant::now()),
                Some(since) if since.elapsed() < RETRY_LIMIT => sleep(RETRY_PAUSE).await,
                Some(_) => return outcome,
            }
        }
    }

    async fn send_to_pod(&mut self, pod: Arc<PodConnection>) -> Result<PodResponse, Failure> {
        let mut is_uploaded = self.upload.is_over();
        let sender = pod.sender.clone().ready().await;
        let Ok((mut response, mut to_pod)) =
            sender.and_then(|mut sender| sender.send_request(self.head.clone(), is_uploaded))
        else {
            self.client_connection.pods.forget(&pod).await;
            return Err(Failure::Unprocessed);
        };
        let broken = loop {
            tokio::select! {
                biased;
                uploaded = self.upload.relay(&mut to_pod), if !is_uploaded => match uploaded {
                    Err(BodyError::Sender(error)) => break BodyError::Receiver(error.reason().unwrap_or(Reason::CANCEL)),
                    // If the pod wants no more, its response says why.
                    Ok(()) | Err(BodyError::Receiver(_)) => is_uploaded = true,
                },
                head = final_head(&mut response, &mut self.respond) => match head {
                    Ok(response) => return Ok(PodResponse { pod, to_pod, is_uploaded, response }),
                    Err(broken) => break broken,
                },
            }
        };
        match broken {
            BodyError::Receiver(reason) => {
                to_pod.send_reset(reason);
                Err(Failure::Refused(Refusal::ClientLeft))
            }
            BodyError::Sender(error) => {
                tracing::debug!(
                    "a pod of {} did not answer: {error}",
                    self.backend.service.key
                );
                if !error.is_reset() {
                    self.client_connection.pods.forget(&pod).await;
                }
                Err(failure(&error))
            }
        }
    }

    /// Relays the response and what is left of the request, and passes a reset of either on.
    async fn relay(
        &mut self,
        PodResponse {
            pod,
            mut to_pod,
            mut is_uploaded,
            response,
        }: PodResponse,
    ) {
        self.upload.drop_replay();
        self.go_away_if_due();
        let (head, source) = response.into_parts();
        let mut download = Body::new(source, &pod.window, &self.backend.service.pages);
        let mut is_downloaded = download.is_over();
        let Ok(mut to_client) = self
            .respond
            .send_response(Response::from_parts(head, ()), is_downloaded)
        else {
            return;
        };
        let error = loop {
            tokio::select! {
                uploaded = self.upload.relay(&mut to_pod), if !is_uploaded => match uploaded {
                    Err(BodyError::Sender(error)) => return to_pod.send_reset(error.reason().unwrap_or(Reason::CANCEL)),
                    Ok(()) | Err(BodyError::Receiver(_)) => is_uploaded = true,
                },
                downloaded = download.relay(&mut to_client), if !is_downloaded => match downloaded {
                    Ok(()) => is_downloaded = true,
                    Err(BodyError::Receiver(reason)) => return to_pod.send_reset(reason),
                    Err(BodyError::Sender(error)) => break error,
                },
                else => return,
            }
        };
        if !error.is_reset() && CallKind::of(&self.head) == CallKind::Grpc {
            let _ = to_client.send_trailers(grpc_trailers(Refusal::NoAnswer));
            return;
        }
        // A reset discards the frames that the connection has not written yet.
        tokio::task::yield_now().await;
        let reason = if error.is_reset() {
            error.reason()
        } else {
            None
        };
        to_client.send_reset(reason.unwrap_or(Reason::INTERNAL_ERROR));
    }

    fn answer(&mut self, answer: LocalResponse) {
        send(&mut self.respond, &self.head, answer);
        self.go_away_if_due();
    }

    fn go_away_if_due(&self) {
        if self.backend.can_be_bypassed() {
            self.client_connection.go_away.cancel();
        }
    }
}

/// Passes interim responses on until the final one begins, or the client resets the stream.
async fn final_head(
    response: &mut ResponseFuture,
    respond: &mut SendResponse<Bytes>,
) -> Result<Response<RecvStream>, BodyError> {
    poll_fn(|context| {
        if let Poll::Ready(reset) = respond.poll_reset(context) {
            return Poll::Ready(Err(BodyError::Receiver(reset.unwrap_or(Reason::CANCEL))));
        }
        while let Some(interim) = std::task::ready!(response.poll_informational(context)) {
            let _ = respond.send_informational(interim.map_err(BodyError::Sender)?);
        }
        pin!(&mut *response)
            .poll(context)
            .map_err(BodyError::Sender)
    })
    .await
}

/// Classifies a stream's error. h2 reports a pod's GOAWAY only to the streams that lie beyond it.
fn failure(error: &h2::Error) -> Failure {
    match error.reason() {
        Some(reason)
            if error.is_remote() && (error.is_go_away() || reason == Reason::REFUSED_STREAM) =>
        {
            Failure::Unprocessed
        }
        Some(reason) if error.is_remote() => Failure::Reset(reason),
        _ => Failure::Refused(Refusal::NoAnswer),
    }
}

/// Answers in the pod's place.
fn send(
    respond: &mut SendResponse<Bytes>,
    request: &Request<()>,
    LocalResponse { response, trailers }: LocalResponse,
) {
    let (head, body) = response.into_parts();
    let is_empty = body.is_empty() || request.method() == Method::HEAD;
    let Ok(mut sink) = respond.send_response(Response::from_parts(head, ()), is_empty) else {
        return;
    };
    if !is_empty {
        let _ = sink.send_data(body, trailers.is_none());
    }
    if let Some(trailers) = trailers {
        let _ = sink.send_trailers(trailers);
    }
}

/// The memory that a request's head takes.
fn size(head: &Request<()>) -> usize {
    let fields = head
        .headers()
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + FIELD_OVERHEAD);
    head.path_and_query().len() + fields.sum::<usize>()
}
