//! Sockets: how they are opened, and how a client that hangs up is noticed without reading.

use std::{
    io::{self, IoSlice},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::sockopt,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpSocket, TcpStream},
};

use super::meter::Meter;

const ACCEPT_BACKLOG: u32 = 4096;
const HANG_UP_CHECK: Duration = Duration::from_millis(500);
const KEEPALIVE: Duration = Duration::from_secs(15);

/// With no `address`, on all of both families, or of IPv4 where the kernel has no IPv6.
pub fn listen(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    let (socket, address) = match address {
        Some(address) => (if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?, address),
        None => match TcpSocket::new_v6() {
            Ok(socket) if sockopt::set_ipv6_v6only(&socket, false).is_ok() => (socket, Ipv6Addr::UNSPECIFIED.into()),
            _ => (TcpSocket::new_v4()?, Ipv4Addr::UNSPECIFIED.into()),
        },
    };
    socket.set_reuseaddr(true)?;
    socket.bind((address, port).into())?;
    socket.listen(ACCEPT_BACKLOG)
}

/// Without keep-alive probes, a peer that vanished would keep its service awake for ever.
pub fn tune(socket: &TcpStream) {
    let _ = socket.set_nodelay(true);
    let _ = sockopt::set_socket_keepalive(socket, true);
    let _ = sockopt::set_tcp_keepidle(socket, KEEPALIVE);
    let _ = sockopt::set_tcp_keepintvl(socket, KEEPALIVE);
}

/// A client's connection, with the bytes that were read to tell its protocol put back.
pub struct Client {
    pub has_spoken: bool,
    /// Set for HTTP. An opaque connection is not read until it has a pod.
    pub meter: Option<Arc<Meter>>,
    unread: Bytes,
    line: Line,
}

/// A second handle on a client's connection.
#[derive(Clone)]
pub struct Line(Arc<Mutex<TcpStream>>);

impl Client {
    pub fn new(socket: TcpStream, unread: Bytes) -> (Self, Line) {
        let line = Line(Arc::new(Mutex::new(socket)));
        (Self { has_spoken: !unread.is_empty(), meter: None, unread, line: line.clone() }, line)
    }
}

impl Line {
    /// Ends when the client is gone. Reading would show that too, but only after all that it sent.
    /// With `may_half_close`, one that has merely finished sending is still there.
    pub async fn hung_up(&self, may_half_close: bool) {
        let wanted = if may_half_close { PollFlags::empty() } else { PollFlags::RDHUP };
        loop {
            tokio::time::sleep(HANG_UP_CHECK).await;
            let socket = self.0.lock();
            if poll(&mut [PollFd::new(&*socket, wanted)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0) {
                return;
            }
        }
    }
}

impl AsyncRead for Client {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        if self.unread.is_empty() {
            ready!(Pin::new(&mut *self.line.0.lock()).poll_read(context, buffer))?;
        } else {
            let length = self.unread.len().min(buffer.remaining());
            buffer.put_slice(&self.unread[..length]);
            self.unread.advance(length);
        }
        let read = buffer.filled().len() - before;
        self.has_spoken |= read > 0;
        Poll::Ready(self.meter.as_ref().map_or(Ok(()), |meter| meter.count(read)))
    }
}

impl AsyncWrite for Client {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.line.0.lock()).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.line.0.lock()).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.line.0.lock()).poll_shutdown(context)
    }
}
