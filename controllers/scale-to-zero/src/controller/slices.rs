//! Our EndpointSlices. They sit beside those that Kubernetes keeps, so the Service is not edited.

use std::{sync::Arc, time::Duration};

use quintet::{Key, Listing, sha256};
use serde_json::{Value, json};

use crate::{
    endpoints::{Endpoint, Family, MANAGED_BY_LABEL, MANAGED_BY_US, SERVICE_NAME_LABEL, Slice},
    route::Route,
};

/// Where the Service should lead.
#[derive(Debug, PartialEq)]
pub struct Routing {
    pub to_resolvers: bool,
    /// A Service with no selector has only the endpoints that we publish.
    pub to_pods: bool,
    /// Endpoints that others left behind can go without leaving a gap.
    pub sweep: bool,
}

#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Situation {
    pub divert: bool,
    pub in_path: bool,
    pub can_hold: bool,
    pub pods_published: bool,
    /// How much longer the nodes need for the last change in where the Service leads.
    pub unsettled: Duration,
}

impl Routing {
    pub fn decide(Situation { divert, in_path, can_hold, pods_published, unsettled }: Situation) -> Self {
        let (to_resolvers, settled) = (divert || in_path, unsettled.is_zero());
        Self {
            to_resolvers,
            to_pods: to_resolvers && if can_hold { pods_published && !settled } else { in_path || pods_published },
            sweep: !to_resolvers || (settled && (can_hold || in_path)),
        }
    }
}

pub fn publishes_pods(slice_name: &str, service: &str) -> bool {
    slice_name.strip_prefix(service).is_some_and(|rest| rest.starts_with("-quintet-pods-"))
}

/// One for each of the Service's address families, with its name. ingress-nginx ignores a slice
/// whose name does not start with the Service's.
pub fn resolver_slices(routes: &[Route], resolvers: &[Endpoint]) -> Vec<(String, Value)> {
    let Some(Route { binding, families, .. }) = routes.first() else { return Vec::new() };
    let of_family = |&family| {
        let suffix = if family == Family::IPv6 { "-ipv6" } else { "" };
        let slice = slice(routes, family, resolvers, |route| Some(route.entry_port()));
        (format!("{}-quintet-resolver{suffix}", binding.service), slice)
    };
    families.iter().map(of_family).collect()
}

/// A copy of each slice of the private Service, since a named port can differ between them.
pub fn pod_slices(routes: &[Route], private: &Listing<Slice>) -> Vec<(String, Value)> {
    let copy = |(key, source): &(Arc<Key>, Arc<Slice>)| {
        let (service, family) = (&routes.first()?.binding.service, Family::of(source.ready.first()?.address));
        let slice = slice(routes, family, &source.ready, |route| source.port(&route.port.name));
        Some((format!("{service}-quintet-pods-{}", &sha256(&key.name)[..8]), slice))
    };
    private.iter().filter_map(copy).collect()
}

fn slice(routes: &[Route], family: Family, endpoints: &[Endpoint], number: impl Fn(&Route) -> Option<u16>) -> Value {
    let ports = routes.iter().filter_map(|route| {
        Some(json!({"name": route.port.name, "port": number(route)?, "appProtocol": route.port.app_protocol}))
    });
    // Traefik skips an endpoint that is not marked ready, and a Local traffic policy goes by the node.
    let endpoints = endpoints.iter().filter(|endpoint| Family::of(endpoint.address) == family).map(|endpoint| {
        json!({
            "addresses": [endpoint.address],
            "nodeName": endpoint.node,
            "conditions": {"ready": true, "serving": true, "terminating": false},
        })
    });
    json!({
        "metadata": {"labels": {
            SERVICE_NAME_LABEL: routes.first().map(|route| &route.binding.service),
            MANAGED_BY_LABEL: MANAGED_BY_US,
        }},
        "addressType": family,
        "ports": ports.collect::<Vec<_>>(),
        "endpoints": endpoints.collect::<Vec<_>>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::route::tests::route;

    #[test]
    fn a_service_with_no_selector_always_leads_somewhere() {
        let steady = Situation {
            divert: false,
            in_path: true,
            can_hold: true,
            pods_published: false,
            unsettled: Duration::ZERO,
        };
        let returned = Situation { pods_published: true, unsettled: Duration::from_secs(1), ..steady };
        for (situation, to_pods, sweep) in [
            (steady, false, true),
            (Situation { can_hold: false, ..steady }, true, true),
            (returned, true, false),
            (Situation { unsettled: Duration::ZERO, ..returned }, false, true),
        ] {
            assert_eq!(Routing::decide(situation), Routing { to_resolvers: true, to_pods, sweep });
        }
    }

    #[test]
    fn kubeelastis_slice_stays_until_ours_leads_somewhere() {
        let asleep = Situation {
            divert: true,
            in_path: false,
            can_hold: true,
            pods_published: false,
            unsettled: Duration::ZERO,
        };
        assert!(Routing::decide(asleep).sweep);
        assert!(!Routing::decide(Situation { can_hold: false, ..asleep }).sweep);
        assert!(!Routing::decide(Situation { unsettled: Duration::from_secs(1), ..asleep }).sweep);
    }

    #[test]
    fn case_07_each_family_gets_a_slice_whose_endpoints_carry_conditions_and_a_node() {
        let routes = [Route { families: vec![Family::IPv4, Family::IPv6], ..route() }];
        let resolvers = ["192.0.2.1", "2001:db8::1"].map(|address| Endpoint {
            address: address.parse().unwrap(),
            pod: None,
            node: Some("n".into()),
        });
        let slices = resolver_slices(&routes, &resolvers);
        assert_eq!([&slices[0].0, &slices[1].0], ["web-quintet-resolver", "web-quintet-resolver-ipv6"]);
        let conditions = json!({"ready": true, "serving": true, "terminating": false});
        assert_eq!(
            slices[1].1["endpoints"],
            json!([{"addresses": ["2001:db8::1"], "nodeName": "n", "conditions": conditions}])
        );
        assert_eq!(slices[1].1["addressType"], "IPv6");
    }
}
