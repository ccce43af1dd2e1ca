//! The next change that brings a pool's disks in line with its instance's spec.

use quintet::outcome::{Error, Result};

use crate::{
    api::Reason,
    model::{Device, Disk, Group, RaidType, Topology},
};

/// How the pool's disks compare with the spec's devices.
#[derive(Debug, PartialEq)]
pub struct DiskReview {
    /// Fails if the spec asks for what zfs cannot do.
    pub change: Result<Option<DiskChange>>,
    /// The names of the devices that are being filled with their predecessors' data.
    pub resilvering: Vec<String>,
    /// The names of the devices that the pool cannot use.
    pub unavailable: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DiskChange {
    /// Adds a raid group, or disks to a stripe. It cannot be undone.
    Add(Group<Device>),
    Replace {
        old: Disk,
        new: Box<Device>,
    },
    /// Gives up the claim on the device that this one has replaced.
    EndReplacement(Box<Device>),
}

impl DiskReview {
    /// Whether nothing is left to do.
    pub fn is_settled(&self) -> bool {
        self.change == Ok(None) && self.resilvering.is_empty()
    }
}

/// Compares the `wanted` groups with the pool's `topology`.
pub fn review(wanted: &[Group<Device>], topology: &Topology) -> DiskReview {
    let mut unmatched: Vec<&Group<Disk>> = topology.iter().collect();
    let pairs: Vec<_> = wanted
        .iter()
        .map(|group| (group, take_counterpart(group, &mut unmatched)))
        .collect();
    let members: Vec<(&Device, &Disk)> = pairs
        .iter()
        .filter_map(|(wanted, actual)| Some((wanted, (*actual)?)))
        .flat_map(|(wanted, actual)| {
            let with_disk = |device| {
                Some((
                    device,
                    actual
                        .members
                        .iter()
                        .find(|disk| Device::is(device, disk))?,
                ))
            };
            wanted.members.iter().filter_map(with_disk)
        })
        .collect();
    let names_where = |holds: fn(&Disk) -> bool| {
        let found = members.iter().filter(|(_, disk)| holds(disk));
        found.map(|(device, _)| device.name.clone()).collect()
    };

    // A predecessor is wiped once it is given up, so the pool must have no disk but the spec's.
    let is_wanted = |name: &str| {
        wanted
            .iter()
            .flat_map(|group| &group.members)
            .any(|device| device.name == name)
    };
    let end_of_replacement = members
        .iter()
        .find(|(device, disk)| {
            !disk.is_resilvering && device.predecessor().is_some_and(|name| !is_wanted(name))
        })
        .map(|(device, _)| DiskChange::EndReplacement(Box::new((*device).clone())));
    let change = match unmatched.first() {
        Some(group) => Err(cannot_remove(&group.members.iter().collect::<Vec<_>>())),
        None => first_change(&pairs).map(|change| change.or(end_of_replacement)),
    };
    DiskReview {
        change,
        resilvering: names_where(|disk| disk.is_resilvering),
        unavailable: names_where(|disk| !disk.is_healthy),
    }
}

/// Removes from `groups` the one that `wanted` stands for, which is the one with most of its devices.
fn take_counterpart<'a>(
    wanted: &Group<Device>,
    groups: &mut Vec<&'a Group<Disk>>,
) -> Option<&'a Group<Disk>> {
    let in_common = |group: &Group<Disk>| {
        let is_wanted = |disk: &&Disk| wanted.members.iter().any(|device| device.is(disk));
        group.members.iter().filter(is_wanted).count()
    };
    let (index, _) = groups
        .iter()
        .enumerate()
        .filter(|(_, group)| wanted.is_like(group))
        .filter(|(_, group)| wanted.raid == RaidType::Stripe || in_common(group) > 0)
        .max_by_key(|(_, group)| in_common(group))?;
    Some(groups.remove(index))
}

/// Nothing is changed while any group is refused, since the spec may then not be meant as it is read.
fn first_change(pairs: &[(&Group<Device>, Option<&Group<Disk>>)]) -> Result<Option<DiskChange>> {
    let mut changes = Vec::new();
    for (wanted, actual) in pairs {
        changes.extend(match actual {
            Some(actual) => change_within(wanted, actual)?,
            None => Some(DiskChange::Add((*wanted).clone())),
        });
    }
    // To restore redundancy is more urgent than to add room.
    Ok(changes
        .into_iter()
        .min_by_key(|change| matches!(change, DiskChange::Add(_))))
}

fn change_within(wanted: &Group<Device>, actual: &Group<Disk>) -> Result<Option<DiskChange>> {
    let is_new = |device: &&Device| !actual.members.iter().any(|disk| device.is(disk));
    let is_dropped = |disk: &&Disk| !wanted.members.iter().any(|device| device.is(disk));
    let new: Vec<Device> = wanted.members.iter().filter(is_new).cloned().collect();
    let dropped: Vec<&Disk> = actual.members.iter().filter(is_dropped).collect();
    let new_names = names(&new).join(", ");
    match (&new[..], &dropped[..]) {
        ([], []) => Ok(None),
        ([], _) => Err(cannot_remove(&dropped)),
        (_, []) if wanted.raid == RaidType::Stripe => Ok(Some(DiskChange::Add(wanted.with(new)))),
        (_, []) => Err(refusal(format!(
            "{new_names} cannot join a raid group that exists; add a whole group"
        ))),
        ([new], [old]) => Ok(Some(DiskChange::Replace {
            old: (*old).clone(),
            new: Box::new(new.clone()),
        })),
        _ => Err(refusal(format!(
            "the spec has {new_names} in place of {}; replace one disk of a raid group at a time",
            paths(&dropped)
        ))),
    }
}

fn cannot_remove(disks: &[&Disk]) -> Error {
    refusal(format!(
        "the pool has {}, which the spec lacks or has in another kind of raid group; zfs can neither \
         remove a disk nor change a group's type",
        paths(disks)
    ))
}

/// The names of the BlockDevices of `devices`.
pub fn names(devices: &[Device]) -> Vec<String> {
    devices.iter().map(|device| device.name.clone()).collect()
}

fn paths(disks: &[&Disk]) -> String {
    let paths: Vec<&str> = disks.iter().map(|disk| &*disk.path).collect();
    paths.join(", ")
}

fn refusal(why: String) -> Error {
    Error::wait(Reason::UnsupportedChange, why)
}

/// The path under which `device` may be formatted for an instance on the node `host_name`. `folders`
/// are those that the controller can see. What is on the device is checked apart from this.
pub fn usable_path<'a>(device: &'a Device, host_name: &str, folders: &[String]) -> Result<&'a str> {
    let unusable = |why: &str| {
        Err(Error::wait(
            Reason::UnusableDevice,
            format!("the BlockDevice {} {why}", device.name),
        ))
    };
    let (Some(object), Some(path)) = (&device.object, device.aliases.first()) else {
        return unusable("does not exist, or has no path");
    };
    if let Some(other) = object
        .host_name()
        .filter(|other| !host_name.is_empty() && *other != host_name)
    {
        return unusable(&format!(
            "is on the node {other}, and the pool on {host_name}"
        ));
    }
    if device
        .claim
        .as_ref()
        .is_none_or(|claim| claim.metadata.is_deleting())
    {
        return unusable("has no BlockDeviceClaim of this instance's CStorPoolCluster");
    }
    let is_within = |folder: &String| std::path::Path::new(path).starts_with(folder);
    if !path.starts_with('/') || path.contains("/../") || !folders.iter().any(is_within) {
        return unusable(&format!(
            "is at {path}, which is in none of engine.deviceFolders"
        ));
    }
    Ok(path)
}

/// Fails if `new`, which has `size` bytes, is too small to replace `old`. zpool would notice that
/// only after it has labelled the device.
pub fn check_size(old: &Disk, new: &Device, size: u64) -> Result<()> {
    if size >= old.least_size {
        return Ok(());
    }
    let why = format!(
        "the BlockDevice {} has {size} bytes, and needs {} to replace {}",
        new.name, old.least_size, old.path
    );
    Err(Error::wait(Reason::UnusableDevice, why))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::names::{HOSTNAME_LABEL, PREDECESSOR},
        model::{RaidType::*, Role},
    };

    /// `a`, or `a<z` for a device whose claim names the predecessor `z`.
    fn device(text: &str) -> Device {
        let (name, predecessor) = text.split_once('<').unwrap_or((text, ""));
        let object = json!({"metadata": {"labels": {HOSTNAME_LABEL: "node"}}, "spec": {}});
        let claim = json!({"metadata": {"annotations": {PREDECESSOR: predecessor}}, "spec": {}});
        Device {
            name: name.into(),
            object: serde_json::from_value(object).ok(),
            claim: serde_json::from_value(claim).ok(),
            aliases: vec![format!("/dev/{name}")],
        }
    }

    /// `a`, or `a!` for a dead disk, or `a~` for one that is resilvering.
    fn disk(text: &str) -> Disk {
        let name = text.trim_end_matches(['!', '~']);
        Disk {
            guid: 0,
            least_size: 0,
            path: name.into(),
            aliases: vec![format!("/dev/{name}")],
            is_healthy: !text.ends_with('!'),
            is_resilvering: text.ends_with('~'),
        }
    }

    fn groups<T>(raid: RaidType, text: &str, member: fn(&str) -> T) -> Vec<Group<T>> {
        let group = |text: &str| Group {
            role: Role::Data,
            raid,
            members: text.split(' ').map(member).collect(),
        };
        text.split(", ").map(group).collect()
    }

    fn reviewed(raid: RaidType, wanted: &str, actual: &str) -> DiskReview {
        review(&groups(raid, wanted, device), &groups(raid, actual, disk))
    }

    fn in_words(review: DiskReview) -> String {
        match review.change {
            Ok(None) => "nothing".into(),
            Ok(Some(DiskChange::Add(group))) => group
                .members
                .iter()
                .fold("add".into(), |all, device| format!("{all} {}", device.name)),
            Ok(Some(DiskChange::Replace { old, new })) => {
                format!("replace {} with {}", old.path, new.name)
            }
            Ok(Some(DiskChange::EndReplacement(device))) => {
                format!("release {}", device.predecessor().unwrap())
            }
            Err(error) => error.message,
        }
    }

    #[test]
    fn each_difference_has_one_change_or_a_refusal() {
        for (raid, wanted, actual, expected) in [
            (Mirror, "d c, b a", "a b, c d", "nothing"),
            (Mirror, "a b, c d", "a b", "add c d"),
            (Stripe, "a b c", "a", "add b c"),
            (Mirror, "a c", "a b", "replace b with c"),
            (Stripe, "b", "a", "replace a with b"),
            (Mirror, "e f, a c<b", "a b!", "replace b with c"),
            (Mirror, "a b<z", "a b!", "replace b with b"),
            (Mirror, "a b", "a b!", "nothing"),
            (Mirror, "a c<b", "a c~", "nothing"),
            (Mirror, "a c<b", "a c", "release b"),
            (Mirror, "a c<b", "a b c", "the pool has b,"),
            (Stripe, "b c<b", "b c", "nothing"),
            (Mirror, "a b c", "a b", "c cannot join"),
            (Mirror, "c d", "a b", "the pool has a, b,"),
            (Stripe, "a", "a b", "the pool has b,"),
            (Stripe, "a c d", "a b", "the spec has c, d in place of b"),
            (
                Raidz,
                "g h i, a d e",
                "a b c",
                "the spec has d, e in place of b, c",
            ),
        ] {
            let found = in_words(reviewed(raid, wanted, actual));
            assert!(
                found.starts_with(expected),
                "{wanted} from {actual}: {found}"
            );
        }
        let retyped = review(&groups(Stripe, "a b", device), &groups(Mirror, "a b", disk));
        assert!(in_words(retyped).starts_with("the pool has a, b,"));
    }

    #[test]
    fn disks_are_reported_by_their_block_devices() {
        let review = reviewed(Mirror, "a b, c d", "a! b, c d~");
        assert!(!review.is_settled());
        assert_eq!([review.unavailable, review.resilvering], [["a"], ["d"]]);
    }

    #[test]
    fn only_a_claimed_device_of_this_node_is_formatted() {
        let refusal = |device: &Device, node| {
            usable_path(device, node, &["/dev".into()])
                .unwrap_err()
                .message
        };
        let at = |path: &str| Device {
            aliases: vec![path.into()],
            ..device("a")
        };
        assert_eq!(
            usable_path(&device("a"), "node", &["/dev/".into()]),
            Ok("/dev/a")
        );
        assert!(refusal(&device("a"), "other").contains("is on the node node"));
        assert!(
            refusal(
                &Device {
                    claim: None,
                    ..device("a")
                },
                "node"
            )
            .contains("no BlockDeviceClaim")
        );
        assert!(
            refusal(
                &Device {
                    object: None,
                    ..device("a")
                },
                "node"
            )
            .contains("does not exist")
        );
        for path in ["-f", "/device", "/dev/../etc/passwd"] {
            assert!(refusal(&at(path), "node").contains("in none of"), "{path}");
        }
    }
}
