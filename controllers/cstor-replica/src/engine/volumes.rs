//! The calls about a pool's volumes and snapshots.

use quintet::outcome::{Error, Result};

use super::{
    Engine,
    call::{call, failure},
    output,
};
use crate::{
    api::Reason,
    model::{
        Inventory, Name, REBUILD_CLONE,
        volume::{Content, NewVolume},
    },
};

impl Engine {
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

    /// Makes `snapshot`, which is a name below the pool.
    pub async fn snapshot(&self, snapshot: &str) -> Result<()> {
        call("zfs", &["snapshot", &self.dataset(snapshot)])
            .await
            .map(drop)
    }

    pub async fn destroy_snapshot(&self, snapshot: &str) -> Result<()> {
        call("zfs", &["destroy", &self.dataset(snapshot)])
            .await
            .map(drop)
    }

    /// The bytes of a volume or a snapshot. The target may have resized the volume since a snapshot.
    pub async fn size_of(&self, name: &str) -> Result<u64> {
        let size = call(
            "zfs",
            &["list", "-Hp", "-o", "volsize", &self.dataset(name)],
        )
        .await?;
        size.trim()
            .parse()
            .map_err(|_| failure(format!("cannot read the size of {name}: {size:.80?}")))
    }
}
