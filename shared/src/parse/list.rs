//! Lists of words, such as names or addresses.

const QUOTES: [char; 2] = ['"', '\''];

/// Reads words that are separated by commas, semicolons or white space, or are a JSON or YAML list.
pub fn parse_list(text: &str) -> Result<Vec<String>, String> {
    let text = text.trim();
    let items = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(text);
    let mut words = Vec::new();
    for item in items.split(|c: char| c == ',' || c == ';' || c.is_whitespace()) {
        match item.trim_matches(QUOTES) {
            "" | "-" => {}
            word if word.contains(QUOTES) => {
                return Err(
                    "must be a list: items separated by commas, spaces or line breaks, or a \
                     JSON list"
                        .into(),
                );
            }
            word => words.push(word.into()),
        }
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_separator_gives_the_same_list() {
        for text in [
            "a,b",
            "a, b,",
            "a b",
            "a;b",
            "a\r\nb\r\n",
            r#"["a","b"]"#,
            "[a, b]",
            "- a\n- b\n",
            "'a', 'b'",
            "\"a,b\"",
        ] {
            assert_eq!(parse_list(text).unwrap(), ["a", "b"], "{text}");
        }
        assert_eq!(parse_list("[::1]:80 *").unwrap(), ["[::1]:80", "*"]);
        assert_eq!(parse_list(" [] "), Ok(Vec::new()));
    }

    #[test]
    fn a_broken_json_list_is_refused() {
        for text in [r#"["a", "b""#, r#"{"a": "b"}"#] {
            assert!(parse_list(text).is_err(), "{text}");
        }
    }
}
