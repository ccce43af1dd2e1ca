//! What the stand-in keeps between calls.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub const READ_ONLY: &str = "io.openebs:readonly";

pub type Properties = BTreeMap<String, String>;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Engine {
    pub pool: String,
    pub imported: bool,
    /// Whether the pool was imported with `readonly=on`.
    pub is_read_only: bool,
    /// What has been set on the pool, with either program.
    pub settings: Properties,
    /// Volumes and snapshots.
    pub datasets: BTreeMap<String, Properties>,
    pub vdevs: Vec<Vdev>,
}

/// A raid group, or a disk by itself.
#[derive(Deserialize, Serialize)]
pub struct Vdev {
    /// Such as `mirror`. It is empty for a disk by itself.
    pub raid: String,
    pub is_log: bool,
    pub disks: Vec<Disk>,
}

#[derive(Deserialize, Serialize)]
pub struct Disk {
    pub guid: u64,
    pub path: String,
    pub is_offline: bool,
    pub replaces: Option<Box<Disk>>,
}

pub fn file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("STANDIN_ENGINE").unwrap_or_else(|_| "/var/tmp/sock".into()))
        .join(name)
}

impl Engine {
    /// Does `work` on the stored state, alone.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let lock = File::open(file(""))?;
        lock.lock()?;
        let mut engine = Self::read(&file(""))?;
        let result = work(&mut engine);
        std::fs::write(file("engine.new"), serde_json::to_vec(&engine)?)?;
        std::fs::rename(file("engine.new"), file("engine.json"))?;
        result
    }

    /// The state that an engine has left in `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        Ok(std::fs::read(folder.join("engine.json"))
            .map_or(Ok(Self::default()), |bytes| serde_json::from_slice(&bytes))?)
    }
}
