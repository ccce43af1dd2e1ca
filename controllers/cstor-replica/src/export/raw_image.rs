//! A volume's bytes, out of the stream that `zfs send` writes.
//!
//! The engine runs in user space, so a volume has no block device to read. A full stream is a row of
//! 312-byte records, some with a payload. It has a volume's blocks in ascending order, and leaves out
//! those that were never written.

use std::io::{self, ErrorKind, Read};

const RECORD_SIZE: usize = 312;
const MAGIC: u64 = 0x0002_F5BA_CBAC;
/// The object with a volume's data. The others hold its properties and cStor's write numbers.
const DATA_OBJECT: u64 = 1;

// The types of record in a plain stream.
const BEGIN: u32 = 0;
const OBJECT: u32 = 1;
const FREE_OBJECTS: u32 = 2;
const WRITE: u32 = 3;
const FREE: u32 = 4;
const END: u32 = 5;

/// Reads as a raw image. It fails unless the stream is whole.
pub struct RawImage<R> {
    stream: R,
    size: u64,
    position: u64,
    /// The bytes of the image that come next in the stream. Before them are zeros.
    block: std::ops::Range<u64>,
    has_ended: bool,
}

struct Record([u8; RECORD_SIZE]);

impl Record {
    fn bytes<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[at + index])
    }

    // The stream has the byte order of the engine, which runs on this machine.
    fn u32(&self, at: usize) -> u32 {
        u32::from_ne_bytes(self.bytes(at))
    }

    fn u64(&self, at: usize) -> u64 {
        u64::from_ne_bytes(self.bytes(at))
    }
}

impl<R: Read> RawImage<R> {
    /// `size` is the volume's.
    pub fn new(stream: R, size: u64) -> io::Result<Self> {
        let mut image = Self {
            stream,
            size,
            position: 0,
            block: 0..0,
            has_ended: false,
        };
        let begin = image.record()?;
        let (magic, base_snapshot) = (begin.u64(8), begin.u64(48));
        if begin.u32(0) != BEGIN || magic != MAGIC || base_snapshot != 0 {
            return Err(invalid("is not that of a whole volume"));
        }
        image.skip(begin.u32(4).into())?;
        Ok(image)
    }

    /// Goes to the volume's next block, or to the end of the stream.
    fn next_block(&mut self) -> io::Result<()> {
        loop {
            let record = self.record()?;
            match record.u32(0) {
                OBJECT => self.skip(u64::from(record.u32(28)).next_multiple_of(8))?,
                FREE_OBJECTS | FREE => {}
                WRITE => {
                    let (object, offset, length) = (record.u64(8), record.u64(24), record.u64(32));
                    if record.0[50] != 0 {
                        return Err(invalid("is compressed"));
                    } else if object != DATA_OBJECT || offset >= self.size {
                        self.skip(length)?;
                    } else if offset < self.position || length == 0 || length > self.size - offset {
                        return Err(invalid("has a block out of place"));
                    } else {
                        self.block = offset..offset + length;
                        return Ok(());
                    }
                }
                END => {
                    self.block = self.size..self.size;
                    self.has_ended = true;
                    return Ok(());
                }
                other => {
                    return Err(invalid(&format!(
                        "has a record of the unknown type {other}"
                    )));
                }
            }
        }
    }

    fn record(&mut self) -> io::Result<Record> {
        let mut record = Record([0; RECORD_SIZE]);
        self.stream.read_exact(&mut record.0).map_err(cut_off)?;
        Ok(record)
    }

    /// If the stream ends meanwhile, the next record fails.
    fn skip(&mut self, length: u64) -> io::Result<()> {
        io::copy(&mut (&mut self.stream).take(length), &mut io::sink()).map(drop)
    }
}

impl<R: Read> Read for RawImage<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position == self.block.end && !self.has_ended {
            self.next_block()?;
        }
        let is_hole = self.position < self.block.start;
        let left = if is_hole {
            self.block.start
        } else {
            self.block.end
        } - self.position;
        let length = buffer.len().min(left.try_into().unwrap_or(usize::MAX));
        if is_hole {
            buffer[..length].fill(0);
        } else {
            self.stream
                .read_exact(&mut buffer[..length])
                .map_err(cut_off)?;
        }
        self.position += length as u64;
        Ok(length)
    }
}

fn invalid(what: &str) -> io::Error {
    io::Error::new(
        ErrorKind::InvalidData,
        format!("the stream of zfs send {what}"),
    )
}

fn cut_off(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::UnexpectedEof {
        invalid("ends early")
    } else {
        error
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn record(kind: u32, fields: &[(usize, u64)]) -> Vec<u8> {
        let mut record = vec![0; RECORD_SIZE];
        record[..4].copy_from_slice(&kind.to_ne_bytes());
        for (at, value) in fields {
            record[*at..at + 8].copy_from_slice(&value.to_ne_bytes());
        }
        record
    }

    /// A stream of writes, each with its object, its offset and its data.
    fn stream(writes: &[(u64, u64, &[u8])]) -> Vec<u8> {
        let mut stream = [
            record(BEGIN, &[(8, MAGIC)]),
            record(OBJECT, &[(28, 5)]),
            vec![9; 8],
        ]
        .concat();
        for (object, offset, data) in writes {
            stream.extend(record(
                WRITE,
                &[(8, *object), (24, *offset), (32, data.len() as u64)],
            ));
            stream.extend([data, &record(FREE, &[])[..]].concat());
        }
        [stream, record(END, &[])].concat()
    }

    fn image(stream: &[u8], size: u64) -> io::Result<Vec<u8>> {
        let mut image = Vec::new();
        RawImage::new(stream, size)?.read_to_end(&mut image)?;
        Ok(image)
    }

    #[test]
    fn holes_are_zeros_and_other_objects_are_left_out() {
        let writes: [(u64, u64, &[u8]); 4] = [
            (1, 2, b"ab"),
            (1, 4, b"cd"),
            (1, 8, b"shrunk"),
            (3, 0, b"meta"),
        ];
        assert_eq!(image(&stream(&writes), 8).unwrap(), b"\0\0abcd\0\0");
        assert_eq!(image(&stream(&[]), 2).unwrap(), [0, 0]);
    }

    #[test]
    fn a_stream_that_is_cut_off_anywhere_gives_no_image() {
        let whole = stream(&[(1, 0, b"abcd"), (2, 0, b"meta")]);
        for length in 0..whole.len() {
            assert!(image(&whole[..length], 4).is_err(), "{length}");
        }
    }

    #[test]
    fn a_stream_that_cannot_be_read_in_order_is_refused() {
        let incremental = record(BEGIN, &[(8, MAGIC), (48, 7)]);
        let embedded = [record(BEGIN, &[(8, MAGIC)]), record(8, &[])].concat();
        for (refused, cause) in [
            (stream(&[(1, 4, b"ab"), (1, 0, b"cd")]), "out of place"),
            (stream(&[(1, 7, b"ab")]), "out of place"),
            (incremental, "whole volume"),
            (embedded, "unknown type 8"),
        ] {
            assert!(
                image(&refused, 8).unwrap_err().to_string().contains(cause),
                "{cause}"
            );
        }
    }

    proptest! {
        #[test]
        fn any_writes_give_an_image_of_the_volumes_size_or_none(
            writes in prop::collection::vec((0..3_u64, 0..10_u64, 0..5_usize), 0..4),
        ) {
            let writes: Vec<_> = writes.iter().map(|(object, offset, length)| (*object, *offset, &b"data"[..*length])).collect();
            prop_assert!(image(&stream(&writes), 8).map_or(true, |image| image.len() == 8));
        }
    }
}
