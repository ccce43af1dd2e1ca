//! The node's devices: what is on one, and which device a link leads to.

use quintet::outcome::{Error, Result};

use crate::{api::Reason, engine::run};

/// The exit code with which `blkid` says that it has found nothing.
const NOTHING_FOUND: i32 = 2;

/// The type of what is on the device or file at `path`, such as `ext4`, `zfs_member` or `gpt`.
pub async fn content(path: &str) -> Result<Option<String>> {
    let unknown = |why: String| {
        Error::wait(
            Reason::UnusableDevice,
            format!("cannot tell what is on {path}: {why}"),
        )
    };
    // blkid also finds nothing on a device that it cannot open.
    tokio::fs::File::open(path)
        .await
        .map_err(|error| unknown(error.to_string()))?;
    let arguments = [
        "-p", "-o", "value", "-s", "TYPE", "-s", "PTTYPE", "--", path,
    ];
    let output = run("blkid", &arguments)
        .await
        .map_err(|error| unknown(error.message))?;
    let [found, said] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    match output.status.code() {
        Some(0) => Ok(Some(found.lines().next().unwrap_or("data").into())),
        Some(NOTHING_FOUND) if said.is_empty() => Ok(None),
        _ => Err(unknown(format!(
            "blkid ended with {}: {}",
            output.status,
            said.trim()
        ))),
    }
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
