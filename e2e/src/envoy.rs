//! A stand-in for a sidecar's gRPC clients. It encodes by field number, and shares no message
//! definitions with the receiver.

use std::{convert::Infallible, net::IpAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, channel::mpsc};
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::body::Frame;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use prost::encoding::{WireType, encode_key, encode_varint};
use tokio_util::task::AbortOnDropHandle;

pub const ACCESS_LOGS: &str = "envoy.service.accesslog.v3.AccessLogService/StreamAccessLogs";
const EXPORT_LOGS: &str = "opentelemetry.proto.collector.logs.v1.LogsService/Export";
/// Istio's default. For a moment after a pod has gone, its Service still leads there, and on kind nothing answers.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// One gRPC call, which stays open until it is closed or dropped.
pub struct Stream {
    messages: mpsc::UnboundedSender<Bytes>,
    outcome: AbortOnDropHandle<Result<()>>,
}

impl Stream {
    pub fn open(server: &str, method: &str) -> Self {
        Self::open_from(None, server, method)
    }

    fn open_from(source: Option<IpAddr>, server: &str, method: &str) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_local_address(source);
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let (messages, body) = mpsc::unbounded();
        let body = StreamBody::new(body.map(|bytes| Ok::<_, Infallible>(Frame::data(bytes))));
        let request = http::Request::post(format!("http://{server}/{method}"))
            .header("content-type", "application/grpc");
        let outcome = tokio::spawn(async move {
            let client = Client::builder(TokioExecutor::new())
                .http2_only(true)
                .build(connector);
            let (head, body) = client.request(request.body(body)?).await?.into_parts();
            let trailers = body
                .collect()
                .await?
                .trailers()
                .cloned()
                .unwrap_or(head.headers);
            let status = trailers.get("grpc-status").context("no gRPC status")?;
            ensure!(
                status == "0",
                "gRPC status {}: {:?}",
                status.to_str()?,
                trailers.get("grpc-message")
            );
            Ok(())
        });
        Self {
            messages,
            outcome: AbortOnDropHandle::new(outcome),
        }
    }

    /// A stream of access logs that claims to come from the pod `<name>.<namespace>`.
    pub fn of_logs(receiver: &str, pod: &str) -> Self {
        Self::of_logs_from(None, receiver, pod)
    }

    pub fn of_logs_from(source: Option<IpAddr>, receiver: &str, pod: &str) -> Self {
        let stream = Self::open_from(source, receiver, ACCESS_LOGS);
        stream.send(&nested(
            &[1, 1, 1],
            format!("sidecar~0.0.0.0~{pod}~ns.svc.cluster.local"),
        ));
        stream
    }

    pub fn send(&self, message: &[u8]) -> &Self {
        // If the server has ended the call, `close` says why.
        let _ = self.messages.unbounded_send(framed(message));
        self
    }

    pub fn is_open(&self) -> bool {
        !self.outcome.is_finished()
    }

    /// Fails unless the server has accepted all that was sent.
    pub async fn close(self) -> Result<()> {
        drop(self.messages);
        self.outcome.await?
    }
}

/// A message with one entry. A call with no authority is logged as TCP.
pub fn entry(dialled: &str, authority: &str, cluster: &str) -> Vec<u8> {
    let common = nested(
        &[1],
        [nested(&[3, 1, 2], dialled), nested(&[15], cluster)].concat(),
    );
    match authority {
        "" => nested(&[3, 1], common),
        _ => nested(&[2, 1], [common, nested(&[3, 3], authority)].concat()),
    }
}

/// A message with an HTTP entry for each of `authorities`.
pub fn entries(authorities: &[String]) -> Vec<u8> {
    nested(
        &[2],
        authorities
            .iter()
            .flat_map(|authority| nested(&[1, 3, 3], authority))
            .collect::<Vec<_>>(),
    )
}

/// Logs one call of the pod `<name>.<namespace>` to the service at `receiver`, as the manual's provider does.
pub async fn log_call(receiver: &str, pod: &str, dialled: &str, authority: &str) -> Result<()> {
    let request = Stream::open(receiver, EXPORT_LOGS);
    request.send(&nested(
        &[1, 2, 2, 5, 1],
        format!("{pod} {dialled} - {authority}"),
    ));
    request.close().await
}

/// Probes the service at `receiver` for the pod `<name>.<namespace>`, as a sidecar's health check does.
pub async fn probe(source: IpAddr, receiver: &str, pod: &str) -> Result<()> {
    let mut connector = HttpConnector::new();
    connector.set_local_address(Some(source));
    let client = Client::builder(TokioExecutor::new())
        .http2_only(true)
        .build(connector);
    let request = http::Request::get(format!("http://{receiver}/probe")).header("x-pod", pod);
    let response = client.request(request.body(Empty::<Bytes>::new())?).await?;
    ensure!(response.status() == 200, "{response:?}");
    Ok(())
}

/// `message` as it is on a gRPC stream.
pub fn framed(message: &[u8]) -> Bytes {
    [
        &[0][..],
        &u32::try_from(message.len())
            .unwrap_or(u32::MAX)
            .to_be_bytes(),
        message,
    ]
    .concat()
    .into()
}

/// `content` inside length-delimited fields with these numbers, outermost first.
pub fn nested(fields: &[u32], content: impl AsRef<[u8]>) -> Vec<u8> {
    fields
        .iter()
        .rev()
        .fold(content.as_ref().to_vec(), |inner, &field| {
            let mut outer = Vec::new();
            encode_key(field, WireType::LengthDelimited, &mut outer);
            encode_varint(inner.len() as u64, &mut outer);
            [outer, inner].concat()
        })
}
