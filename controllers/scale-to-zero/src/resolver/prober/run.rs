//! Runs one probe as the kubelet would.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use bytes::{BufMut, Bytes};
use http::{HeaderName, Request, header};
use http_body_util::{BodyExt, Empty, Full, Limited};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use quintet::net::tls;
use rustls::{
    DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use tokio::{net::TcpStream, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::pod_probes::{Action, Probe};
use crate::fetch::{Failure, fetch};

/// Applications keep probes out of their logs and metrics by this prefix.
const USER_AGENT: &str = "kube-probe/quintet";
/// A gRPC message follows a flag and its length.
const GRPC_PREFIX: usize = 5;
const SERVING: i32 = 1;

pub async fn passes(probe: &Probe, pod: IpAddr) -> bool {
    let address = SocketAddr::new(pod, probe.port);
    let attempt = async {
        let socket = TcpStream::connect(address).await?;
        match &probe.action {
            Action::Tcp => Ok(true),
            Action::Http { tls, path, headers } => {
                http_get(socket, address, *tls, path, headers).await
            }
            Action::Grpc { service } => grpc_health(socket, address, service).await,
        }
    };
    matches!(timeout(probe.timeout, attempt).await, Ok(Ok(true)))
}

/// The kubelet may follow a redirect and fail there, so one proves nothing.
async fn http_get(
    socket: TcpStream,
    pod: SocketAddr,
    tls: bool,
    path: &str,
    own: &[(String, String)],
) -> Result<bool, Failure> {
    let mut request = Request::get(path).body(Empty::new())?;
    let headers = request.headers_mut();
    for (name, value) in own {
        headers.try_append(HeaderName::try_from(name)?, value.parse()?)?;
    }
    for (name, value) in [
        (header::HOST, &*pod.to_string()),
        (header::USER_AGENT, USER_AGENT),
        (header::ACCEPT, "*/*"),
    ] {
        headers.try_entry(name)?.or_try_insert(value.parse()?)?;
    }
    let tls = tls.then(tls::client_builder).transpose()?.map(|builder| {
        let config = builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate));
        (
            Arc::new(config.with_no_client_auth()),
            ServerName::from(pod.ip()),
        )
    });
    Ok(fetch(socket, tls, request)
        .await?
        .response
        .status()
        .is_success())
}

#[derive(Message)]
struct HealthCheckRequest {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message)]
struct HealthCheckResponse {
    #[prost(int32, tag = "1")]
    status: i32,
}

async fn grpc_health(socket: TcpStream, pod: SocketAddr, service: &str) -> Result<bool, Failure> {
    let question = HealthCheckRequest {
        service: service.into(),
    };
    let mut body = vec![0];
    body.put_u32(question.encoded_len().try_into()?);
    question.encode(&mut body)?;
    let request = Request::post(format!("http://{pod}/grpc.health.v1.Health/Check"))
        .header(header::CONTENT_TYPE, "application/grpc")
        .header(header::TE, "trailers")
        .header(header::USER_AGENT, USER_AGENT)
        .body(Full::new(Bytes::from(body)))?;
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let answer = Limited::new(sender.send_request(request).await?.into_body(), 1024)
        .collect()
        .await?;
    let succeeded = answer
        .trailers()
        .and_then(|trailers| trailers.get("grpc-status"))
        .is_some_and(|status| status == "0");
    Ok(succeeded
        && HealthCheckResponse::decode(answer.to_bytes().get(GRPC_PREFIX..).unwrap_or_default())?
            .status
            == SERVING)
}

/// The kubelet does not verify a pod's certificate either. Nothing but the probe goes over this connection.
#[derive(Debug)]
struct AnyCertificate;

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        tls::provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}
