//! The stand-in's `zfs`, but for its streams.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    data,
    state::{Engine, Properties, READ_ONLY, file},
};

const TARGET: &str = "io.openebs:targetip";
const REPLICA_ID: &str = "io.openebs:zvol_replica_id";
const STATUS: &str = "standin:status";

impl Engine {
    /// The properties of the pool's top dataset. Only reservations take up space.
    fn top(&self) -> Properties {
        let reserved = self
            .datasets
            .values()
            .filter_map(|volume| volume.get("refreservation")?.parse::<u64>().ok());
        let used = 6144 + reserved.sum::<u64>();
        let mut top = self.settings.clone();
        top.insert("used".into(), used.to_string());
        top.insert(
            "available".into(),
            self.space().saturating_sub(used).to_string(),
        );
        top
    }

    pub fn zfs(&mut self, arguments: &[&str]) -> Result<()> {
        match arguments {
            ["list", options @ .., "-o", columns, name] => self.list(options, columns, name),
            ["stats", name @ ..] => self.stats(name.first().copied()),
            ["create", options @ .., name] => self.create(name, properties(options)),
            ["snapshot", name] => self.snapshot(name, fastrand::u64(1..)),
            ["write", name, offset, source] => self.write(name, offset.parse()?, source),
            ["clone", options @ .., snapshot, name] => {
                let mut clone = properties(options);
                ensure!(
                    !clone.contains_key("volsize"),
                    "cannot create '{name}': 'volsize' does not apply"
                );
                clone.extend(data::copy_of(self.get(snapshot)?)?);
                clone.insert("origin".into(), (*snapshot).into());
                self.add(name, clone)
            }
            ["set", assignment, pool] if !pool.contains('/') => self.set_on_pool(pool, assignment),
            ["set", assignment, name] => self.set(name, assignment),
            ["destroy", "-r", name] | ["destroy", name] => self.destroy(name),
            ["destroy", "-R", name] => self
                .with_dependants(name)?
                .iter()
                .rev()
                .try_for_each(|dataset| self.destroy(dataset)),
            ["listsnap", name] => self.list_snapshots(name),
            ["get", names, name] => self.tabulate(names, name),
            _ => bail!("the stand-in does not know zfs {arguments:?}"),
        }
    }

    /// With the pool exported, the engine says the same as for a volume that is gone.
    pub fn get(&mut self, name: &str) -> Result<&mut Properties> {
        let dataset = if self.imported {
            self.datasets.get_mut(name)
        } else {
            None
        };
        dataset.with_context(|| format!("cannot open '{name}': dataset does not exist"))
    }

    fn add(&mut self, name: &str, properties: Properties) -> Result<()> {
        ensure!(
            self.imported && name.starts_with(&format!("{}/", self.pool)),
            "cannot create '{name}': no such pool"
        );
        ensure!(
            !self.datasets.contains_key(name),
            "cannot create '{name}': dataset already exists"
        );
        self.datasets.insert(name.into(), properties);
        Ok(())
    }

    pub fn snapshot(&mut self, name: &str, guid: u64) -> Result<()> {
        ensure!(
            !self.is_read_only,
            "the real engine hangs on a snapshot of a read-only pool"
        );
        let mut snapshot = data::copy_of(self.get(name.split('@').next().unwrap_or_default())?)?;
        snapshot.insert("guid".into(), guid.to_string());
        self.add(name, snapshot)
    }

    /// The target's writes to a degraded volume go to its rebuild clone.
    fn write(&mut self, name: &str, offset: u64, source: &str) -> Result<()> {
        let is_degraded = self.get(name)?.get(STATUS).context("no target")? == "Degraded";
        let name = if is_degraded {
            format!("{name}_rebuild_clone")
        } else {
            name.into()
        };
        data::write(self.get(&name)?, offset, &std::fs::read(source)?)
    }

    fn create(&mut self, name: &str, volume: Properties) -> Result<()> {
        let size: u64 = volume
            .get("volsize")
            .and_then(|size| size.parse().ok())
            .context("invalid numeric suffix")?;
        let block_size = volume
            .get("volblocksize")
            .map_or(Ok(8192), |size| size.parse())?;
        ensure!(
            size.is_multiple_of(block_size),
            "volume size must be a multiple of volume block size"
        );
        let has_id = volume.get(REPLICA_ID).is_some_and(|id| !id.is_empty());
        ensure!(
            has_id,
            "cannot create '{name}': parent '{}' is not a filesystem",
            self.pool
        );
        self.add(name, volume)
    }

    fn set(&mut self, name: &str, assignment: &str) -> Result<()> {
        let (property, value) = assignment.split_once('=').context("missing '='")?;
        let volume = self.get(name)?;
        match (
            property,
            volume.get(property).map_or("", String::as_str),
            value,
        ) {
            (TARGET, _, "") => drop(volume.remove(STATUS)),
            (TARGET, old, new) => ensure!(
                old.is_empty() || old == new,
                "internal error: Invalid argument"
            ),
            ("quorum", "on", "off") => bail!("cannot set property for '{name}': permission denied"),
            _ => {}
        }
        volume.insert(property.into(), value.into());
        if property == STATUS {
            let internal = format!("{name}@.io_snap");
            self.datasets
                .retain(|other, _| !other.starts_with(&internal));
        }
        let snapshot = format!("{name}@rebuild_snap");
        let clone = format!("{name}_rebuild_clone");
        if (property, value) == (STATUS, "Degraded") && !self.datasets.contains_key(&clone) {
            self.zfs(&["snapshot", &snapshot])?;
            self.zfs(&["clone", &snapshot, &clone])?;
        }
        Ok(())
    }

    fn destroy(&mut self, name: &str) -> Result<()> {
        self.get(name)?;
        let parent = name
            .strip_suffix("_rebuild_clone")
            .and_then(|parent| self.datasets.get(parent));
        ensure!(
            !parent.is_some_and(|parent| parent.contains_key(STATUS)),
            "cannot destroy '{name}': dataset is busy"
        );
        let is_its_snapshot = |other: &String| other.starts_with(&format!("{name}@"));
        let has_clones = self
            .datasets
            .values()
            .any(|other| other.get("origin").is_some_and(is_its_snapshot));
        ensure!(
            !has_clones,
            "cannot destroy '{name}': volume has dependent clones"
        );
        self.datasets
            .retain(|other, _| other != name && !is_its_snapshot(other));
        Ok(())
    }

    /// Clones come after their origins.
    fn with_dependants(&mut self, name: &str) -> Result<Vec<String>> {
        self.get(name)?;
        let is_clone = |other: &Properties| {
            other
                .get("origin")
                .is_some_and(|origin| origin.starts_with(&format!("{name}@")))
        };
        let clones: Vec<String> = self
            .datasets
            .iter()
            .filter(|entry| is_clone(entry.1))
            .map(|entry| entry.0.clone())
            .collect();
        clones.iter().try_fold(vec![name.into()], |all, clone| {
            Ok([all, self.with_dependants(clone)?].concat())
        })
    }

    fn list_snapshots(&mut self, name: &str) -> Result<()> {
        let volume = self
            .get(name)
            .ok()
            .filter(|volume| volume.get(TARGET).is_some_and(|target| !target.is_empty()));
        let error = volume.map_or(2, |volume| if volume.contains_key(STATUS) { 0 } else { 11 });
        ensure!(
            error == 0,
            "failed listsnap command for {name} with err {error}"
        );
        let snapshots = self
            .datasets
            .keys()
            .filter_map(|other| other.strip_prefix(name)?.strip_prefix('@'));
        let users: Value = snapshots
            .filter(|snapshot| *snapshot != "rebuild_snap")
            .map(|snapshot| (snapshot, ()))
            .collect();
        println!(
            "{}",
            json!({"name": name, "snaplist": users})
                .to_string()
                .replace('/', "\\/")
        );
        Ok(())
    }

    fn tabulate(&mut self, names: &str, name: &str) -> Result<()> {
        let volume = self.get(name)?;
        let first = name.len();
        let second = names.split(',').map(str::len).max().unwrap_or_default();
        let row = |[a, b, c, d]: [&str; 4]| println!("{a:first$}  {b:second$}  {c:6}  {d}");
        row(["NAME", "PROPERTY", "VALUE", "SOURCE"]);
        names.split(',').for_each(|property| {
            row([
                name,
                property,
                volume.get(property).map_or("-", String::as_str),
                "-",
            ]);
        });
        Ok(())
    }

    /// Disconnects every volume.
    pub fn drop_targets(&mut self) {
        for volume in self.datasets.values_mut() {
            volume.remove(STATUS);
        }
    }

    fn list(&mut self, options: &[&str], columns: &str, top: &str) -> Result<()> {
        if top != self.pool || !self.imported {
            self.get(top)?;
        }
        for (name, properties) in [(&self.pool, &self.top())]
            .into_iter()
            .chain(&self.datasets)
        {
            let is_below = options.contains(&"-r")
                && name.starts_with(top)
                && (options.contains(&"all") || !name.contains('@'));
            let cell = |column| match (column, properties.get(column)) {
                ("name", _) => name.as_str(),
                (_, Some(value)) => value,
                ("used" | "logicalused" | "logicalreferenced", _) if options.contains(&"-Hp") => {
                    "6144"
                }
                ("used" | "logicalused" | "logicalreferenced", _) => "6K",
                ("quorum" | "compression", _) => "off",
                (TARGET | REPLICA_ID, _) => "",
                _ => "-",
            };
            if name == top || is_below {
                println!(
                    "{}",
                    columns.split(',').map(cell).collect::<Vec<_>>().join("\t")
                );
            }
        }
        Ok(())
    }

    /// An absent volume and one without a target look alike, and neither is an error.
    #[expect(clippy::unnecessary_wraps, reason = "as the other commands")]
    fn stats(&self, only: Option<&str>) -> Result<()> {
        let active = self.datasets.iter().filter(|(name, volume)| {
            self.imported
                && volume.get(TARGET).is_some_and(|target| !target.is_empty())
                && only.is_none_or(|only| only == *name)
        });
        let entries = active.map(|(name, volume)| {
            let get = |property, default| volume.get(property).map_or(default, String::as_str);
            json!({
                "name": name, "status": get(STATUS, "Offline"), "quorum": u8::from(get("quorum", "off") == "on"),
                "readOnly": get(READ_ONLY, self.settings.get(READ_ONLY).map_or("off", String::as_str)), "rebuildStatus": get("standin:rebuild", "INIT"),
                "rebuildBytes": 0, "rebuildFailedCnt": 0,
            })
        });
        let stats: Vec<_> = entries.chain(only.map(|_| json!({"pool": {}}))).collect();
        let ours = json!({"stats": stats}).to_string().replace('/', "\\/");
        println!("{}", std::fs::read_to_string(file("stats")).unwrap_or(ours));
        Ok(())
    }
}

pub fn properties(options: &[&str]) -> Properties {
    let pairs = options.windows(2).filter_map(|pair| match pair {
        ["-o" | "-O", assignment] => assignment.split_once('='),
        ["-V", size] => Some(("volsize", *size)),
        ["-b", size] => Some(("volblocksize", *size)),
        _ => None,
    });
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}
