//! Sizes, as zfs reads them.

use quintet::parse::parse_quantity;

/// Parses a size in bytes. As in zfs, `5G` is as binary as `5Gi`. To read it as decimal would give
/// a replica that is smaller than its peers.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    // This refuses a suffix that is no unit at all.
    let amount = parse_quantity(text).ok()?;
    let bytes = match text[number.len()..].chars().next() {
        None | Some('B' | 'b') => amount,
        // Kubernetes stores some sizes in thousandths of a byte. Read as mebibytes, those would be a
        // pebibyte or more.
        Some('m') if text.ends_with('m') && amount >= f64::from(1 << 20) => amount,
        Some(prefix) => parse_quantity(&format!("{number}{prefix}i")).ok()?,
    };
    // Going through text refuses a number that does not fit, where a cast would clamp it.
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

    proptest! {
        #[test]
        fn whole_kibibytes_round_trip_and_junk_never_panics(count: u32, junk in "[0-9.]{0,50}[a-zA-Zé]{0,2}") {
            prop_assert_eq!(parse_size(&format!("{count}Ki")), Some(u64::from(count) * 1024));
            parse_size(&junk);
        }
    }
}
