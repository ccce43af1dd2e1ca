//! Carries a client's connection to a pod, so that neither can tell that the resolver is between
//! them.
//!
//! HTTP/1 and opaque connections are relayed byte for byte, and HTTP/2 stream by stream. Nothing
//! that a pod may have acted on is ever sent twice.

mod hold;
mod http1;
mod http2;
mod local_response;
mod opaque;
pub mod origin;
mod peer;
mod sniff;

use std::{net::IpAddr, sync::Arc};

use tokio::net::TcpStream;

use self::{
    origin::{ClientOrigin, EntryPoint},
    peer::Peer,
    sniff::{DetectedProtocol, SNIFF_TIME, sniff},
};
use super::{admission::gate::admits, metrics::METRICS, shared::Shared, socket::tune};
use crate::model::route::Protocol;

/// Serves one client's connection to its end.
pub async fn serve(shared: Arc<Shared>, entry: EntryPoint, socket: TcpStream, peer: IpAddr) {
    let origin = ClientOrigin {
        shared,
        entry,
        peer: peer.to_canonical(),
    };
    let backend = origin.connection_backend().cloned();
    if let Some(backend) = &backend
        && !admits(&origin.shared, backend, origin.peer).await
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
        // Reading first keeps a TCP health check from waking the service.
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
            // A client that has sent its request may close its side and wait, but not in the middle
            // of a TLS handshake.
            let may_half_close =
                !client.unscanned().is_empty() && detected != DetectedProtocol::Tls;
            Box::pin(opaque::serve(&backend, origin.peer, client, may_half_close)).await;
        }
        (_, DetectedProtocol::Http2, _) => Box::pin(http2::serve(origin, client)).await,
        _ => Box::pin(http1::serve(origin, client)).await,
    }
}
