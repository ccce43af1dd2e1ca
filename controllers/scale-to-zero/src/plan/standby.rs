//! Which resolvers a standby controller may take out of a slice.

use std::net::IpAddr;

use k8s_openapi::api::discovery::v1::Endpoint;

/// The `endpoints` that are `alive`. `None` if all are, or if none is: what to do then is the
/// leader's decision.
pub fn survivors(mut endpoints: Vec<Endpoint>, alive: &[IpAddr]) -> Option<Vec<Endpoint>> {
    let is_alive = |address: &String| address.parse().is_ok_and(|ip| alive.contains(&ip));
    let before = endpoints.len();
    endpoints.retain(|endpoint| endpoint.addresses.iter().any(is_alive));
    if endpoints.is_empty() || endpoints.len() == before {
        return None;
    }
    Some(endpoints)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_resolver_is_removed_unless_it_was_the_last() {
        let endpoint = |address: &str| Endpoint {
            addresses: vec![address.into()],
            ..Endpoint::default()
        };
        let both = || vec![endpoint("192.0.2.1"), endpoint("192.0.2.2")];
        let first = [192, 0, 2, 1].into();
        let second = [192, 0, 2, 2].into();
        assert_eq!(
            survivors(both(), &[second]),
            Some(vec![endpoint("192.0.2.2")])
        );
        assert_eq!(survivors(both(), &[first, second]), None);
        assert_eq!(survivors(both(), &[]), None);
    }
}
