//! The names of objects and of hosts.

use rustls::pki_types::ServerName;

/// Reads the name of a namespace or a Service.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_label = (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    is_label
        .then(|| text.into())
        .ok_or("must be a DNS label: up to 63 lower-case letters, digits and inner hyphens")
}

/// Reads a DNS name or an IP address. The result is in lower case, with no final dot and no brackets.
pub fn parse_host(text: &str) -> Result<String, String> {
    let text = text.trim().to_ascii_lowercase();
    let host = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(&text);
    let host = host.strip_suffix('.').unwrap_or(host);
    match ServerName::try_from(host) {
        Ok(host) => Ok(host.to_str().into()),
        Err(_) => Err(
            "must be a host name such as web.example.com, or an IP address, with no scheme, \
             port or path"
                .into(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_read_into_its_one_spelling() {
        for (text, host) in [
            ("web", "web"),
            (" Web.Example.COM.\n", "web.example.com"),
            ("192.0.2.1", "192.0.2.1"),
            ("[0::1]", "::1"),
        ] {
            assert_eq!(parse_host(text).as_deref(), Ok(host));
        }
        for text in [
            "",
            "http://web",
            "web:80",
            "web/path",
            "a b",
            "a..b",
            "-web",
            "*.example.com",
        ] {
            assert!(parse_host(text).is_err(), "{text}");
        }
    }
}
