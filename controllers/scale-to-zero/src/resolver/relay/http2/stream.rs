//! One stream: its request's way to a pod, and the response's way back.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream, client::ResponseFuture, server::SendResponse};
use http::{Method, Request, Response, Version};
use tokio::time::{Instant, sleep};

use super::{
    Session,
    body::{Body, Broken},
    pods::Pod,
};
use crate::{
    model::probe_rules::RequestHead,
    resolver::{
        backend::{Lane, Refusal, Ticket},
        buffer_charge::Meter,
        metrics::METRICS,
        relay::local_response::{Answer, Dialect, grpc_trailers, probe_overdue},
    },
};

/// For how long a stream is offered again to pods that do not process it.
const RETRY_LIMIT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// Roughly what a header field takes beside its name and value. HTTP/2 can name one in a byte.
const FIELD_OVERHEAD: usize = 100;

struct Stream<'a> {
    session: &'a Session,
    lane: &'a Lane,
    head: Request<()>,
    upload: Body,
    respond: SendResponse<Bytes>,
    is_probe: bool,
}

/// A request that a pod has begun to answer.
struct Answered {
    pod: Arc<Pod>,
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

pub async fn serve(
    session: Arc<Session>,
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
) {
    let (head, source) = request.into_parts();
    let mut head = Request::from_parts(head, ());
    if head.uri().authority().is_none() {
        // h2 leaves out `:authority` only for what it takes to be a converted HTTP/1 request.
        *head.version_mut() = Version::HTTP_11;
    }
    let lane = match session.origin.request_lane(&head) {
        Ok(lane) => lane,
        Err(refusal) => {
            return send(
                &mut respond,
                &head,
                Answer::refusal(refusal, Dialect::of(&head)),
            );
        }
    };
    if !session.origin.admits_request(&lane).await {
        // The connection's other streams may be for services that admit this client.
        return respond.send_reset(Reason::CANCEL);
    }
    let probe_response = Answer::to_probe(&lane, &head);
    let upload = Body::new(source, &session.window, &lane.tenant.pages).replayable();
    let mut stream = Stream {
        session: &session,
        lane: &lane,
        head,
        upload,
        respond,
        is_probe: probe_response.is_some(),
    };
    match probe_response {
        None => stream.forward().await,
        // With all traffic in our path, no health check would otherwise ever reach the pods.
        Some(fallback) if lane.route().in_path => stream.forward_probe(fallback).await,
        Some(answer) => stream.answer(answer),
    }
}

impl Stream<'_> {
    async fn forward(&mut self) {
        let _visit = self.lane.tenant.visit();
        let arrived = Instant::now();
        let outcome = self.ask(self.lane.ticket(self.session.origin.peer)).await;
        let route = self.lane.route();
        let refusal = match outcome {
            Ok(answered) => {
                METRICS.request(
                    &route,
                    self.head.method(),
                    answered.response.status(),
                    arrived.elapsed(),
                );
                return self.relay(answered).await;
            }
            Err(Failure::Refused(refusal)) => {
                self.answer(Answer::refusal(refusal, Dialect::of(&self.head)));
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

    /// A probe request is not counted and never waits: if no pod answers it, `fallback` does.
    async fn forward_probe(&mut self, fallback: Answer) {
        match self
            .ask(self.lane.ticket(self.session.origin.peer).without_waiting())
            .await
        {
            Ok(answered) => self.relay(answered).await,
            Err(_) => self.answer(fallback),
        }
    }

    /// Gets the head of a final response, from the first pod that processes the request.
    async fn ask(&mut self, mut ticket: Ticket<'_>) -> Result<Answered, Failure> {
        let mut meter = Meter::new(&self.lane.tenant.pages);
        meter.set(size(&self.head)).map_err(Failure::Refused)?;
        let mut first_refused = None;
        loop {
            let reached = tokio::select! {
                biased;
                reached = self.session.pods.reach(self.lane, &mut ticket) => reached,
                _ = poll_fn(|context| self.respond.poll_reset(context)) => Err(Refusal::ClientLeft),
                refusal = self.upload.hold() => Err(refusal),
            };
            let pod = reached.map_err(Failure::Refused)?;
            let _unanswered = ticket.used();
            let overdue = probe_overdue(self.lane, pod.address);
            let is_probe = self.is_probe;
            let outcome = tokio::select! {
                outcome = self.ask_pod(pod) => outcome,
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

    async fn ask_pod(&mut self, pod: Arc<Pod>) -> Result<Answered, Failure> {
        let mut is_uploaded = self.upload.is_over();
        let sender = pod.sender.clone().ready().await;
        let Ok((mut response, mut to_pod)) =
            sender.and_then(|mut it| it.send_request(self.head.clone(), is_uploaded))
        else {
            self.session.pods.forget(&pod).await;
            return Err(Failure::Unprocessed);
        };
        let broken = loop {
            tokio::select! {
                biased;
                uploaded = self.upload.relay(&mut to_pod), if !is_uploaded => match uploaded {
                    Err(Broken::Sender(error)) => break Broken::Receiver(error.reason().unwrap_or(Reason::CANCEL)),
                    // If the pod wants no more, its response says why.
                    Ok(()) | Err(Broken::Receiver(_)) => is_uploaded = true,
                },
                head = final_head(&mut response, &mut self.respond) => match head {
                    Ok(response) => return Ok(Answered { pod, to_pod, is_uploaded, response }),
                    Err(broken) => break broken,
                },
            }
        };
        match broken {
            Broken::Receiver(reason) => {
                to_pod.send_reset(reason);
                Err(Failure::Refused(Refusal::ClientLeft))
            }
            Broken::Sender(error) => {
                tracing::debug!("a pod of {} did not answer: {error}", self.lane.tenant.key);
                if !error.is_reset() {
                    self.session.pods.forget(&pod).await;
                }
                Err(failure(&error))
            }
        }
    }

    /// Relays the response and what is left of the request, and passes a reset of either on.
    async fn relay(
        &mut self,
        Answered {
            pod,
            mut to_pod,
            mut is_uploaded,
            response,
        }: Answered,
    ) {
        self.upload.drop_replay();
        self.dismiss_if_due();
        let (head, source) = response.into_parts();
        let mut download = Body::new(source, &pod.window, &self.lane.tenant.pages);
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
                    Err(Broken::Sender(error)) => return to_pod.send_reset(error.reason().unwrap_or(Reason::CANCEL)),
                    Ok(()) | Err(Broken::Receiver(_)) => is_uploaded = true,
                },
                downloaded = download.relay(&mut to_client), if !is_downloaded => match downloaded {
                    Ok(()) => is_downloaded = true,
                    Err(Broken::Receiver(reason)) => return to_pod.send_reset(reason),
                    Err(Broken::Sender(error)) => break error,
                },
                else => return,
            }
        };
        if !error.is_reset() && Dialect::of(&self.head) == Dialect::Grpc {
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

    fn answer(&mut self, answer: Answer) {
        send(&mut self.respond, &self.head, answer);
        self.dismiss_if_due();
    }

    fn dismiss_if_due(&self) {
        if self.lane.is_dispensable() {
            self.session.dismissed.cancel();
        }
    }
}

/// Passes interim responses on until the final one begins, or the client resets the stream.
async fn final_head(
    response: &mut ResponseFuture,
    respond: &mut SendResponse<Bytes>,
) -> Result<Response<RecvStream>, Broken> {
    poll_fn(|context| {
        if let Poll::Ready(reset) = respond.poll_reset(context) {
            return Poll::Ready(Err(Broken::Receiver(reset.unwrap_or(Reason::CANCEL))));
        }
        while let Some(interim) = std::task::ready!(response.poll_informational(context)) {
            let _ = respond.send_informational(interim.map_err(Broken::Sender)?);
        }
        pin!(&mut *response).poll(context).map_err(Broken::Sender)
    })
    .await
}

/// h2 reports a pod's GOAWAY only to the streams that lie beyond it.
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
    Answer { response, trailers }: Answer,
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
