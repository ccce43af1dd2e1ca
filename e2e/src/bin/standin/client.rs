//! One conversation with `standin web` in each protocol, with no retry.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use bytes::Bytes;
use e2e::ensure_eq;
use futures::{SinkExt, StreamExt, stream};
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::{body::Incoming, client::conn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustix::net::sockopt;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
};
use tokio_tungstenite::tungstenite::Message;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::web::{BANNER, TLS_NAME, identity};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Protocol {
    /// With a Host that does not name the Service
    Http,
    /// The same, with the header in which a sidecar names it
    Mesh,
    /// HTTP/1.1 bodies, each part sent only once the last has come back
    Stream,
    H2c,
    Grpc,
    Websocket,
    Tls,
    /// The server speaks first
    Banner,
}

pub async fn run(protocol: Protocol, address: &str) -> Result<()> {
    let connect = async || TcpStream::connect(address).await;
    let greeting = || Request::get("/").header("host", "shop.example");
    match protocol {
        Protocol::Http => {
            is_greeted(http1(connect().await?, greeting().body(Body::empty())?).await?).await
        }
        Protocol::Mesh => {
            let request = greeting().header("x-envoy-decorator-operation", format!("{address}/*"));
            is_greeted(http1(connect().await?, request.body(Body::empty())?).await?).await
        }
        Protocol::Stream => {
            ping_pong("/echo", async |request| {
                http1(connect().await?, request).await
            })
            .await
        }
        Protocol::H2c => {
            let (mut sender, connection) =
                conn::http2::handshake(TokioExecutor::new(), TokioIo::new(connect().await?))
                    .await?;
            tokio::spawn(connection);
            ping_pong("http://shop.example/echo", async |request| {
                Ok(sender.send_request(request).await?)
            })
            .await
        }
        Protocol::Grpc => {
            let mut client = HealthClient::new(
                tonic::transport::Endpoint::try_from(format!("http://{address}"))?
                    .connect()
                    .await?,
            );
            // tonic fails a call whose trailers are missing.
            ensure_eq!(
                client
                    .check(HealthCheckRequest::default())
                    .await?
                    .into_inner()
                    .status,
                1
            );
            let unknown = client
                .check(HealthCheckRequest {
                    service: "unknown".into(),
                })
                .await;
            ensure_eq!(
                unknown.err().map(|status| status.code()),
                Some(tonic::Code::NotFound)
            );
            Ok(())
        }
        Protocol::Websocket => {
            let (mut socket, _) =
                tokio_tungstenite::client_async(format!("ws://{address}/"), connect().await?)
                    .await?;
            socket.send(Message::text("ping")).await?;
            ensure_eq!(
                socket.next().await.context("it closed")??,
                Message::text("ping")
            );
            Ok(())
        }
        Protocol::Tls => {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(identity()?.0)?;
            let config = rustls::ClientConfig::builder_with_provider(quintet::net::tls::provider())
                .with_safe_default_protocol_versions()?;
            let connector = tokio_rustls::TlsConnector::from(Arc::new(
                config.with_root_certificates(roots).with_no_client_auth(),
            ));
            is_greeted(
                http1(
                    connector
                        .connect(TLS_NAME.try_into()?, connect().await?)
                        .await?,
                    greeting().body(Body::empty())?,
                )
                .await?,
            )
            .await
        }
        Protocol::Banner => {
            let mut socket = connect().await?;
            let mut banner = [0; BANNER.len()];
            let mut echo = String::new();
            socket.read_exact(&mut banner).await?;
            socket.write_all(b"QUIT").await?;
            socket.shutdown().await?;
            socket.read_to_string(&mut echo).await?;
            ensure_eq!((&banner[..], echo.as_str()), (BANNER, "QUIT"));
            Ok(())
        }
    }
}

/// Ends only when the server closes the connection.
pub async fn linger(address: &str) -> Result<()> {
    let mut socket = TcpStream::connect(address).await?;
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, Duration::from_secs(1))?;
    sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(1))?;
    socket
        .write_all(b"GET / HTTP/1.1\r\nHost: shop.example\r\n\r\n")
        .await?;
    socket.read_to_end(&mut Vec::new()).await?;
    Ok(())
}

/// Repeats the request for as long as the answer asks for that, and prints each new answer.
pub async fn browse(url: &str) -> Result<()> {
    let url: Uri = url.parse()?;
    let host = url.host().context("the URL has no host")?;
    let mut printed = String::new();
    loop {
        let request = Request::get(url.path())
            .header("host", host)
            .header("accept", "text/html")
            .header("sec-fetch-mode", "navigate");
        let socket = TcpStream::connect((host, url.port_u16().unwrap_or(80))).await?;
        let (head, body) = http1(socket, request.body(Body::empty())?)
            .await?
            .into_parts();
        let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
        let title = body
            .split_once("<title>")
            .and_then(|(_, rest)| rest.split('<').next());
        let answer = format!("{}: {}", head.status, title.unwrap_or(body.trim()));
        if answer != printed {
            println!("{answer}");
            printed = answer;
        }
        let Some(pause) = head.headers.get("refresh") else {
            return Ok(());
        };
        tokio::time::sleep(Duration::from_secs(pause.to_str()?.parse()?)).await;
    }
}

async fn http1(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Body>,
) -> Result<Response<Incoming>> {
    let (mut sender, connection) = conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}

async fn is_greeted(response: Response<Incoming>) -> Result<()> {
    let body = String::from_utf8(response.collect().await?.to_bytes().into())?;
    ensure!(body.contains("for shop.example,"), "{body}");
    Ok(())
}

async fn ping_pong(
    uri: &str,
    send: impl AsyncFnOnce(Request<Body>) -> Result<Response<Incoming>>,
) -> Result<()> {
    let (parts, mut outgoing) = mpsc::unbounded_channel::<Result<Bytes, Infallible>>();
    let body = Body::from_stream(stream::poll_fn(move |context| outgoing.poll_recv(context)));
    let mut response = send(
        Request::post(uri)
            .header("host", "shop.example")
            .body(body)?,
    )
    .await?;
    for part in ["one", "two", "three"] {
        parts.send(Ok(part.into()))?;
        ensure_eq!(
            response.frame().await.context("it ended")??.data_ref(),
            Some(&Bytes::from(part))
        );
    }
    Ok(())
}
