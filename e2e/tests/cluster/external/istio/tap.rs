//! What a bystander on the network sees of the log stream.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpSocket, TcpStream},
    try_join,
};
use tokio_util::task::AbortOnDropHandle;

/// A relay that keeps what its clients send.
pub struct Tap {
    seen: Arc<Mutex<Vec<u8>>>,
    _task: AbortOnDropHandle<()>,
}

impl Tap {
    pub async fn start(address: &str, server: &'static str) -> Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let seen = Arc::<Mutex<Vec<u8>>>::default();
        let kept = seen.clone();
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server, kept.clone()));
            }
        });
        Ok(Self {
            seen,
            _task: AbortOnDropHandle::new(task),
        })
    }

    pub fn has_seen(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.seen.lock()).contains(text)
    }
}

async fn relay(mut client: TcpStream, server: &str, seen: Arc<Mutex<Vec<u8>>>) -> Result<()> {
    // The server believes a log by its source address.
    let socket = TcpSocket::new_v4()?;
    socket.bind((client.peer_addr()?.ip(), 0).into())?;
    let (mut answers, mut to_server) = socket.connect(server.parse()?).await?.into_split();
    let (mut requests, mut to_client) = client.split();
    let forward = async {
        let mut chunk = Vec::new();
        while requests.read_buf(&mut chunk).await? > 0 {
            seen.lock().extend_from_slice(&chunk);
            to_server.write_all(&chunk).await?;
            chunk.clear();
        }
        to_server.shutdown().await
    };
    try_join!(forward, copy(&mut answers, &mut to_client))?;
    Ok(())
}
