//! Clients that speak in raw bytes, and so can say what no library would.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    time::timeout,
};

use super::QUICK;

/// The address that misbehaves. Good clients come from 127.0.0.1.
const SOURCE: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RESET: u8 = 3;
const SETTINGS: u8 = 4;
pub const GO_AWAY: u8 = 7;
pub const CONTINUATION: u8 = 9;
pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;

/// A server that has had enough may close before all is sent.
pub async fn send(server: SocketAddr, bytes: &[u8]) -> Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((SOURCE, 0).into())?;
    let mut socket = socket.connect(server).await?;
    let _ = timeout(QUICK, socket.write_all(bytes)).await;
    Ok(socket)
}

pub async fn send_many(
    server: SocketAddr,
    count: usize,
    mut bytes: impl FnMut() -> Vec<u8>,
) -> Result<Vec<TcpStream>> {
    let mut sockets = Vec::new();
    for _ in 0..count {
        sockets.push(send(server, &bytes()).await?);
    }
    Ok(sockets)
}

/// All that the server says before it closes.
pub async fn read_until_closed(mut socket: TcpStream) -> Result<String> {
    let mut said = Vec::new();
    let _ = timeout(QUICK, socket.read_to_end(&mut said))
        .await
        .context("the server kept the connection")?;
    Ok(String::from_utf8_lossy(&said).into())
}

pub async fn until_closed(sockets: Vec<TcpStream>) -> Result<()> {
    try_join_all(sockets.into_iter().map(read_until_closed))
        .await
        .map(drop)
}

pub fn count_open(sockets: &[TcpStream]) -> usize {
    let is_open = |socket: &&TcpStream| loop {
        match socket.try_read(&mut [0; 1024]) {
            Ok(1..) => {}
            other => {
                break other.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock);
            }
        }
    };
    sockets.iter().filter(is_open).count()
}

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len())
        .unwrap_or_default()
        .to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// An HTTP/2 connection that begins with `frames`.
pub fn http2(frames: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
    [preface, frame(SETTINGS, 0, 0, &[])]
        .into_iter()
        .chain(frames)
        .flatten()
        .collect()
}

/// The header block of a POST. Names and values must be under 127 bytes.
pub fn post(path: &str, headers: &[(&str, &str)]) -> Vec<u8> {
    let literal = |text: &str| {
        [
            &[u8::try_from(text.len()).unwrap_or_default()],
            text.as_bytes(),
        ]
        .concat()
    };
    let all = [
        (":method", "POST"),
        (":scheme", "http"),
        (":authority", "a"),
        (":path", path),
    ];
    all.iter()
        .chain(headers)
        .flat_map(|(name, value)| [vec![0], literal(name), literal(value)].concat())
        .collect()
}

pub fn stream_ids(count: usize) -> impl Iterator<Item = u32> {
    (1..).step_by(2).take(count)
}

/// Waits for the server to close, or to send a frame of one of these kinds.
pub async fn until_frame(mut socket: TcpStream, kinds: &[u8]) -> Result<()> {
    let read = async {
        let mut header = [0; 9];
        while socket.read_exact(&mut header).await.is_ok() && !kinds.contains(&header[3]) {
            let length = usize::from(u16::from_be_bytes([header[1], header[2]]));
            let _ = socket.read_exact(&mut vec![0; length]).await;
        }
    };
    timeout(QUICK, read)
        .await
        .context("the server refused nothing")
}
