//! The ports of Services and ServiceEntries.

/// A port that a sidecar proxies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Port {
    pub number: u16,
    pub protocol: Protocol,
}

/// How a sidecar treats a port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// Shares one listener with all others of its number, and is told from them by Host.
    Http,
    /// The client speaks first, and names the host.
    Tls,
    /// The server may speak first.
    Tcp,
    /// Decided for each connection.
    Sniffed,
}

impl Port {
    /// Reads a port. `label` is an `appProtocol`, a port's name, or a ServiceEntry's protocol.
    /// Returns `None` for UDP, which is not proxied.
    pub fn new(number: u16, label: &str) -> Option<Self> {
        let label = label.to_ascii_lowercase();
        let protocol = match label.split('-').next().unwrap_or_default() {
            "udp" => return None,
            "http" | "http2" | "grpc" | "http_proxy" | "kubernetes.io/h2c" | "kubernetes.io/ws" => {
                Protocol::Http
            }
            "tls" | "https" | "kubernetes.io/wss" => Protocol::Tls,
            "tcp" | "mongo" | "mysql" | "redis" => Protocol::Tcp,
            _ if [25, 53, 3306, 27017].contains(&number) => Protocol::Tcp,
            _ => Protocol::Sniffed,
        };
        Some(Self { number, protocol })
    }

    pub fn is_http(self) -> bool {
        self.protocol == Protocol::Http
    }

    /// Whether a sidecar never looks for HTTP in a connection to the port.
    pub fn is_opaque(self) -> bool {
        matches!(self.protocol, Protocol::Tcp | Protocol::Tls)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_has_the_protocol_that_istio_gives_it() {
        for (number, label, expected) in [
            (80, "HTTP-web", Some(Protocol::Http)),
            (80, "grpc-web", Some(Protocol::Http)),
            (80, "kubernetes.io/h2c", Some(Protocol::Http)),
            (80, "httpbin", Some(Protocol::Sniffed)),
            (443, "https", Some(Protocol::Tls)),
            (3306, "", Some(Protocol::Tcp)),
            (53, "UDP", None),
        ] {
            assert_eq!(
                Port::new(number, label).map(|port| port.protocol),
                expected,
                "{label}"
            );
        }
    }
}
