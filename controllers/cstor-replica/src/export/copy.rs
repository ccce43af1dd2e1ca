//! Copies an image in chunks, so that memory does not grow with the volume.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use ring::digest;
use rustix::fs::{Advice, fadvise};

use super::{destination::Destination, raw_image::RawImage};

const CHUNK_SIZE: u64 = 1 << 20;
const PROGRESS_PERIOD: Duration = Duration::from_secs(2);

/// Writes the volume in `stream` to `destination`, and reads it back if that can be done. Returns
/// the image's SHA-256, in hexadecimal.
pub fn copy(stream: impl Read, size: u64, mut destination: Destination) -> Result<String> {
    let image = RawImage::new(BufReader::with_capacity(1 << 16, stream), size)?;
    let mut progress = Progress::new("copied", size);
    let checksum = for_each_chunk(image, |offset, chunk| {
        destination
            .write(offset, chunk)
            .context("cannot write the image")?;
        progress.report(offset + chunk.len() as u64);
        Ok(())
    })?;

    if let Some(written) = destination.flush(size).context("cannot write the image")? {
        let mut progress = Progress::new("verified", size);
        let stored = stored_checksum(written, size, |done| progress.report(done))
            .context("cannot read the image back")?;
        ensure!(
            stored == checksum,
            "the destination reads back as {stored}, and the volume is {checksum}"
        );
    }
    destination.publish().context("cannot name the image")?;
    Ok(checksum)
}

/// The SHA-256 of the first `size` bytes of a synced `file`, as its storage has them.
pub(super) fn stored_checksum(
    mut file: &File,
    size: u64,
    mut report: impl FnMut(u64),
) -> Result<String> {
    fadvise(file, 0, None, Advice::DontNeed).map_err(io::Error::from)?;
    file.rewind()?;
    for_each_chunk(file.take(size), |offset, chunk| {
        report(offset + chunk.len() as u64);
        Ok(())
    })
}

/// Gives `take` each chunk of `source` with its offset. Returns the SHA-256 of all.
fn for_each_chunk(
    mut source: impl Read,
    mut take: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<String> {
    let mut checksum = digest::Context::new(&digest::SHA256);
    let mut chunk = Vec::new();
    let mut offset = 0;
    while (&mut source).take(CHUNK_SIZE).read_to_end(&mut chunk)? > 0 {
        checksum.update(&chunk);
        take(offset, &chunk)?;
        offset += chunk.len() as u64;
        chunk.clear();
    }
    Ok(hex::encode(checksum.finish()))
}

/// Prints whole lines to standard error, which suit a Job's log as well as a terminal.
struct Progress {
    verb: &'static str,
    size: u64,
    printed: Instant,
}

impl Progress {
    fn new(verb: &'static str, size: u64) -> Self {
        Self {
            verb,
            size,
            printed: Instant::now(),
        }
    }

    fn report(&mut self, done: u64) {
        if done == self.size || self.printed.elapsed() >= PROGRESS_PERIOD {
            let percent = u128::from(done) * 100 / u128::from(self.size);
            eprintln!(
                "{} {} of {} MiB ({percent}%)",
                self.verb,
                done >> 20,
                self.size >> 20
            );
            self.printed = Instant::now();
        }
    }
}
