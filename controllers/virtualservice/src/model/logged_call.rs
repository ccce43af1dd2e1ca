//! A call as an access log reports it.

use std::collections::HashMap;

use bytes::Bytes;

/// Each distinct call in a batch of log entries, and how often it was made.
pub type LoggedCalls = HashMap<LoggedCall, u64>;

/// What a log entry says of its callee. Any part may be empty, and a part that is not UTF-8 reads
/// as empty.
#[derive(PartialEq, Eq, Hash)]
pub struct LoggedCall {
    pub dialled: Bytes,
    pub authority: Bytes,
    pub cluster: Bytes,
}

impl LoggedCall {
    /// The IP address that the application dialled.
    pub fn dialled(&self) -> &str {
        text(&self.dialled)
    }

    /// The request's Host header.
    pub fn authority(&self) -> &str {
        text(&self.authority)
    }

    /// The Envoy cluster that routing chose.
    pub fn cluster(&self) -> &str {
        text(&self.cluster)
    }
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}
