//! Sockets: how they are opened, and what can be learned about one without reading it.

use std::{
    io,
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::ioctl_fionread,
    net::sockopt,
};
use tokio::net::{TcpListener, TcpStream};

const KEEPALIVE: Duration = Duration::from_secs(15);

/// Opens `port` on `address`. With no address it listens on all addresses of both families, or of
/// IPv4 where the kernel has no IPv6.
pub fn listen(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    quintet::net::bind((address.unwrap_or(Ipv6Addr::UNSPECIFIED.into()), port).into())
}

/// Turns off Nagle's algorithm, and turns on keep-alive probes. Without those, a peer that vanished
/// would keep its service awake for ever.
pub fn tune(socket: &TcpStream) {
    let _ = socket.set_nodelay(true);
    let _ = sockopt::set_socket_keepalive(socket, true);
    let _ = sockopt::set_tcp_keepidle(socket, KEEPALIVE);
    let _ = sockopt::set_tcp_keepintvl(socket, KEEPALIVE);
}

/// What TCP shows of the other end of a connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Open,
    /// It has finished sending, and may or may not still listen.
    HalfClosed,
    Gone,
}

/// Whether the other end is still there. Reading would show this too, but only after all that the
/// other end has sent.
pub fn presence(socket: &TcpStream) -> Presence {
    match events(socket, PollFlags::RDHUP) {
        PollFlags::RDHUP => Presence::HalfClosed,
        events if events.is_empty() => Presence::Open,
        _ => Presence::Gone,
    }
}

/// Whether a read would return at once, with bytes, their end or an error.
pub fn is_readable(socket: &TcpStream) -> bool {
    !events(socket, PollFlags::IN).is_empty()
}

/// How many bytes wait in the kernel's receive buffer.
pub fn unread(socket: &TcpStream) -> usize {
    ioctl_fionread(socket).map_or(0, |bytes| bytes.try_into().unwrap_or(usize::MAX))
}

/// Polls the socket for `wanted`, without waiting. Errors and hang-ups are always included.
fn events(socket: &TcpStream, wanted: PollFlags) -> PollFlags {
    let mut polled = [PollFd::new(socket, wanted)];
    let _ = poll(&mut polled, Some(&Timespec::default()));
    polled[0].revents()
}
