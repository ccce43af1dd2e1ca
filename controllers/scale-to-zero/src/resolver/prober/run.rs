//! Runs one probe as the kubelet would.

use std::{
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
};

use anyhow::Result;
use http::{HeaderMap, HeaderName, header};
use quintet::net::http_client_builder;
use tokio::{net::TcpStream, time::timeout};
use tonic::transport::Endpoint;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::model::pod_probes::{Action, Probe};

/// Applications keep probes out of their logs and metrics by this prefix.
const USER_AGENT: &str = "kube-probe/quintet";
const MAX_GRPC_RESPONSE_BYTES: usize = 1024;

/// The client of HTTP probes. Like the kubelet, it does not verify a pod's certificate, and nothing
/// but the probe goes over its connections.
static HTTP_CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    http_client_builder()
        .http1_only()
        .tls_danger_accept_invalid_certs(true)
        .build()
});

/// Whether the pod at the address `pod` passes `probe` within the probe's timeout.
pub async fn passes(probe: &Probe, pod: IpAddr) -> bool {
    let address = SocketAddr::new(pod, probe.port);
    let attempt = async {
        match &probe.action {
            Action::Tcp => Ok(TcpStream::connect(address).await.is_ok()),
            Action::Http { tls, path, headers } => http_get(address, *tls, path, headers).await,
            Action::Grpc { service } => grpc_health(address, service).await,
        }
    };
    matches!(timeout(probe.timeout, attempt).await, Ok(Ok(true)))
}

/// Whether a GET succeeds. A redirect does not count, since the kubelet may follow it and fail
/// there.
async fn http_get(
    pod: SocketAddr,
    tls: bool,
    path: &str,
    probe_headers: &[(String, String)],
) -> Result<bool> {
    let mut headers = HeaderMap::new();
    for (name, value) in probe_headers {
        headers.try_append(HeaderName::try_from(name)?, value.parse()?)?;
    }
    for (name, value) in [
        (header::HOST, &*pod.to_string()),
        (header::USER_AGENT, USER_AGENT),
        (header::ACCEPT, "*/*"),
    ] {
        headers.try_entry(name)?.or_try_insert(value.parse()?)?;
    }
    let scheme = if tls { "https" } else { "http" };
    let request = HTTP_CLIENT.as_ref()?.get(format!("{scheme}://{pod}{path}"));
    Ok(request.headers(headers).send().await?.status().is_success())
}

/// Whether gRPC's health check says that `service` is serving.
async fn grpc_health(pod: SocketAddr, service: &str) -> Result<bool> {
    let endpoint = Endpoint::from_shared(format!("http://{pod}"))?.user_agent(USER_AGENT)?;
    let mut client = HealthClient::new(endpoint.connect().await?)
        .max_decoding_message_size(MAX_GRPC_RESPONSE_BYTES);
    let response = client
        .check(HealthCheckRequest {
            service: service.into(),
        })
        .await?;
    Ok(response.get_ref().status() == ServingStatus::Serving)
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use bytes::Bytes;
    use http_body_util::{BodyExt, Full};
    use jiff::Timestamp;
    use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };
    use tokio_rustls::TlsAcceptor;

    use super::*;
    use crate::resolver::tests::{http_pod, raw_pod, soon, text};

    async fn probe(pod: SocketAddr, action: Action) -> bool {
        let probe = Probe {
            action,
            port: pod.port(),
            not_before: Timestamp::UNIX_EPOCH,
            successes: 1,
            timeout: Duration::from_secs(30),
        };
        passes(&probe, pod.ip()).await
    }

    fn get(tls: bool, path: &str, headers: &[(&str, &str)]) -> Action {
        Action::Http {
            tls,
            path: path.into(),
            headers: headers
                .iter()
                .map(|&(name, value)| (name.into(), value.into()))
                .collect(),
        }
    }

    #[tokio::test]
    async fn an_http_probe_sends_its_own_headers_and_follows_no_redirect() {
        let pod = http_pod(|request| async move {
            let headers = request.headers();
            let is_as_asked =
                headers["host"] == "shop.example" && headers["user-agent"] == USER_AGENT;
            let status = match request.uri().to_string().as_str() {
                "/ready?full=1" if is_as_asked => 200,
                "/moved" => 302,
                "/" => 200,
                _ => 503,
            };
            let mut response = text(status, "");
            response
                .headers_mut()
                .insert("location", "/".parse().unwrap());
            response
        });
        assert!(
            probe(
                pod,
                get(false, "/ready?full=1", &[("Host", "shop.example")])
            )
            .await
        );
        assert!(!probe(pod, get(false, "/ready?full=1", &[])).await);
        assert!(!probe(pod, get(false, "/moved", &[])).await);
    }

    #[tokio::test]
    async fn an_https_probe_accepts_a_self_signed_certificate_for_another_name() {
        let signed = rcgen::generate_simple_self_signed(["shop.example".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(signed.signing_key.serialize_der());
        let builder = ServerConfig::builder_with_provider(quintet::net::tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap();
        let config = builder
            .with_no_client_auth()
            .with_single_cert(vec![signed.cert.der().clone()], key.into());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let pod = raw_pod(move |socket| {
            let handshake = acceptor.accept(socket);
            async move {
                let mut stream = handshake.await.unwrap();
                stream.read_u8().await.unwrap();
                stream
                    .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
                    .await
                    .unwrap();
                stream.flush().await.unwrap();
                let _ = stream.read_to_end(&mut Vec::new()).await;
            }
        });
        assert!(probe(pod, get(true, "/", &[])).await);
    }

    #[tokio::test]
    async fn a_grpc_probe_passes_only_if_its_service_is_serving() {
        let pod = http_pod(|request| async move {
            assert_eq!(request.uri().path(), "/grpc.health.v1.Health/Check");
            assert!(
                request.headers()["user-agent"]
                    .as_bytes()
                    .starts_with(b"kube-probe/")
            );
            let question = request.collect().await.unwrap().to_bytes();
            let serving_status = if question.ends_with(b"up") { 1 } else { 2 };
            let message = Bytes::from(vec![0, 0, 0, 0, 2, 8, serving_status]);
            let mut trailers = HeaderMap::new();
            trailers.insert("grpc-status", 0.into());
            let body = Full::new(message)
                .map_err(|never| match never {})
                .with_trailers(async { Some(Ok(trailers)) });
            http::Response::new(body.boxed_unsync())
        });
        assert!(
            probe(
                pod,
                Action::Grpc {
                    service: "up".into()
                }
            )
            .await
        );
        assert!(
            !probe(
                pod,
                Action::Grpc {
                    service: "down".into()
                }
            )
            .await
        );
    }

    #[tokio::test]
    async fn a_probe_that_times_out_closes_its_connection() {
        for action in [
            get(false, "/", &[]),
            get(true, "/", &[]),
            Action::Grpc {
                service: String::new(),
            },
        ] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let probing = probe(listener.local_addr().unwrap(), action);
            let heard = async {
                let (mut socket, _) = listener.accept().await.unwrap();
                socket.read_u8().await.unwrap();
                socket
            };
            // A timeout drops the probe, as this does once the pod has heard from it.
            let mut socket = tokio::select! { socket = heard => socket, _ = probing => panic!("the pod has not answered") };
            let _ = soon(socket.read_to_end(&mut Vec::new())).await;
        }
    }
}
