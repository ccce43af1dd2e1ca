//! The calls about a pool as a whole, and about its disks. None of them uses force.

use std::time::Duration;

use jiff::Timestamp;
use quintet::outcome::{Error, Result};

use super::{
    Engine,
    call::{call, call_within, failure},
    dump, output,
};
use crate::{
    api::Reason,
    model::{Disk, Group, Name, PoolState, RaidType, Role, Topology},
};

/// The deadline of an import, which replays the pool's log.
const IMPORT_TIMEOUT: Duration = Duration::from_mins(30);
/// The deadline of the probe's write, which waits for a whole transaction group.
const PROBE_TIMEOUT: Duration = Duration::from_mins(2);

/// Where the controller finds the pool's devices.
#[derive(Clone, Default)]
pub struct DeviceAccess {
    /// With none, the pool is never imported or created, and no disk is added or replaced.
    pub folders: Vec<String>,
    /// The engine's list of the pool's devices, which spares an import the search of `folders`.
    pub cache_file: Option<String>,
}

impl DeviceAccess {
    fn cache_property(&self) -> String {
        format!("cachefile={}", self.cache_file.as_deref().unwrap_or("none"))
    }
}

/// The names of the pools that the engine has. Fails if the engine does not answer.
pub async fn imported_pools() -> Result<Vec<String>> {
    match call("zpool", &["get", "-Hp", "name", "-o", "name"]).await {
        Ok(pools) => Ok(pools.split_whitespace().map(Into::into).collect()),
        Err(error) => Err(Error::wait(
            Reason::EngineDown,
            format!("the engine is not answering: {error}"),
        )),
    }
}

/// The names of the pools that are not imported, and of which a device in `folders` holds a part.
pub async fn importable_pools(folders: &[String]) -> Result<Vec<String>> {
    let found = call("zpool", &[&["import"], &search(folders)[..]].concat()).await?;
    Ok(found
        .lines()
        .filter_map(|line| line.trim().strip_prefix("pool: "))
        .map(Into::into)
        .collect())
}

fn search(folders: &[String]) -> Vec<&str> {
    folders.iter().flat_map(|folder| ["-d", folder]).collect()
}

impl Engine {
    /// Whether the pool is imported. Fails if the engine does not answer.
    pub async fn has_pool(&self) -> Result<bool> {
        Ok(imported_pools()
            .await?
            .iter()
            .any(|name| name == self.pool.as_str()))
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

    /// Reads the pool's health and space.
    pub async fn pool_state(&self) -> Result<PoolState> {
        let properties = self.pool_properties(output::POOL_PROPERTIES).await?;
        let space = call(
            "zfs",
            &[
                "list",
                "-Hp",
                "-o",
                output::POOL_COLUMNS,
                self.pool.as_str(),
            ],
        )
        .await?;
        output::pool_state(&properties, &space).map_err(failure)
    }

    /// Whether the pool was imported with `readonly=on`. A snapshot of such a pool hangs the engine.
    pub async fn is_imported_read_only(&self) -> Result<bool> {
        Ok(self.pool_properties("readonly").await?.trim() == "on")
    }

    async fn pool_properties(&self, names: &str) -> Result<String> {
        call(
            "zpool",
            &["get", "-H", "-o", "value", names, self.pool.as_str()],
        )
        .await
    }

    /// Makes every volume of the pool refuse writes, or take them again.
    pub async fn set_read_only(&self, is_read_only: bool) -> Result<()> {
        let assignment = format!(
            "io.openebs:readonly={}",
            if is_read_only { "on" } else { "off" }
        );
        call("zpool", &["set", &assignment, self.pool.as_str()])
            .await
            .map(drop)
    }

    pub async fn set_compression(&self, compression: &str) -> Result<()> {
        let assignment = format!("compression={compression}");
        call("zfs", &["set", &assignment, self.pool.as_str()])
            .await
            .map(drop)
    }

    /// Imports the pool, or else renames and imports the pool `former_name`.
    pub async fn import(&self, devices: &DeviceAccess, former_name: Option<&Name>) -> Result<()> {
        let cache = devices.cache_property();
        let attempt = async |source: &[&str], names: &[&str]| {
            let arguments = [&["import", "-o", &cache], source, names].concat();
            call_within(IMPORT_TIMEOUT, "zpool", &arguments)
                .await
                .map(drop)
        };
        let pool = self.pool.as_str();
        // A search reads every device, and hangs on one that does not answer.
        if let Some(file) = &devices.cache_file
            && attempt(&["-c", file], &[pool]).await.is_ok()
        {
            return Ok(());
        }
        let search = search(&devices.folders);
        match (attempt(&search, &[pool]).await, former_name) {
            (Err(_), Some(former)) => attempt(&search, &[former.as_str(), pool]).await,
            (imported, _) => imported,
        }
    }

    /// Reads the pool's raid groups.
    pub async fn topology(&self) -> Result<Topology> {
        dump::topology(&call("zpool", &["dump", self.pool.as_str()]).await?).map_err(failure)
    }

    /// Formats the devices at the paths in `groups` as the pool.
    pub async fn create_pool(
        &self,
        groups: &[Group<&str>],
        compression: &str,
        devices: &DeviceAccess,
    ) -> Result<()> {
        let (cache, compression) = (
            devices.cache_property(),
            format!("compression={compression}"),
        );
        let options = [
            "create",
            "-o",
            &cache,
            "-O",
            &compression,
            "-O",
            "canmount=off",
            self.pool.as_str(),
        ];
        call("zpool", &[&options[..], &vdevs(groups)].concat())
            .await
            .map(drop)
    }

    /// Formats the devices at the paths in `group`, and adds them to the pool.
    pub async fn add(&self, group: Group<&str>) -> Result<()> {
        call(
            "zpool",
            &[&["add", self.pool.as_str()], &vdevs(&[group])[..]].concat(),
        )
        .await
        .map(drop)
    }

    /// Formats the device at `path`, and begins to fill it. zfs lets go of `old` once that has ended.
    pub async fn replace(&self, old: &Disk, path: &str) -> Result<()> {
        call(
            "zpool",
            &["replace", self.pool.as_str(), &old.guid.to_string(), path],
        )
        .await
        .map(drop)
    }

    /// Destroys the pool, and clears its disks for another. Without force, zpool clears only the
    /// labels of a destroyed pool.
    pub async fn destroy_pool(&self) -> Result<()> {
        let topology = self.topology().await?;
        call("zpool", &["destroy", self.pool.as_str()]).await?;
        for disk in topology.iter().flat_map(|group| &group.members) {
            if let Err(error) = call("zpool", &["labelclear", &disk.path]).await {
                tracing::warn!("{error}");
            }
        }
        Ok(())
    }
}

/// zpool's words for `groups`, in which data comes first.
fn vdevs<'a>(groups: &[Group<&'a str>]) -> Vec<&'a str> {
    let mut words = Vec::new();
    for group in groups {
        if group.role == Role::WriteCache && !words.contains(&"log") {
            words.push("log");
        }
        if group.raid != RaidType::Stripe {
            words.push(group.raid.into());
        }
        words.extend(&group.members);
    }
    words
}
