//! Learns the address from which the kubelet probes pods. Each network plugin picks another, and
//! no API gives it. But the observer is probed too.

use std::{io, net::IpAddr};

use super::sockets::Sockets;

/// How many addresses are kept. One that is not the kubelet's, such as a scraper's, does no harm:
/// its connections still count wherever the probes do not account for them.
const REMEMBERED: usize = 8;

/// The latest callers of the observer's own admin port.
pub struct ProbeSources {
    own_sockets: Sockets,
    admin_port: u16,
    pub addresses: Vec<IpAddr>,
}

impl ProbeSources {
    pub fn watch(admin_port: u16) -> io::Result<Self> {
        Ok(Self {
            own_sockets: Sockets::open()?,
            admin_port,
            addresses: Vec::new(),
        })
    }

    /// Takes in the calls since the last update.
    pub fn update(&mut self) -> io::Result<()> {
        self.own_sockets.closed(|call| {
            if call.port == self.admin_port {
                self.addresses.retain(|&known| known != call.peer);
                self.addresses.insert(0, call.peer);
                self.addresses.truncate(REMEMBERED);
            }
        })?;
        Ok(())
    }
}
