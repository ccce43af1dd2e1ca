//! Which addresses a trigger may make the controller call, and which of them get its credential.

use std::{net::IpAddr, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Uri;

pub const QUERY_PATH: &str = "/api/v1/query";

/// An HTTP or HTTPS URL.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub tls: bool,
    /// In lower case, and an IPv6 address without its brackets.
    pub host: String,
    pub port: u16,
    /// For the `Host` header.
    pub authority: String,
    /// The path and the query.
    pub target: String,
    /// An `Authorization` value, if the URL names a user.
    pub basic_auth: Option<String>,
}

impl FromStr for Url {
    type Err = &'static str;

    /// The error never quotes `text`, which may hold a password.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const INVALID: &str = "the address is not a URL such as http://prometheus:9090, https://host/path or http://[fd00::1]";
        let uri: Uri = text.trim().parse().map_err(|_| INVALID)?;
        let (tls, usual_port) = match uri.scheme_str() {
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            _ => return Err(INVALID),
        };
        let full = uri.authority().ok_or(INVALID)?.as_str();
        let (user, authority) = full
            .rsplit_once('@')
            .map_or((None, full), |(user, rest)| (Some(user), rest));
        let host = uri.host().filter(|host| !host.is_empty()).ok_or(INVALID)?;
        let basic = |user: &str| {
            let pair = if user.contains(':') {
                user.to_owned()
            } else {
                format!("{user}:")
            };
            format!(
                "Basic {}",
                STANDARD.encode(percent_encoding::percent_decode_str(&pair).collect::<Vec<_>>())
            )
        };
        Ok(Self {
            tls,
            host: host.trim_matches(['[', ']']).to_ascii_lowercase(),
            port: if authority == host {
                usual_port
            } else {
                uri.port_u16().ok_or(INVALID)?
            },
            authority: authority.into(),
            target: uri
                .path_and_query()
                .map_or("", |target| target.as_str())
                .trim_end_matches('/')
                .into(),
            basic_auth: user.map(basic),
        })
    }
}

impl Url {
    /// An address to which [`QUERY_PATH`] can be added. People also give it with that path. No scheme is
    /// assumed, since a wrong guess would send credentials in plain text.
    pub fn of_server(text: &str) -> Result<Self, &'static str> {
        let url: Self = text.parse()?;
        if url.target.contains('?') {
            return Err("the address must have no ?query");
        }
        Ok(Self {
            target: url.target.trim_end_matches(QUERY_PATH).into(),
            ..url
        })
    }

    pub fn is_same_server(&self, other: &Self) -> bool {
        (self.tls, &self.host, self.port) == (other.tls, &other.host, other.port)
    }

    pub fn redirected(&self, location: &str) -> Result<Self, &'static str> {
        match location.strip_prefix('/') {
            Some(rest) if rest.starts_with('/') => {
                format!("http{}:{location}", if self.tls { "s" } else { "" }).parse()
            }
            Some(_) => Ok(Self {
                target: location.into(),
                ..self.clone()
            }),
            None => location.parse(),
        }
    }
}

#[derive(Default)]
pub struct AddressPolicy {
    /// Chosen by whoever installed us, and so trusted.
    pub default: Option<Url>,
    pub default_authorization: Option<String>,
    /// `host` or `host:port`. If there are any, they alone decide.
    pub allowed: Vec<String>,
}

impl AddressPolicy {
    /// The path counts too: a gateway serves many tenants under one name.
    pub fn credential_for(&self, address: &Url) -> Option<&str> {
        let default = self.default.as_ref()?;
        let is_default = default.is_same_server(address) && default.target == address.target;
        self.default_authorization
            .as_deref()
            .or(default.basic_auth.as_deref())
            .filter(|_| is_default)
    }

    /// Judges `url` together with what its host `resolved` to. Only those addresses may then be dialled.
    pub fn check(&self, url: &Url, resolved: &[IpAddr]) -> Result<(), String> {
        let Url { host, port, .. } = url;
        let names = [
            host.clone(),
            format!("[{host}]"),
            format!("{host}:{port}"),
            format!("[{host}]:{port}"),
        ];
        let is_listed = |entry: &String| names.iter().any(|name| name.eq_ignore_ascii_case(entry));
        if self
            .default
            .as_ref()
            .is_some_and(|default| default.is_same_server(url))
            || self.allowed.iter().any(is_listed)
        {
            Ok(())
        } else if !self.allowed.is_empty() {
            Err(format!(
                "{} is not among the controller's allowed Prometheus addresses",
                url.authority
            ))
        } else if resolved.iter().any(|&address| is_local(address)) {
            Err(format!(
                "{} is a loopback, link-local or multicast address, which must be allowed by name",
                url.authority
            ))
        } else {
            Ok(())
        }
    }
}

fn is_local(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    link_local || address.is_loopback() || address.is_unspecified() || address.is_multicast()
}

/// These make no connection and resolve no name.
#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    fn passes(policy: &AddressPolicy, url: &Url, resolved: &str) -> bool {
        policy
            .check(
                url,
                &resolved
                    .split(' ')
                    .map(|address| address.parse().unwrap())
                    .collect::<Vec<_>>(),
            )
            .is_ok()
    }

    #[test]
    fn without_an_allowlist_local_addresses_are_refused_whatever_their_name() {
        let policy = AddressPolicy::default();
        let named = url("http://prometheus.example:9090");
        for local in [
            "127.0.0.9",
            "::1",
            "169.254.0.7",
            "fe80::1",
            "0.0.0.0",
            "::",
            "224.0.0.1",
            "::ffff:127.0.0.1",
        ] {
            assert!(!passes(&policy, &named, local), "{local}");
            assert!(
                !passes(&policy, &named, &format!("10.0.0.1 {local}")),
                "{local}"
            );
        }
        assert!(passes(&policy, &named, "10.0.0.1 fd00::1 192.0.2.1"));
    }

    #[test]
    fn an_allowlist_alone_decides_but_the_default_address_is_trusted() {
        let allowed = ["Any.example", "one.example:443", "[::1]:9090"]
            .map(String::from)
            .into();
        let policy = AddressPolicy {
            default: Some(url("http://localhost:1")),
            allowed,
            ..AddressPolicy::default()
        };
        for good in [
            "http://any.example:1",
            "https://one.example",
            "http://[::1]:9090",
            "http://localhost:1",
        ] {
            assert!(passes(&policy, &url(good), "127.0.0.1"), "{good}");
        }
        for bad in [
            "http://one.example",
            "http://any.example.org",
            "http://any.example@other",
            "http://localhost:2",
        ] {
            assert!(!passes(&policy, &url(bad), "10.0.0.1"), "{bad}");
        }
    }

    #[test]
    fn a_redirect_is_judged_afresh_even_from_the_default_address() {
        let default = url("http://localhost:9090");
        let policy = AddressPolicy {
            default: Some(default.clone()),
            ..AddressPolicy::default()
        };
        assert!(passes(
            &policy,
            &default.redirected("/moved").unwrap(),
            "127.0.0.1"
        ));
        for location in ["http://localhost:8080/", "//elsewhere/x"] {
            assert!(
                !passes(&policy, &default.redirected(location).unwrap(), "127.0.0.1"),
                "{location}"
            );
        }
    }

    #[test]
    fn the_default_credential_goes_only_to_the_default_address() {
        let default = Some(url("https://prom.example/team"));
        let policy = AddressPolicy {
            default,
            default_authorization: Some("Bearer x".into()),
            allowed: Vec::new(),
        };
        assert_eq!(
            policy.credential_for(&url("https://PROM.example:443/team/")),
            Some("Bearer x")
        );
        for other in [
            "http://prom.example/team",
            "https://prom.example/other",
            "https://other.example/team",
        ] {
            assert_eq!(policy.credential_for(&url(other)), None, "{other}");
        }
    }

    #[test]
    fn a_user_in_the_url_becomes_a_header_and_odd_urls_are_refused() {
        let parsed = url("http://a:b%40@prom:9090");
        assert_eq!(
            (parsed.authority.as_str(), parsed.basic_auth.as_deref()),
            ("prom:9090", Some("Basic YTpiQA=="))
        );
        for odd in [
            "",
            "prom:9090",
            "file:///etc",
            "http://",
            "http://prom:99999",
            "http://é",
            "http://prom/?a=b",
        ] {
            assert!(Url::of_server(odd).is_err(), "{odd}");
        }
    }

    #[test]
    fn a_server_may_be_given_with_the_path_of_its_api() {
        for typed in [
            "http://prom:9090/team/api/v1/query",
            " http://prom:9090/team/api/v1/query/\n",
        ] {
            assert_eq!(
                Url::of_server(typed),
                Ok(url("http://prom:9090/team")),
                "{typed}"
            );
        }
        assert!(
            Url::of_server("http://fd00::1:9090")
                .unwrap_err()
                .contains("[fd00::1]")
        );
    }

    proptest::proptest! {
        #[test]
        fn any_url_is_refused_or_keeps_its_password_out_of_the_host(text in "(https?://)?(a|::1|[\\[\\]:@/?%é]|[0-9]{1,6}){0,8}") {
            if let Ok(url) = text.parse::<Url>() {
                assert!(!url.authority.contains('@') && !url.host.contains('@'), "{}", url.authority);
                let _ = url.redirected(&text);
            }
        }
    }
}
