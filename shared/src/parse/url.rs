//! The addresses of HTTP servers.

use http::Uri;

use super::parse_host;

/// Reads an `http` or `https` URL. One without a scheme, such as `prometheus:9090`, gets `default_scheme`.
pub fn parse_url(text: &str, default_scheme: &str) -> Result<Uri, String> {
    let text = text.trim();
    let url = if text.contains("://") {
        text.parse()
    } else {
        format!("{default_scheme}://{text}").parse()
    };
    url.ok()
        .filter(leads_to_a_server)
        .ok_or_else(|| "must be a URL such as https://example.com:8443, or host:port".into())
}

fn leads_to_a_server(url: &Uri) -> bool {
    let Some(authority) = url.authority() else {
        return false;
    };
    let has_usable_port =
        authority.port().is_some() || authority.as_str().ends_with(authority.host());
    matches!(url.scheme_str(), Some("http" | "https"))
        && parse_host(authority.host()).is_ok()
        && has_usable_port
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_leave_out_its_scheme_and_nothing_else() {
        for (text, url) in [
            ("web:9090", "https://web:9090/"),
            (" HTTP://[::1]/a\n", "http://[::1]/a"),
        ] {
            assert_eq!(parse_url(text, "https").unwrap().to_string(), url);
        }
        for text in [
            "",
            "not a url",
            "ftp://web",
            "http://",
            "http:/web",
            "http://web:port",
            "web:99999",
            "/path",
        ] {
            assert!(parse_url(text, "https").is_err(), "{text}");
        }
    }
}
