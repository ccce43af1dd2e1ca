//! Kubernetes' notation for amounts.
//!
//! Annotations and free-form fields also hold sizes as people type them, such as `5 GiB`, which a
//! strict parser of quantities refuses.

/// Reads a Kubernetes quantity, such as `500m`, `1e3` or `1Gi`, or a size as people write it, such as `5 GiB`.
pub fn parse_quantity(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    match number
        .trim_end()
        .parse()
        .ok()
        .and_then(|number| scale(number, suffix))
    {
        Some(amount) if amount.is_finite() => Ok(amount),
        _ => Err("must be a number or a quantity, such as 2, 0.5, 500m, 10k or 5Gi".into()),
    }
}

/// Multiplies `number` by its `suffix`. Case matters only where it tells milli from mega.
fn scale(number: f64, suffix: &str) -> Option<f64> {
    match suffix {
        "n" => return Some(number / 1e9),
        "u" | "µ" => return Some(number / 1e6),
        "m" => return Some(number / 1e3),
        _ => {}
    }
    let suffix = suffix.to_ascii_uppercase();
    let suffix = suffix.strip_suffix('B').unwrap_or(&suffix);
    let (base, prefix) = match suffix.strip_suffix('I') {
        _ if suffix.is_empty() => return Some(number),
        Some(prefix) => (1024_f64, prefix),
        None => (1000_f64, suffix),
    };
    let (_, power) = ["K", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip(1..)
        .find(|(known, _)| *known == prefix)?;
    Some(number * base.powi(power))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_each_notation() {
        for (text, amount) in [
            ("4", 4.0),
            ("+.5", 0.5),
            ("1500m", 1.5),
            ("100u", 1e-4),
            ("5n", 5e-9),
            ("2Ki", 2048.0),
            ("3M", 3e6),
            ("1e3", 1e3),
            ("1E", 1e18),
            ("5GiB", 5_368_709_120.0),
            (" 2 mb\n", 2e6),
        ] {
            assert_eq!(parse_quantity(text), Ok(amount), "{text}");
        }
        for text in ["", "Gi", "1x", "1é", "5i", "1e999", "0,5", "NaN"] {
            assert!(
                parse_quantity(text).unwrap_err().contains("such as"),
                "{text}"
            );
        }
    }

    proptest::proptest! {
        #[test]
        fn a_quantity_is_finite_or_refused(count: u32, text in "-?([0-9.]{0,20}|inf|NaN)(e[0-9]{1,3})?[kKMEmié]{0,2}") {
            assert_eq!(parse_quantity(&format!("{count}Mi")), Ok(f64::from(count) * 1_048_576.0));
            assert!(parse_quantity(&text).ok().is_none_or(f64::is_finite));
        }
    }
}
