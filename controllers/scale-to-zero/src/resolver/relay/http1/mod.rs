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
    exchange::{Exchange, Terms},
    head::{NoHead, Request},
    incoming::Incoming,
    pod::Pod,
};
use super::{
    IDLE_LIMIT, Origin,
    hold::{self, RESPONSE_START, Waiter},
    local_response::{Answer, probe_overdue},
    peer::{Ending, Peer},
};
use crate::resolver::{
    backend::{Lane, Refusal, Ticket},
    buffer_charge::Meter,
    metrics::METRICS,
    service_state::Unanswered,
};

/// A pod that closes this soon after a response, and is still in service as long after that, meant
/// the client to see the close.
const PROMPT_CLOSE: Duration = Duration::from_millis(250);

struct Connection {
    origin: Origin,
    client: Peer,
    pod: Option<Pod>,
    is_reused: bool,
    /// How much of [`RESPONSE_START`] the client has had for its current request.
    sent_ahead: usize,
}

/// A request's lane, and what `probeResponse` has for it.
type Routed = Result<(Arc<Lane>, Option<Box<Answer>>), Refusal>;

/// Serves requests until the connection ends.
pub async fn serve(origin: Origin, client: Peer) {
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
    /// Ends well if the connection can take another request.
    async fn serve_request(&mut self) -> Result<(), Ending> {
        let (request, routed) = self.next_request().await?;
        if let Ok((lane, _)) = &routed
            && !self.origin.admits_request(lane).await
        {
            return Err(Ending::Reset);
        }
        match routed {
            Err(refusal) => self.refuse(&request, refusal).await,
            Ok((lane, None)) => self.forward(&lane, &request).await,
            // With all traffic in our path, no health check would otherwise ever reach the pods.
            Ok((lane, Some(answer))) if lane.route().in_path => {
                self.forward_probe(&lane, &request, &answer).await
            }
            Ok((lane, Some(answer))) => {
                self.answer(&request, &answer, dismisses(&lane, self.is_reused))
                    .await
            }
        }
    }

    /// Waits for the next head, and meanwhile lets go of a pod that closes its connection.
    async fn next_request(&mut self) -> Result<(Incoming, Routed), Ending> {
        let idle_since = Instant::now();
        let patience = if self.is_reused {
            IDLE_LIMIT
        } else {
            self.origin.shared.limits.header_timeout
        };
        let mut meter = Meter::new(self.origin.pages());
        let mut is_just_answered = self.pod.is_some();
        let mut closed_promptly = None;
        loop {
            if let Some(request) = self.read_request()? {
                return Ok(request);
            }
            meter
                .set(self.client.unscanned().len())
                .map_err(|_| Ending::Close)?;
            tokio::select! {
                biased;
                () = self.client.receive() => closed_promptly = None,
                Some(pod) = Pod::until_disturbed(&mut self.pod) => {
                    if !pod.peer.has_ended() && pod.is_in_service() {
                        return Err(Box::pin(self.relay_unasked(pod)).await);
                    }
                    if is_just_answered && self.client.unscanned().is_empty() {
                        closed_promptly = Some((pod.lane, pod.address));
                    }
                }
                () = sleep_until(idle_since + PROMPT_CLOSE), if is_just_answered => is_just_answered = false,
                () = sleep_until(idle_since + if closed_promptly.is_some() { PROMPT_CLOSE * 2 } else { patience }) => {
                    if closed_promptly.take().is_none_or(|(lane, address)| lane.leads_to(address)) {
                        return Err(Ending::Close);
                    }
                }
            }
        }
    }

    /// `None` while more of the head is to come.
    fn read_request(&self) -> Result<Option<(Incoming, Routed)>, Ending> {
        let bytes = self.client.unscanned();
        let own_lane = self.origin.connection_lane();
        let problem = match Request::parse(bytes) {
            Ok(head) => {
                let request = Incoming::of(&head);
                if own_lane.is_none() && request.body == Body::Opaque {
                    return Ok(Some((request, Err(Refusal::Malformed))));
                }
                let routed = self.origin.request_lane(&head).map(|lane| {
                    let probe_response = Answer::to_probe(&lane, &head).map(Box::new);
                    (lane, probe_response)
                });
                return Ok(Some((request, routed)));
            }
            Err(problem) => problem,
        };
        let refusal = match problem {
            NoHead::Partial if !self.client.has_ended() => return Ok(None),
            // A head that was broken off is no reason to wake a workload.
            NoHead::Partial
                if bytes.trim_ascii().is_empty()
                    || !own_lane.is_some_and(|lane| lane.has_pods()) =>
            {
                return Err(Ending::Close);
            }
            NoHead::Partial | NoHead::NotHttp => Refusal::Malformed,
            NoHead::TooLarge => Refusal::HeadTooLarge,
        };
        let routed = own_lane.map(|lane| (lane.clone(), None)).ok_or(refusal);
        Ok(Some((Incoming::unreadable(problem), routed)))
    }

    /// Counts the request, holds it until there is a pod, and relays it.
    async fn forward(&mut self, lane: &Arc<Lane>, request: &Incoming) -> Result<(), Ending> {
        let visit = lane.tenant.visit();
        let (mut pod, unanswered) = match self
            .hold(lane, lane.ticket(self.origin.peer), request)
            .await
        {
            Ok(reached) => reached,
            Err(refusal) => {
                drop(visit);
                if let Some(asked) = &request.asked {
                    METRICS.refused_request(
                        &lane.route(),
                        &asked.method,
                        refusal,
                        request.arrived.elapsed(),
                    );
                } else if refusal != Refusal::ClientLeft {
                    METRICS.refused_connection(&lane.route());
                }
                return self.refuse(request, refusal).await;
            }
        };
        let terms = Terms {
            unanswered,
            ..self.terms(lane)
        };
        let mut exchange = Exchange::new(terms, &mut self.client, &mut pod.peer);
        request.begin(&mut exchange);
        let outcome = exchange.run().await;
        let has_answered = exchange.has_answered();
        exchange.abandon();
        self.pod = Some(pod);
        // The client would have seen the pod close, but it has already had the start of a response.
        if !has_answered && self.sent_ahead > 0 {
            let answer = Answer::refusal(Refusal::NoAnswer, request.dialect);
            return self.answer(request, &answer, true).await;
        }
        outcome
    }

    /// A probe request is not counted and never waits: if no pod answers it, `fallback` does.
    async fn forward_probe(
        &mut self,
        lane: &Arc<Lane>,
        request: &Incoming,
        fallback: &Answer,
    ) -> Result<(), Ending> {
        let Ok((mut pod, _)) = self
            .hold(
                lane,
                lane.ticket(self.origin.peer).without_waiting(),
                request,
            )
            .await
        else {
            return self
                .answer(request, fallback, dismisses(lane, self.is_reused))
                .await;
        };
        let terms = Terms {
            is_dedicated: false,
            ..self.terms(lane)
        };
        let mut exchange = Exchange::new(terms, &mut self.client, &mut pod.peer);
        request.begin(&mut exchange);
        let outcome = tokio::select! {
            outcome = exchange.run() => Some(outcome),
            () = probe_overdue(lane, pod.address) => None,
        };
        let outcome = match outcome {
            _ if !exchange.has_answered() => return self.answer(request, fallback, true).await,
            Some(outcome) => outcome,
            None => exchange.run().await,
        };
        self.pod = Some(pod);
        outcome
    }

    /// A pod has spoken out of turn, as with a 408 before it closes an idle connection.
    async fn relay_unasked(&mut self, mut pod: Pod) -> Ending {
        if self.origin.connection_lane().is_none() {
            return Ending::Close;
        }
        let _visit = pod.lane.tenant.visit();
        let terms = self.terms(&pod.lane);
        Exchange::new(terms, &mut self.client, &mut pod.peer)
            .run()
            .await
            .err()
            .unwrap_or(Ending::Close)
    }

    /// Waits for a connection to a pod, which is the last one if that will do.
    async fn hold(
        &mut self,
        lane: &Arc<Lane>,
        mut ticket: Ticket<'_>,
        request: &Incoming,
    ) -> Result<(Pod, Option<Unanswered>), Refusal> {
        let waiter = if request.is_http {
            let unread_body = request.unread_body(self.client.unscanned().len());
            Waiter::Http1 {
                unread_body,
                sent_ahead: &mut self.sent_ahead,
            }
        } else {
            Waiter::Opaque {
                may_half_close: true,
            }
        };
        tokio::select! {
            biased;
            pod = Pod::reach(lane, &mut ticket, self.pod.take()) => Ok((pod?, ticket.used())),
            refusal = hold::watch(&mut self.client, lane, waiter) => Err(refusal),
        }
    }

    fn terms<'a>(&self, lane: &'a Lane) -> Terms<'a> {
        Terms {
            lane,
            is_dedicated: self.origin.connection_lane().is_some(),
            is_reused: self.is_reused,
            sent_ahead: &RESPONSE_START[..self.sent_ahead],
            unanswered: None,
        }
    }

    async fn refuse(&mut self, request: &Incoming, refusal: Refusal) -> Result<(), Ending> {
        if refusal == Refusal::ClientLeft {
            return Err(Ending::Reset);
        }
        let answer = Answer::refusal(refusal, request.dialect);
        self.answer(request, &answer, self.origin.shared.leaving.is_cancelled())
            .await
    }

    /// Answers in the pod's place. A request's body is not read, so it ends the connection.
    async fn answer(
        &mut self,
        request: &Incoming,
        answer: &Answer,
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

/// Whether a response is to tell the client to connect again. Closing an idle connection instead would
/// race with its next request. A client that has not reused its connection may never do so, and its
/// response is left as it is.
fn dismisses(lane: &Lane, is_reused: bool) -> bool {
    lane.is_leaving() || (is_reused && lane.is_dispensable())
}
