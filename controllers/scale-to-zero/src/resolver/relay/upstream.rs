//! A client's connection to a pod. Each client has its own, as it would without us.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::{Request, Response, Version};
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    net::TcpStream,
    sync::Mutex,
    time::{Instant, timeout},
};

use super::unless;
use crate::resolver::{
    lane::{Lane, Refusal, Ticket},
    meter::{Flow, Meter},
    socket::Line,
};

/// A request that meets a server closing its idle connection may have been seen, and cannot be
/// sent again. No common server closes one as soon as this.
const REUSE_WITHIN: Duration = Duration::from_secs(1);
/// The last response is through, but its connection's task may not have run since.
const READY_WITHIN: Duration = Duration::from_millis(10);

pub enum Failure {
    Refused(Refusal),
    /// The request may have reached the pod.
    Broken(hyper::Error),
}

#[derive(Default)]
pub struct Upstream(Mutex<Option<(SocketAddr, Sender)>>);

enum Sender {
    Http1(http1::SendRequest<Incoming>, Instant),
    Http2(http2::SendRequest<Incoming>),
}

impl Upstream {
    /// Waits for a pod, and sends `request` in the version in which it came.
    pub async fn send(
        &self,
        lane: &Lane,
        client: &Line,
        meter: &Arc<Meter>,
        mut request: Request<Incoming>,
    ) -> Result<(Response<Incoming>, Flow), Failure> {
        let (mut ticket, version) = (lane.ticket(), request.version());
        loop {
            let reached = unless(client.hung_up(false), self.reach(&mut ticket, version)).await;
            let (address, mut sender) = reached.map_err(Failure::Refused)?;
            let (_unanswered, flow) = (ticket.used(), meter.flow());
            match Box::pin(sender.send(request)).await {
                Ok(response) => {
                    if let Sender::Http1(sender, _) = sender {
                        *self.0.lock().await = Some((address, Sender::Http1(sender, Instant::now())));
                    }
                    return Ok((response, flow));
                }
                // hyper gives a request back only if none of it was written.
                Err(mut error) => request = error.take_message().ok_or_else(|| Failure::Broken(error.into_error()))?,
            }
            ticket.failed(address);
        }
    }

    async fn reach(&self, ticket: &mut Ticket<'_>, version: Version) -> Result<(SocketAddr, Sender), Refusal> {
        loop {
            // Busy only while another stream dials, and that one's choice is taken below.
            let last = self.0.try_lock().ok().and_then(|known| Some(known.as_ref()?.0));
            let address = ticket.address(last).await?;
            let mut known = self.0.lock().await;
            let usable = known.take().filter(|&(at, _)| at == address || Some(at) != last);
            let reused = match usable {
                Some((at, sender)) => sender.if_ready().await.map(|sender| (at, sender)),
                None => None,
            };
            let found = match reused {
                Some(found) => Some(found),
                None => Box::pin(open(ticket, address, version)).await.map(|sender| (address, sender)),
            };
            if let Some((at, Sender::Http2(sender))) = &found {
                *known = Some((*at, Sender::Http2(sender.clone())));
            }
            if let Some(found) = found {
                return Ok(found);
            }
        }
    }
}

async fn open(ticket: &mut Ticket<'_>, address: SocketAddr, version: Version) -> Option<Sender> {
    let sender = Sender::handshake(ticket.connect(address).await?, version).await;
    sender.inspect_err(|_| ticket.failed(address)).ok()
}

impl Sender {
    async fn handshake(socket: TcpStream, version: Version) -> hyper::Result<Self> {
        if version == Version::HTTP_2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
            tokio::spawn(connection);
            return Ok(Self::Http2(sender));
        }
        let (sender, connection) =
            http1::Builder::new().preserve_header_case(true).handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(Self::Http1(sender, Instant::now()))
    }

    async fn if_ready(mut self) -> Option<Self> {
        let ready = match &mut self {
            Self::Http1(sender, used) => {
                used.elapsed() < REUSE_WITHIN && matches!(timeout(READY_WITHIN, sender.ready()).await, Ok(Ok(())))
            }
            Self::Http2(sender) => !sender.is_closed(),
        };
        ready.then_some(self)
    }

    async fn send(
        &mut self,
        request: Request<Incoming>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Incoming>>> {
        match self {
            Self::Http1(sender, _) => sender.try_send_request(request).await,
            Self::Http2(sender) => sender.try_send_request(request).await,
        }
    }
}
