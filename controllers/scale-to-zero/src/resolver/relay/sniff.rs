//! Tells a connection's protocol from its first bytes.

use std::time::Duration;

use tokio::time::timeout;

use super::peer::Peer;

/// How long the first bytes are waited for. If the server speaks first in the protocol, the client
/// is delayed by this much.
pub const SNIFF_TIME: Duration = Duration::from_millis(200);
const LONGEST_REQUEST_LINE: usize = 16 * 1024;
const TLS_HANDSHAKE: u8 = 0x16;

/// What a client's first bytes show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DetectedProtocol {
    Http1,
    Http2,
    Tls,
    Other,
    /// The client has not sent enough in the time that it was given.
    Undecided,
    /// The client closed without sending anything, as a TCP health check does.
    Gone,
}

/// Reads until the protocol is clear or `time_limit` ends.
pub async fn sniff(client: &mut Peer, time_limit: Duration) -> DetectedProtocol {
    let listen = async {
        while !client.has_ended() {
            client.receive().await;
            if let Some(detected) = classify(client.unscanned()) {
                return detected;
            }
        }
        if client.unscanned().is_empty() {
            DetectedProtocol::Gone
        } else {
            DetectedProtocol::Other
        }
    };
    timeout(time_limit, listen)
        .await
        .unwrap_or(DetectedProtocol::Undecided)
}

/// The protocol that `seen` shows, or `None` if more bytes are needed. The whole request line
/// decides, since RTSP, SIP and Redis also begin with words such as `GET`.
fn classify(seen: &[u8]) -> Option<DetectedProtocol> {
    let method = seen.split(|&byte| byte == b' ').next()?;
    if seen.first() == Some(&TLS_HANDSHAKE) {
        return Some(DetectedProtocol::Tls);
    }
    if !method
        .iter()
        .all(|byte| byte.is_ascii_uppercase() || *byte == b'-')
    {
        return Some(DetectedProtocol::Other);
    }
    let Some(end) = seen.iter().position(|&byte| byte == b'\n') else {
        if seen.len() > LONGEST_REQUEST_LINE {
            return Some(DetectedProtocol::Other);
        }
        return None;
    };
    Some(match seen[..end].trim_ascii_end() {
        b"PRI * HTTP/2.0" => DetectedProtocol::Http2,
        line if line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0") => {
            DetectedProtocol::Http1
        }
        _ => DetectedProtocol::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_request_line_is_http() {
        for (seen, expected) in [
            (
                &b"GET / HTTP/1.1\r\nHost"[..],
                Some(DetectedProtocol::Http1),
            ),
            (b"M-SEARCH * HTTP/1.0\n", Some(DetectedProtocol::Http1)),
            (b"PRI * HTTP/2.0\r\n", Some(DetectedProtocol::Http2)),
            (b"\x16\x03\x01", Some(DetectedProtocol::Tls)),
            (b"GET key\r\n", Some(DetectedProtocol::Other)),
            (
                b"OPTIONS rtsp://a RTSP/1.0\r\n",
                Some(DetectedProtocol::Other),
            ),
            (b"\0\0\0\x08", Some(DetectedProtocol::Other)),
            (b"GET / HTTP/1.", None),
            (b"GE", None),
            (
                &vec![b'A'; LONGEST_REQUEST_LINE + 1],
                Some(DetectedProtocol::Other),
            ),
        ] {
            assert_eq!(classify(seen), expected, "{}", seen.escape_ascii());
        }
    }

    proptest::proptest! {
        #[test]
        fn more_bytes_never_change_a_result(seen in "(GET|PRI \\*| |HTTP/1\\.1|HTTP/2\\.0|\r|\n|\x16|é){0,8}") {
            let results: Vec<DetectedProtocol> = (1..=seen.len()).filter_map(|end| classify(&seen.as_bytes()[..end])).collect();
            assert!(results.windows(2).all(|pair| pair[0] == pair[1]), "{results:?}");
        }
    }
}
