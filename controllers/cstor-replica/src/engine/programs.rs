//! The engine as its `zfs` and `zpool` programs on PATH present it. No shell is involved.

use std::{process::Stdio, time::Duration};

use quintet::{Error, Result};
use tokio::process::Command;

use super::{Dataset, Engine, OnDisk, output};
use crate::volume::NewVolume;

/// Destroying a connected volume takes about six seconds.
const CALL_LIMIT: Duration = Duration::from_secs(45);

pub struct Programs;

impl Engine for Programs {
    async fn inspect(&self, dataset: &Dataset) -> Result<Option<OnDisk>> {
        let (pool, name) = (dataset.pool.to_string(), dataset.to_string());
        let pools = call("zpool", &["get", "-Hp", "name", "-o", "name"]).await;
        let pools =
            pools.map_err(|error| Error::wait("EngineDown", format!("the engine is not answering: {error}")))?;
        if !pools.lines().any(|line| line.trim() == pool) {
            return Err(Error::wait("PoolAbsent", format!("the pool {pool} is not imported")));
        }
        let listing = call("zfs", &["list", "-H", "-r", "-o", output::COLUMNS, &pool]).await?;
        let Some(volume) = output::find_volume(&listing, &pool, &name).map_err(failure)? else { return Ok(None) };
        let activity = output::find_activity(&call("zfs", &["stats", &name]).await?, &name).map_err(failure)?;
        Ok(Some(OnDisk { activity, ..volume }))
    }

    async fn create(&self, dataset: &Dataset, volume: &NewVolume) -> Result<()> {
        let (size, block_size, name) = (volume.size.to_string(), volume.block_size.to_string(), dataset.to_string());
        let properties: Vec<String> = volume.properties.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut arguments = vec!["create", "-s", "-b", &block_size];
        arguments.extend(properties.iter().flat_map(|property| ["-o", property]));
        arguments.extend(["-V", &size, &name]);
        call("zfs", &arguments).await.map(drop)
    }

    async fn destroy(&self, dataset: &Dataset) -> Result<()> {
        // While the target is connected, the engine's rebuild clone is busy.
        call("zfs", &["set", "io.openebs:targetip=", &dataset.to_string()]).await?;
        call("zfs", &["destroy", "-R", &dataset.to_string()]).await.map(drop)
    }
}

async fn call(program: &str, arguments: &[&str]) -> Result<String> {
    let what = format!("{program} {}", arguments.first().unwrap_or(&""));
    let running = Command::new(program).args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(CALL_LIMIT, running).await;
    let output = output.map_err(|_| failure(format!("{what} took longer than {CALL_LIMIT:?}")))?;
    let output = output.map_err(|error| failure(format!("cannot run {program}: {error}")))?;
    if !output.status.success() {
        return Err(failure(format!("{what} failed: {}", String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn failure(message: String) -> Error {
    Error::retry("EngineFailed", message)
}
