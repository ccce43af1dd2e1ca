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
    sniff::{SNIFF_TIME, Speech, sniff},
};
use super::{
    Shared,
    backend::{Lane, Refusal},
    metrics::METRICS,
    quota::Share,
    socket::tune,
    table::Table,
};
use crate::model::{probe_rules::RequestHead, route::Protocol};

/// How long an HTTP connection may be idle. Proxies commonly keep one for 60 seconds, so they close first.
const IDLE_LIMIT: Duration = Duration::from_secs(75);

/// How a listening port finds the service.
#[derive(Clone)]
pub enum Entry {
    Port(Arc<Lane>),
    Header(http::HeaderName, Arc<Table>),
}

/// Where a connection came from, and where it came in.
struct Origin {
    shared: Arc<Shared>,
    entry: Entry,
    peer: IpAddr,
}

impl Origin {
    /// The lane of a new connection. On the shared port it has none.
    fn connection_lane(&self) -> Option<&Arc<Lane>> {
        match &self.entry {
            Entry::Port(lane) => Some(lane),
            Entry::Header(..) => None,
        }
    }

    /// The lane of a request, which on the shared port is its own choice.
    fn request_lane(&self, request: &impl RequestHead) -> Result<Arc<Lane>, Refusal> {
        match &self.entry {
            Entry::Port(lane) => Ok(lane.clone()),
            Entry::Header(header, table) => {
                let name = request
                    .values(header.as_str())
                    .next()
                    .or_else(|| request.authority());
                let lane = name.and_then(|name| table.find(str::from_utf8(name).ok()?));
                METRICS.lookup(lane.is_some());
                lane.ok_or(Refusal::NoRoute)
            }
        }
    }

    /// Whether a request may use its `lane`. On any but the shared port, its connection has been admitted.
    async fn admits_request(&self, lane: &Lane) -> bool {
        self.connection_lane().is_some() || self.shared.admission.admits(lane, self.peer).await
    }

    /// The quota that the connection itself counts against.
    fn connections(&self) -> &Arc<Share> {
        match &self.entry {
            Entry::Port(lane) => &lane.tenant.connections,
            Entry::Header(_, table) => &table.shared_port_connections,
        }
    }

    /// The quota for bytes that belong to no request yet.
    fn pages(&self) -> &Arc<Share> {
        match &self.entry {
            Entry::Port(lane) => &lane.tenant.pages,
            Entry::Header(_, table) => &table.shared_port_pages,
        }
    }
}

/// Serves one client's connection to its end.
pub async fn serve(shared: Arc<Shared>, entry: Entry, socket: TcpStream, peer: IpAddr) {
    let origin = Origin {
        shared,
        entry,
        peer: peer.to_canonical(),
    };
    let lane = origin.connection_lane().cloned();
    if let Some(lane) = &lane
        && !origin.shared.admission.admits(lane, origin.peer).await
    {
        return;
    }
    let Some(_place) = origin.connections().take(usize::MAX) else {
        if let Some(lane) = lane {
            METRICS.refused_connection(&lane.route());
        }
        return;
    };
    if let Some(lane) = &lane
        && !lane.stands_in().await
    {
        return;
    }
    tune(&socket);
    let mut client = Peer::new(socket);

    let declared = lane
        .as_ref()
        .map_or(Protocol::Http, |lane| lane.route().port.protocol());
    let speech = match (declared, &lane) {
        (Protocol::Opaque, Some(lane)) if lane.has_pods() => {
            return Box::pin(opaque::serve_unheard(lane, origin.peer, client)).await;
        }
        // Listening first keeps a TCP health check from waking the service.
        (Protocol::Opaque | Protocol::Undeclared, _) => sniff(&mut client, SNIFF_TIME).await,
        (Protocol::Http, _) => sniff(&mut client, origin.shared.limits.header_timeout).await,
    };
    match (declared, speech, lane) {
        (_, Speech::Gone, _) | (Protocol::Http, Speech::Undecided, _) => {}
        (Protocol::Opaque, _, Some(lane))
        | (_, Speech::Tls, Some(lane))
        | (Protocol::Undeclared, Speech::Undecided | Speech::Other, Some(lane)) => {
            // A client that has said its piece may close its side and wait, but not in the middle of a handshake.
            let may_half_close = !client.unscanned().is_empty() && speech != Speech::Tls;
            Box::pin(opaque::serve(&lane, origin.peer, client, may_half_close)).await;
        }
        (_, Speech::Http2, _) => Box::pin(http2::serve(origin, client)).await,
        _ => Box::pin(http1::serve(origin, client)).await,
    }
}
