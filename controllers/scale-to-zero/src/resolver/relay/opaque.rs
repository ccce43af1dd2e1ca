//! Relays a connection whose protocol we do not read. It counts as one request for as long as it lasts.

use std::{net::IpAddr, pin::pin};

use tokio::time::timeout;

use super::{
    hold::{self, HeldClient},
    peer::{Ending, Peer, transfer},
    sniff::SNIFF_TIME,
};
use crate::resolver::{
    backend::{Backend, Refusal},
    metrics::METRICS,
};

/// Serves a client that is known to be no TCP health check.
pub async fn serve(backend: &Backend, peer: IpAddr, client: Peer, may_half_close: bool) {
    let _in_flight = backend.service.count_in_flight();
    relay(backend, peer, client, may_half_close).await;
}

/// Serves a client that we have not listened to first. It is given a moment in which to turn out a
/// TCP health check, by closing without a word.
pub async fn serve_without_sniffing(backend: &Backend, peer: IpAddr, client: Peer) {
    let mut relay = pin!(relay(backend, peer, client, false));
    match timeout(SNIFF_TIME, &mut relay).await {
        Ok(false) => {}
        Ok(true) => drop(backend.service.count_in_flight()),
        Err(_) => {
            let _in_flight = backend.service.count_in_flight();
            relay.await;
        }
    }
}

/// Says whether the client sent anything.
async fn relay(backend: &Backend, peer: IpAddr, mut client: Peer, may_half_close: bool) -> bool {
    let mut pending = backend.begin_request(peer);
    let connected = tokio::select! {
        biased;
        connected = pending.connect_any() => connected,
        refusal = hold::watch(&mut client, backend, HeldClient::Opaque { may_half_close }) => Err(refusal),
    };
    let socket = match connected {
        Ok(socket) => socket,
        Err(Refusal::ClientLeft) => return true,
        Err(_) => {
            METRICS.refused_connection(&backend.route());
            return true;
        }
    };
    let release_permit = pending.dispatched();
    let mut tunnel = pin!(tunnel(client, Peer::new(socket)));
    // With no requests to see, a moment's wait stands in for the pod's answer.
    if release_permit.is_some()
        && let Ok(has_sent_data) = timeout(SNIFF_TIME, &mut tunnel).await
    {
        return has_sent_data;
    }
    drop(release_permit);
    tunnel.await
}

/// Says whether the client sent anything.
async fn tunnel(mut client: Peer, mut pod: Peer) -> bool {
    let mut has_sent_data = false;
    loop {
        has_sent_data |= !client.unscanned().is_empty();
        client.mark_all_scanned();
        pod.mark_all_scanned();
        match (client.ending(), pod.ending()) {
            (Some(Ending::Reset), _) => break pod.reset(),
            (_, Some(Ending::Reset)) => break client.reset(),
            (Some(Ending::Close), Some(Ending::Close)) => break,
            _ => transfer(&mut client, &mut pod, false).await,
        }
    }
    has_sent_data
}
