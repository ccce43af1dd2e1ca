//! The TCP sockets of one network namespace, through sock_diag(7), as `ss` reads them.
//!
//! The kernel announces every socket that closes, so no connection is too short to be seen. Open
//! connections are found by a scan.

use std::{io, net::IpAddr, time::Duration};

use rustix::net::netlink::SOCK_DIAG;

use super::netlink::{Netlink, attribute, field};
use crate::model::connection::Connection;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The multicast groups `SKNLGRP_INET_TCP_DESTROY` and `SKNLGRP_INET6_TCP_DESTROY`.
const CLOSED_TCP_SOCKETS: u32 = 0b101;
const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const IPPROTO_TCP: u8 = 6;
/// The attribute that holds a `struct tcp_info`.
const INET_DIAG_INFO: u16 = 2;
/// The size of `struct inet_diag_msg`, which the attributes follow.
const MESSAGE_LENGTH: usize = 72;

// TCP's states, as the kernel numbers them.
const ESTABLISHED: u8 = 1;
const FIN_WAIT_1: u8 = 4;
const CLOSE_WAIT: u8 = 8;
const LAST_ACK: u8 = 9;
const LISTEN: u8 = 10;

/// More announcements than a socket's buffer holds by default, so that one call empties it, and a
/// pod that never stops closing sockets cannot hold up the others.
const DRAIN_LIMIT: usize = 500;

/// A view of the sockets of one network namespace.
pub struct Sockets {
    scans: Netlink,
    announcements: Netlink,
    /// The address families in which some socket has listened.
    families: Vec<u8>,
    /// The ports on which some socket listened at the last scan.
    pub listening: Vec<u16>,
}

impl Sockets {
    /// Opens the view of the calling thread's network namespace. It takes no privilege.
    pub fn open() -> io::Result<Self> {
        Ok(Self {
            scans: Netlink::open(Some(SOCK_DIAG), 0)?,
            announcements: Netlink::open(Some(SOCK_DIAG), CLOSED_TCP_SOCKETS)?,
            families: Vec::new(),
            listening: Vec::new(),
        })
    }

    /// Calls `visit` for each connection, in either direction, that has closed since the last
    /// call. Returns whether some were lost.
    pub fn closed(&self, mut visit: impl FnMut(Connection)) -> io::Result<bool> {
        self.announcements.drain(DRAIN_LIMIT, |message| {
            connection(message).into_iter().for_each(&mut visit);
        })
    }

    /// Brings [`Self::listening`] up to date, and calls `visit` for each connection to those ports
    /// that may still carry data.
    pub fn scan(&mut self, mut visit: impl FnMut(Connection)) -> io::Result<()> {
        let mut listening = Vec::new();
        for family in [AF_INET, AF_INET6] {
            let known = listening.len();
            self.dump(family, &[LISTEN], |message| listening.extend(port(message)))?;
            if listening.len() > known && !self.families.contains(&family) {
                self.families.push(family);
            }
        }
        listening.sort_unstable();
        listening.dedup();
        self.listening = listening;

        // A dump of connections walks the whole node's table, so none is made in vain.
        for &family in &self.families {
            let states = [ESTABLISHED, FIN_WAIT_1, CLOSE_WAIT, LAST_ACK];
            self.dump(family, &states, |message| {
                let incoming =
                    connection(message).filter(|open| self.listening.contains(&open.port));
                incoming.into_iter().for_each(&mut visit);
            })?;
        }
        Ok(())
    }

    /// Sends a `struct inet_diag_req_v2`.
    fn dump(&self, family: u8, states: &[u8], visit: impl FnMut(&[u8])) -> io::Result<()> {
        let states = states.iter().fold(0_u32, |mask, state| mask | 1 << state);
        let extensions = 1 << (INET_DIAG_INFO - 1);
        let any_socket = [0; 48];
        let request = [
            &[family, IPPROTO_TCP, extensions, 0][..],
            &states.to_ne_bytes(),
            &any_socket,
        ];
        self.scans
            .dump(SOCK_DIAG_BY_FAMILY, &request.concat(), visit)
    }
}

/// The local port in a `struct inet_diag_msg`.
fn port(message: &[u8]) -> Option<u16> {
    field(message, 4).map(u16::from_be_bytes)
}

/// Reads a `struct inet_diag_msg` and its `struct tcp_info`.
fn connection(message: &[u8]) -> Option<Connection> {
    let [family, state] = field(message, 0)?;
    let peer = match family {
        AF_INET => IpAddr::from(field::<4>(message, 24)?),
        _ => IpAddr::from(field::<16>(message, 24)?),
    };
    let info = attribute(message.get(MESSAGE_LENGTH..)?, INET_DIAG_INFO)?;
    let number = |offset| field(info, offset).map(u32::from_ne_bytes);
    let since_sent = Duration::from_millis(number(44)?.into());
    let since_received = Duration::from_millis(number(52)?.into());
    let bytes_received = u64::from_ne_bytes(field(info, 128)?);
    let data_segments_received = number(152)?;
    Some(Connection {
        id: u64::from_ne_bytes(field(message, 44)?),
        port: port(message)?,
        peer: peer.to_canonical(),
        is_established: state == ESTABLISHED,
        // The count of bytes takes a FIN for one.
        received: if data_segments_received == 0 {
            0
        } else {
            bytes_received
        },
        since_received,
        idle: since_sent.min(since_received),
    })
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::{Ipv4Addr, TcpListener, TcpStream},
        time::Instant,
    };

    use super::*;

    /// Sends `data` over a new connection. Returns the client's end and the server's.
    fn call(listener: &TcpListener, data: &[u8]) -> (TcpStream, TcpStream) {
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut server, _) = listener.accept().unwrap();
        client.write_all(data).unwrap();
        server.read_exact(&mut vec![0; data.len()]).unwrap();
        (client, server)
    }

    #[test]
    fn a_scan_finds_the_listener_and_its_open_connection() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let started = Instant::now();
        let _ends = call(&listener, b"hello");
        let mut sockets = Sockets::open().unwrap();
        let mut found = Vec::new();
        sockets.scan(|open| found.push(open)).unwrap();
        found.retain(|open| open.port == port);

        assert!(sockets.listening.contains(&port));
        let [open] = found[..] else {
            panic!("{found:?}")
        };
        assert_eq!(
            (open.peer, open.received, open.is_established),
            (Ipv4Addr::LOCALHOST.into(), 5, true)
        );
        // The kernel's clock moves in steps.
        assert!(open.idle <= started.elapsed() + Duration::from_millis(20));
    }

    #[test]
    fn a_connection_that_closes_at_once_is_announced_with_what_it_brought() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let deadline = Instant::now() + Duration::from_secs(30);
        for data in [&b""[..], b"hello"] {
            let sockets = Sockets::open().unwrap();
            let mut closed = None;
            // Other tests share the namespace, and may overflow the buffer.
            let mut is_lost = true;
            while closed.is_none() {
                assert!(Instant::now() < deadline, "nothing was announced");
                if is_lost {
                    drop(call(&listener, data));
                }
                let keep = |connection: Connection| {
                    if connection.port == port && connection.peer.is_loopback() {
                        closed = Some(connection);
                    }
                };
                is_lost = sockets.closed(keep).unwrap();
            }
            assert_eq!(closed.unwrap().received > 0, !data.is_empty());
        }
    }
}
