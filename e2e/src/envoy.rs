//! A stand-in for a sidecar's access logger. It encodes by field number, and shares no message
//! definitions with the receiver.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use prost::encoding::{WireType, encode_key, encode_varint};

/// Logs one HTTP call of the pod `<name>.<namespace>` to the service at `receiver`.
pub async fn log_call(receiver: &str, pod: &str, dialled: &str, authority: &str) -> Result<()> {
    let identifier = nested(&[1, 1, 1], format!("sidecar~0.0.0.0~{pod}~ns.svc.cluster.local").as_bytes());
    let entry = [nested(&[1, 3, 1, 2], dialled.as_bytes()), nested(&[3, 3], authority.as_bytes())].concat();
    send(receiver, &[identifier, nested(&[2, 1], &entry)]).await
}

/// Sends one stream of messages, and fails unless the service accepts it.
pub async fn send(receiver: &str, messages: &[Vec<u8>]) -> Result<()> {
    let mut body = Vec::new();
    for message in messages {
        body.push(0);
        body.extend(u32::try_from(message.len())?.to_be_bytes());
        body.extend(message);
    }
    let url = format!("http://{receiver}/envoy.service.accesslog.v3.AccessLogService/StreamAccessLogs");
    let request =
        http::Request::post(url).header("content-type", "application/grpc").body(Full::<Bytes>::from(body))?;
    let (head, body) =
        Client::builder(TokioExecutor::new()).http2_only(true).build_http().request(request).await?.into_parts();
    let trailers = body.collect().await?.trailers().cloned().unwrap_or(head.headers);
    let status = trailers.get("grpc-status").context("no gRPC status")?;
    ensure!(status == "0", "gRPC status {}: {:?}", status.to_str()?, trailers.get("grpc-message"));
    Ok(())
}

/// `content` inside length-delimited fields with these numbers, outermost first.
fn nested(fields: &[u32], content: &[u8]) -> Vec<u8> {
    fields.iter().rev().fold(content.to_vec(), |inner, &field| {
        let mut outer = Vec::new();
        encode_key(field, WireType::LengthDelimited, &mut outer);
        encode_varint(inner.len() as u64, &mut outer);
        [outer, inner].concat()
    })
}
