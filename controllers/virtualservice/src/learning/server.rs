//! The gRPC server that receives access logs, by OpenTelemetry's protocol or Envoy's own.

use std::{convert::Infallible, future::ready, net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Body, Incoming},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use prost::Message;
use quintet::{app::App, meta::Key};
use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
    time::{Instant, timeout, timeout_at},
};
use tonic::{Code, Status};

use super::{
    als,
    als::Batch,
    buffer::CallBuffer,
    framing,
    framing::Messages,
    otlp,
    quota::{Quota, Quotas},
};
use crate::{
    api::names::{PROBE_HEADER, PROBE_PATH},
    metrics::METRICS,
    model::pod::Pod,
};

/// How long a connection may go without a stream, and a stream without a message. Envoy connects
/// only when it has something to send.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for an unknown pod. A pod can call before the kubelet has published its
/// address.
const NEW_POD_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for a pod that has another address. The cache may still show an earlier pod of
/// the same name.
const REPLACED_POD_TIMEOUT: Duration = Duration::from_secs(2);
/// How many bytes a connection may have in flight while the server is not reading.
const WINDOW: u32 = 256 << 10;

#[derive(Clone)]
struct Receiver {
    buffer: Arc<CallBuffer>,
    pods_changed: watch::Receiver<()>,
}

/// Serves the log service until shutdown, and then writes what is left in `buffer`.
pub fn serve(app: &mut App, listener: TcpListener, buffer: CallBuffer) {
    let (changed, pods_changed) = watch::channel(());
    buffer
        .mesh
        .pods
        .on_change(move |_| changed.send_replace(()));
    let buffer = Arc::new(buffer);
    let receiver = Receiver {
        buffer: buffer.clone(),
        pods_changed,
    };
    let shutdown = app.shutdown.clone();
    app.serve(async move {
        shutdown
            .run_until_cancelled(async { tokio::join!(receiver.accept(listener), buffer.run()) })
            .await;
        buffer.flush().await;
        Ok(())
    });
}

impl Receiver {
    async fn accept(self, listener: TcpListener) {
        self.buffer.indexer.first_built().await;
        let mut server = http2::Builder::new(TokioExecutor::new());
        // Pings find the connections of pods that vanished with their node.
        server
            .timer(TokioTimer::new())
            .keep_alive_interval(Duration::from_mins(1));
        server
            .initial_connection_window_size(WINDOW)
            .initial_stream_window_size(WINDOW / 4);
        let mut quotas = Quotas::default();
        loop {
            let (socket, peer) = quintet::net::accept(&listener).await;
            let peer = peer.ip().to_canonical();
            let quota = quotas.of(peer);
            let Some(permit) = quota.connection() else {
                METRICS.count_refusal(Code::ResourceExhausted);
                continue;
            };
            let receiver = self.clone();
            let first_request = Arc::new(Notify::new());
            let on_request = first_request.clone();
            let service = service_fn(move |request| {
                on_request.notify_one();
                receiver.clone().answer(request, peer, quota.clone())
            });
            let connection = server.serve_connection(TokioIo::new(socket), service);
            tokio::spawn(async move {
                tokio::pin!(connection);
                tokio::select! {
                    _ = &mut connection => {}
                    request = timeout(FIRST_MESSAGE_TIMEOUT, first_request.notified()) => if request.is_ok() {
                        let _ = connection.await;
                    }
                }
                drop(permit);
            });
        }
    }

    async fn answer(
        self,
        request: Request<Incoming>,
        peer: IpAddr,
        quota: Arc<Quota>,
    ) -> Result<Response<impl Body<Data = Bytes, Error = Infallible>>, Infallible> {
        let (message, status) = match self.receive(request, peer, &quota).await {
            Ok(()) => (framing::EMPTY_MESSAGE, Status::ok("")),
            Err(status) => (&[][..], status),
        };
        if !matches!(status.code(), Code::Ok | Code::Cancelled) {
            tracing::debug!(%peer, "refused a log stream: {}", status.message());
            METRICS.count_refusal(status.code());
        }
        let mut trailers = HeaderMap::new();
        let trailers = status.add_header(&mut trailers).ok().map(|()| Ok(trailers));
        let mut response =
            Response::new(Full::new(Bytes::from_static(message)).with_trailers(ready(trailers)));
        response.headers_mut().insert(
            http::header::CONTENT_TYPE,
            tonic::metadata::GRPC_CONTENT_TYPE,
        );
        Ok(response)
    }

    async fn receive(
        self,
        request: Request<Incoming>,
        peer: IpAddr,
        quota: &Quota,
    ) -> Result<(), Status> {
        let is_export = match request.uri().path() {
            otlp::METHOD => true,
            als::METHOD => false,
            PROBE_PATH => return self.receive_probe(request.headers(), peer),
            _ => return Err(Status::unimplemented("only logs are received")),
        };
        let _permit = quota.stream()?;
        let mut messages = Messages::new(request.into_body(), quota);
        let first = timeout(FIRST_MESSAGE_TIMEOUT, messages.next()).await;
        let Some(first) = first.map_err(|_| Status::deadline_exceeded("no message came"))?? else {
            return Ok(());
        };
        if is_export {
            self.receive_export(first, peer).await
        } else {
            self.receive_stream(first, messages, peer).await
        }
    }

    /// Does not wait for a new pod to show in the cache, since a sidecar's start waits for the
    /// answer. The next probe makes up for it.
    fn receive_probe(&self, headers: &HeaderMap, peer: IpAddr) -> Result<(), Status> {
        let name = headers
            .get(PROBE_HEADER)
            .and_then(|name| name.to_str().ok());
        let key = name
            .and_then(als::pod_named)
            .ok_or_else(|| Status::invalid_argument("the probe names no pod"))?;
        match self.buffer.mesh.pods.get(&key) {
            Ok(Some(pod)) if pod.addresses.contains(&peer) => self
                .buffer
                .add_probe(&key.namespace, &pod)
                .map_err(|error| Status::unavailable(error.message)),
            _ => Ok(()),
        }
    }

    async fn receive_export(mut self, request: Bytes, peer: IpAddr) -> Result<(), Status> {
        let (key, calls) = otlp::decode(request)?;
        let pod = self.pod_at(&key, peer).await?;
        self.buffer
            .add(&key.namespace, &pod, &calls)
            .map_err(|error| Status::unavailable(error.message))
    }

    async fn receive_stream(
        mut self,
        first: Bytes,
        mut messages: Messages<'_, Incoming>,
        peer: IpAddr,
    ) -> Result<(), Status> {
        let decode = |bytes| {
            Batch::decode(bytes).map_err(|error| Status::invalid_argument(error.to_string()))
        };
        let mut batch = decode(first)?;
        let key = batch
            .claimed_pod()
            .ok_or_else(|| Status::invalid_argument("the stream names no Istio sidecar"))?;
        let mut pod = self.pod_at(&key, peer).await?;
        let buffer = self.buffer.clone();
        let _open = buffer.open_stream(&key);
        loop {
            buffer
                .add(&key.namespace, &pod, &batch.into_calls()?)
                .map_err(|error| Status::unavailable(error.message))?;
            let Some(message) = messages.next().await? else {
                return Ok(());
            };
            batch = decode(message)?;
            pod = self.pod_at(&key, peer).await?;
        }
    }

    /// The pod at `key`, once the cache shows it with the address `peer`. The pod's name is only
    /// the client's claim, so it must match where the stream comes from.
    async fn pod_at(&mut self, key: &Key, peer: IpAddr) -> Result<Arc<Pod>, Status> {
        let started = Instant::now();
        loop {
            let limit = match self.buffer.mesh.pods.get(key) {
                Ok(Some(pod)) if pod.addresses.contains(&peer) => return Ok(pod),
                Ok(Some(pod)) if !pod.addresses.is_empty() => REPLACED_POD_TIMEOUT,
                _ => NEW_POD_TIMEOUT,
            };
            let deadline = started + limit;
            if Instant::now() > deadline
                || !matches!(
                    timeout_at(deadline, self.pods_changed.changed()).await,
                    Ok(Ok(()))
                )
            {
                return Err(Status::permission_denied(format!(
                    "{peer} is not the address of pod {key}"
                )));
            }
        }
    }
}
