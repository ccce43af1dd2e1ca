//! One TCP connection of a pod, as the kernel describes it.

use std::{net::IpAddr, time::Duration};

/// A connection that is open, or has just closed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Connection {
    /// The socket's cookie, which no other socket has.
    pub id: u64,
    /// The port at the pod's end.
    pub port: u16,
    pub peer: IpAddr,
    /// Neither end has begun to close it.
    pub is_established: bool,
    /// How many bytes the peer has sent.
    pub received: u64,
    /// How long ago the peer last sent data. A TCP keep-alive is no data.
    pub since_received: Duration,
    /// How long ago either end last sent data.
    pub idle: Duration,
}
