//! Host names, by Istio's rules.

use quintet::Key;

pub fn full_name(service: &Key, domain: &str) -> String {
    format!("{}.{}.svc.{domain}", service.name, service.namespace)
}

/// A host in an Istio object. Anything with a dot is literal, even `reviews.default`.
pub fn expand(host: &str, namespace: &str, domain: &str) -> String {
    if host.contains(['.', '*']) { host.into() } else { full_name(&Key::new(namespace, host), domain) }
}

/// The Service that a request's authority names, in any form that a sidecar accepts.
pub fn service_of(authority: &str, caller_namespace: &str, domain: &str) -> Option<Key> {
    let host = authority.split(':').next()?.trim_end_matches('.').to_ascii_lowercase();
    match *host.splitn(4, '.').collect::<Vec<_>>() {
        [name] => Some(Key::new(caller_namespace, name)),
        [name, namespace] | [name, namespace, "svc"] => Some(Key::new(namespace, name)),
        [name, namespace, "svc", rest] if rest == domain => Some(Key::new(namespace, name)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_authority_names_the_same_service() {
        let named = |authority| service_of(authority, "shop", "cluster.local");
        for authority in
            ["db", "DB:80", "db.shop", "db.shop.svc:80", "db.shop.svc.cluster.local.", "db.shop.svc.cluster.local:1"]
        {
            assert_eq!(named(authority), Some("shop/db".into()), "{authority}");
        }
        for authority in ["db.shop.example.com", "db.shop.svc.other.local", "192.0.2.1"] {
            assert_eq!(named(authority), None, "{authority}");
        }
    }

    #[test]
    fn only_names_without_a_dot_are_expanded() {
        let expanded = ["reviews", "reviews.default", "*"].map(|host| expand(host, "shop", "cluster.local"));
        assert_eq!(expanded, ["reviews.shop.svc.cluster.local", "reviews.default", "*"]);
    }
}
