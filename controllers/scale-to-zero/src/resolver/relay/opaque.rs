//! Relays a connection whose protocol we do not read. It counts as one request for as long as it lasts.

use std::{net::IpAddr, pin::pin};

use tokio::time::timeout;

use super::{
    hold::{self, Waiter},
    peer::{Ending, Peer, transfer},
    sniff::SNIFF_TIME,
};
use crate::resolver::{
    backend::{Lane, Refusal},
    metrics::METRICS,
};

/// Serves a client that is known to be no TCP health check.
pub async fn serve(lane: &Lane, peer: IpAddr, client: Peer, may_half_close: bool) {
    let _visit = lane.tenant.visit();
    relay(lane, peer, client, may_half_close).await;
}

/// Serves a client that we have not listened to first. It is given a moment in which to turn out a
/// TCP health check, by closing without a word.
pub async fn serve_unheard(lane: &Lane, peer: IpAddr, client: Peer) {
    let mut relay = pin!(relay(lane, peer, client, false));
    match timeout(SNIFF_TIME, &mut relay).await {
        Ok(false) => {}
        Ok(true) => drop(lane.tenant.visit()),
        Err(_) => {
            let _visit = lane.tenant.visit();
            relay.await;
        }
    }
}

/// Says whether the client sent anything.
async fn relay(lane: &Lane, peer: IpAddr, mut client: Peer, may_half_close: bool) -> bool {
    let mut ticket = lane.ticket(peer);
    let connected = tokio::select! {
        biased;
        connected = ticket.connect_any() => connected,
        refusal = hold::watch(&mut client, lane, Waiter::Opaque { may_half_close }) => Err(refusal),
    };
    let socket = match connected {
        Ok(socket) => socket,
        Err(Refusal::ClientLeft) => return true,
        Err(_) => {
            METRICS.refused_connection(&lane.route());
            return true;
        }
    };
    let unanswered = ticket.used();
    let mut tunnel = pin!(tunnel(client, Peer::new(socket)));
    // With no requests to see, a moment's wait stands in for the pod's answer.
    if unanswered.is_some()
        && let Ok(has_spoken) = timeout(SNIFF_TIME, &mut tunnel).await
    {
        return has_spoken;
    }
    drop(unanswered);
    tunnel.await
}

/// Says whether the client sent anything.
async fn tunnel(mut client: Peer, mut pod: Peer) -> bool {
    let mut has_spoken = false;
    loop {
        has_spoken |= !client.unscanned().is_empty();
        client.pass_all();
        pod.pass_all();
        match (client.ending(), pod.ending()) {
            (Some(Ending::Reset), _) => break pod.reset(),
            (_, Some(Ending::Reset)) => break client.reset(),
            (Some(Ending::Close), Some(Ending::Close)) => break,
            _ => transfer(&mut client, &mut pod, false).await,
        }
    }
    has_spoken
}
