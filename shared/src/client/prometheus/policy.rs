//! Which addresses a user's spec may make the controller call, and which of them get the
//! controller's own credential.

use std::net::{IpAddr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use super::address::Address;

/// What whoever installed the controller has said about Prometheus addresses.
#[derive(Default)]
pub struct AddressPolicy {
    /// The address for specs that name none. It is always allowed.
    pub default: Option<Address>,
    /// The value of the `Authorization` header for the default address.
    pub default_authorization: Option<String>,
    /// The other allowed servers, each as `host` or `host:port`. If the list is empty, every
    /// address that is not local is allowed.
    pub allowed: Vec<String>,
}

/// How far an allowed URL is trusted.
#[derive(Debug, PartialEq)]
pub(super) enum Trust {
    /// The policy names the server, so its name may resolve to any address.
    Named,
    /// The server's name must not resolve to a local address.
    UnlessLocal,
}

impl AddressPolicy {
    /// The value of the `Authorization` header for `address`.
    pub(super) fn credential_for<'a>(&'a self, address: &'a Address) -> Option<&'a str> {
        let own = address.basic_auth.as_deref();
        match &self.default {
            Some(default) if default.is_same_endpoint(address) => self
                .default_authorization
                .as_deref()
                .or(default.basic_auth.as_deref())
                .or(own),
            _ => own,
        }
    }

    /// Says whether `url` may be called. A name that is refused here is not even looked up.
    pub(super) fn check(&self, url: &Url) -> Result<Trust, String> {
        let is_default = self
            .default
            .as_ref()
            .is_some_and(|default| default.has_origin_of(url));
        if is_default || self.lists(url) {
            return Ok(Trust::Named);
        }
        if !self.allowed.is_empty() {
            return Err(format!(
                "{} is not among the controller's allowed Prometheus addresses",
                url.authority()
            ));
        }
        // An IP address does not go through the resolver.
        match url.host() {
            Some(Host::Ipv4(ip)) => check_remote(url.authority(), [ip.into()])?,
            Some(Host::Ipv6(ip)) => check_remote(url.authority(), [ip.into()])?,
            Some(Host::Domain(_)) | None => {}
        }
        Ok(Trust::UnlessLocal)
    }

    fn lists(&self, url: &Url) -> bool {
        let port = url.port_or_known_default().unwrap_or_default();
        let spellings = match url.host() {
            Some(Host::Ipv6(ip)) => [ip.to_string(), format!("[{ip}]:{port}")],
            Some(host) => [host.to_string(), format!("{host}:{port}")],
            None => return false,
        };
        self.allowed
            .iter()
            .map(|entry| canonical(entry))
            .any(|entry| {
                spellings
                    .iter()
                    .any(|spelling| spelling.eq_ignore_ascii_case(&entry))
            })
    }
}

/// An entry of the allowlist, with any IP address in its shortest form.
fn canonical(entry: &str) -> String {
    if let Ok(address) = entry.parse::<SocketAddr>() {
        address.to_string()
    } else if let Ok(ip) = entry.trim_matches(['[', ']']).parse::<IpAddr>() {
        ip.to_string()
    } else {
        entry.into()
    }
}

/// A resolver that refuses names with a local address. The client dials the very addresses that
/// were checked, so a name cannot change its answer in between.
pub(super) struct RefuseLocal;

impl Resolve for RefuseLocal {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let resolved: Vec<SocketAddr> =
                tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            check_remote(name.as_str(), resolved.iter().map(SocketAddr::ip))?;
            Ok(Box::new(resolved.into_iter()) as Addrs)
        })
    }
}

/// Fails if any of the addresses of `host` is local.
fn check_remote(host: &str, addresses: impl IntoIterator<Item = IpAddr>) -> Result<(), String> {
    if addresses.into_iter().any(is_local) {
        return Err(format!(
            "{host} is a loopback, link-local or multicast address, which must be allowed by name"
        ));
    }
    Ok(())
}

fn is_local(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_link_local || address.is_loopback() || address.is_unspecified() || address.is_multicast()
}

/// These make no connection, and resolve no name but `localhost`.
#[cfg(test)]
mod tests {
    use super::{super::address::redirected, *};

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    fn with_default(address: &str) -> AddressPolicy {
        AddressPolicy {
            default: Some(address.parse().unwrap()),
            ..AddressPolicy::default()
        }
    }

    #[test]
    fn without_an_allowlist_local_addresses_are_refused_whatever_their_name() {
        let policy = AddressPolicy::default();
        assert_eq!(
            policy.check(&url("http://prometheus.example:9090")),
            Ok(Trust::UnlessLocal)
        );
        let remote: [IpAddr; 3] =
            ["10.0.0.1", "fd00::1", "192.0.2.1"].map(|ip| ip.parse().unwrap());
        assert_eq!(check_remote("name", remote), Ok(()));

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
            let ip: IpAddr = local.parse().unwrap();
            assert!(check_remote("name", [remote[0], ip]).is_err(), "{local}");
            assert!(
                policy
                    .check(&url(&format!("http://{}", SocketAddr::new(ip, 1))))
                    .is_err(),
                "{local}"
            );
        }
    }

    #[tokio::test]
    async fn the_resolver_refuses_a_name_with_a_local_address() {
        let refusal = RefuseLocal
            .resolve("localhost".parse().unwrap())
            .await
            .err()
            .unwrap();
        assert!(refusal.to_string().contains("loopback"), "{refusal}");
    }

    #[test]
    fn an_allowlist_alone_decides_but_the_default_address_is_trusted() {
        let allowed = [
            "Any.example",
            "one.example:443",
            "[::1]:9090",
            "[FD00:0::1]:9090",
            "[fd00:0::2]",
            "::ffff:10.0.0.3",
            "fd00::4:80",
        ]
        .map(String::from)
        .into();
        let policy = AddressPolicy {
            allowed,
            ..with_default("http://localhost:1")
        };
        for good in [
            "http://any.example:1",
            "https://one.example",
            "http://[::1]:9090",
            "http://[fd00:0::1]:9090",
            "http://[fd00::2]",
            "http://[::ffff:10.0.0.3]:1",
            "http://localhost:1",
        ] {
            assert_eq!(policy.check(&url(good)), Ok(Trust::Named), "{good}");
        }
        for bad in [
            "http://one.example",
            "http://any.example.org",
            "http://any.example@other",
            "http://localhost:2",
            "http://[fd00::4]:80",
        ] {
            assert!(policy.check(&url(bad)).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_redirect_is_judged_afresh_even_from_the_default_address() {
        let policy = with_default("http://localhost:9090");
        let trust =
            |location| policy.check(&redirected(&url("http://localhost:9090"), location).unwrap());
        assert_eq!(trust("/moved"), Ok(Trust::Named));
        for location in ["http://localhost:8080/", "//elsewhere/x"] {
            assert_eq!(trust(location), Ok(Trust::UnlessLocal), "{location}");
        }
    }

    #[test]
    fn the_default_credential_goes_only_to_the_default_address() {
        let policy = AddressPolicy {
            default_authorization: Some("Bearer x".into()),
            ..with_default("https://prom.example/team")
        };
        let credential = |address: &str| {
            policy
                .credential_for(&address.parse().unwrap())
                .map(str::to_owned)
        };
        assert_eq!(
            credential("https://PROM.example:443/team/").as_deref(),
            Some("Bearer x")
        );
        for other in [
            "http://prom.example/team",
            "https://prom.example/other",
            "https://other.example/team",
        ] {
            assert_eq!(credential(other), None, "{other}");
        }
    }
}
