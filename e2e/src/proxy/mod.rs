//! An HTTP proxy between a controller and a real API server. It records every call, and does to each
//! what its [`Tap`] says.

mod call;
mod tap;

use std::{convert::Infallible, future::pending, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::{StreamExt, channel::mpsc, future::ready, stream};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    net::TcpListener,
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

pub use self::{
    call::Call,
    tap::{Action, Tap},
};
use crate::{ControlPlane, loopback};

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// What [`Action::Refuse`] asks for with a 429.
pub const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Proxy {
    pub address: SocketAddr,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Starts a proxy to `plane`. `cluster` names the server in the record of calls. Several
    /// proxies may share a tap.
    pub async fn to(plane: &ControlPlane, cluster: &'static str, tap: &Tap) -> Result<Self> {
        // Each call brings its own token, so RBAC still applies.
        let mut anonymous = plane.api.config.clone();
        (anonymous.auth_info.token, anonymous.default_retry) = (None, false);
        let upstream = kube::Client::try_from(anonymous)?;
        let tls = TlsAcceptor::from(plane.serving_config()?);
        let listener = TcpListener::bind((loopback(), 0)).await?;
        let tap = tap.clone();
        let address = listener.local_addr()?;
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let tls = tls.clone();
                let tap = tap.clone();
                let upstream = upstream.clone();
                let service = service_fn(move |request| {
                    answer(cluster, request, upstream.clone(), tap.clone())
                });
                while connections.try_join_next().is_some() {}
                connections.spawn(async move {
                    socket.set_nodelay(true)?;
                    anyhow::Ok(
                        http1::Builder::new()
                            .serve_connection(TokioIo::new(tls.accept(socket).await?), service)
                            .await?,
                    )
                });
            }
        });
        Ok(Self {
            address,
            _server: AbortOnDropHandle::new(server),
        })
    }
}

/// An error closes the connection without an answer.
async fn answer(
    cluster: &'static str,
    request: Request<Incoming>,
    upstream: kube::Client,
    tap: Tap,
) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let call = Arc::new(Call::new(
        cluster,
        head,
        body.collect().await?.to_bytes(),
        upstream,
    ));
    let action = tap.decide(&call);
    if call.is_watch() && tap.wait_while_held().await {
        let status =
            json!({"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410});
        return Ok(Response::new(whole(format!(
            "{}\n",
            json!({"type": "ERROR", "object": status})
        ))));
    }
    let response = match action {
        Action::Refuse(code) => return refusal(code),
        Action::Hang => pending().await,
        Action::Close => bail!("cut off"),
        _ => call.send(action == Action::SmallPages).await?,
    };
    let (head, body) = response.into_parts();
    if call.is_watch() && head.status.is_success() {
        let lag = if let Action::Lag(lag) = action {
            lag
        } else {
            Duration::ZERO
        };
        return Ok(Response::from_parts(head, events(body, lag, &tap)));
    }
    let body = body.collect().await?.to_bytes();
    match action {
        Action::LoseReply => bail!("the reply is lost"),
        Action::NeverReply => {
            tap.mark_fault_point();
            pending().await
        }
        _ => Ok(Response::from_parts(head, whole(body))),
    }
}

fn whole(body: impl Into<Bytes>) -> Body {
    Full::new(body.into()).boxed_unsync()
}

/// Flow control answers a 429 in plain text, so only the header says how long to wait.
fn refusal(code: u16) -> Result<Response<Body>> {
    let response = Response::builder().status(code);
    if code == 429 {
        return Ok(response
            .header(header::RETRY_AFTER, RETRY_AFTER.as_secs())
            .body(whole("too many requests\n"))?);
    }
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "an injected fault"});
    Ok(response.body(whole(status.to_string()))?)
}

/// Relays a watch `lag` late, until the tap silences or drops it.
fn events(mut body: kube::client::Body, lag: Duration, tap: &Tap) -> Body {
    let watch = tap.open_watch();
    let (sender, received) = mpsc::unbounded();
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(Ok(frame)) = body.frame().await {
            let _ = sender.unbounded_send((Instant::now() + lag, frame));
        }
    }));
    let late = received.then(|(due, frame): (Instant, Frame<Bytes>)| async move {
        sleep_until(due).await;
        Ok(frame)
    });
    let silenced = watch.silenced.clone().cancelled_owned();
    let dropped = watch.dropped.clone().cancelled_owned();
    let afterwards = stream::once(async move {
        let _reader = reader;
        let watch = watch;
        if watch.silenced.is_cancelled() {
            pending::<()>().await;
        }
    });
    let events = late
        .take_until(silenced)
        .chain(afterwards.filter_map(|()| ready(None)))
        .take_until(dropped);
    StreamBody::new(events).boxed_unsync()
}
