//! Checks a spec, and turns it into the volume to create.

use std::net::{IpAddr, SocketAddr};

use quintet::{
    meta::Meta,
    outcome::{Error, Result},
    parse::parse_bool,
};

use super::{
    inventory::{REPLICA_ID, TARGET},
    name::Name,
    size::parse_size,
};
use crate::api::{
    Reason, Spec,
    names::{
        CLONED_LABEL, INSTANCE_LABEL, IS_RESTORE, LEGACY_POOL_LABEL, RESTORE_COMPLETED,
        SOURCE_SNAPSHOT, SOURCE_VOLUME, VOLUME_LABEL,
    },
};

const DEFAULT_BLOCK_SIZE: u32 = 4096;

/// A volume that is to be created.
#[derive(Debug, PartialEq)]
pub struct NewVolume {
    pub content: Content,
    /// The volume's zfs properties.
    pub properties: Vec<(&'static str, String)>,
}

/// What a new volume holds.
#[derive(Debug, PartialEq)]
pub enum Content {
    Empty {
        size: u64,
        block_size: u32,
    },
    /// A snapshot's data, with the snapshot's size and block size.
    Clone {
        source: Name,
        snapshot: Name,
    },
}

fn invalid(field: &str, why: &str) -> Error {
    Error::stall(Reason::FailValidate, format!("{field} {why}"))
}

impl NewVolume {
    /// Validates a replica. `has_quorum` says whether the empty volume counts towards the quorum.
    pub fn new(meta: &Meta, spec: &Spec, has_quorum: bool) -> Result<Self> {
        if [LEGACY_POOL_LABEL, INSTANCE_LABEL]
            .iter()
            .all(|label| meta.label(label).is_some_and(|uid| !uid.is_empty()))
        {
            return Err(invalid(
                "the labels",
                "name both a legacy pool and a pool instance",
            ));
        }
        check_booleans(meta)?;
        let mut properties = vec![
            (
                "compression",
                compression("spec.compression", &spec.compression, "on")?.to_owned(),
            ),
            ("quorum", if has_quorum { "on" } else { "off" }.into()),
            (REPLICA_ID, spec.replicaid.clone()),
            ("io.openebs:volname", meta.name.clone()),
        ];
        // A tab or a line break would come back in `zfs list`, and make all of its output unreadable.
        if !spec.replicaid.is_empty() && Name::new(&spec.replicaid).is_err() {
            return Err(invalid(
                "spec.replicaid",
                "may hold only letters, digits, `-`, `_` and `.`",
            ));
        }
        if !spec.zvol_workers.is_empty() {
            let workers = spec
                .zvol_workers
                .parse::<u16>()
                .map_err(|_| invalid("spec.zvolWorkers", "is not a number"))?;
            properties.push(("io.openebs:zvol_workers", workers.to_string()));
        }
        let target = target(spec)?;
        if !is_being_restored(meta) {
            properties.push((TARGET, target.into()));
        }
        Ok(Self {
            content: content(meta, spec)?,
            properties,
        })
    }

    /// Whether the volume is created with `quorum=on`.
    pub fn has_quorum(&self) -> bool {
        self.properties.contains(&("quorum", "on".into()))
    }
}

/// The name of a replica's volume.
pub fn name_of(meta: &Meta) -> Result<Name> {
    Name::new(meta.label(VOLUME_LABEL).unwrap_or_default())
        .map_err(|why| invalid(&format!("the label {VOLUME_LABEL}:"), &why))
}

/// The address for the engine to dial. The engine speaks only IPv4, and reads whatever follows the
/// first colon as a port.
pub fn target(spec: &Spec) -> Result<&str> {
    let with_port = spec
        .target_ip
        .parse::<SocketAddr>()
        .map(|address| address.ip());
    match with_port.or_else(|_| spec.target_ip.parse()) {
        Ok(IpAddr::V4(_)) => Ok(&spec.target_ip),
        Ok(IpAddr::V6(_)) => Err(invalid(
            "spec.targetIP",
            "is IPv6, which the cStor engine cannot dial; give the target's Service an IPv4 address",
        )),
        Err(_) => Err(invalid("spec.targetIP", "is not an IP address")),
    }
}

/// Whether the volume dials another address than the spec's. The port is optional.
pub fn has_drifted(spec: &Spec, on_disk: &str) -> bool {
    let [wanted, actual] =
        [&spec.target_ip, on_disk].map(|address| address.strip_suffix(":6060").unwrap_or(address));
    !actual.is_empty() && actual != wanted
}

/// Whether the volume's data comes from a backup, and the volume has not gone into service yet.
pub fn is_restore(meta: &Meta) -> bool {
    is_true(meta.annotation(IS_RESTORE))
}

/// Whether the volume's data is still arriving from a backup, so that no target may connect.
pub fn is_being_restored(meta: &Meta) -> bool {
    is_restore(meta) && !is_true(meta.annotation(RESTORE_COMPLETED))
}

/// Whether the volume is made from another volume's snapshot.
pub fn is_clone(meta: &Meta) -> bool {
    is_true(meta.label(CLONED_LABEL))
}

/// Whether a label or an annotation is true.
pub fn is_true(value: Option<&str>) -> bool {
    value.is_some_and(|text| parse_bool(text) == Ok(true))
}

/// Fails on a mistyped boolean. To read it as false would give an empty volume in place of a clone
/// or a restore.
fn check_booleans(meta: &Meta) -> Result<()> {
    for (name, text) in [
        (CLONED_LABEL, meta.label(CLONED_LABEL)),
        (IS_RESTORE, meta.annotation(IS_RESTORE)),
    ] {
        if let Some(Err(why)) = text.filter(|text| !text.is_empty()).map(parse_bool) {
            return Err(invalid(name, &why));
        }
    }
    Ok(())
}

/// Checks the compression that is `given` in `field`.
pub fn compression<'a>(field: &str, given: &'a str, default: &'a str) -> Result<&'a str> {
    let is_gzip_level = |name: &str| {
        matches!(
            name.strip_prefix("gzip-").map(str::as_bytes),
            Some([b'1'..=b'9'])
        )
    };
    match given {
        "" => Ok(default),
        name @ ("on" | "off" | "gzip" | "lz4" | "lzjb" | "zle") => Ok(name),
        name if is_gzip_level(name) => Ok(name),
        _ => Err(invalid(
            field,
            "must be on, off, gzip, gzip-N, lz4, lzjb or zle",
        )),
    }
}

fn content(meta: &Meta, spec: &Spec) -> Result<Content> {
    let size = parse_size(&spec.capacity).ok_or_else(|| {
        invalid(
            "spec.capacity",
            "is not a size such as 5Gi, 5GiB or 5368709120",
        )
    })?;
    if is_clone(meta) {
        let [source, snapshot] = [SOURCE_VOLUME, SOURCE_SNAPSHOT].map(|name| {
            Name::new(meta.annotation(name).unwrap_or_default())
                .map_err(|why| invalid(&format!("the annotation {name}:"), &why))
        });
        return Ok(Content::Clone {
            source: source?,
            snapshot: snapshot?,
        });
    }
    let block_size = match spec.block_size.as_str() {
        "" | "0" => DEFAULT_BLOCK_SIZE,
        given => parse_size(given)
            .and_then(|bytes| bytes.try_into().ok())
            .unwrap_or(0),
    };
    if !block_size.is_power_of_two() || !(512..=131_072).contains(&block_size) {
        return Err(invalid(
            "spec.blockSize",
            "must be a power of two from 512 to 131072",
        ));
    }
    if size == 0 || !size.is_multiple_of(block_size.into()) {
        return Err(invalid(
            "spec.capacity",
            &format!("must be a positive multiple of the block size, {block_size}"),
        ));
    }
    Ok(Content::Empty { size, block_size })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_and_its_switches_are_read_as_people_type_them() {
        let spec = serde_json::json!({"targetIP": "127.0.0.1\n", "capacity": "1GiB", "blockSize": "8K", "compression": "LZ4"});
        let volume = |cloned| {
            let meta =
                serde_json::from_value(serde_json::json!({"labels": {CLONED_LABEL: cloned}}))
                    .unwrap();
            NewVolume::new(&meta, &spec.clone().into(), true).map(|volume| volume.content)
        };
        assert_eq!(
            volume("no"),
            Ok(Content::Empty {
                size: 1 << 30,
                block_size: 8192
            })
        );
        assert!(volume("True").unwrap_err().message.contains(SOURCE_VOLUME));
        assert!(
            volume("ture")
                .unwrap_err()
                .message
                .starts_with("openebs.io/cloned must be true or false")
        );
    }

    #[test]
    fn a_bad_spec_is_refused_with_its_field() {
        let good = Spec {
            target_ip: "127.0.0.1".into(),
            capacity: "1Gi".into(),
            ..Spec::default()
        };
        assert!(NewVolume::new(&Meta::default(), &good, true).is_ok());
        for (spec, field) in [
            (
                Spec {
                    capacity: "1000000000".into(),
                    ..good.clone()
                },
                "capacity",
            ),
            (
                Spec {
                    capacity: "0".into(),
                    ..good.clone()
                },
                "capacity",
            ),
            (
                Spec {
                    block_size: "1000".into(),
                    ..good.clone()
                },
                "blockSize",
            ),
            (
                Spec {
                    target_ip: String::new(),
                    ..good.clone()
                },
                "targetIP",
            ),
            (
                Spec {
                    target_ip: "fd00::1".into(),
                    ..good.clone()
                },
                "targetIP is IPv6",
            ),
            (
                Spec {
                    target_ip: "[fd00::1]:6060".into(),
                    ..good.clone()
                },
                "targetIP is IPv6",
            ),
            (
                Spec {
                    replicaid: "ABC\n".into(),
                    ..good.clone()
                },
                "replicaid",
            ),
            (
                Spec {
                    zvol_workers: "-o".into(),
                    ..good.clone()
                },
                "zvolWorkers",
            ),
            (
                Spec {
                    compression: "zstd".into(),
                    ..good.clone()
                },
                "compression",
            ),
        ] {
            assert!(
                NewVolume::new(&Meta::default(), &spec, true)
                    .unwrap_err()
                    .message
                    .starts_with(&format!("spec.{field}"))
            );
        }
    }
}
