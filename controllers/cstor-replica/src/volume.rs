//! Checks a spec, and turns it into the volume to create.

use std::net::{IpAddr, SocketAddr};

use quintet::{Error, Result};

use crate::{api::Spec, engine::Name};

const DEFAULT_BLOCK_SIZE: u32 = 4096;

#[derive(Debug, PartialEq)]
pub struct NewVolume {
    pub size: u64,
    pub block_size: u32,
    pub properties: Vec<(&'static str, String)>,
}

impl NewVolume {
    pub fn new(replica_name: &str, spec: &Spec, quorum: bool) -> Result<Self> {
        let invalid = |field: &str, why: &str| Error::invalid_spec(format!("spec.{field} {why}"));
        let block_size = if spec.block_size == 0 { DEFAULT_BLOCK_SIZE } else { spec.block_size };
        if !block_size.is_power_of_two() || !(512..=131_072).contains(&block_size) {
            return Err(invalid("blockSize", "must be a power of two from 512 to 131072"));
        }
        let size = parse_size(&spec.capacity).ok_or_else(|| invalid("capacity", "is not a size such as 5Gi"))?;
        if size == 0 || !size.is_multiple_of(block_size.into()) {
            return Err(invalid("capacity", &format!("must be a positive multiple of the block size, {block_size}")));
        }
        if spec.target_ip.parse::<IpAddr>().is_err() && spec.target_ip.parse::<SocketAddr>().is_err() {
            return Err(invalid("targetIP", "is not an IP address"));
        }
        // A tab or a line break would come back in zfs's listing, and make the whole pool's unreadable.
        for (field, value) in
            [("replicaid", &spec.replicaid), ("compression", &spec.compression), ("zvolWorkers", &spec.zvol_workers)]
        {
            if !value.is_empty() && Name::new(value).is_err() {
                return Err(invalid(field, "may hold only letters, digits, `-`, `_` and `.`"));
            }
        }
        let compression = if spec.compression.is_empty() { "on" } else { &spec.compression };
        let mut properties = vec![
            ("compression", compression.to_owned()),
            ("quorum", if quorum { "on" } else { "off" }.into()),
            ("io.openebs:zvol_replica_id", spec.replicaid.clone()),
            ("io.openebs:volname", replica_name.into()),
            ("io.openebs:targetip", spec.target_ip.clone()),
        ];
        if !spec.zvol_workers.is_empty() {
            properties.push(("io.openebs:zvol_workers", spec.zvol_workers.clone()));
        }
        Ok(Self { size, block_size, properties })
    }
}

/// As zfs reads sizes: `5G` is as binary as `5Gi`. Read as decimal, it would give a replica that
/// is smaller than its peers.
fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let unit = unit.to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T", "P", "E"]
        .iter()
        .position(|&prefix| unit == prefix || (!prefix.is_empty() && unit.strip_suffix('I') == Some(prefix)))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << (10 * power))?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    scaled.is_multiple_of(divisor).then(|| (scaled / divisor).try_into().ok())?
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_suffix_is_binary() {
        for (text, bytes) in
            [("5G", 5 << 30), ("5Gi", 5 << 30), ("1.5G", 3 << 29), ("1500m", 1500 << 20), ("4096", 4096)]
        {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for text in ["", "G", "1e9", "-1G", "5i", "1.1G", "99999E", "5 G"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }

    #[test]
    fn a_bad_spec_is_refused_with_its_field() {
        let good = Spec { target_ip: "127.0.0.1".into(), capacity: "1Gi".into(), ..Spec::default() };
        assert!(NewVolume::new("r", &good, true).is_ok());
        for (spec, field) in [
            (Spec { capacity: "1000000000".into(), ..good.clone() }, "capacity"),
            (Spec { capacity: "0".into(), ..good.clone() }, "capacity"),
            (Spec { block_size: 1000, ..good.clone() }, "blockSize"),
            (Spec { target_ip: String::new(), ..good.clone() }, "targetIP"),
            (Spec { replicaid: "ABC\n".into(), ..good.clone() }, "replicaid"),
            (Spec { compression: "on\t".into(), ..good.clone() }, "compression"),
        ] {
            assert!(NewVolume::new("r", &spec, true).unwrap_err().message.starts_with(&format!("spec.{field}")));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whole_kibibytes_round_trip_and_junk_never_panics(count: u32, junk in "[0-9.]{0,50}[a-zA-Zé]{0,2}") {
            prop_assert_eq!(parse_size(&format!("{count}Ki")), Some(u64::from(count) * 1024));
            parse_size(&junk);
        }
    }
}
