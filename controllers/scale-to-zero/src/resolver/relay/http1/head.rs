//! Reads the head of an HTTP/1 message where it lies.
//!
//! The parser accepts whatever it can find the end of, since it is for the pod to refuse a request.
//! It is strict only about framing: what two programs could read differently is [`Body::Opaque`].

use http::{Method, StatusCode};

use super::body::Body;
use crate::model::probe_rules::RequestHead;

const REQUEST_LIMIT: usize = 64 << 10;
const RESPONSE_LIMIT: usize = 1 << 20;

/// Why the bytes so far are not a head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ParseError {
    Partial,
    TooLarge,
    NotHttp,
}

/// The head of a request.
pub struct Request<'a> {
    /// In bytes, with any blank lines before it.
    pub length: usize,
    method: &'a [u8],
    target: &'a [u8],
    is_http10: bool,
    fields: &'a [u8],
    has_bare_line_feed: bool,
}

/// What decides how the response to a request is read.
#[derive(Clone, Debug)]
pub struct RequestInfo {
    pub method: Method,
    /// The connection may become a tunnel.
    pub may_switch: bool,
    /// The client means to send further requests.
    pub is_persistent: bool,
}

/// The head of a response.
pub struct Response<'a> {
    bytes: &'a [u8],
    pub status: StatusCode,
    is_http10: bool,
    fields: &'a [u8],
}

impl<'a> Request<'a> {
    /// Parses the request head at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ParseError> {
        let message = &bytes[blank_lines(bytes)..];
        let method = &message[..message.iter().take_while(|&&byte| is_token(byte)).count()];
        if message
            .get(method.len())
            .is_some_and(|&next| next != b' ' || method.is_empty())
        {
            return Err(ParseError::NotHttp);
        }
        let unfinished = if bytes.len() > REQUEST_LIMIT {
            ParseError::TooLarge
        } else {
            ParseError::Partial
        };
        let (line, rest) = split_line(message).ok_or(unfinished)?;
        let (target, is_http10) = match line[method.len()..].split_last_chunk() {
            Some((target, b" HTTP/1.1")) => (target, false),
            Some((target, b" HTTP/1.0")) => (target, true),
            _ => return Err(ParseError::NotHttp),
        };
        let (fields, body) = split_fields(rest).ok_or(unfinished)?;
        let length = bytes.len() - body.len();
        if length > REQUEST_LIMIT {
            return Err(ParseError::TooLarge);
        }
        let head = &message[..message.len() - body.len()];
        let has_bare_line_feed = head
            .windows(2)
            .any(|pair| pair[1] == b'\n' && pair[0] != b'\r');
        Ok(Self {
            length,
            method,
            target: target.trim_ascii(),
            is_http10,
            fields,
            has_bare_line_feed,
        })
    }

    /// What decides how the response is read, and where the request's body ends.
    pub fn framing(&self) -> (RequestInfo, Body) {
        let framing = Framing::read(self.fields, self.is_http10);
        let method = Method::from_bytes(self.method).unwrap_or_default();
        let may_switch = framing.has_upgrade || method == Method::CONNECT;
        let body = if self.has_bare_line_feed {
            Body::Opaque
        } else {
            framing.body.unwrap_or(Body::NONE)
        };
        (
            RequestInfo {
                method,
                may_switch,
                is_persistent: framing.is_persistent,
            },
            body,
        )
    }

    /// The authority of a target in absolute form, and the rest of any target.
    fn split_target(&self) -> (Option<&'a [u8]>, &'a [u8]) {
        let scheme = self
            .target
            .iter()
            .take_while(|byte| byte.is_ascii_alphabetic())
            .count();
        let Some(rest) = self.target[scheme..].strip_prefix(b"://") else {
            return (None, self.target);
        };
        let (authority, path) =
            rest.split_at(rest.iter().take_while(|byte| !b"/?".contains(byte)).count());
        (Some(authority), path)
    }
}

impl RequestHead for Request<'_> {
    fn method(&self) -> &[u8] {
        self.method
    }

    fn authority(&self) -> Option<&[u8]> {
        self.split_target().0.or_else(|| self.values("host").next())
    }

    fn path_and_query(&self) -> &[u8] {
        self.split_target().1
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let fields = lines(self.fields).filter_map(split_field);
        fields
            .filter(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()))
            .map(|(_, value)| value)
    }
}

impl<'a> Response<'a> {
    /// Parses the response head at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ParseError> {
        if bytes
            .iter()
            .zip(b"HTTP/1.")
            .any(|(byte, expected)| byte != expected)
        {
            return Err(ParseError::NotHttp);
        }
        let unfinished = if bytes.len() > RESPONSE_LIMIT {
            ParseError::TooLarge
        } else {
            ParseError::Partial
        };
        let (line, rest) = split_line(bytes).ok_or(unfinished)?;
        let code = line.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
        let status = StatusCode::from_bytes(code).map_err(|_| ParseError::NotHttp)?;
        let (fields, body) = split_fields(rest).ok_or(unfinished)?;
        let is_http10 = line.starts_with(b"HTTP/1.0");
        Ok(Self {
            bytes: &bytes[..bytes.len() - body.len()],
            status,
            is_http10,
            fields,
        })
    }

    /// The length of the head, in bytes.
    pub fn length(&self) -> usize {
        self.bytes.len()
    }

    /// Whether the connection is a tunnel from here on.
    pub fn switches(&self, info: &RequestInfo) -> bool {
        self.status == StatusCode::SWITCHING_PROTOCOLS
            || (info.method == Method::CONNECT && self.status.is_success())
    }

    /// Where the body of a final response ends. The last response on a connection ends with the
    /// connection.
    pub fn body(&self, info: &RequestInfo) -> Body {
        let framing = Framing::read(self.fields, self.is_http10);
        if self.switches(info) || !framing.is_persistent || !info.is_persistent {
            Body::Opaque
        } else if info.method == Method::HEAD || matches!(self.status.as_u16(), 204 | 304) {
            Body::NONE
        } else {
            framing.body.unwrap_or(Body::Opaque)
        }
    }

    /// The same head, but telling the client not to use the connection again.
    pub fn with_connection_close(&self) -> Vec<u8> {
        let is_about_reuse = |(name, _): (&[u8], _)| {
            name.eq_ignore_ascii_case(b"connection") || name.eq_ignore_ascii_case(b"keep-alive")
        };
        let kept = lines(self.bytes)
            .filter(|line| !line.is_empty() && !split_field(line).is_some_and(is_about_reuse));
        kept.chain([&b"Connection: close\r\n\r\n"[..]])
            .collect::<Vec<_>>()
            .join(&b"\r\n"[..])
    }
}

/// What the header fields say about the end of a message and of its connection.
struct Framing {
    body: Option<Body>,
    is_persistent: bool,
    has_upgrade: bool,
}

impl Framing {
    fn read(fields: &[u8], is_http10: bool) -> Self {
        let mut body = None;
        let mut has_upgrade = false;
        let mut says_close = false;
        let mut says_keep_alive = false;
        for line in lines(fields) {
            let Some((name, value)) = split_field(line) else {
                body = Some(Body::Opaque);
                continue;
            };
            let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
            let mut words = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            if is("content-length") {
                let length = decimal(value).map_or(Body::Opaque, Body::Length);
                body = Some(if body.is_none_or(|earlier| earlier == length) {
                    length
                } else {
                    Body::Opaque
                });
            } else if is("transfer-encoding") {
                let is_chunked = words
                    .next_back()
                    .is_some_and(|last| last.eq_ignore_ascii_case(b"chunked"));
                body = Some(if is_chunked && body.is_none() && !is_http10 {
                    Body::CHUNKED
                } else {
                    Body::Opaque
                });
            } else if is("connection") {
                says_close |= words
                    .clone()
                    .any(|word| word.eq_ignore_ascii_case(b"close"));
                says_keep_alive |= words.any(|word| word.eq_ignore_ascii_case(b"keep-alive"));
            } else if is("upgrade") {
                has_upgrade = true;
            }
        }
        Self {
            body,
            is_persistent: !says_close && (says_keep_alive || !is_http10),
            has_upgrade,
        }
    }
}

/// The length of the line endings that some clients send between requests.
pub fn blank_lines(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .take_while(|byte| b"\r\n".contains(byte))
        .count()
}

/// The first whole line without its ending, and what follows it.
fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == b'\n')?;
    let line = &bytes[..end];
    Some((line.strip_suffix(b"\r").unwrap_or(line), &bytes[end + 1..]))
}

fn lines(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (line, rest) = split_line(bytes)?;
        bytes = rest;
        Some(line)
    })
}

/// What comes before the first blank line, and what comes after it.
fn split_fields(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = bytes;
    loop {
        let (line, after) = split_line(rest)?;
        if line.is_empty() {
            return Some((&bytes[..bytes.len() - rest.len()], after));
        }
        rest = after;
    }
}

/// A field's name and value, unless the line is malformed.
fn split_field(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, rest) = line.split_at(line.iter().take_while(|&&byte| is_token(byte)).count());
    let value = rest.strip_prefix(b":")?;
    if name.is_empty() || value.contains(&b'\r') {
        return None;
    }
    Some((name, value.trim_ascii()))
}

fn decimal(digits: &[u8]) -> Option<u64> {
    if !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    str::from_utf8(digits).ok()?.parse().ok()
}

fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_!#$%&'*+.^`|~".contains(&byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn framing_that_two_programs_could_read_differently_is_opaque() {
        for (fields, expected) in [
            ("", Body::NONE),
            (
                "content-LENGTH:  5 \r\nContent-Length: 5\r\n",
                Body::Length(5),
            ),
            ("Transfer-Encoding: gzip, Chunked\r\n", Body::CHUNKED),
            ("Content-Length: 5\r\nContent-Length: 6\r\n", Body::Opaque),
            ("Content-Length: +5\r\n", Body::Opaque),
            ("Content-Length: 99999999999999999999\r\n", Body::Opaque),
            ("Content-Length : 5\r\n", Body::Opaque),
            (
                "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n",
                Body::Opaque,
            ),
            (
                "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n",
                Body::Opaque,
            ),
            ("Transfer-Encoding: chunked, gzip\r\n", Body::Opaque),
            ("A: b\r\n c\r\nContent-Length: 5\r\n", Body::Opaque),
            ("A: b\rContent-Length: 5\r\n", Body::Opaque),
            ("A: b\nContent-Length: 5\r\n", Body::Opaque),
        ] {
            let head = format!("POST / HTTP/1.1\r\n{fields}\r\n");
            assert_eq!(
                Request::parse(head.as_bytes()).unwrap().framing().1,
                expected,
                "{fields:?}"
            );
        }
    }

    #[test]
    fn an_absolute_target_outranks_host() {
        let request = Request::parse(b"GET http://a:81/b?c HTTP/1.1\r\nHost: d\r\n\r\n").unwrap();
        assert_eq!(request.authority().unwrap(), b"a:81");
        assert_eq!(request.path_and_query(), b"/b?c");
    }

    #[test]
    fn a_last_response_no_longer_offers_keep_alive() {
        let response = Response::parse(
            b"HTTP/1.1 200 OK\r\nconnection: keep-alive\r\nA:b\r\nKeep-Alive: 5\r\n\r\nbody",
        );
        assert_eq!(
            response.unwrap().with_connection_close(),
            b"HTTP/1.1 200 OK\r\nA:b\r\nConnection: close\r\n\r\n"
        );
    }

    proptest::proptest! {
        #[test]
        fn more_bytes_never_change_a_result(text in "(GET| |/|HTTP/1\\.1|200|a:|\r|\n|\r\n|é){0,12}") {
            let request = |bytes: &[u8]| Request::parse(bytes).map(|head| head.length);
            let response = |bytes: &[u8]| Response::parse(bytes).map(|head| head.length());
            for parse in [request, response] {
                let results = (0..=text.len()).map(|end| parse(&text.as_bytes()[..end]));
                let mut decided = results.skip_while(|result| *result == Err(ParseError::Partial));
                assert!(decided.all(|result| result == parse(text.as_bytes())));
            }
        }
    }
}
