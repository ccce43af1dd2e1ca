//! A stand-in for an OpenTelemetry collector, which keeps the spans that it is sent.

use std::sync::Arc;

use anyhow::Result;
use axum::{Router, body::Bytes, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};
use tonic::transport::{Server, server::TcpIncoming};

use crate::Identity;

#[derive(Clone)]
pub struct Collector {
    pub endpoint: String,
    spans: Arc<Mutex<Vec<Span>>>,
}

impl Collector {
    pub fn start() -> Result<Self> {
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
        let collector = Self {
            endpoint: format!("http://{}", incoming.local_addr()?),
            spans: Arc::default(),
        };
        tokio::spawn(
            Server::builder()
                .serve_with_incoming(TraceServiceServer::new(collector.clone()), incoming),
        );
        Ok(collector)
    }

    /// Also takes gRPC over TLS, at the address that is returned.
    pub async fn behind_tls(&self, identity: &Identity) -> Result<std::net::SocketAddr> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let tls = identity.acceptor()?;
        let plain = self.endpoint.replace("http://", "");
        tokio::spawn(async move {
            let (socket, _) = listener.accept().await?;
            copy_bidirectional(
                &mut tls.accept(socket).await?,
                &mut TcpStream::connect(plain).await?,
            )
            .await
        });
        Ok(address)
    }

    /// Also takes `http/protobuf`, at the URL that is returned.
    pub async fn over_http(&self) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let collector = self.clone();
        let export =
            async move |body: Bytes| collector.keep(Message::decode(body).unwrap_or_default());
        tokio::spawn(
            axum::serve(listener, Router::new().route("/v1/traces", post(export))).into_future(),
        );
        Ok(url)
    }

    fn keep(&self, request: ExportTraceServiceRequest) {
        let scopes = request
            .resource_spans
            .into_iter()
            .flat_map(|resource| resource.scope_spans);
        self.spans
            .lock()
            .extend(scopes.flat_map(|scope| scope.spans));
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.lock().clone()
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        self.keep(request.into_inner());
        Ok(ExportTraceServiceResponse::default().into())
    }
}
