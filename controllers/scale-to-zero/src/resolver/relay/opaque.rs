//! Relays a connection whose protocol the resolver does not read. The connection counts as one
//! request for as long as it lasts.

use std::{future::pending, net::IpAddr, pin::pin};

use tokio::{sync::Notify, time::timeout};

use super::{
    hold::{self, HeldClient},
    peer::{Ending, Peer, transfer},
    sniff::SNIFF_TIME,
};
use crate::resolver::{backend::Backend, metrics::METRICS, refusal::Refusal};

/// Serves a client that is known to be no TCP health check.
pub async fn serve(backend: &Backend, peer: IpAddr, client: Peer, may_half_close: bool) {
    if backend.ignores(peer) {
        return serve_ignored(backend, peer, client).await;
    }
    let reached = Notify::new();
    let relay = pin!(relay(backend, peer, client, may_half_close, &reached));
    count(backend, relay, &reached).await;
}

/// Serves a client whose first bytes have not been read. A client that closes at once without
/// sending anything is a TCP health check, and is not counted.
pub async fn serve_without_sniffing(backend: &Backend, peer: IpAddr, client: Peer) {
    if backend.ignores(peer) {
        return serve_ignored(backend, peer, client).await;
    }
    let reached = Notify::new();
    let mut relay = pin!(relay(backend, peer, client, false, &reached));
    match timeout(SNIFF_TIME, &mut relay).await {
        Ok(false) => {}
        Ok(true) => drop(backend.service.count_in_flight()),
        Err(_) => count(backend, relay, &reached).await,
    }
}

/// Runs `relay`, and counts it as an open request.
async fn count(backend: &Backend, relay: impl Future<Output = bool>, reached: &Notify) {
    let counting = async {
        let in_flight = backend.service.count_in_flight();
        reached.notified().await;
        let _in_flight = backend.while_relayed(in_flight);
        pending::<()>().await;
    };
    tokio::select! {
        biased;
        () = counting => {}
        _ = relay => {}
    }
}

/// Relays an ignored source's connection without counting it, if a pod can take it at once.
async fn serve_ignored(backend: &Backend, peer: IpAddr, client: Peer) {
    let mut pending = backend.begin_request(peer).without_waiting();
    if let Ok(socket) = pending.connect_any().await {
        tunnel(client, Peer::new(socket)).await;
    }
}

/// Waits for a pod, announces that it is `reached`, and relays the connection. Returns whether the
/// client counts as a request.
async fn relay(
    backend: &Backend,
    peer: IpAddr,
    mut client: Peer,
    may_half_close: bool,
    reached: &Notify,
) -> bool {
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
    reached.notify_one();
    let release_permit = pending.dispatched();
    let mut tunnel = pin!(tunnel(client, Peer::new(socket)));
    // The pod's answer cannot be recognised, so the release permit is kept for a moment instead.
    if release_permit.is_some()
        && let Ok(has_sent_data) = timeout(SNIFF_TIME, &mut tunnel).await
    {
        return has_sent_data;
    }
    drop(release_permit);
    tunnel.await
}

/// Copies bytes both ways until the connection ends. Returns whether the client sent anything.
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
