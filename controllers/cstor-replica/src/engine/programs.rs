//! Calls to the engine, through the `zfs` and `zpool` programs on PATH. No shell is involved.

use std::{process::Stdio, time::Duration};

use jiff::Timestamp;
use quintet::outcome::{Error, Result};
use tokio::process::Command;

use super::output;
use crate::{
    api::Reason,
    metrics::METRICS,
    model::{
        Inventory, Name, PoolState, REBUILD_CLONE,
        volume::{Content, NewVolume},
    },
};

/// The deadline of most calls. To disconnect a volume takes about six seconds, and two deadlines
/// must fit into a reconcile's.
const CALL_TIMEOUT: Duration = Duration::from_secs(45);
/// The deadline of an import, which replays the pool's log.
const IMPORT_TIMEOUT: Duration = Duration::from_mins(30);
/// The deadline of the probe's write, which waits for a whole transaction group.
const PROBE_TIMEOUT: Duration = Duration::from_mins(2);

/// One pool of the engine.
#[derive(Clone)]
pub struct Engine {
    pool: Name,
}

impl Engine {
    pub fn new(pool: Name) -> Self {
        Self { pool }
    }

    /// Whether the pool is imported. Fails if the engine does not answer.
    pub async fn has_pool(&self) -> Result<bool> {
        let down = |error| {
            Error::wait(
                Reason::EngineDown,
                format!("the engine is not answering: {error}"),
            )
        };
        let pools = call("zpool", &["get", "-Hp", "name", "-o", "name"])
            .await
            .map_err(down)?;
        Ok(pools.lines().any(|line| line.trim() == self.pool.as_str()))
    }

    /// Makes a write reach the devices. OpenEBS's probe sets the same property.
    pub async fn write_timestamp(&self, now: Timestamp) -> Result<()> {
        let assignment = format!("io.openebs:livenesstimestamp={}", now.as_second());
        call_within(
            PROBE_TIMEOUT,
            "zfs",
            &["set", &assignment, self.pool.as_str()],
        )
        .await
        .map(drop)
    }

    /// The full name of a volume.
    pub fn dataset(&self, name: &Name) -> String {
        format!("{}/{name}", self.pool)
    }

    /// Lists the pool, in a fixed number of calls. It fails if the engine is down or the pool is absent,
    /// where zfs itself would only say that a dataset does not exist.
    pub async fn inventory(&self) -> Result<Inventory> {
        let pool = self.pool.as_str();
        if !self.has_pool().await? {
            return Err(Error::wait(
                Reason::PoolAbsent,
                format!("the pool {pool} is not imported"),
            ));
        }
        let listing = call(
            "zfs",
            &[
                "list",
                "-Hp",
                "-r",
                "-t",
                "all",
                "-o",
                output::COLUMNS,
                pool,
            ],
        )
        .await?;
        let space = call(
            "zfs",
            &["list", "-H", "-r", "-o", output::SPACE_COLUMNS, pool],
        )
        .await?;
        output::inventory(pool, &listing, &space, &call("zfs", &["stats"]).await?).map_err(failure)
    }

    /// Reads the pool's health and space.
    pub async fn pool_state(&self) -> Result<PoolState> {
        let pool = self.pool.as_str();
        let properties = call(
            "zpool",
            &["get", "-H", "-o", "value", output::POOL_PROPERTIES, pool],
        )
        .await?;
        let space = call("zfs", &["list", "-Hp", "-o", output::POOL_COLUMNS, pool]).await?;
        output::pool_state(&properties, &space).map_err(failure)
    }

    /// Makes every volume of the pool refuse writes, or take them again.
    pub async fn set_read_only(&self, is_read_only: bool) -> Result<()> {
        let assignment = if is_read_only {
            "io.openebs:readonly=on"
        } else {
            "io.openebs:readonly=off"
        };
        call("zpool", &["set", assignment, self.pool.as_str()])
            .await
            .map(drop)
    }

    /// Imports the pool, never by force.
    pub async fn import(&self, device_folders: &[String]) -> Result<()> {
        let mut arguments = vec!["import", "-o", "cachefile=none"];
        arguments.extend(
            device_folders
                .iter()
                .flat_map(|folder| ["-d", folder])
                .chain([self.pool.as_str()]),
        );
        call_within(IMPORT_TIMEOUT, "zpool", &arguments)
            .await
            .map(drop)
    }

    /// Creates a volume or a clone.
    pub async fn create(&self, name: &Name, volume: &NewVolume) -> Result<()> {
        let mut arguments = vec![match volume.content {
            Content::Empty { .. } => "create".to_owned(),
            Content::Clone { .. } => "clone".to_owned(),
        }];
        for (property, value) in &volume.properties {
            arguments.extend(["-o".into(), format!("{property}={value}")]);
        }
        match &volume.content {
            Content::Empty { size, block_size } => arguments.extend([
                "-s".into(),
                "-b".into(),
                block_size.to_string(),
                "-V".into(),
                size.to_string(),
            ]),
            Content::Clone { source, snapshot } => {
                arguments.push(format!("{}@{snapshot}", self.dataset(source)));
            }
        }
        arguments.push(self.dataset(name));
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        call("zfs", &arguments).await.map(drop)
    }

    /// Sets a property of a volume.
    pub async fn set(&self, name: &Name, property: &str, value: &str) -> Result<()> {
        call(
            "zfs",
            &["set", &format!("{property}={value}"), &self.dataset(name)],
        )
        .await
        .map(drop)
    }

    /// Destroys a volume with its snapshots. The engine refuses if a clone depends on the volume.
    /// `-R` would destroy such a clone, which may have been made since the pool was listed.
    pub async fn destroy(&self, name: &Name) -> Result<()> {
        call("zfs", &["destroy", "-r", &self.dataset(name)])
            .await
            .map(drop)
    }

    /// Destroys the engine's own clone of a volume.
    pub async fn destroy_rebuild_clone(&self, name: &Name) -> Result<()> {
        call(
            "zfs",
            &["destroy", "-r", &(self.dataset(name) + REBUILD_CLONE)],
        )
        .await
        .map(drop)
    }
}

async fn call(program: &str, arguments: &[&str]) -> Result<String> {
    call_within(CALL_TIMEOUT, program, arguments).await
}

async fn call_within(limit: Duration, program: &str, arguments: &[&str]) -> Result<String> {
    let what = format!("{program} {}", arguments.first().unwrap_or(&""));
    METRICS.count_call(&what);
    let running = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(limit, running).await;
    let output = output.map_err(|_| failure(format!("{what} took longer than {limit:?}")))?;
    let output = output.map_err(|error| failure(format!("cannot run {program}: {error}")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(failure(format!(
            "{what} failed: {}",
            said.split_whitespace().collect::<Vec<_>>().join(" ")
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn failure(message: String) -> Error {
    Error::retry(Reason::EngineFailed, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_that_hangs_is_given_up() {
        assert_eq!(
            call("sleep", &["600"]).await.unwrap_err().message,
            "sleep 600 took longer than 45s"
        );
    }
}
