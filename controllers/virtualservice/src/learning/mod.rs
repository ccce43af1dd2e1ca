//! Envoy's access-log service. Every replica runs it, leader or not.

mod notebook;
mod wire;

use std::{convert::Infallible, net::IpAddr, sync::Arc, time::Duration};

use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use quintet::{App, Key};
use tokio::{net::TcpListener, sync::watch, time::timeout};
use tonic::{Status, Streaming, server::Grpc};
use tonic_prost::ProstCodec;

use self::{notebook::Notebook, wire::Batch};
use crate::{
    api::CALL_RECORD,
    mesh::{Mesh, workloads::Pod},
};

/// A stream's first message, which describes the node, is about 60 kB.
const MESSAGE_LIMIT: usize = 1 << 20;
const STREAMS_PER_CONNECTION: u32 = 64;
/// A pod can call before the kubelet has published its address.
const POD_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Receiver {
    notebook: Arc<Notebook>,
    pods_changed: watch::Receiver<()>,
}

pub fn serve(app: &mut App, listener: TcpListener, mesh: Mesh, domain: String) {
    app.needs(&app.watch(CALL_RECORD), &["create", "patch"]);
    let (changed, pods_changed) = watch::channel(());
    mesh.pods.on_change(move |_| changed.send_replace(()));
    let notebook = Arc::new(Notebook::new(mesh, domain, app.events.clone()));
    let receiver = Receiver { notebook: notebook.clone(), pods_changed };
    let (cluster, shutdown) = (app.cluster.unfenced(), app.shutdown.clone());
    app.serve(async move {
        let work = async { tokio::join!(receiver.accept(listener), notebook.keep_publishing(&cluster)) };
        shutdown.run_until_cancelled(work).await;
        notebook.publish(&cluster).await;
        Ok(())
    });
}

impl Receiver {
    async fn accept(self, listener: TcpListener) {
        let mut server = http2::Builder::new(TokioExecutor::new());
        // Pings find the connections of pods that vanished with their node.
        server.timer(TokioTimer::new()).keep_alive_interval(Duration::from_mins(1));
        server.max_concurrent_streams(STREAMS_PER_CONNECTION);
        loop {
            let (socket, peer) = quintet::accept(&listener).await;
            let receiver = self.clone();
            let service = service_fn(move |request| receiver.clone().answer(request, peer.ip().to_canonical()));
            tokio::spawn(server.serve_connection(TokioIo::new(socket), service));
        }
    }

    async fn answer(
        self,
        request: http::Request<Incoming>,
        peer: IpAddr,
    ) -> Result<http::Response<tonic::body::Body>, Infallible> {
        if request.uri().path() != wire::METHOD {
            return Ok(Status::unimplemented("only StreamAccessLogs is served").into_http());
        }
        let method = tower::service_fn(|stream: tonic::Request<Streaming<Batch>>| {
            let receiver = self.clone();
            async move { receiver.receive(stream.into_inner(), peer).await.map(tonic::Response::new) }
        });
        let mut grpc = Grpc::new(ProstCodec::<(), Batch>::default()).max_decoding_message_size(MESSAGE_LIMIT);
        Ok(grpc.client_streaming(method, request).await)
    }

    async fn receive(mut self, mut stream: Streaming<Batch>, peer: IpAddr) -> Result<(), Status> {
        let mut claimed = None;
        while let Some(batch) = stream.message().await? {
            claimed = claimed.or_else(|| batch.claimed_pod());
            let key = claimed.as_ref().ok_or_else(|| Status::invalid_argument("the stream names no Istio node"))?;
            let pod = timeout(POD_PATIENCE, self.pod_at(key, peer)).await.ok().flatten();
            let pod =
                pod.ok_or_else(|| Status::permission_denied(format!("{peer} is not the address of pod {key}")))?;
            let noted = self.notebook.note(&key.namespace, &pod, batch.into_calls());
            noted.map_err(|error| Status::unavailable(error.message))?;
        }
        Ok(())
    }

    /// The node id is the client's own word, so it must match where the stream comes from.
    async fn pod_at(&mut self, key: &Key, peer: IpAddr) -> Option<Arc<Pod>> {
        loop {
            match self.notebook.mesh.pods.get(key) {
                Ok(Some(pod)) if !pod.addresses.is_empty() => return pod.addresses.contains(&peer).then_some(pod),
                _ => self.pods_changed.changed().await.ok()?,
            }
        }
    }
}
