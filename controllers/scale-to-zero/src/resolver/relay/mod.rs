//! Carries a client's connection to a pod, so that neither can tell that we are between them.
//!
//! HTTP/1 and opaque connections are relayed byte for byte, and HTTP/2 stream by stream. Nothing
//! that a pod may have acted on is ever sent twice.

mod hold;
mod http1;
mod http2;
mod local_response;
mod opaque;
mod peer;
mod sniff;

use std::{net::IpAddr, sync::Arc, time::Duration};

use tokio::net::TcpStream;

use self::{
    peer::Peer,
    sniff::{DetectedProtocol, SNIFF_TIME, sniff},
};
use super::{
    Shared,
    backend::{Backend, Refusal},
    metrics::METRICS,
    quota::Share,
    socket::tune,
    table::BackendTable,
};
use crate::model::{probe_rules::RequestHead, route::Protocol};

/// How long an HTTP connection may be idle. Proxies commonly keep one for 60 seconds, so they close first.
const IDLE_LIMIT: Duration = Duration::from_secs(75);

/// How a listening port finds the service.
#[derive(Clone)]
pub enum EntryPoint {
    Port(Arc<Backend>),
    Header(http::HeaderName, Arc<BackendTable>),
}

/// Where a connection came from, and where it came in.
struct ClientOrigin {
    shared: Arc<Shared>,
    entry: EntryPoint,
    peer: IpAddr,
}

impl ClientOrigin {
    /// The lane of a new connection. On the shared port it has none.
    fn connection_backend(&self) -> Option<&Arc<Backend>> {
        match &self.entry {
            EntryPoint::Port(backend) => Some(backend),
            EntryPoint::Header(..) => None,
        }
    }

    /// The lane of a request, which on the shared port is its own choice.
    fn request_backend(&self, request: &impl RequestHead) -> Result<Arc<Backend>, Refusal> {
        match &self.entry {
            EntryPoint::Port(backend) => Ok(backend.clone()),
            EntryPoint::Header(header, table) => {
                let name = request
                    .values(header.as_str())
                    .next()
                    .or_else(|| request.authority());
                let backend = name.and_then(|name| table.find(str::from_utf8(name).ok()?));
                METRICS.lookup(backend.is_some());
                backend.ok_or(Refusal::NoRoute)
            }
        }
    }

    /// Whether a request may use its `backend`. On any but the shared port, its connection has been admitted.
    async fn admits_request(&self, backend: &Backend) -> bool {
        self.connection_backend().is_some()
            || self.shared.admission.admits(backend, self.peer).await
    }

    /// The quota that the connection itself counts against.
    fn connections(&self) -> &Arc<Share> {
        match &self.entry {
            EntryPoint::Port(backend) => &backend.service.connections,
            EntryPoint::Header(_, table) => &table.shared_port_connections,
        }
    }

    /// The quota for bytes that belong to no request yet.
    fn pages(&self) -> &Arc<Share> {
        match &self.entry {
            EntryPoint::Port(backend) => &backend.service.pages,
            EntryPoint::Header(_, table) => &table.shared_port_pages,
        }
    }
}

/// Serves one client's connection to its end.
pub async fn serve(shared: Arc<Shared>, entry: EntryPoint, socket: TcpStream, peer: IpAddr) {
    let origin = ClientOrigin {
        shared,
        entry,
        peer: peer.to_canonical(),
    };
    let backend = origin.connection_backend().cloned();
    if let Some(backend) = &backend
        && !origin.shared.admission.admits(backend, origin.peer).await
    {
        return;
    }
    let Some(_permit) = origin.connections().take(usize::MAX) else {
        if let Some(backend) = backend {
            METRICS.refused_connection(&backend.route());
        }
        return;
    };
    if let Some(backend) = &backend
        && !backend.is_routed().await
    {
        return;
    }
    tune(&socket);
    let mut client = Peer::new(socket);

    let declared = backend
        .as_ref()
        .map_or(Protocol::Http, |backend| backend.route().port.protocol());
    let detected = match (declared, &backend) {
        (Protocol::Opaque, Some(backend)) if backend.has_pods() => {
            return Box::pin(opaque::serve_without_sniffing(backend, origin.peer, client)).await;
        }
        // Listening first keeps a TCP health check from waking the service.
        (Protocol::Opaque | Protocol::Undeclared, _) => sniff(&mut client, SNIFF_TIME).await,
        (Protocol::Http, _) => sniff(&mut client, origin.shared.limits.header_timeout).await,
    };
    match (declared, detected, backend) {
        (_, DetectedProtocol::Gone, _) | (Protocol::Http, DetectedProtocol::Undecided, _) => {}
        (Protocol::Opaque, _, Some(backend))
        | (_, DetectedProtocol::Tls, Some(backend))
        | (
            Protocol::Undeclared,
            DetectedProtocol::Undecided | DetectedProtocol::Other,
            Some(backend),
        ) => {
            // A client that has said its piece may close its side and wait, but not in the middle of a handshake.
            let may_half_close =
                !client.unscanned().is_empty() && detected != DetectedProtocol::Tls;
            Box::pin(opaque::serve(&backend, origin.peer, client, may_half_close)).await;
        }
        (_, DetectedProtocol::Http2, _) => Box::pin(http2::serve(origin, client)).await,
        _ => Box::pin(http1::serve(origin, client)).await,
    }
}
