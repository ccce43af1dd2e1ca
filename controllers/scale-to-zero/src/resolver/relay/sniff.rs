//! Tells a connection's protocol from its first bytes.

use std::time::Duration;

use tokio::time::timeout;

use super::peer::Peer;

/// As long as a client of a protocol in which the server speaks first is kept waiting.
pub const SNIFF_TIME: Duration = Duration::from_millis(200);
const LONGEST_REQUEST_LINE: usize = 16 * 1024;
const TLS_HANDSHAKE: u8 = 0x16;

/// What a client's first bytes show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Speech {
    Http1,
    Http2,
    Tls,
    Other,
    /// It has not said enough in the time that it was given.
    Undecided,
    /// It left without a word, as a TCP health check does.
    Gone,
}

/// Reads until the protocol is clear or `patience` ends.
pub async fn sniff(client: &mut Peer, patience: Duration) -> Speech {
    let listen = async {
        while !client.has_ended() {
            client.receive().await;
            if let Some(speech) = classify(client.unscanned()) {
                return speech;
            }
        }
        if client.unscanned().is_empty() {
            Speech::Gone
        } else {
            Speech::Other
        }
    };
    timeout(patience, listen).await.unwrap_or(Speech::Undecided)
}

/// The whole request line decides, since RTSP, SIP and Redis also begin with words such as `GET`.
fn classify(seen: &[u8]) -> Option<Speech> {
    let method = seen.split(|&byte| byte == b' ').next()?;
    if seen.first() == Some(&TLS_HANDSHAKE) {
        return Some(Speech::Tls);
    }
    if !method
        .iter()
        .all(|byte| byte.is_ascii_uppercase() || *byte == b'-')
    {
        return Some(Speech::Other);
    }
    let Some(end) = seen.iter().position(|&byte| byte == b'\n') else {
        return (seen.len() > LONGEST_REQUEST_LINE).then_some(Speech::Other);
    };
    Some(match seen[..end].trim_ascii_end() {
        b"PRI * HTTP/2.0" => Speech::Http2,
        line if line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0") => Speech::Http1,
        _ => Speech::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_request_line_is_http() {
        for (seen, expected) in [
            (&b"GET / HTTP/1.1\r\nHost"[..], Some(Speech::Http1)),
            (b"M-SEARCH * HTTP/1.0\n", Some(Speech::Http1)),
            (b"PRI * HTTP/2.0\r\n", Some(Speech::Http2)),
            (b"\x16\x03\x01", Some(Speech::Tls)),
            (b"GET key\r\n", Some(Speech::Other)),
            (b"OPTIONS rtsp://a RTSP/1.0\r\n", Some(Speech::Other)),
            (b"\0\0\0\x08", Some(Speech::Other)),
            (b"GET / HTTP/1.", None),
            (b"GE", None),
            (&vec![b'A'; LONGEST_REQUEST_LINE + 1], Some(Speech::Other)),
        ] {
            assert_eq!(classify(seen), expected, "{}", seen.escape_ascii());
        }
    }

    proptest::proptest! {
        #[test]
        fn more_bytes_never_change_a_verdict(seen in "(GET|PRI \\*| |HTTP/1\\.1|HTTP/2\\.0|\r|\n|\x16|é){0,8}") {
            let verdicts: Vec<Speech> = (1..=seen.len()).filter_map(|end| classify(&seen.as_bytes()[..end])).collect();
            assert!(verdicts.windows(2).all(|pair| pair[0] == pair[1]), "{verdicts:?}");
        }
    }
}
