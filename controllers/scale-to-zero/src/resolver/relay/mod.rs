//! Carries a client's connection to a pod. Bodies are streamed, and nothing is ever sent twice.

mod headers;
mod http;
mod sniff;
mod upstream;

use std::{net::IpAddr, pin::pin, sync::Arc};

use bytes::Bytes;
use tokio::{io::copy_bidirectional, net::TcpStream, time::timeout};

use self::sniff::{SNIFF_TIME, Speech, sniff};
use super::{
    Shared,
    lane::{Lane, Refusal},
    meter::Meter,
    metrics::METRICS,
    socket::{Client, tune},
    table::Table,
};
use crate::route::Protocol;

/// How a listening port finds the service.
#[derive(Clone)]
pub enum Entry {
    Port(Arc<Lane>),
    Header(::http::HeaderName, Arc<Table>),
}

pub async fn serve(shared: Arc<Shared>, entry: Entry, mut socket: TcpStream, peer: IpAddr) {
    let (allowance, pages, lane) = match &entry {
        Entry::Port(lane) => (&lane.tenant.connections, &lane.tenant.pages, Some(lane.clone())),
        Entry::Header(_, table) => (&table.shared_port_connections, &table.shared_port_pages, None),
    };
    let Some(place) = allowance.take(usize::MAX) else {
        return lane.iter().for_each(|lane| METRICS.refused_connection(&lane.route()));
    };
    tune(&socket);
    let declared = lane.as_ref().map_or(Protocol::Http, |lane| lane.route().port.protocol());
    let has_pods = lane.as_ref().is_some_and(|lane| !lane.view.borrow().published.is_empty());
    let heard = match declared {
        Protocol::Opaque if has_pods => Some((None, Bytes::new())),
        // Listening first keeps a TCP health check from waking the service.
        Protocol::Opaque | Protocol::Undeclared => sniff(&mut socket, SNIFF_TIME).await,
        Protocol::Http => sniff(&mut socket, shared.limits.header_timeout).await.filter(|(speech, _)| speech.is_some()),
    };
    let Some((speech, unread)) = heard else { return };
    // A client that has said its piece may close its side and wait, but not in the middle of a handshake.
    let may_half_close = !unread.is_empty() && speech != Some(Speech::Tls);
    let (mut client, handle) = Client::new(socket, unread);
    match (declared, speech, lane) {
        (Protocol::Opaque, _, Some(lane))
        | (_, Some(Speech::Tls), Some(lane))
        | (Protocol::Undeclared, None | Some(Speech::Other), Some(lane)) => {
            let relayed = relay(&lane, &mut client, handle.hung_up(may_half_close));
            if matches!(
                Box::pin(counted(&lane, declared == Protocol::Opaque && has_pods, relayed)).await,
                Err(Refusal::Full | Refusal::TimedOut)
            ) {
                METRICS.refused_connection(&lane.route());
            }
        }
        _ => {
            let meter = client.meter.insert(Meter::new(pages.clone())).clone();
            let session = http::Session::new(shared, entry, peer, handle, meter, place);
            if speech == Some(Speech::Http2) {
                Box::pin(session.serve_http2(client)).await;
            } else {
                Box::pin(session.serve_http1(client)).await;
            }
        }
    }
}

/// Counts a connection as a request. One that we have not listened to first is given a moment in
/// which to turn out a TCP health check, by closing without a word.
async fn counted(
    lane: &Lane,
    is_unheard: bool,
    relay: impl Future<Output = Result<bool, Refusal>>,
) -> Result<bool, Refusal> {
    let mut relay = pin!(relay);
    if is_unheard && let Ok(spoke) = timeout(SNIFF_TIME, &mut relay).await {
        drop((spoke != Ok(false)).then(|| lane.tenant.visit()));
        return spoke;
    }
    let _visit = lane.tenant.visit();
    relay.await
}

/// Says whether the client sent anything.
async fn relay(lane: &Lane, client: &mut Client, hung_up: impl Future<Output = ()>) -> Result<bool, Refusal> {
    let mut ticket = lane.ticket();
    let connect = async {
        loop {
            let address = ticket.address(None).await?;
            if let Some(pod) = ticket.connect(address).await {
                return Ok(pod);
            }
        }
    };
    let mut pod = unless(hung_up, connect).await?;
    let unanswered = ticket.used();
    let mut copy = pin!(async {
        let _ = copy_bidirectional(client, &mut pod).await;
        client.has_spoken
    });
    // With no requests to see, a moment's wait stands in for the pod's answer.
    if unanswered.is_some()
        && let Ok(spoke) = timeout(SNIFF_TIME, &mut copy).await
    {
        return Ok(spoke);
    }
    drop(unanswered);
    Ok(copy.await)
}

async fn unless<T>(
    hung_up: impl Future<Output = ()>,
    wait: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    tokio::select! {
        biased;
        result = wait => result,
        () = hung_up => Err(Refusal::ClientLeft),
    }
}
