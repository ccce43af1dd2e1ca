//! Kubernetes' notation for amounts.

/// A Kubernetes quantity, such as `500m` or `1Gi`.
pub fn parse_quantity(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = |prefix: &str| {
        ["k", "M", "G", "T", "P", "E"]
            .iter()
            .zip(1..)
            .find(|(it, _)| it.eq_ignore_ascii_case(prefix))
            .map(|(_, power)| power)
    };
    let unit = match &quantity[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        suffix => match suffix.strip_suffix('i') {
            Some(prefix) => 1024_f64.powi(power(prefix)?),
            None => 1000_f64.powi(power(suffix)?),
        },
    };
    Some(number.parse::<f64>().ok()? * unit).filter(|value| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_each_notation() {
        for (text, value) in
            [("4", 4.0), ("1500m", 1.5), ("2Ki", 2048.0), ("1Mi", 1_048_576.0), ("3M", 3e6), ("1e3", 1e3)]
        {
            assert_eq!(parse_quantity(text), Some(value), "{text}");
        }
        assert_eq!(["", "Gi", "1x", "1é", "1e999"].map(parse_quantity), [None; 5]);
    }

    proptest::proptest! {
        #[test]
        fn a_quantity_is_finite_or_refused(count: u32, text in "-?([0-9.]{0,20}|inf|NaN)(e[0-9]{1,3})?[kKMEmié]{0,2}") {
            assert_eq!(parse_quantity(&format!("{count}Mi")), Some(f64::from(count) * 1_048_576.0));
            assert!(parse_quantity(&text).is_none_or(f64::is_finite));
        }
    }
}
