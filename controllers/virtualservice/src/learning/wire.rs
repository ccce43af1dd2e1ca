//! The few fields of `envoy.service.accesslog.v3` that we read. The rest are skipped unparsed.

use prost::Message;

pub const METHOD: &str = "/envoy.service.accesslog.v3.AccessLogService/StreamAccessLogs";

#[derive(Message)]
pub struct Batch {
    /// Only in a stream's first message.
    #[prost(message, optional, tag = "1")]
    pub identifier: Option<Identifier>,
    #[prost(message, optional, tag = "2")]
    pub http: Option<Entries<HttpEntry>>,
    #[prost(message, optional, tag = "3")]
    pub tcp: Option<Entries<TcpEntry>>,
}

#[derive(Message)]
pub struct Identifier {
    #[prost(message, optional, tag = "1")]
    pub node: Option<Node>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, tag = "1")]
    pub id: String,
}

#[derive(Message)]
pub struct Entries<T: Message + Default + std::fmt::Debug> {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<T>,
}

#[derive(Message)]
pub struct HttpEntry {
    #[prost(message, optional, tag = "1")]
    pub common: Option<Common>,
    #[prost(message, optional, tag = "3")]
    pub request: Option<Request>,
}

#[derive(Message)]
pub struct TcpEntry {
    #[prost(message, optional, tag = "1")]
    pub common: Option<Common>,
}

#[derive(Message)]
pub struct Common {
    /// On a sidecar, the address that the application dialled.
    #[prost(message, optional, tag = "3")]
    pub downstream_local_address: Option<Address>,
}

#[derive(Message)]
pub struct Request {
    #[prost(string, tag = "3")]
    pub authority: String,
}

#[derive(Message)]
pub struct Address {
    #[prost(message, optional, tag = "1")]
    pub socket: Option<SocketAddress>,
}

#[derive(Message)]
pub struct SocketAddress {
    #[prost(string, tag = "2")]
    pub address: String,
}

/// One logged call. Either part may be missing.
pub struct Call {
    pub dialled: Option<std::net::IpAddr>,
    pub authority: Option<String>,
}

impl Batch {
    /// The pod that the stream claims to come from: `sidecar~<ip>~<pod>.<namespace>~<domain>`.
    pub fn claimed_pod(&self) -> Option<quintet::Key> {
        let id = &self.identifier.as_ref()?.node.as_ref()?.id;
        let (pod, namespace) = id.split('~').nth(2)?.rsplit_once('.')?;
        Some(quintet::Key::new(namespace, pod))
    }

    pub fn into_calls(self) -> impl Iterator<Item = Call> {
        let dialled = |common: Option<Common>| common?.downstream_local_address?.socket?.address.parse().ok();
        let http = self.http.into_iter().flat_map(|logs| logs.entries).map(move |entry| Call {
            dialled: dialled(entry.common),
            authority: entry.request.map(|request| request.authority),
        });
        let tcp = self.tcp.into_iter().flat_map(|logs| logs.entries);
        http.chain(tcp.map(move |entry| Call { dialled: dialled(entry.common), authority: None }))
    }
}
