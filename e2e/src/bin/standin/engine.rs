//! A stand-in for cStor's `zfs` and `zpool`, which are not packaged anywhere. It keeps properties,
//! not data, in a file where the engine's socket would be, and has the engine's misleading answers.
//!
//! Tests play the iSCSI target with `zfs set standin:status=Healthy`.

use std::{collections::BTreeMap, fs::File, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

const TARGET: &str = "io.openebs:targetip";
const REPLICA_ID: &str = "io.openebs:zvol_replica_id";

type Properties = BTreeMap<String, String>;

#[derive(Default, Deserialize, Serialize)]
struct Engine {
    pool: String,
    imported: bool,
    volumes: BTreeMap<String, Properties>,
}

pub fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let folder = PathBuf::from(std::env::var("STANDIN_ENGINE").unwrap_or_else(|_| "/var/tmp/sock".into()));
    let lock = File::open(&folder).context("failed to initialize libuzfs client")?;
    lock.lock()?;
    let path = folder.join("engine.json");
    let mut engine: Engine =
        std::fs::read(&path).map_or(Ok(Engine::default()), |bytes| serde_json::from_slice(&bytes))?;
    if program == "zpool" { engine.zpool(arguments) } else { engine.zfs(arguments) }?;
    std::fs::write(folder.join("engine.new"), serde_json::to_vec(&engine)?)?;
    Ok(std::fs::rename(folder.join("engine.new"), path)?)
}

impl Engine {
    fn zpool(&mut self, arguments: &[&str]) -> Result<()> {
        match arguments {
            ["create", pool] => *self = Self { pool: (*pool).into(), imported: true, volumes: BTreeMap::new() },
            [verb @ ("import" | "export"), pool] if *pool == self.pool => self.imported = *verb == "import",
            ["get", "-Hp", "name", "-o", "name"] if self.imported => println!("{}", self.pool),
            ["get", "-Hp", "name", "-o", "name"] => {}
            _ => bail!("the stand-in does not know zpool {arguments:?}"),
        }
        Ok(())
    }

    fn zfs(&mut self, arguments: &[&str]) -> Result<()> {
        match arguments {
            ["list", "-H", "-r", "-o", columns, pool] => self.list(columns, pool)?,
            ["stats", name] => self.stats(name),
            ["create", options @ .., name] => {
                let properties = properties(options);
                let has_id = properties.get(REPLICA_ID).is_some_and(|id| !id.is_empty());
                ensure!(has_id, "cannot create '{name}': parent '{}' is not a filesystem", self.pool);
                self.add(name, properties)?;
            }
            ["clone", snapshot, name] => self.add(name, [("origin".into(), (*snapshot).into())].into())?,
            ["set", assignment, name] => {
                let (property, value) = assignment.split_once('=').context("missing '='")?;
                let old = self.volume(name)?.insert(property.into(), value.into()).unwrap_or_default();
                let retargets = property == TARGET && !old.is_empty() && !value.is_empty() && old != value;
                ensure!(!retargets, "internal error: Invalid argument");
            }
            ["destroy", "-R", name] => {
                let volume = self.volume(name)?;
                let rebuilding = volume.get("standin:status").is_some_and(|status| status == "Degraded");
                ensure!(!(rebuilding && has_target(volume)), "cannot destroy '{name}_rebuild_clone': dataset is busy");
                let is_clone =
                    |volume: &Properties| volume.get("origin").is_some_and(|of| of.starts_with(&format!("{name}@")));
                self.volumes.retain(|other, volume| other != name && !is_clone(volume));
            }
            _ => bail!("the stand-in does not know zfs {arguments:?}"),
        }
        Ok(())
    }

    /// With the pool exported, the engine says the same as for a volume that is gone.
    fn volume(&mut self, name: &str) -> Result<&mut Properties> {
        let volume = self.volumes.get_mut(name).filter(|_| self.imported);
        volume.with_context(|| format!("cannot open '{name}': dataset does not exist"))
    }

    fn add(&mut self, name: &str, properties: Properties) -> Result<()> {
        ensure!(self.imported && name.starts_with(&format!("{}/", self.pool)), "cannot create '{name}': no such pool");
        ensure!(
            self.volumes.insert(name.into(), properties).is_none(),
            "cannot create '{name}': dataset already exists"
        );
        Ok(())
    }

    fn list(&self, columns: &str, pool: &str) -> Result<()> {
        ensure!(self.imported && pool == self.pool, "cannot open '{pool}': dataset does not exist");
        let none = Properties::new();
        for (name, properties) in [(&self.pool, &none)].into_iter().chain(&self.volumes) {
            let cell = |column| match (column, properties.get(column)) {
                ("name", _) => name.as_str(),
                (_, Some(value)) => value,
                ("used" | "logicalused" | "logicalreferenced", _) => "6K",
                (TARGET | REPLICA_ID, _) => "",
                _ => "-",
            };
            println!("{}", columns.split(',').map(cell).collect::<Vec<_>>().join("\t"));
        }
        Ok(())
    }

    /// An absent volume and one without a target look alike, and neither is an error.
    fn stats(&mut self, name: &str) {
        let entry = self.volume(name).ok().filter(|volume| has_target(volume)).map(|volume| {
            let status = volume.get("standin:status").map_or("Offline", String::as_str);
            json!({"name": name, "status": status, "quorum": u8::from(volume.get("quorum").is_some_and(|on| on == "on"))})
        });
        let stats: Vec<_> = entry.into_iter().chain([json!({"pool": {}})]).collect();
        println!("{}", json!({"stats": stats}).to_string().replace('/', "\\/"));
    }
}

fn has_target(volume: &Properties) -> bool {
    volume.get(TARGET).is_some_and(|target| !target.is_empty())
}

fn properties(options: &[&str]) -> Properties {
    let pairs = options.windows(2).filter_map(|pair| match pair {
        ["-o", assignment] => assignment.split_once('='),
        ["-V", size] => Some(("volsize", *size)),
        _ => None,
    });
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}
