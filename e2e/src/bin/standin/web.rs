//! A workload that speaks every protocol that the resolver carries, each on its own port.

use std::{
    net::{Ipv6Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use axum::{
    Router,
    body::Body,
    extract::Path,
    routing::{get, post},
};
use e2e::scenarios::scale_to_zero::ports;
use futures::StreamExt;
use hyper::server::conn::{http1, http2};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    signal::unix::{SignalKind, signal},
};

pub const TLS_NAME: &str = "web.test";
pub const BANNER: &[u8] = b"220 ready\r\n";

static IS_COLD: AtomicBool = AtomicBool::new(false);

/// Made from a fixed seed, so that a client can trust it without being told.
pub fn identity() -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
    const ED25519_PKCS8: [u8; 16] = [
        0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20,
    ];
    let der = [&ED25519_PKCS8[..], &[7; 32]].concat();
    let certificate = rcgen::CertificateParams::new([TLS_NAME.into()])?
        .self_signed(&der.as_slice().try_into().map(|key: rcgen::KeyPair| key)?)?;
    Ok((certificate.into(), PrivateKeyDer::Pkcs8(der.into())))
}

pub async fn run(start_delay: Duration, warm_up: Duration) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::time::sleep(start_delay).await;
    tokio::spawn(async move {
        tokio::time::sleep(warm_up).await;
        IS_COLD.store(false, Ordering::Relaxed);
    });
    IS_COLD.store(!warm_up.is_zero(), Ordering::Relaxed);
    let (certificate, key) = identity()?;
    let tls = rustls::ServerConfig::builder_with_provider(quintet::net::tls::provider())
        .with_safe_default_protocol_versions()?;
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(
        tls.with_no_client_auth()
            .with_single_cert(vec![certificate], key)?,
    ));

    serve(ports::H2C, async |socket| {
        let server = http2::Builder::new(TokioExecutor::new());
        Ok(server
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes()))
            .await?)
    })?;
    serve(ports::TLS, move |socket| {
        let handshake = tls.accept(socket);
        async {
            Ok(http1::Builder::new()
                .serve_connection(
                    TokioIo::new(handshake.await?),
                    TowerToHyperService::new(routes()),
                )
                .await?)
        }
    })?;
    serve(ports::WEBSOCKET, async |socket| {
        let (replies, messages) = tokio_tungstenite::accept_async(socket).await?.split();
        Ok(messages.forward(replies).await?)
    })?;
    serve(ports::BANNER, async |mut socket: TcpStream| {
        socket.write_all(BANNER).await?;
        let (mut from, mut to) = socket.split();
        Ok(tokio::io::copy(&mut from, &mut to).await.map(drop)?)
    })?;
    let (_, health) = tonic_health::server::health_reporter();
    let incoming = tonic::transport::server::TcpIncoming::from(listen(ports::GRPC)?);
    tokio::spawn(
        tonic::transport::Server::builder()
            .add_service(health)
            .serve_with_incoming(incoming),
    );

    let listener = listen(ports::HTTP)?;
    let born = Timestamp::now();
    let server = axum::serve(
        listener,
        routes().route("/born", get(async move || born.to_string())),
    );
    Ok(server
        .with_graceful_shutdown(async move { terminate.recv().await.unwrap_or_default() })
        .await?)
}

/// Both ends are on one machine, and share its clock.
pub async fn time_wake_up(host: &str, retry: bool) -> Result<SignedDuration> {
    const ATTEMPT: Duration = Duration::from_millis(50);
    let url = format!("http://{host}/born");
    let mut attempts = tokio::time::interval(ATTEMPT);
    let (_, born) = loop {
        if !retry {
            break e2e::fetch(&url).await?;
        }
        attempts.tick().await;
        if let Ok(Ok(answer)) = tokio::time::timeout(ATTEMPT, e2e::fetch(&url)).await {
            break answer;
        }
    };
    Ok(Timestamp::now().duration_since(born.parse()?))
}

fn routes() -> Router {
    static REQUESTS: AtomicU64 = AtomicU64::new(0);
    let greet = async |headers: http::HeaderMap| {
        let number = REQUESTS.fetch_add(1, Ordering::Relaxed) + 1;
        let host = headers
            .get("host")
            .and_then(|host| host.to_str().ok())
            .unwrap_or_default();
        format!(
            "request {number} for {host}, answered by {}\n",
            std::env::var("HOSTNAME").unwrap_or_default()
        )
    };
    // Pods come and go, so what they receive is counted by the client's tally.
    let receipt = async |Path((tally, id)): Path<(String, String)>| {
        REQUESTS.fetch_add(1, Ordering::Relaxed);
        e2e::fetch(&format!("http://{tally}/{id}"))
            .await
            .map(|_| id)
            .map_err(|error| error.to_string())
    };
    Router::new()
        .route("/", get(greet))
        .route("/receipt/{tally}/{id}", get(receipt))
        .route("/echo", post(async |body: Body| body))
        .route("/healthz", get(async || "ok"))
        .route(
            "/metrics",
            get(async || format!("web_requests_total {}\n", REQUESTS.load(Ordering::Relaxed))),
        )
        .layer(axum::middleware::map_request(
            async |request: axum::extract::Request| {
                if IS_COLD.load(Ordering::Relaxed) {
                    Err(http::StatusCode::SERVICE_UNAVAILABLE)
                } else {
                    Ok(request)
                }
            },
        ))
}

fn listen(port: u16) -> Result<TcpListener> {
    quintet::net::listen(SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)))
}

fn serve<F>(port: u16, talk: impl Fn(TcpStream) -> F + Send + 'static) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let listener = listen(port)?;
    tokio::spawn(async move {
        loop {
            let (socket, _) = quintet::net::accept(&listener).await;
            tokio::spawn(talk(socket));
        }
    });
    Ok(())
}
