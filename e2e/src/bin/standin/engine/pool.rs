//! The stand-in's `zpool`. A disk holds only a label with its pool's name.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    state::{Disk, Engine, READ_ONLY, Vdev, file},
    volumes::properties,
};

/// What the real engine makes of a file of one gibibyte: its `zpool get`, and the bytes that datasets can have.
const NEW_POOL: [(&str, &str); 4] = [
    (READ_ONLY, ""),
    ("size", "1008M"),
    ("allocated", "77K"),
    ("free", "1008M"),
];
const DISK_SIZE: u64 = 1 << 30;
const SPACE_PER_VDEV: u64 = 880 << 20;
const LABEL_SIZE: usize = 256;
const LABEL_PREFIX: &str = "stand-in pool ";

impl Engine {
    pub fn zpool(&mut self, arguments: &[&str]) -> Result<()> {
        if !file("resilver").exists() {
            self.disks().for_each(|disk| disk.replaces = None);
        }
        match arguments {
            ["create", rest @ ..] => self.create_pool(rest)?,
            ["import", rest @ ..] => self.import(rest)?,
            ["get", "-Hp", "name", "-o", "name"] if self.imported => println!("{}", self.pool),
            ["get", "-Hp", "name", "-o", "name"] => {}
            ["get", "-H", "-o", "value", names, pool] => {
                self.open(pool)?;
                names
                    .split(',')
                    .for_each(|name| println!("{}", self.pool_property(name)));
            }
            ["set", assignment, pool] => self.set_on_pool(pool, assignment)?,
            ["labelclear", path] => {
                let is_used = self.disks().any(|disk| disk.path == *path);
                ensure!(
                    !is_used,
                    "{path} is a member (ACTIVE) of pool \"{}\"",
                    self.pool
                );
                write_label(path, "")?;
            }
            [command, pool, rest @ ..] => self.open(pool)?.change(command, rest)?,
            _ => bail!("the stand-in does not know zpool {arguments:?}"),
        }
        Ok(())
    }

    fn change(&mut self, command: &str, arguments: &[&str]) -> Result<()> {
        match (command, arguments) {
            ("export", []) => {
                self.imported = false;
                self.drop_targets();
            }
            ("destroy", []) => *self = Self::default(),
            ("dump", []) => println!("{}", self.dump()),
            ("add", words) => {
                let vdevs = format_vdevs(words, &self.pool)?;
                self.vdevs.extend(vdevs);
            }
            ("offline", [name]) => self.disk(name)?.is_offline = true,
            ("replace", [old, new]) => {
                self.disk(old)?;
                check_unused(new)?;
                let new = format_disk(new, &self.pool)?;
                let disk = self.disk(old)?;
                let old = std::mem::replace(disk, new);
                disk.replaces = Some(old.into());
            }
            _ => bail!("the stand-in does not know zpool {command} {arguments:?}"),
        }
        Ok(())
    }

    fn create_pool(&mut self, arguments: &[&str]) -> Result<()> {
        let [pool, words @ ..] = operands(arguments) else {
            bail!("missing pool name argument");
        };
        // Without disks, which only the stand-in allows, a pool takes the place of any other.
        ensure!(
            words.is_empty() || self.open(pool).is_err(),
            "cannot create '{pool}': pool already exists"
        );
        *self = Self {
            vdevs: format_vdevs(words, pool)?,
            pool: (*pool).into(),
            imported: true,
            settings: properties(arguments),
            ..Self::default()
        };
        write_cache_file(arguments)
    }

    fn import(&mut self, arguments: &[&str]) -> Result<()> {
        let mut found = None;
        for option in arguments.windows(2) {
            let folder = match option {
                ["-d", folder] => (*folder).to_owned(),
                ["-c", cache] => {
                    std::fs::read_to_string(cache).context("failed to open cache file")?
                }
                _ => continue,
            };
            let mut stored = Self::read(Path::new(&folder))?;
            let is_whole = stored.disks().all(|disk| label(&disk.path).is_some());
            let is_ours = self.imported && stored.pool == self.pool;
            if !stored.pool.is_empty() && is_whole && !is_ours {
                found = Some(stored);
            }
        }

        let names = operands(arguments);
        let Some(new_name) = names.last() else {
            found.inspect(|stored| println!("   pool: {}", stored.pool));
            return Ok(());
        };
        let found = found.filter(|stored| stored.pool == names[0]);
        *self = found
            .with_context(|| format!("cannot import '{}': no such pool available", names[0]))?;
        self.rename(new_name);
        self.imported = true;
        self.is_read_only = arguments.contains(&"readonly=on");
        write_cache_file(arguments)
    }

    fn rename(&mut self, pool: &str) {
        let old = std::mem::replace(&mut self.pool, pool.into());
        let renamed = |name: &str| name.replacen(&old, pool, 1);
        for (name, mut dataset) in std::mem::take(&mut self.datasets) {
            dataset
                .entry("origin".into())
                .and_modify(|origin| *origin = renamed(origin));
            self.datasets.insert(renamed(&name), dataset);
        }
    }

    fn open(&mut self, pool: &str) -> Result<&mut Self> {
        ensure!(
            self.imported && pool == self.pool,
            "cannot open '{pool}': no such pool"
        );
        Ok(self)
    }

    fn disks(&mut self) -> impl Iterator<Item = &mut Disk> {
        self.vdevs.iter_mut().flat_map(|vdev| &mut vdev.disks)
    }

    /// The disk with this path or GUID.
    fn disk(&mut self, name: &str) -> Result<&mut Disk> {
        let found = self
            .disks()
            .find(|disk| disk.path == name || disk.guid.to_string() == name);
        found.context("no such device in pool")
    }

    /// The bytes that datasets can have.
    pub fn space(&self) -> u64 {
        SPACE_PER_VDEV * self.vdevs.iter().filter(|vdev| !vdev.is_log).count().max(1) as u64
    }

    fn pool_property(&self, name: &str) -> &str {
        let is_degraded = self
            .vdevs
            .iter()
            .flat_map(|vdev| &vdev.disks)
            .any(|disk| disk.is_offline);
        let default = match name {
            "health" if is_degraded => "DEGRADED",
            "health" => "ONLINE",
            "readonly" if self.is_read_only => "on",
            "readonly" => "off",
            _ => NEW_POOL
                .iter()
                .find(|(known, _)| *known == name)
                .map_or("-", |(_, value)| value),
        };
        self.settings.get(name).map_or(default, String::as_str)
    }

    pub fn set_on_pool(&mut self, pool: &str, assignment: &str) -> Result<()> {
        let (property, value) = assignment.split_once('=').context("missing '='")?;
        self.open(pool)?
            .settings
            .insert(property.into(), value.into());
        Ok(())
    }

    fn dump(&self) -> Value {
        let describe = |vdev: &Vdev| {
            let mut disks: Vec<Value> = vdev.disks.iter().map(dump_disk).collect();
            let mut described = match vdev.raid.as_str() {
                "" => disks.remove(0),
                "raidz" => json!({"type": "raidz", "nparity": 1, "children": disks}),
                "raidz2" => json!({"type": "raidz", "nparity": 2, "children": disks}),
                raid => json!({"type": raid, "children": disks}),
            };
            described["is_log"] = u8::from(vdev.is_log).into();
            described
        };
        json!({"vdev_tree": {"type": "root", "children": self.vdevs.iter().map(describe).collect::<Value>()}})
    }
}

fn dump_disk(disk: &Disk) -> Value {
    let state = if disk.is_offline { 2 } else { 7 };
    let leaf = json!({"type": "file", "guid": disk.guid, "path": disk.path, "vdev_stats": [0, state, 0, 0, 0, 0, DISK_SIZE]});
    match &disk.replaces {
        Some(old) => json!({"type": "replacing", "children": [dump_disk(old), leaf]}),
        None => leaf,
    }
}

/// What follows the options, each of which has a value.
fn operands<'a>(arguments: &'a [&'a str]) -> &'a [&'a str] {
    match arguments {
        [option, _, rest @ ..] if option.starts_with('-') => operands(rest),
        _ => arguments,
    }
}

fn write_cache_file(arguments: &[&str]) -> Result<()> {
    if let Some(path) = properties(arguments)
        .get("cachefile")
        .filter(|path| *path != "none")
    {
        std::fs::write(path, file("").as_os_str().as_encoded_bytes())?;
    }
    Ok(())
}

/// Reads words such as `mirror /a /b log /c`, and labels all of the disks or none.
fn format_vdevs(words: &[&str], pool: &str) -> Result<Vec<Vdev>> {
    words
        .iter()
        .filter(|word| word.starts_with('/'))
        .try_for_each(|path| check_unused(path))?;
    let mut vdevs: Vec<Vdev> = Vec::new();
    let mut is_log = false;
    for word in words {
        match (*word, vdevs.last_mut()) {
            ("log", _) => is_log = true,
            ("mirror" | "raidz" | "raidz2", _) => vdevs.push(Vdev {
                raid: (*word).into(),
                is_log,
                disks: Vec::new(),
            }),
            (path, Some(group)) if !group.raid.is_empty() && group.is_log == is_log => {
                group.disks.push(format_disk(path, pool)?);
            }
            (path, _) => vdevs.push(Vdev {
                raid: String::new(),
                is_log,
                disks: vec![format_disk(path, pool)?],
            }),
        }
    }
    Ok(vdevs)
}

/// Like the real engine, this does not look for a file system in a file.
fn check_unused(path: &str) -> Result<()> {
    File::open(path).with_context(|| format!("cannot open '{path}'"))?;
    match label(path) {
        Some(pool) => {
            bail!("use '-f' to override the following errors: {path} is part of pool '{pool}'")
        }
        None => Ok(()),
    }
}

fn format_disk(path: &str, pool: &str) -> Result<Disk> {
    write_label(path, &format!("{LABEL_PREFIX}{pool}"))?;
    Ok(Disk {
        guid: fastrand::u64(1..),
        path: path.into(),
        is_offline: false,
        replaces: None,
    })
}

fn write_label(path: &str, text: &str) -> Result<()> {
    let mut label = text.as_bytes().to_vec();
    label.resize(LABEL_SIZE, 0);
    Ok(File::options()
        .write(true)
        .open(path)?
        .write_all_at(&label, 0)?)
}

/// The name of the pool that the disk belongs to.
fn label(path: &str) -> Option<String> {
    let mut label = [0; LABEL_SIZE];
    File::open(path).ok()?.read_exact_at(&mut label, 0).ok()?;
    Some(
        str::from_utf8(&label)
            .ok()?
            .strip_prefix(LABEL_PREFIX)?
            .trim_end_matches('\0')
            .into(),
    )
}
