//! Reads the tree of devices that `zpool dump` prints.

use serde::Deserialize;

use crate::model::{Disk, Group, RaidType, Role, Topology};

/// The places in a device's `vdev_stats` of its state, and of the least size of a replacement.
const STATE: usize = 1;
const LEAST_SIZE: usize = 6;
const HEALTHY: u64 = 7;

#[derive(Deserialize)]
struct Dump {
    vdev_tree: Vdev,
}

/// A disk, a raid group, or the pair of an old disk and its replacement.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Vdev {
    r#type: String,
    guid: u64,
    path: String,
    whole_disk: u64,
    is_log: u64,
    nparity: u64,
    #[serde(rename = "vdev_stats")]
    stats: Vec<u64>,
    children: Vec<Vdev>,
}

pub fn topology(dump: &str) -> Result<Topology, String> {
    let dump: Dump = serde_json::from_str(dump)
        .map_err(|error| format!("cannot read the output of zpool dump: {error}"))?;
    let mut topology = Topology::new();
    for vdev in &dump.vdev_tree.children {
        let (raid, members) = match (vdev.r#type.as_str(), vdev.nparity) {
            // A write cache that was removed leaves this.
            ("hole", _) => continue,
            ("mirror", _) => (RaidType::Mirror, &vdev.children[..]),
            ("raidz", 3) => (RaidType::Raidz3, &vdev.children[..]),
            ("raidz", 2) => (RaidType::Raidz2, &vdev.children[..]),
            ("raidz", _) => (RaidType::Raidz, &vdev.children[..]),
            _ => (RaidType::Stripe, std::slice::from_ref(vdev)),
        };
        let role = if vdev.is_log == 1 {
            Role::WriteCache
        } else {
            Role::Data
        };
        let members = members.iter().map(disk).collect();
        Group {
            role,
            raid,
            members,
        }
        .add_to(&mut topology);
    }
    if topology.is_empty() {
        return Err("zpool dump shows no disk".into());
    }
    Ok(topology)
}

fn disk(vdev: &Vdev) -> Disk {
    if let Some(replacement) = vdev.children.last() {
        return Disk {
            is_resilvering: true,
            ..disk(replacement)
        };
    }
    let mut aliases = vec![vdev.path.clone()];
    if vdev.whole_disk == 1 {
        aliases.extend(disk_of_first_partition(&vdev.path).map(Into::into));
    }
    Disk {
        guid: vdev.guid,
        path: vdev.path.clone(),
        aliases,
        least_size: vdev.stats.get(LEAST_SIZE).copied().unwrap_or_default(),
        is_healthy: vdev.stats.get(STATE) == Some(&HEALTHY),
        is_resilvering: false,
    }
}

/// Linux names the first partition `LINK-part1`, `nvme0n1p1` or `sda1`.
fn disk_of_first_partition(path: &str) -> Option<&str> {
    let ends_in_digit = |disk: &&str| disk.ends_with(|last: char| last.is_ascii_digit());
    path.strip_suffix("-part1")
        .or_else(|| path.strip_suffix("p1").filter(ends_in_digit))
        .or_else(|| path.strip_suffix('1'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_whole_disk_is_known_by_its_own_path() {
        let paths = ["/dev/sdp1", "/dev/nvme0n1p1", "/dev/disk/by-id/ata-1-part1"];
        assert_eq!(
            paths.map(|path| disk_of_first_partition(path).unwrap()),
            ["/dev/sdp", "/dev/nvme0n1", "/dev/disk/by-id/ata-1"]
        );
    }

    #[test]
    fn a_replacement_stands_in_the_place_of_the_old_disk() {
        let leaf = |path, state| json!({"type": "disk", "path": path, "whole_disk": 1, "vdev_stats": [0, state]});
        let replacing = json!({"type": "replacing", "children": [leaf("/a1", 4), leaf("/b1", 7)]});
        let raid = json!({"type": "raidz", "nparity": 2, "children": [replacing, leaf("/c1", 4)]});
        let log = json!({"type": "file", "path": "/log1", "is_log": 1});
        let tree = json!({"vdev_tree": {"children": [raid, log, {"type": "hole"}, log]}});

        let [data, cache] = &topology(&tree.to_string()).unwrap()[..] else {
            panic!("not two groups")
        };
        let [new, dead] = &data.members[..] else {
            panic!("not two disks")
        };
        assert_eq!(data.raid, RaidType::Raidz2);
        assert!(new.aliases == ["/b1", "/b"] && new.is_resilvering && new.is_healthy);
        assert!(!dead.is_resilvering && !dead.is_healthy);
        assert_eq!(
            (
                cache.role,
                cache.members.len(),
                cache.members[0].aliases.len()
            ),
            (Role::WriteCache, 2, 1)
        );
        assert!(topology(r#"{"vdev_tree": {}}"#).is_err());
    }
}
