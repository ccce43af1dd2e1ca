//! The node's devices: what is on one, and which device a link leads to.

use std::{io::SeekFrom, path::Path, process::Output};

use quintet::outcome::{Error, Result};
use tokio::io::AsyncSeekExt;

use crate::{api::Reason, engine::run};

/// The exit code with which `blkid` says that it has found nothing.
const NOTHING_FOUND: i32 = 2;

/// The type of what is on the device or file at `path`, such as `ext4`, `zfs_member` or `gpt`.
pub async fn content(path: &str) -> Result<Option<String>> {
    // blkid also finds nothing on a device that it cannot open.
    size(path).await?;
    let arguments = [
        "-p", "-o", "value", "-s", "TYPE", "-s", "PTTYPE", "--", path,
    ];
    let found = run("blkid", &arguments)
        .await
        .map_err(|error| error.message)
        .and_then(|output| first_type(&output));
    found.map_err(|why| {
        Error::wait(
            Reason::UnusableDevice,
            format!("cannot tell what is on {path}: {why}"),
        )
    })
}

/// For a blank partition blkid succeeds, since it finds the partition's own entry, and prints no type.
fn first_type(blkid: &Output) -> Result<Option<String>, String> {
    let [found, said] = [&blkid.stdout, &blkid.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    match blkid.status.code() {
        Some(0 | NOTHING_FOUND) if said.is_empty() => {
            Ok(found.split_whitespace().next().map(Into::into))
        }
        _ => Err(format!(
            "blkid ended with {}: {}",
            blkid.status,
            said.trim()
        )),
    }
}

/// The bytes of the device or file at `path`.
pub async fn size(path: &str) -> Result<u64> {
    let end = async {
        tokio::fs::File::open(path)
            .await?
            .seek(SeekFrom::End(0))
            .await
    };
    end.await.map_err(|error| {
        Error::wait(
            Reason::UnusableDevice,
            format!("cannot open {path}: {error}"),
        )
    })
}

/// Fails if `path` holds a pool, a file system or a partition table. zpool's own check lets some of
/// those pass.
pub async fn check_blank(path: &str) -> Result<()> {
    match content(path).await? {
        None => Ok(()),
        Some(found) => Err(Error::wait(
            Reason::UnusableDevice,
            format!(
                "{path} holds {found}, and is left alone; if nobody needs that, erase it with wipefs --all"
            ),
        )),
    }
}

/// Adds to `aliases` the device that the link `path` leads to, if it can be followed.
pub async fn follow(path: Option<String>, aliases: &mut Vec<String>) {
    if let Some(path) = path
        && let Ok(device) = tokio::fs::canonicalize(path).await
    {
        aliases.push(device.to_string_lossy().into());
    }
}

/// Whether `other` is the device or file at `path`, or one of its partitions.
pub fn covers(path: &Path, other: &str) -> bool {
    let (Ok(path), Ok(other)) = (path.canonicalize(), Path::new(other).canonicalize()) else {
        return false;
    };
    let is_partition = |(disk, partition)| {
        Path::new("/sys/class/block")
            .join(disk)
            .join(partition)
            .join("partition")
            .exists()
    };
    path == other
        || path
            .file_name()
            .zip(other.file_name())
            .is_some_and(is_partition)
}

#[cfg(test)]
mod tests {
    use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

    use super::*;

    #[test]
    fn a_device_is_blank_only_if_blkid_has_looked_and_names_no_type() {
        let found = |code: i32, printed: &str, said: &str| {
            let status = ExitStatus::from_raw(code << 8);
            first_type(&Output {
                status,
                stdout: printed.into(),
                stderr: said.into(),
            })
            .ok()
        };
        assert_eq!(found(0, "gpt\n", ""), Some(Some("gpt".into())));
        assert_eq!(
            [found(2, "", ""), found(0, "", "")],
            [Some(None), Some(None)]
        );
        assert_eq!([found(8, "", ""), found(2, "", "I/O error")], [None, None]);
    }
}
