//! Where an image goes. An export that stops early leaves nothing that looks like a whole image.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Seek, SeekFrom, Write},
    os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;

use crate::devices;

/// The least that is left out of a sparse file.
const BLOCK_SIZE: usize = 4096;
const ZEROS: [u8; BLOCK_SIZE] = [0; BLOCK_SIZE];

pub enum Destination {
    StandardOutput,
    /// The image is written to `partial`, and gets the name `path` once it has been verified.
    File {
        file: File,
        partial: PathBuf,
        path: PathBuf,
    },
    /// The image's first chunk, by which a file system is recognised, is written last.
    Device {
        device: File,
        first_chunk: Vec<u8>,
    },
}

impl Destination {
    /// Opens `path` for an image of `size` bytes. `-` is standard output.
    pub async fn open(path: &Path, size: u64, may_overwrite: bool) -> Result<Self> {
        if path == Path::new("-") {
            ensure!(
                !io::stdout().is_terminal(),
                "standard output is a terminal; redirect it, or give --output"
            );
            return Ok(Self::StandardOutput);
        }
        let shown = path.display();
        match fs::metadata(path).map(|found| found.file_type()) {
            Ok(found) if found.is_block_device() => {
                return Self::device(path, size, may_overwrite).await;
            }
            Ok(found) if !found.is_file() => bail!("{shown} is neither a file nor a block device"),
            Ok(_) => ensure!(
                may_overwrite,
                "{shown} exists; give --overwrite to replace it"
            ),
            // A mistyped device would otherwise be a file that fills the memory.
            Err(_) if std::path::absolute(path)?.starts_with("/dev") => {
                bail!("there is no device {shown}")
            }
            Err(_) => ensure!(
                !shown.to_string().ends_with('/'),
                "{shown} is no file's name"
            ),
        }
        // A link is followed, and not replaced.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let partial = path.with_added_extension("partial");
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&partial);
        let file = file.with_context(|| format!("cannot create {}", partial.display()))?;
        ensure!(file.try_lock().is_ok(), "another export is writing {shown}");
        file.set_len(0)?;
        file.set_permissions(fs::Permissions::from_mode(0o600))?;
        Ok(Self::File {
            file,
            partial,
            path,
        })
    }

    async fn device(path: &Path, size: u64, may_overwrite: bool) -> Result<Self> {
        let shown = path.to_string_lossy();
        match devices::content(&shown).await?.as_deref() {
            Some("zfs_member") => bail!(
                "{shown} holds a pool, and is left alone; if nobody needs that, erase it with wipefs --all"
            ),
            Some(found) if !may_overwrite => {
                bail!("{shown} holds {found}; give --overwrite to replace that")
            }
            _ => {}
        }
        // With this flag, Linux refuses a device that is mounted or otherwise in use.
        let exclusive = OFlags::EXCL.bits().cast_signed();
        let device = File::options()
            .read(true)
            .write(true)
            .custom_flags(exclusive)
            .open(path);
        let mut device = device.with_context(|| format!("cannot open {shown}"))?;
        let room = device.seek(SeekFrom::End(0))?;
        ensure!(
            room >= size,
            "{shown} has {room} bytes, and the volume {size}"
        );
        Ok(Self::Device {
            device,
            first_chunk: Vec::new(),
        })
    }

    /// The file to remove if the export fails.
    pub fn partial(&self) -> Option<PathBuf> {
        match self {
            Self::File { partial, .. } => Some(partial.clone()),
            Self::StandardOutput | Self::Device { .. } => None,
        }
    }

    /// Writes the image's next `chunk`, which begins at `offset`.
    pub(super) fn write(&mut self, offset: u64, chunk: &[u8]) -> io::Result<()> {
        match self {
            Self::StandardOutput => io::stdout().write_all(chunk),
            Self::File { file, .. } => write_sparsely(file, offset, chunk),
            Self::Device {
                device,
                first_chunk,
            } if offset == 0 => {
                *first_chunk = chunk.into();
                write_if_different(device, 0, &vec![0; chunk.len()])?;
                device.sync_data()
            }
            Self::Device { device, .. } => write_if_different(device, offset, chunk),
        }
    }

    /// Ends an image of `size` bytes. Returns where it can be read back, if it can.
    pub(super) fn flush(&mut self, size: u64) -> io::Result<Option<&File>> {
        let file = match self {
            Self::StandardOutput => return io::stdout().flush().map(|()| None),
            Self::File { file, .. } => file.set_len(size).map(|()| file)?,
            Self::Device {
                device,
                first_chunk,
            } => {
                device.sync_data()?;
                device.write_all_at(first_chunk, 0).map(|()| device)?
            }
        };
        file.sync_all()?;
        Ok(Some(file))
    }

    /// Gives a verified file its name.
    pub(super) fn publish(self) -> io::Result<()> {
        match self {
            Self::File { partial, path, .. } => fs::rename(partial, path),
            Self::StandardOutput | Self::Device { .. } => Ok(()),
        }
    }
}

/// Writes each run of blocks that are not all zeros.
fn write_sparsely(file: &File, mut offset: u64, chunk: &[u8]) -> io::Result<()> {
    let is_zeros = |block: &[u8]| block == &ZEROS[..block.len()];
    let blocks: Vec<bool> = chunk.chunks(BLOCK_SIZE).map(is_zeros).collect();
    let mut rest = chunk;
    for run in blocks.chunk_by(|a, b| a == b) {
        let (bytes, after) = rest.split_at(rest.len().min(run.len() * BLOCK_SIZE));
        if !run[0] {
            file.write_all_at(bytes, offset)?;
        }
        offset += bytes.len() as u64;
        rest = after;
    }
    Ok(())
}

/// A thinly provisioned device stays thin, and any other gets the image's zeros too.
fn write_if_different(device: &File, offset: u64, chunk: &[u8]) -> io::Result<()> {
    let mut present = vec![0; chunk.len()];
    device.read_exact_at(&mut present, offset)?;
    if present == chunk {
        Ok(())
    } else {
        device.write_all_at(chunk, offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_gets_the_zeros_too_and_its_first_chunk_last() {
        let device = tempfile::tempfile().unwrap();
        device.write_all_at(b"old.old.tail", 0).unwrap();
        let content = || {
            let mut bytes = [0; 12];
            device.read_exact_at(&mut bytes, 0).map(|()| bytes).unwrap()
        };
        let mut destination = Destination::Device {
            device: device.try_clone().unwrap(),
            first_chunk: Vec::new(),
        };
        destination.write(0, b"head").unwrap();
        destination.write(4, &[0; 4]).unwrap();
        assert_eq!(&content(), b"\0\0\0\0\0\0\0\0tail");
        destination.flush(8).unwrap();
        assert_eq!(&content(), b"head\0\0\0\0tail");
    }
}
