//! The raid groups that a CStorPoolInstance asks for.

use std::collections::BTreeSet;

use quintet::outcome::{Error, Result};
use serde_json::Value;
use strum::{EnumString, IntoStaticStr};

use crate::api::text_of;

/// What a raid group holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Data,
    WriteCache,
}

/// How a raid group spreads its data. All but `stripe` are zpool's words too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum RaidType {
    Stripe,
    Mirror,
    Raidz,
    Raidz2,
    Raidz3,
}

/// A raid group of BlockDevices' names, of devices, or of a pool's disks. All striped members of one
/// role are one group, as zpool knows no boundary between them.
#[derive(Clone, Debug, PartialEq)]
pub struct Group<T> {
    pub role: Role,
    pub raid: RaidType,
    pub members: Vec<T>,
}

impl<T> Group<T> {
    /// A group of the same kind, with other `members`.
    pub fn with<U>(&self, members: Vec<U>) -> Group<U> {
        Group {
            role: self.role,
            raid: self.raid,
            members,
        }
    }

    /// Whether `other` has the same role and type.
    pub fn is_like<U>(&self, other: &Group<U>) -> bool {
        self.role == other.role && self.raid == other.raid
    }

    /// Appends the group to `groups`, or to their stripe of the same role.
    pub fn add_to(self, groups: &mut Vec<Self>) {
        let stripe = groups
            .iter_mut()
            .find(|other| self.raid == RaidType::Stripe && self.is_like(other));
        match stripe {
            Some(stripe) => stripe.members.extend(self.members),
            None => groups.push(self),
        }
    }
}

/// The groups of an instance's spec, with the names of their BlockDevices. Data comes first.
pub type Layout = Vec<Group<String>>;

/// Reads the layout of an instance's `spec`.
pub fn layout_of(spec: &Value) -> Result<Layout> {
    let mut layout = Layout::new();
    for (role, field, type_field) in [
        (Role::Data, "dataRaidGroups", "dataRaidGroupType"),
        (
            Role::WriteCache,
            "writeCacheRaidGroups",
            "writeCacheGroupType",
        ),
    ] {
        for group in spec[field].as_array().into_iter().flatten() {
            let raid = text_of(&spec["poolConfig"][type_field]).trim().parse();
            let raid = raid.map_err(|_| {
                Error::invalid_spec(format!(
                    "spec.poolConfig.{type_field} must be stripe, mirror, raidz or raidz2"
                ))
            })?;
            let devices = group["blockDevices"].as_array().into_iter().flatten();
            let members: Vec<String> = devices
                .map(|device| text_of(&device["blockDeviceName"]).trim().to_owned())
                .collect();
            if members.is_empty() || members.iter().any(String::is_empty) {
                return Err(Error::invalid_spec(format!(
                    "each of spec.{field} needs blockDevices, each with a blockDeviceName"
                )));
            }
            Group {
                role,
                raid,
                members,
            }
            .add_to(&mut layout);
        }
    }

    let mut seen = BTreeSet::new();
    let mut names = layout.iter().flat_map(|group| &group.members);
    if let Some(name) = names.find(|name| !seen.insert(*name)) {
        return Err(Error::invalid_spec(format!(
            "the spec names the BlockDevice {name} twice"
        )));
    }
    Ok(layout)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn layout(raid: &str, groups: &[&[&str]]) -> Result<Layout> {
        let group = |names: &&[&str]| {
            let devices: Vec<_> = names
                .iter()
                .map(|name| json!({"blockDeviceName": name}))
                .collect();
            json!({"blockDevices": devices})
        };
        let groups: Vec<_> = groups.iter().map(group).collect();
        layout_of(&json!({"poolConfig": {"dataRaidGroupType": raid}, "dataRaidGroups": groups}))
    }

    #[test]
    fn stripes_are_one_group_and_mirrors_stay_apart() {
        let groups: [&[&str]; 2] = [&["a", "b"], &["c ", "d"]];
        assert_eq!(
            layout("Stripe ", &groups).unwrap()[0].members,
            ["a", "b", "c", "d"]
        );
        assert_eq!(layout("mirror", &groups).unwrap()[1].members, ["c", "d"]);
    }

    #[test]
    fn a_bad_layout_is_refused_with_its_cause() {
        for (refused, cause) in [
            (layout("raid5", &[&["a"]]), "dataRaidGroupType must be"),
            (layout("stripe", &[&[]]), "needs blockDevices"),
            (layout("mirror", &[&["a", "b"], &["b", "c"]]), "b twice"),
        ] {
            assert!(refused.unwrap_err().message.contains(cause), "{cause}");
        }
    }
}
