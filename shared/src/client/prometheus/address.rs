//! The address of a Prometheus server.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use url::Url;

const QUERY_PATH: &str = "/api/v1/query";
const INVALID: &str = "the address is not a URL such as http://prometheus:9090, https://host/path or http://[fd00::1]";

/// A server's base URL, with the credential that was given in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// The URL of the query API, with no user and no password.
    query_url: Url,
    /// The value of an `Authorization` header, if the URL named a user.
    pub(super) basic_auth: Option<String>,
}

impl Address {
    pub(super) fn query_url(&self) -> Url {
        self.query_url.clone()
    }

    /// Whether `url` has the same scheme, host and port.
    pub(super) fn has_origin_of(&self, url: &Url) -> bool {
        self.query_url.origin() == url.origin()
    }

    /// Whether `other` has the same origin and the same path. A gateway serves many tenants under
    /// one host name, each under its own path.
    pub(super) fn is_same_endpoint(&self, other: &Self) -> bool {
        self.query_url == other.query_url
    }
}

impl FromStr for Address {
    type Err = &'static str;

    /// Reads a base URL, with or without the path of the query API. No scheme is assumed, since a
    /// wrong guess would send credentials in plain text. The error never quotes `text`, which may
    /// hold a password.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text.trim()).map_err(|_| INVALID)?;
        if url.query().is_some() {
            return Err("the address must have no ?query");
        }
        let basic_auth = basic_auth(&url);
        let mut query_url = without_credentials(url)?;
        let base = query_url
            .path()
            .trim_end_matches('/')
            .trim_end_matches(QUERY_PATH);
        let path = format!("{base}{QUERY_PATH}");
        query_url.set_path(&path);
        query_url.set_fragment(None);
        Ok(Self {
            query_url,
            basic_auth,
        })
    }
}

/// Shows the URL of the query API, and never the credential.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.query_url.fmt(f)
    }
}

/// Where a redirect from `url` to `location` leads.
pub(super) fn redirected(url: &Url, location: &str) -> Result<Url, &'static str> {
    without_credentials(url.join(location).map_err(|_| INVALID)?)
}

/// `url` with no user and no password. Fails unless its scheme is `http` or `https`.
fn without_credentials(mut url: Url) -> Result<Url, &'static str> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(INVALID);
    }
    url.set_password(None).map_err(|()| INVALID)?;
    url.set_username("").map_err(|()| INVALID)?;
    Ok(url)
}

fn basic_auth(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let bytes: Vec<u8> = percent_decode_str(&pair).collect();
    Some(format!("Basic {}", STANDARD.encode(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_in_the_url_becomes_a_header_and_odd_urls_are_refused() {
        let address: Address = "http://a:b%40@prom:9090".parse().unwrap();
        assert_eq!(address.to_string(), "http://prom:9090/api/v1/query");
        assert_eq!(address.basic_auth.as_deref(), Some("Basic YTpiQA=="));
        for odd in [
            "",
            "prom:9090",
            "file:///etc",
            "http://",
            "http://prom:99999",
            "http://é",
            "http://prom/?a=b",
        ] {
            assert!(odd.parse::<Address>().is_err(), "{odd}");
        }
    }

    #[test]
    fn a_server_may_be_given_with_the_path_of_its_api() {
        for typed in [
            "http://prom:9090/team",
            "http://prom:9090/team/api/v1/query",
            " http://prom:9090/team/api/v1/query/\n",
        ] {
            let address: Address = typed.parse().unwrap();
            assert_eq!(
                address.to_string(),
                "http://prom:9090/team/api/v1/query",
                "{typed}"
            );
        }
        assert!(
            "http://fd00::1:9090"
                .parse::<Address>()
                .unwrap_err()
                .contains("[fd00::1]")
        );
    }

    proptest::proptest! {
        #[test]
        fn any_address_is_refused_or_leads_to_the_query_api_without_its_password(
            text in "(https?://)?(a|::1|[\\[\\]:@/?#%é]|[0-9]{1,6}){0,8}",
        ) {
            if let Ok(address) = text.parse::<Address>() {
                let url = address.query_url();
                assert!(url.as_str().ends_with(QUERY_PATH), "{url}");
                assert!(!url.authority().contains('@'), "{url}");
                if let Ok(next) = redirected(&url, &text) {
                    assert!(!next.authority().contains('@'), "{next}");
                }
            }
        }
    }
}
