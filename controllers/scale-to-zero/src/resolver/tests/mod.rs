//! The proxy between real sockets on loopback. The tests play the part of the caches.

mod admission;
mod holding;
mod http2;
mod phases;
mod protocols;
mod transparency;
mod waiting_page;

use std::{collections::HashMap, convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use clap::Parser;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, client::conn::http2::SendRequest, server::conn, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::sync::CancellationToken;

use super::{
    backend::Backend,
    limits::Limits,
    listeners::accept,
    relay::origin::EntryPoint,
    shared::{Shared, until},
    socket,
    table::BackendTable,
};
use crate::{
    api::probe_response::ProbeRule,
    model::route::{Route, tests::route},
};

const TEST_TIMEOUT: Duration = Duration::from_secs(30);

pub type Body = UnsyncBoxBody<Bytes, hyper::Error>;

pub fn shared(flags: &str) -> Arc<Shared> {
    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        limits: Limits,
    }
    Shared::new(
        Cli::parse_from(["test"].into_iter().chain(flags.split_whitespace())).limits,
        CancellationToken::new(),
    )
}

pub fn text(status: u16, text: impl Into<Bytes>) -> Response<Body> {
    let body = Full::new(text.into())
        .map_err(|never| match never {})
        .boxed_unsync();
    Response::builder().status(status).body(body).unwrap()
}

fn listen() -> (TcpListener, SocketAddr) {
    let listener = socket::listen(Some([127, 0, 0, 1].into()), 0).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A pod that speaks both versions of HTTP.
pub fn http_pod<F>(
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
) -> SocketAddr
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    raw_pod(move |socket| {
        let answer = answer.clone();
        let service = service_fn(move |request| {
            let response = answer(request);
            async { Ok::<_, Infallible>(response.await) }
        });
        async move {
            let mut first = [0; 3];
            socket.peek(&mut first).await.unwrap();
            let _ = match &first {
                b"PRI" => {
                    conn::http2::Builder::new(TokioExecutor::new())
                        .serve_connection(TokioIo::new(socket), service)
                        .await
                }
                _ => {
                    conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(socket), service)
                        .with_upgrades()
                        .await
                }
            };
        }
    })
}

/// A pod that hands each connection to `serve`.
pub fn raw_pod<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> SocketAddr {
    let (listener, address) = listen();
    tokio::spawn(async move {
        loop {
            let (socket, _) = listener.accept().await.unwrap();
            tokio::spawn(serve(socket));
        }
    });
    address
}

fn hello_pod() -> SocketAddr {
    http_pod(|_| async { text(200, "hello") })
}

struct TestProxy {
    shared: Arc<Shared>,
    table: Arc<BackendTable>,
}

struct TestService {
    backend: Arc<Backend>,
    address: SocketAddr,
}

impl TestProxy {
    fn new(flags: &str) -> Self {
        let shared = shared(flags);
        shared
            .admission
            .snapshot
            .send_modify(|snapshot| snapshot.policies = Some(HashMap::new()));
        Self {
            table: BackendTable::new(shared.clone()),
            shared,
        }
    }

    fn open(&self, edit: impl FnOnce(&mut Route)) -> TestService {
        let mut route = Route {
            template: Some(crate::model::network_policy::Destination::default()),
            ..route()
        };
        edit(&mut route);
        let backend = self.table.add(route);
        backend.set_phase(Some(crate::model::endpoints::Phase::Serving));
        TestService {
            address: self.listen_at(EntryPoint::Port(backend.clone())),
            backend,
        }
    }

    fn listen_at(&self, entry: EntryPoint) -> SocketAddr {
        let (listener, address) = listen();
        tokio::spawn(accept(self.shared.clone(), listener, entry));
        address
    }
}

impl TestService {
    async fn send(&self, bytes: &str) -> TcpStream {
        send(self.address, bytes).await
    }

    async fn get(&self, path: &str) -> TcpStream {
        self.send(&get(path)).await
    }

    /// As [`Self::get`], on a connection that ends with the response.
    async fn get_once(&self, path: &str) -> TcpStream {
        self.send(&format!(
            "GET {path} HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\n\r\n"
        ))
        .await
    }

    async fn http2(
        &self,
    ) -> (
        SendRequest<Body>,
        tokio::task::JoinHandle<hyper::Result<()>>,
    ) {
        let socket = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), socket)
                .await
                .unwrap();
        (sender, tokio::spawn(connection))
    }

    async fn until_waiting(&self, count: usize) {
        soon(
            self.backend
                .state
                .subscribe()
                .wait_for(|state| state.waiting == count),
        )
        .await
        .unwrap();
    }

    fn has_been_used(&self) -> bool {
        self.backend
            .service
            .usage(Duration::from_mins(1), jiff::Timestamp::now())
            .is_some()
    }

    fn has_open_requests(&self) -> bool {
        self.backend
            .service
            .usage(Duration::ZERO, jiff::Timestamp::now())
            .is_some_and(|usage| usage.busy)
    }
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: shop.example\r\n\r\n")
}

fn probe_rules(path: &str) -> Vec<ProbeRule> {
    let rules = serde_json::json!([{"path": {"value": path}, "response": {"status": 200, "body": "canned"}}]);
    serde_json::from_value(rules).unwrap()
}

async fn send(address: SocketAddr, bytes: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(bytes.as_bytes()).await.unwrap();
    socket
}

/// Fails a test that would otherwise hang.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(TEST_TIMEOUT, future)
        .await
        .expect("it did not happen")
}

/// Reads up to and including `end`, in lower case.
async fn read_until(socket: &mut TcpStream, end: &str) -> String {
    let mut seen = String::new();
    while !seen.ends_with(end) {
        let byte = soon(socket.read_u8())
            .await
            .unwrap_or_else(|_| panic!("closed after {seen:?}"));
        seen.push(byte.to_ascii_lowercase().into());
    }
    seen
}

async fn read_to_close(socket: &mut TcpStream) -> String {
    let mut seen = String::new();
    let _ = soon(socket.read_to_string(&mut seen)).await;
    seen.to_ascii_lowercase()
}
