//! The sockets of a process's own servers.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::Context;
use rustix::net::sockopt::set_ipv6_v6only;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::sleep,
};

const ACCEPT_BACKLOG: u32 = 4096;

/// Opens a listener. `[::]` is every address of both families, or of IPv4 where the kernel has no IPv6.
pub fn bind(mut address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(v6) if !v6.ip().is_unspecified() => TcpSocket::new_v6()?,
        SocketAddr::V6(_) => dual_stack_socket().or_else(|_| {
            address.set_ip(Ipv4Addr::UNSPECIFIED.into());
            TcpSocket::new_v4()
        })?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(ACCEPT_BACKLOG)
}

/// An IPv6 socket that takes IPv4 too, whatever `net.ipv6.bindv6only` says.
fn dual_stack_socket() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v6()?;
    set_ipv6_v6only(&socket, false)?;
    Ok(socket)
}

/// [`bind`], with an error that names the address.
pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    bind(address).with_context(|| format!("cannot listen on {address}"))
}

/// The next connection. Running out of file descriptors slows a server down, but does not end it.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(connection) => return connection,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        sleep(Duration::from_millis(100)).await;
    }
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv6Addr};

    use super::*;

    #[tokio::test]
    async fn the_unspecified_ipv6_address_takes_every_family_that_the_machine_has() {
        let listener = listen((Ipv6Addr::UNSPECIFIED, 0).into()).unwrap();
        let port = listener.local_addr().unwrap().port();
        let loopbacks: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        for loopback in loopbacks
            .into_iter()
            .filter(|&loopback| bind((loopback, 0).into()).is_ok())
        {
            TcpStream::connect((loopback, port)).await.unwrap();
            assert_eq!(accept(&listener).await.1.ip().to_canonical(), loopback);
        }
    }
}
