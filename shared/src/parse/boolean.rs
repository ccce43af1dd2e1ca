//! Booleans.

/// Reads what Go and YAML take for a boolean, in any case.
pub fn parse_bool(text: &str) -> Result<bool, String> {
    match text
        .trim()
        .trim_matches(['"', '\''])
        .to_ascii_lowercase()
        .as_str()
    {
        "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err("must be true or false; yes, no, on, off, 1 and 0 work too".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn booleans_are_read_as_go_and_yaml_spell_them() {
        for text in [
            "true", "True", "TRUE", "yes", "On", "1", " true\n", "\"true\"",
        ] {
            assert_eq!(parse_bool(text), Ok(true), "{text}");
        }
        for text in ["false", "False", "no", "OFF", "0"] {
            assert_eq!(parse_bool(text), Ok(false), "{text}");
        }
        for text in ["", "ture", "2", "until monday"] {
            assert!(
                parse_bool(text).unwrap_err().contains("true or false"),
                "{text}"
            );
        }
    }
}
