//! Finds the end of an HTTP/1 body as its bytes go by.

/// What is left of a body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Length(u64),
    Chunked(Chunked),
    /// The body's end cannot be told, so it lasts as long as the connection.
    Opaque,
}

/// A position in the chunked coding. The numbers are the chunk's size, or what is left of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chunked {
    SizeStart,
    Size(u64),
    Extension(u64),
    SizeLineFeed(u64),
    Data(u64),
    DataReturn,
    DataLineFeed,
    TrailerStart,
    Trailer,
    TrailerLineFeed,
    LastLineFeed,
}

impl Body {
    pub const NONE: Self = Self::Length(0);
    pub const CHUNKED: Self = Self::Chunked(Chunked::SizeStart);

    /// Returns how many of `bytes` belong to the body. A malformed body stops before the first byte
    /// that is wrong, and is opaque from there.
    pub fn scan(&mut self, bytes: &[u8]) -> usize {
        let mut rest = bytes;
        while let Some(&byte) = rest.first() {
            *self = match *self {
                Self::Opaque => return bytes.len(),
                Self::NONE => break,
                Self::Length(left) => Self::Length(skip(&mut rest, left)),
                Self::Chunked(Chunked::Data(left)) => match skip(&mut rest, left) {
                    0 => Self::Chunked(Chunked::DataReturn),
                    left => Self::Chunked(Chunked::Data(left)),
                },
                Self::Chunked(position) => {
                    let Some(next) = position.after(byte) else {
                        *self = Self::Opaque;
                        break;
                    };
                    rest = &rest[1..];
                    next
                }
            };
        }
        bytes.len() - rest.len()
    }

    /// Whether its end is known and still to come.
    pub fn is_under_way(self) -> bool {
        self != Self::NONE && self != Self::Opaque
    }
}

impl Chunked {
    /// The state after `byte`, or `None` if that byte may not come here.
    fn after(self, byte: u8) -> Option<Body> {
        let digit = || char::from(byte).to_digit(16).map(u64::from);
        Some(Body::Chunked(match (self, byte) {
            (Self::SizeStart, _) => Self::Size(digit()?),
            (Self::Size(size) | Self::Extension(size), b'\r') => Self::SizeLineFeed(size),
            (Self::Size(size), b';' | b' ' | b'\t') => Self::Extension(size),
            (Self::Size(size), _) => Self::Size(size.checked_mul(16)? + digit()?),
            (Self::SizeLineFeed(0) | Self::TrailerLineFeed, b'\n') => Self::TrailerStart,
            (Self::SizeLineFeed(size), b'\n') => Self::Data(size),
            (Self::DataReturn, b'\r') => Self::DataLineFeed,
            (Self::DataLineFeed, b'\n') => Self::SizeStart,
            (Self::TrailerStart, b'\r') => Self::LastLineFeed,
            (Self::Trailer, b'\r') => Self::TrailerLineFeed,
            (Self::LastLineFeed, b'\n') => return Some(Body::NONE),
            (Self::Extension(_), _) if byte != b'\n' => self,
            (Self::TrailerStart | Self::Trailer, _) if byte != b'\n' => Self::Trailer,
            _ => return None,
        }))
    }
}

/// Skips up to `count` bytes, and says how many are still to be skipped.
fn skip(bytes: &mut &[u8], count: u64) -> u64 {
    let skipped = bytes.len().min(count.try_into().unwrap_or(usize::MAX));
    *bytes = &bytes[skipped..];
    count - skipped as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_chunks_is_found_however_they_are_cut() {
        let chunks = "00a;x=\"y\"\r\n0\r\n\r\n56789\r\n1 \r\n\n\r\n0;z\r\nSum: 1\r\nB: 2\r\n\r\n";
        let bytes = format!("{chunks}GET / HTTP/1.1");
        for size in 1..=bytes.len() {
            let mut body = Body::CHUNKED;
            let length: usize = bytes
                .as_bytes()
                .chunks(size)
                .map(|part| body.scan(part))
                .sum();
            assert_eq!(
                (length, body),
                (chunks.len(), Body::NONE),
                "in parts of {size}"
            );
        }
    }

    #[test]
    fn malformed_chunks_are_opaque_from_the_first_wrong_byte() {
        for (good, bad) in [
            ("", "x"),
            ("1", "\n"),
            ("1;a", "\n"),
            ("1\r\na", "b"),
            ("ffffffffffffffff", "f"),
        ] {
            let mut body = Body::CHUNKED;
            assert_eq!(body.scan(format!("{good}{bad}").as_bytes()), good.len());
            assert_eq!(body, Body::Opaque);
        }
    }
}
