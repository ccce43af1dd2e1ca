//! Host names and Sidecar imports, by Istio's rules.

use std::fmt;

use quintet::meta::Key;

/// A Service's fully qualified host name.
pub fn full_name(service: &Key, domain: &str) -> String {
    format!("{}.{}.svc.{domain}", service.name, service.namespace)
}

/// The inverse of [`full_name`].
pub fn service_named(host: &str, domain: &str) -> Option<Key> {
    let (name, namespace) = host
        .strip_suffix(domain)?
        .strip_suffix(".svc.")?
        .split_once('.')?;
    if name.contains('*') || namespace.contains('.') {
        return None;
    }
    Some(Key::new(namespace, name))
}

/// The full name of a host in an Istio object. Anything with a dot is literal, even
/// `reviews.default`.
pub fn expand(host: &str, namespace: &str, domain: &str) -> String {
    if host.contains(['.', ':']) || host == "*" {
        host.into()
    } else {
        full_name(&Key::new(namespace, host), domain)
    }
}

/// A request's authority as a sidecar matches it: no port, no final dot, any case.
pub fn of_authority(authority: &str) -> String {
    let host = match authority.strip_prefix('[') {
        Some(address) => address.split(']').next(),
        None => authority.split(':').next(),
    };
    host.unwrap_or_default()
        .trim_end_matches('.')
        .to_ascii_lowercase()
}

/// The Service that `host` names for a caller, in any form that a sidecar accepts.
pub fn service_of(host: &str, caller_namespace: &str, domain: &str) -> Option<Key> {
    let qualified = host
        .strip_suffix(domain)
        .and_then(|rest| rest.strip_suffix(".svc."));
    let qualified = qualified
        .or_else(|| host.strip_suffix(".svc"))
        .filter(|rest| rest.contains('.'));
    match *qualified.unwrap_or(host).split('.').collect::<Vec<_>>() {
        [name] => Some(Key::new(caller_namespace, name)),
        [name, namespace] => Some(Key::new(namespace, name)),
        // One pod of a headless Service.
        [_, name, namespace] if qualified.is_some() => Some(Key::new(namespace, name)),
        _ => None,
    }
}

/// The host in an Envoy cluster's name, `outbound|<port>|<subset>|<host>`.
pub fn of_cluster(cluster: &str) -> Option<&str> {
    cluster
        .trim_end_matches(';')
        .strip_prefix("outbound|")?
        .splitn(3, '|')
        .nth(2)
}

/// Whether everything that `host` stands for is matched by `pattern`. Either may be a wildcard.
pub fn covers(pattern: &str, host: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == host, |suffix| {
        host.trim_start_matches('*').ends_with(suffix)
    })
}

/// Whether istiod's webhook accepts `host` in a Sidecar. A host that is refused would block the
/// whole Sidecar.
pub fn is_importable(host: &str) -> bool {
    host == "*" || (host.contains('.') && is_valid(host))
}

/// Whether Istio takes `host` for a domain name, or a wildcard of one.
pub fn is_valid(host: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let name = host.strip_prefix("*.").unwrap_or(host);
    let name = name.strip_suffix('.').unwrap_or(name);
    let is_number = |label: &str| label.bytes().all(|byte| byte.is_ascii_digit());
    host.len() <= 255 && name.split('.').all(is_label) && !name.rsplit('.').take(1).any(is_number)
}

/// Parses the cluster's DNS domain.
pub fn parse_domain(text: &str) -> Result<String, &'static str> {
    quintet::parse::parse_host(text)
        .ok()
        .filter(|domain| is_valid(domain))
        .ok_or("must be a domain such as cluster.local")
}

/// One entry in a Sidecar's hosts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    /// Where the Service, ServiceEntry or VirtualService lives, or `*`.
    pub namespace: String,
    pub host: String,
}

impl Import {
    pub fn new(namespace: impl Into<String>, host: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            host: host.into(),
        }
    }

    /// Imports `host` from every namespace. The callee's own namespace would miss a VirtualService
    /// that is kept elsewhere.
    pub fn anywhere(host: impl Into<String>) -> Self {
        Self::new("*", host)
    }

    /// Imports a whole namespace.
    pub fn all_of(namespace: impl Into<String>) -> Self {
        Self::new(namespace, "*")
    }

    /// Reads an entry of a Sidecar that applies in `here`.
    pub fn parse(entry: &str, here: &str) -> Option<Self> {
        let (namespace, host) = entry.split_once('/')?;
        Some(match namespace {
            "." => Self::new(here, host),
            "~." => Self::new(format!("~{here}"), host),
            _ => Self::new(namespace, host),
        })
    }

    /// Whether the entry takes away from what the other entries import.
    pub fn is_exclusion(&self) -> bool {
        self.namespace.starts_with('~')
    }

    fn admits(&self, namespace: &str, host: &str) -> bool {
        covers(&self.namespace, namespace) && covers(&self.host, host)
    }

    fn excludes(&self, namespace: &str, host: &str) -> bool {
        let from = self.namespace.strip_prefix('~');
        from.is_some_and(|from| {
            (from.is_empty() || covers(from, namespace)) && covers(&self.host, host)
        })
    }
}

/// Whether a Sidecar with these `imports` holds a host that is defined in `namespace`.
pub fn is_imported<'a>(
    mut imports: impl Iterator<Item = &'a Import> + Clone,
    namespace: &str,
    host: &str,
) -> bool {
    imports.clone().any(|import| import.admits(namespace, host))
        && !imports.any(|import| import.excludes(namespace, host))
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.host)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_form_of_authority_names_the_same_service() {
        let named = |authority| service_of(&of_authority(authority), "shop", "cluster.local");
        for authority in [
            "db",
            "DB:80",
            "db.shop",
            "db.shop.svc:80",
            "db.shop.svc.cluster.local.",
            "db.shop.svc.cluster.local.:1",
            "db-0.db.shop.svc.cluster.local",
        ] {
            assert_eq!(named(authority), Some("shop/db".into()), "{authority}");
        }
        for authority in [
            "db.shop.example.com",
            "db.shop.svc.other.local",
            "www.db.shop",
            "192.0.2.1",
        ] {
            assert_eq!(named(authority), None, "{authority}");
        }
        assert_eq!(named("db.svc"), Some("svc/db".into()));
        assert_eq!(of_authority("[fd00::1]:80"), "fd00::1");
    }

    #[test]
    fn only_names_without_a_dot_are_expanded() {
        let expanded =
            ["reviews", "reviews.default", "*", "fd00::1"].map(|host| expand(host, "shop", "test"));
        assert_eq!(
            expanded,
            ["reviews.shop.svc.test", "reviews.default", "*", "fd00::1"]
        );
    }

    #[test]
    fn hosts_that_istiod_would_refuse_are_known() {
        for host in ["*", "*.a.example", "A.example.", "1.example"] {
            assert!(is_importable(host), "{host}");
        }
        for host in [
            "",
            "a",
            "192.0.2.1",
            "fd00::1",
            "a_b.example",
            "a..b",
            "a.*.b",
            "-a.b",
            "*.7",
            "é.example",
        ] {
            assert!(!is_importable(host), "{host}");
        }
    }

    proptest! {
        #[test]
        fn any_domain_is_refused_or_makes_importable_names(text in "[aA1.*é-]{0,8}") {
            prop_assert!(parse_domain(&text).ok().is_none_or(|domain| is_importable(&full_name(&"a/b".into(), &domain))));
        }

        #[test]
        fn no_text_panics_and_a_full_name_reads_back(characters in prop::collection::vec(0..12_usize, 0..12)) {
            let parts = [".", ".svc", ".test", "*", ":", "[", "]", "|", "/", "é", "a", "outbound"];
            let text: String = characters.into_iter().map(|n| parts[n]).collect();
            let _ = (service_of(&of_authority(&text), "a", "test"), of_cluster(&text), is_importable(&text));
            if let Some(service) = service_named(&text, "test") {
                prop_assert_eq!(full_name(&service, "test"), text);
            }
        }
    }
}
