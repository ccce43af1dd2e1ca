//! Checks a spec, and turns it into the volume to create.

use std::net::{IpAddr, SocketAddr};

use quintet::{
    meta::Meta,
    outcome::{Error, Result},
    parse::{parse_bool, parse_quantity},
};

use crate::{
    api::{INSTANCE_LABEL, IS_RESTORE, LEGACY_POOL_LABEL, RESTORE_COMPLETED, SOURCE_VOLUME, Spec},
    engine::{Name, REPLICA_ID, TARGET},
};

const CLONED: &str = "openebs.io/cloned";
const DEFAULT_BLOCK_SIZE: u32 = 4096;

#[derive(Debug, PartialEq)]
pub struct NewVolume {
    pub content: Content,
    pub properties: Vec<(&'static str, String)>,
}

#[derive(Debug, PartialEq)]
pub enum Content {
    Empty {
        size: u64,
        block_size: u32,
    },
    /// It has its snapshot's size and block size.
    Clone {
        source: Name,
        snapshot: Name,
    },
}

fn invalid(field: &str, why: &str) -> Error {
    Error::stall("FailValidate", format!("{field} {why}"))
}

impl NewVolume {
    pub fn new(meta: &Meta, spec: &Spec, has_vote: bool) -> Result<Self> {
        if [LEGACY_POOL_LABEL, INSTANCE_LABEL]
            .iter()
            .all(|label| meta.label(label).is_some_and(|it| !it.is_empty()))
        {
            return Err(invalid(
                "the labels",
                "name both a legacy pool and a pool instance",
            ));
        }
        check_switches(meta)?;
        let compression = if spec.compression.is_empty() {
            "on"
        } else {
            &spec.compression
        };
        let is_gzip = compression
            .strip_prefix("gzip-")
            .is_some_and(|level| matches!(level.as_bytes(), [b'1'..=b'9']));
        if !is_gzip && !["on", "off", "gzip", "lz4", "lzjb", "zle"].contains(&compression) {
            return Err(invalid(
                "spec.compression",
                "must be on, off, gzip, gzip-N, lz4, lzjb or zle",
            ));
        }
        let mut properties = vec![
            ("compression", compression.to_owned()),
            ("quorum", if has_vote { "on" } else { "off" }.into()),
            (REPLICA_ID, spec.replicaid.clone()),
            ("io.openebs:volname", meta.name.clone()),
        ];
        // A tab or a line break would come back in zfs's listing, and make the whole pool's unreadable.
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
        properties.extend((!is_being_restored(meta)).then(|| (TARGET, target.into())));
        Ok(Self {
            content: content(meta, spec)?,
            properties,
        })
    }

    pub fn has_vote(&self) -> bool {
        self.properties.contains(&("quorum", "on".into()))
    }
}

/// The address for the engine to dial. It reads what follows the first colon as a port, and speaks only IPv4.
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
        [&spec.target_ip, on_disk].map(|it| it.strip_suffix(":6060").unwrap_or(it));
    !actual.is_empty() && actual != wanted
}

/// Its data is still coming in, so no target may see it.
pub fn is_being_restored(meta: &Meta) -> bool {
    is_on(meta.annotation(IS_RESTORE)) && !is_on(meta.annotation(RESTORE_COMPLETED))
}

pub fn is_clone(meta: &Meta) -> bool {
    is_on(meta.label(CLONED))
}

/// Whether a label or an annotation says yes.
pub fn is_on(switch: Option<&str>) -> bool {
    switch.is_some_and(|text| parse_bool(text) == Ok(true))
}

/// Taken for a no, either would give an empty volume in place of the data that was asked for.
fn check_switches(meta: &Meta) -> Result<()> {
    for (name, text) in [
        (CLONED, meta.label(CLONED)),
        (IS_RESTORE, meta.annotation(IS_RESTORE)),
    ] {
        if let Some(Err(why)) = text.filter(|text| !text.is_empty()).map(parse_bool) {
            return Err(invalid(name, &why));
        }
    }
    Ok(())
}

fn content(meta: &Meta, spec: &Spec) -> Result<Content> {
    let size = parse_size(&spec.capacity).ok_or_else(|| {
        invalid(
            "spec.capacity",
            "is not a size such as 5Gi, 5GiB or 5368709120",
        )
    })?;
    if is_clone(meta) {
        let [source, snapshot] = [SOURCE_VOLUME, "openebs.io/snapshot"].map(|name| {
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

/// As zfs reads sizes: `5G` is as binary as `5Gi`. Read as decimal, it would give a replica that
/// is smaller than its peers.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    // The unit must be one, whatever it would mean elsewhere.
    let amount = parse_quantity(text).ok()?;
    let bytes = match text[number.len()..].chars().next() {
        None | Some('B' | 'b') => amount,
        // Kubernetes stores some sizes in thousandths of a byte. As mebibytes, these would be a pebibyte or more.
        Some('m') if text.ends_with('m') && amount >= f64::from(1 << 20) => amount,
        Some(prefix) => parse_quantity(&format!("{number}{prefix}i")).ok()?,
    };
    // Only a number that fits is read back.
    bytes.ceil().to_string().parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_suffix_is_binary() {
        for (text, bytes) in [
            ("5G", 5 << 30),
            ("5Gi", 5 << 30),
            ("1.5G", 3 << 29),
            ("1500m", 1500 << 20),
            ("5368709120000m", 5 << 30),
            ("0.1Ki", 103),
            ("4096", 4096),
            ("5GiB", 5 << 30),
            ("5 gb", 5 << 30),
            ("1e9", 1_000_000_000),
        ] {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for text in ["", "G", "5n", "-1G", "5i", "99999E", "5 Gigs"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }

    #[test]
    fn a_spec_and_its_switches_are_read_as_people_type_them() {
        let spec = serde_json::json!({"targetIP": "127.0.0.1\n", "capacity": "1GiB", "blockSize": "8K", "compression": "LZ4"});
        let volume = |cloned| {
            let meta =
                serde_json::from_value(serde_json::json!({"labels": {CLONED: cloned}})).unwrap();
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
    fn case_10_a_bad_spec_is_refused_with_its_field() {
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

    proptest! {
        #[test]
        fn whole_kibibytes_round_trip_and_junk_never_panics(count: u32, junk in "[0-9.]{0,50}[a-zA-Zé]{0,2}") {
            prop_assert_eq!(parse_size(&format!("{count}Ki")), Some(u64::from(count) * 1024));
            parse_size(&junk);
        }
    }
}
