//! The few fields of `envoy.service.accesslog.v3` that the controller reads. The rest are skipped
//! unparsed.

use bytes::{Buf, Bytes};
use prost::{
    DecodeError, Message,
    encoding::{DecodeContext, WireType, bytes::merge, decode_key, skip_field},
};
use quintet::meta::Key;
use tonic::Status;

use crate::model::logged_call::{LoggedCall, LoggedCalls};

pub const METHOD: &str = "/envoy.service.accesslog.v3.AccessLogService/StreamAccessLogs";
const LOG_ENTRY: u32 = 1;

/// One message of a log stream.
#[derive(Message)]
pub struct Batch {
    /// Only in a stream's first message.
    #[prost(message, optional, tag = "1")]
    identifier: Option<Identifier>,
    /// Entries are decoded one at a time: a list of empty ones would take 50 times its size.
    #[prost(bytes = "bytes", tag = "2")]
    http: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    tcp: Bytes,
}

#[derive(Message)]
struct Identifier {
    #[prost(message, optional, tag = "1")]
    node: Option<Node>,
}

#[derive(Message)]
struct Node {
    #[prost(string, tag = "1")]
    id: String,
}

/// An HTTP or TCP log entry. A TCP entry has no field 3.
#[derive(Message)]
struct Entry {
    #[prost(message, optional, tag = "1")]
    common: Option<Common>,
    #[prost(message, optional, tag = "3")]
    request: Option<Request>,
}

#[derive(Message)]
struct Common {
    /// On a sidecar, the address that the application dialled.
    #[prost(message, optional, tag = "3")]
    downstream_local_address: Option<Address>,
    #[prost(bytes = "bytes", tag = "15")]
    upstream_cluster: Bytes,
}

#[derive(Message)]
struct Request {
    /// Whatever the application sent, so not always text.
    #[prost(bytes = "bytes", tag = "3")]
    authority: Bytes,
}

#[derive(Message)]
struct Address {
    #[prost(message, optional, tag = "1")]
    socket: Option<SocketAddress>,
}

#[derive(Message)]
struct SocketAddress {
    #[prost(bytes = "bytes", tag = "2")]
    address: Bytes,
}

impl Batch {
    /// The pod that the stream claims to come from: `sidecar~<ip>~<pod>.<namespace>~<domain>`.
    pub fn claimed_pod(&self) -> Option<Key> {
        let id = self
            .identifier
            .as_ref()?
            .node
            .as_ref()?
            .id
            .strip_prefix("sidecar~")?;
        pod_named(id.split('~').nth(1)?)
    }

    /// Each distinct call, and how often it was made.
    pub fn into_calls(self) -> Result<LoggedCalls, Status> {
        let mut calls = LoggedCalls::new();
        for list in [self.http, self.tcp] {
            each(list, LOG_ENTRY, |entry| {
                *calls.entry(Entry::decode(entry)?.into_call()).or_default() += 1;
                Ok(())
            })
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        }
        Ok(calls)
    }
}

impl Entry {
    fn into_call(self) -> LoggedCall {
        let common = self.common.unwrap_or_default();
        LoggedCall {
            dialled: common
                .downstream_local_address
                .and_then(|address| address.socket)
                .unwrap_or_default()
                .address,
            authority: self.request.unwrap_or_default().authority,
            cluster: common.upstream_cluster,
        }
    }
}

/// Reads `<pod>.<namespace>`.
pub fn pod_named(name: &str) -> Option<Key> {
    let (pod, namespace) = name.rsplit_once('.')?;
    Some(Key::new(namespace, pod))
        .filter(|key| key.is_valid() && quintet::parse::parse_name(namespace).is_ok())
}

/// Visits the messages in a repeated `field` one at a time, so that no list of them is built.
pub fn each(
    mut message: Bytes,
    field: u32,
    mut visit: impl FnMut(Bytes) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    while message.has_remaining() {
        let (tag, wire_type) = decode_key(&mut message)?;
        if tag == field && wire_type == WireType::LengthDelimited {
            let mut item = Bytes::new();
            merge(wire_type, &mut item, &mut message, DecodeContext::default())?;
            visit(item)?;
        } else {
            skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(5000))]

        #[test]
        fn any_node_id_is_refused_or_names_a_pod_that_it_holds(id in "(sidecar~)?[a.~/é]{0,8}") {
            let identifier = Some(Identifier { node: Some(Node { id: id.clone() }) });
            let pod = Batch { identifier, ..Batch::default() }.claimed_pod();
            assert!(pod.is_none_or(|pod| id.contains(&format!("~{}.{}", pod.name, pod.namespace)) && !pod.name.contains('/')));
        }

        #[test]
        fn no_bytes_panic_or_yield_more_calls_than_they_could_hold(picks in prop::collection::vec(0..8_usize, 0..24)) {
            let http: Bytes = picks.into_iter().map(|n| [0, 1, 2, 4, 0x0a, 0x1a, 0x7a, 0xff][n]).collect();
            let most = http.len() as u64 / 2;
            let calls = Batch { http, ..Batch::default() }.into_calls().unwrap_or_default();
            prop_assert!(calls.values().sum::<u64>() <= most);
        }
    }
}
