//! The engine as its `zfs` and `zpool` programs on PATH present it. No shell is involved.

use std::{process::Stdio, time::Duration};

use jiff::Timestamp;
use quintet::outcome::{Error, Result};
use tokio::process::Command;

use super::{Engine, Inventory, Name, PoolState, REBUILD_CLONE, output};
use crate::{
    metrics::METRICS,
    volume::{Content, NewVolume},
};

/// Disconnecting a volume takes about six seconds. Two such calls must fit into a pass.
const CALL_LIMIT: Duration = Duration::from_secs(45);
/// It replays the pool's log.
const IMPORT_LIMIT: Duration = Duration::from_mins(30);
/// A write waits for a whole transaction group, which on a busy pool takes long.
const PROBE_LIMIT: Duration = Duration::from_mins(2);

pub struct Programs {
    pub pool: Name,
}

impl Programs {
    /// Whether the pool is imported. Fails if the engine does not answer.
    pub async fn has_pool(&self) -> Result<bool> {
        let down = |error| {
            Error::wait(
                "EngineDown",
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
            PROBE_LIMIT,
            "zfs",
            &["set", &assignment, self.pool.as_str()],
        )
        .await
        .map(drop)
    }

    fn dataset(&self, name: &Name) -> String {
        format!("{}/{name}", self.pool)
    }
}

impl Engine for Programs {
    async fn inventory(&self) -> Result<Inventory> {
        let pool = self.pool.as_str();
        if !self.has_pool().await? {
            return Err(Error::wait(
                "PoolAbsent",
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

    async fn pool_state(&self) -> Result<PoolState> {
        let pool = self.pool.as_str();
        let properties = call(
            "zpool",
            &["get", "-H", "-o", "value", output::POOL_PROPERTIES, pool],
        )
        .await?;
        let space = call("zfs", &["list", "-Hp", "-o", output::POOL_COLUMNS, pool]).await?;
        output::pool_state(&properties, &space).map_err(failure)
    }

    async fn set_read_only(&self, is_read_only: bool) -> Result<()> {
        let assignment = if is_read_only {
            "io.openebs:readonly=on"
        } else {
            "io.openebs:readonly=off"
        };
        call("zpool", &["set", assignment, self.pool.as_str()])
            .await
            .map(drop)
    }

    async fn import(&self, device_folders: &[String]) -> Result<()> {
        let mut arguments = vec!["import", "-o", "cachefile=none"];
        arguments.extend(
            device_folders
                .iter()
                .flat_map(|folder| ["-d", folder])
                .chain([self.pool.as_str()]),
        );
        call_within(IMPORT_LIMIT, "zpool", &arguments)
            .await
            .map(drop)
    }

    async fn create(&self, name: &Name, volume: &NewVolume) -> Result<()> {
        let (verb, content) = match &volume.content {
            Content::Empty { size, block_size } => (
                "create",
                vec![
                    "-s".into(),
                    "-b".into(),
                    block_size.to_string(),
                    "-V".into(),
                    size.to_string(),
                ],
            ),
            Content::Clone { source, snapshot } => (
                "clone",
                vec![format!("{}@{snapshot}", self.dataset(source))],
            ),
        };
        let options = volume
            .properties
            .iter()
            .flat_map(|(name, value)| ["-o".into(), format!("{name}={value}")]);
        let rest: Vec<String> = options.chain(content).chain([self.dataset(name)]).collect();
        call(
            "zfs",
            &[verb]
                .into_iter()
                .chain(rest.iter().map(String::as_str))
                .collect::<Vec<_>>(),
        )
        .await
        .map(drop)
    }

    async fn set(&self, name: &Name, property: &str, value: &str) -> Result<()> {
        call(
            "zfs",
            &["set", &format!("{property}={value}"), &self.dataset(name)],
        )
        .await
        .map(drop)
    }

    /// Never `-R`, which would take along a clone that was made since we looked.
    async fn destroy(&self, name: &Name) -> Result<()> {
        call("zfs", &["destroy", "-r", &self.dataset(name)])
            .await
            .map(drop)
    }

    async fn destroy_rebuild_clone(&self, name: &Name) -> Result<()> {
        call(
            "zfs",
            &["destroy", "-r", &(self.dataset(name) + REBUILD_CLONE)],
        )
        .await
        .map(drop)
    }
}

async fn call(program: &str, arguments: &[&str]) -> Result<String> {
    call_within(CALL_LIMIT, program, arguments).await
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
    Error::retry("EngineFailed", message)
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
