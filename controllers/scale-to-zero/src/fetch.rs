//! One HTTP exchange on a connection of its own, for Prometheus queries and pods' probes.

use std::{error::Error, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

pub type Failure = Box<dyn Error + Send + Sync>;

/// A response, and the connection that its body needs.
pub struct Fetched {
    pub response: Response<Incoming>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl Fetched {
    pub async fn body(self, limit: usize) -> Result<Bytes, Failure> {
        Ok(Limited::new(self.response.into_body(), limit)
            .collect()
            .await?
            .to_bytes())
    }
}

/// With `tls`, speaks it to the host of that name.
pub async fn fetch(
    socket: TcpStream,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    request: Request<Empty<Bytes>>,
) -> Result<Fetched, Failure> {
    match tls {
        Some((config, name)) => {
            exchange(
                TlsConnector::from(config).connect(name, socket).await?,
                request,
            )
            .await
        }
        None => exchange(socket, request).await,
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Empty<Bytes>>,
) -> Result<Fetched, Failure> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection));
    Ok(Fetched {
        response: sender.send_request(request).await?,
        _connection: connection,
    })
}
