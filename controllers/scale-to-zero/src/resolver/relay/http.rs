//! One client's HTTP connection, and the answer to each of its requests.

use std::{
    convert::Infallible,
    net::IpAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode, Version,
    header::{CONNECTION, RETRY_AFTER},
};
use http_body_util::{Either, Full};
use hyper::{
    body::{Body, Frame, Incoming, SizeHint},
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::copy_bidirectional,
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Entry, headers,
    upstream::{Failure, Upstream},
};
use crate::resolver::{
    Shared,
    lane::{Lane, Refusal},
    meter::{Flow, Meter, PAGE},
    metrics::METRICS,
    quota::Place,
    socket::{Client, Line},
    tenant::Visit,
};

/// Longer than the 60 seconds for which proxies commonly keep a connection, so that they close first.
const IDLE_LIMIT: Duration = Duration::from_secs(75);
const HEAD_LIMIT: u32 = 64 * 1024;
/// hyper's own limit for HTTP/1.
const HEADER_COUNT_LIMIT: usize = 100;
const STREAM_LIMIT: u32 = 250;
/// How much of its bodies an HTTP/2 connection may send while its requests are held.
const WINDOW: u32 = 256 << 10;

type Answer = Response<Either<Relayed, Full<Bytes>>>;

pub struct Session {
    shared: Arc<Shared>,
    entry: Entry,
    peer: HeaderValue,
    line: Line,
    meter: Arc<Meter>,
    upstream: Upstream,
    has_spoken: CancellationToken,
    /// Cancelled once the client would do better to connect again.
    dismissed: CancellationToken,
    requests: TaskTracker,
    _place: Place,
}

impl Session {
    pub fn new(
        shared: Arc<Shared>,
        entry: Entry,
        peer: IpAddr,
        line: Line,
        meter: Arc<Meter>,
        place: Place,
    ) -> Arc<Self> {
        let (has_spoken, dismissed) = (CancellationToken::new(), shared.leaving.child_token());
        let (peer, upstream, requests) = (headers::hop(peer), Upstream::default(), TaskTracker::new());
        Arc::new(Self { shared, entry, peer, line, meter, upstream, has_spoken, dismissed, requests, _place: place })
    }

    /// Closing an idle connection races with the client's next request, so a dismissed client is
    /// told in a response, and only the end of the process closes on it.
    pub async fn serve_http1(self: Arc<Self>, client: Client) {
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT);
        server.max_buf_size(HEAD_LIMIT as usize).preserve_header_case(true);
        let service = service_fn(|request| Box::pin(self.clone().answer(request)));
        let mut connection = pin!(server.serve_connection(TokioIo::new(client), service).with_upgrades());
        let too_slow = self.has_spoken.run_until_cancelled(sleep(self.shared.limits.header_timeout));
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            Some(()) = too_slow => return,
            () = async { self.has_spoken.cancelled().await; self.shared.closing.cancelled().await } => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }

    /// GOAWAY has no such race, so it is sent as soon as the client is dismissed.
    pub async fn serve_http2(self: Arc<Self>, client: Client) {
        let mut server = http2::Builder::new(TokioExecutor::new());
        server.max_concurrent_streams(STREAM_LIMIT).max_header_list_size(HEAD_LIMIT);
        server.initial_connection_window_size(WINDOW).initial_stream_window_size(WINDOW);
        let service = service_fn(|request| self.clone().answer(request));
        let mut connection = pin!(server.serve_connection(TokioIo::new(client), service));
        let idle = async || {
            while {
                sleep(IDLE_LIMIT).await;
                !self.requests.is_empty()
            } {}
        };
        let too_slow = async || self.has_spoken.run_until_cancelled(sleep(self.shared.limits.header_timeout)).await;
        tokio::select! {
            _ = connection.as_mut() => return,
            () = self.dismissed.cancelled() => {}
            Some(()) = too_slow() => {}
            () = idle() => {}
        }
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            _ = connection => {}
            Some(()) = too_slow() => {}
            () = idle() => {}
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Answer, Infallible> {
        self.has_spoken.cancel();
        let (_open, version) = (self.requests.token(), request.version());
        let mut response = match self.lane(&request) {
            // HTTP/2 can name a header in one byte, and each costs a hundred here.
            _ if request.headers().len() > HEADER_COUNT_LIMIT => {
                refusal(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "too many headers")
            }
            Some(lane) => {
                let response = self.answer_for(&lane, request).await;
                if lane.is_dispensable() {
                    self.dismissed.cancel();
                }
                response
            }
            None => refusal(StatusCode::NOT_FOUND, "no ElastiService has the Service that this request names"),
        };
        if self.requests.len() == 1 {
            // We have answered it ourselves, and nothing else waits.
            drop(self.meter.flow());
        }
        if self.dismissed.is_cancelled() && version != Version::HTTP_2 {
            response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    fn lane(&self, request: &Request<Incoming>) -> Option<Arc<Lane>> {
        match &self.entry {
            Entry::Port(lane) => Some(lane.clone()),
            Entry::Header(name, table) => {
                let named = request.headers().get(name).map_or(headers::host(request), |value| value.to_str().ok());
                let lane = named.and_then(|name| table.find(name));
                METRICS.lookup(lane.is_some());
                lane
            }
        }
    }

    async fn answer_for(self: &Arc<Self>, lane: &Lane, request: Request<Incoming>) -> Answer {
        let (rules, route, has_pods) = {
            let view = lane.view.borrow();
            (view.rules.clone(), view.route.clone(), !view.published.is_empty())
        };
        let visit = match rules.answer(&request) {
            // Otherwise no health check would ever reach the pods.
            Some(_) if route.in_path && has_pods => None,
            Some(canned) => return canned.map(|body| Either::Right(Full::new(body))),
            None => Some(lane.tenant.visit()),
        };
        let (started, method) = (Instant::now(), request.method().clone());
        let (response, error) = match self.forward(lane, request, visit).await {
            Ok(response) => (response, ""),
            Err(Failure::Refused(Refusal::TimedOut)) => {
                (refusal(StatusCode::REQUEST_TIMEOUT, "request timeout"), "timeout")
            }
            Err(Failure::Refused(Refusal::ClientLeft)) => (refusal(StatusCode::BAD_REQUEST, ""), "client left"),
            Err(Failure::Refused(Refusal::Full)) => {
                let mut response = refusal(StatusCode::SERVICE_UNAVAILABLE, "too many requests are waiting");
                response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("5"));
                (response, "queue full")
            }
            Err(Failure::Broken(error)) => {
                tracing::debug!("a pod of {} did not answer: {error}", route.owner);
                (refusal(StatusCode::BAD_GATEWAY, "Bad Gateway"), "bad gateway")
            }
        };
        METRICS.request(&route, &method, response.status(), error, started.elapsed());
        response
    }

    async fn forward(
        self: &Arc<Self>,
        lane: &Lane,
        mut request: Request<Incoming>,
        mut visit: Option<Visit>,
    ) -> Result<Answer, Failure> {
        let (client_side, is_connect) = (hyper::upgrade::on(&mut request), request.method() == Method::CONNECT);
        // The meter sees neither what HPACK expands, nor what arrives while another stream flows.
        let pages = if request.version() == Version::HTTP_2 { headers::size(&request) / PAGE } else { 0 };
        let paid: Option<Vec<Place>> = (0..pages).map(|_| lane.tenant.pages.take(usize::MAX)).collect();
        let _paid = paid.ok_or(Failure::Refused(Refusal::Full))?;
        headers::prepare_request(&mut request, &self.peer);
        let (mut response, flow) = self.upstream.send(lane, &self.line, &self.meter, request).await?;

        let status = response.status();
        let switching = status == StatusCode::SWITCHING_PROTOCOLS || (is_connect && status.is_success());
        headers::drop_hop_headers(response.headers_mut(), switching);
        if switching {
            let (pod_side, while_open) = (
                hyper::upgrade::on(&mut response),
                (self.clone(), visit.take(), self.meter.flow(), self.requests.token()),
            );
            self.shared.open.spawn(async move {
                if let Ok((client, pod)) = tokio::try_join!(client_side, pod_side) {
                    let _ = copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(pod)).await;
                }
                drop(while_open);
            });
        }
        Ok(response
            .map(|body| Either::Left(Relayed { body, _visit: visit, _flow: flow, _open: self.requests.token() })))
    }
}

fn refusal(status: StatusCode, text: &'static str) -> Answer {
    let mut response = Response::new(Either::Right(Full::from(text)));
    *response.status_mut() = status;
    response
}

/// A pod's response body. Its request counts as open until the last of it has been sent.
struct Relayed {
    body: Incoming,
    _visit: Option<Visit>,
    _flow: Flow,
    _open: tokio_util::task::task_tracker::TaskTrackerToken,
}

impl Body for Relayed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
