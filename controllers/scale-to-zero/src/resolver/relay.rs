//! Carries a client's connection to a pod. Bodies are streamed, and nothing is ever sent twice.

use std::{convert::Infallible, net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode,
    header::{CONNECTION, RETRY_AFTER, TE, UPGRADE},
};
use http_body_util::{Either, Full};
use hyper::{body::Incoming, client, server, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{io::copy_bidirectional, net::TcpStream};
use tokio_util::task::TaskTracker;

use super::{
    activity::Visit,
    hold::{Holder, Refusal},
};
use crate::route::{Protocol, Route};

const HEADER_LIMIT: Duration = Duration::from_secs(10);
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

type Answer = Response<Either<Incoming, Full<Bytes>>>;

#[derive(Clone)]
pub struct Relay {
    pub holder: Arc<Holder>,
    /// Everything that a shutdown waits for.
    pub open: TaskTracker,
}

impl Relay {
    pub async fn serve(self, mut client: TcpStream, peer: IpAddr, route: Route) {
        let _ = client.set_nodelay(true);
        match route.protocol {
            Protocol::Opaque => {
                if let Ok((mut pod, _visit)) = self.holder.connect(&route).await {
                    let _ = copy_bidirectional(&mut client, &mut pod).await;
                }
            }
            Protocol::Http => {
                let service =
                    service_fn(|request| async { Ok::<_, Infallible>(self.answer(request, peer, &route).await) });
                let mut server = server::conn::http1::Builder::new();
                server.timer(TokioTimer::new()).header_read_timeout(HEADER_LIMIT).preserve_header_case(true);
                let _ = server.serve_connection(TokioIo::new(client), service).with_upgrades().await;
            }
        }
    }

    async fn answer(&self, request: Request<Incoming>, peer: IpAddr, route: &Route) -> Answer {
        let mut response = match self.holder.connect(route).await {
            Ok((pod, visit)) => {
                let forwarded = self.forward(request, peer, pod, visit).await;
                forwarded.unwrap_or_else(|_| refusal(StatusCode::BAD_GATEWAY, "Bad Gateway"))
            }
            Err(Refusal::TimedOut) => refusal(StatusCode::REQUEST_TIMEOUT, "request timeout"),
            Err(Refusal::Full) => {
                let mut response = refusal(StatusCode::SERVICE_UNAVAILABLE, "too many requests are waiting");
                response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("5"));
                response
            }
        };
        // A kept-alive connection would go on reaching us long after the slice is gone.
        response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        response
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        peer: IpAddr,
        pod: TcpStream,
        visit: Visit,
    ) -> hyper::Result<Answer> {
        let client_side = hyper::upgrade::on(&mut request);
        drop_hop_headers(request.headers_mut(), true);
        add_forwarded_for(request.headers_mut(), peer);

        let handshake = client::conn::http1::Builder::new().preserve_header_case(true).handshake(TokioIo::new(pod));
        let (mut sender, connection) = handshake.await?;
        let visit = Arc::new(visit);
        let while_streaming = visit.clone();
        self.open.spawn(async move {
            let _ = connection.with_upgrades().await;
            drop(while_streaming);
        });
        let mut response = sender.send_request(request).await?;

        let switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        drop_hop_headers(response.headers_mut(), switching);
        if switching {
            let pod_side = hyper::upgrade::on(&mut response);
            self.open.spawn(async move {
                if let Ok((client, pod)) = tokio::try_join!(client_side, pod_side) {
                    let _ = copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(pod)).await;
                }
                drop(visit);
            });
        }
        Ok(response.map(Either::Left))
    }
}

fn refusal(status: StatusCode, text: &'static str) -> Answer {
    let mut response = Response::new(Either::Right(Full::from(text)));
    *response.status_mut() = status;
    response
}

/// Removes what concerns one connection only. hyper frames each side's body itself.
fn drop_hop_headers(headers: &mut HeaderMap, keep_upgrade: bool) {
    let upgrade = headers.remove(UPGRADE).filter(|_| keep_upgrade);
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> = listed.flat_map(|names| names.split(',')).map(|name| name.trim().into()).collect();
    for name in listed.iter().map(String::as_str).chain(["connection", "keep-alive", "proxy-connection", TE.as_str()]) {
        headers.remove(name);
    }
    if let Some(protocol) = upgrade {
        headers.insert(UPGRADE, protocol);
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
}

fn add_forwarded_for(headers: &mut HeaderMap, peer: IpAddr) {
    let peer = peer.to_string();
    let hops: Vec<&[u8]> = headers.get_all(FORWARDED_FOR).iter().map(HeaderValue::as_bytes).collect();
    if let Ok(chain) = HeaderValue::from_bytes(&[hops.as_slice(), &[peer.as_bytes()]].concat().join(&b", "[..])) {
        headers.insert(FORWARDED_FOR, chain);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn end_to_end_headers_and_an_upgrade_pass_and_the_client_is_appended() {
        let sent = [
            ("host", "shop.example"),
            ("connection", "Upgrade, x-hop"),
            ("x-hop", "1"),
            ("upgrade", "websocket"),
            ("x-forwarded-for", "192.0.2.1"),
        ];
        let mut headers: HeaderMap = sent.iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap())).collect();
        drop_hop_headers(&mut headers, true);
        add_forwarded_for(&mut headers, [192, 0, 2, 2].into());
        assert_eq!(headers.len(), 4);
        assert_eq!(headers["host"], "shop.example");
        assert_eq!([&headers[CONNECTION], &headers[UPGRADE]], ["upgrade", "websocket"]);
        assert_eq!(headers[FORWARDED_FOR], "192.0.2.1, 192.0.2.2");
    }
}
