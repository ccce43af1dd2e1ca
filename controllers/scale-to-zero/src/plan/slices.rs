//! Our EndpointSlices. They sit beside those that Kubernetes keeps for the Service.

use std::{net::IpAddr, sync::Arc, time::Duration};

use quintet::{
    cache::Listing,
    children::Child,
    meta::{Key, sha256},
};
use serde_json::{Value, json};

use crate::{
    api::names::{MANAGED_BY_CONTROLLER, MANAGED_BY_LABEL, PHASE_ANNOTATION, SERVICE_NAME_LABEL},
    model::{
        endpoints::{Endpoint, Family, Phase, Slice},
        route::Route,
    },
};

/// The replicas that the workload had before it slept.
const REPLICAS_ANNOTATION: &str = "quintet.dev/awake-replicas";
const TO_RESOLVERS: &str = "-quintet-resolver";
const IPV6: &str = "-ipv6";

/// What our slices of one Service say now.
#[derive(Default)]
pub struct PublishedSlices {
    /// Some slice is in use, and not merely kept for the connections that it has brought.
    pub is_active: bool,
    pub to_pods: bool,
    pub resolvers: Vec<IpAddr>,
    /// Those of them that get new clients.
    pub ready_resolvers: Vec<IpAddr>,
    pub awake_replicas: Option<i32>,
}

impl PublishedSlices {
    pub fn by(slices: &[Arc<Child>]) -> Self {
        let mut published = Self::default();
        for slice in slices {
            published.is_active |=
                Phase::of(slice.meta.annotation(PHASE_ANNOTATION)) != Phase::Leaving;
            if !leads_to_resolvers(&slice.meta.name) {
                published.to_pods = true;
                continue;
            }
            let replicas = slice
                .meta
                .annotation(REPLICAS_ANNOTATION)
                .and_then(|count| count.parse().ok());
            published.awake_replicas = published.awake_replicas.max(replicas);
            if let Ok(Slice {
                ready, terminating, ..
            }) = slice.decode()
            {
                published
                    .ready_resolvers
                    .extend(ready.iter().map(|resolver| resolver.address));
                published.resolvers.extend(
                    ready
                        .iter()
                        .chain(&terminating)
                        .map(|resolver| resolver.address),
                );
            }
        }
        published
    }

    /// A resolver that is shutting down keeps its ports open only for as long as this holds without a break.
    pub fn sends_clients_to(&self, resolver: &Endpoint) -> bool {
        self.ready_resolvers.contains(&resolver.address)
    }
}

pub fn leads_to_resolvers(slice_name: &str) -> bool {
    slice_name.trim_end_matches(IPV6).ends_with(TO_RESOLVERS)
}

/// Where the Service should lead.
#[derive(Debug, PartialEq)]
pub struct Routing {
    pub resolvers: Option<ResolverUse>,
    /// A Service with no selector has only the endpoints that we publish.
    pub to_pods: bool,
    /// Endpoints that others left behind can go without leaving a gap.
    pub delete_stale: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResolverUse {
    Ready,
    /// They get no new clients. Cilium would reset the connections of an endpoint that is not listed at all.
    Terminating,
}

#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct RoutingInput {
    pub divert: bool,
    pub in_path: bool,
    pub can_hold: bool,
    pub pods_published: bool,
    /// The resolvers are in a slice, and have clients or may yet get one from a node that lags.
    pub resolvers_in_use: bool,
    /// How much longer the nodes need for the last change in where the Service leads.
    pub unsettled: Duration,
}

impl Routing {
    pub fn decide(input: RoutingInput) -> Self {
        let RoutingInput {
            divert,
            in_path,
            can_hold,
            pods_published,
            resolvers_in_use,
            unsettled,
        } = input;
        if !divert && !in_path {
            let resolvers = resolvers_in_use.then_some(ResolverUse::Terminating);
            return Self {
                resolvers,
                to_pods: false,
                delete_stale: true,
            };
        }
        let settled = unsettled.is_zero();
        Self {
            resolvers: Some(ResolverUse::Ready),
            to_pods: if can_hold {
                pods_published && !settled
            } else {
                in_path || pods_published
            },
            delete_stale: settled && (can_hold || in_path),
        }
    }
}

/// The slices that lead a Service to the resolvers.
pub struct ResolverSlices<'a> {
    pub routes: &'a [Route],
    pub ready: &'a [Endpoint],
    pub terminating: &'a [Endpoint],
    pub phase: Phase,
    pub awake_replicas: Option<i32>,
    /// The name of the one port that ingress-nginx may see.
    pub ingress_port: Option<&'a str>,
}

impl ResolverSlices<'_> {
    /// One for each of the Service's address families, with its name.
    ///
    /// ingress-nginx reads only the slices whose names start with the Service's. For each port of
    /// another name in them, it also dials the `targetPort`, where a resolver does not listen. So the
    /// ports that it must not see go into slices whose names start with a digit, as no Service's does.
    pub fn build(&self) -> Vec<(String, Value)> {
        let Some(Route {
            binding, families, ..
        }) = self.routes.first()
        else {
            return Vec::new();
        };
        let (shown, hidden): (Vec<Route>, Vec<Route>) = self
            .routes
            .iter()
            .cloned()
            .partition(|route| self.ingress_port.is_none_or(|name| name == route.port.name));
        let mut slices = Vec::new();
        for (prefix, routes) in [("", shown), ("0-", hidden)]
            .into_iter()
            .filter(|(_, routes)| !routes.is_empty())
        {
            for &family in families {
                let mut slice = slice(&routes, family, self.ready, self.terminating, |route| {
                    Some(route.entry_port())
                });
                let awake_replicas = self.awake_replicas.map(|count| count.to_string());
                slice["metadata"]["annotations"] =
                    json!({PHASE_ANNOTATION: self.phase, REPLICAS_ANNOTATION: awake_replicas});
                let suffix = if family == Family::IPv6 { IPV6 } else { "" };
                slices.push((
                    format!("{prefix}{}{TO_RESOLVERS}{suffix}", binding.service),
                    slice,
                ));
            }
        }
        slices
    }
}

/// A copy of each slice of the private Service, since a named port can differ between them.
pub fn pod_slices(routes: &[Route], private: &Listing<Slice>) -> Vec<(String, Value)> {
    let copy = |(key, source): &(Arc<Key>, Arc<Slice>)| {
        let service = &routes.first()?.binding.service;
        let family = Family::of(source.ready.first()?.address);
        let slice = slice(
            routes,
            family,
            &source.ready,
            &source.terminating,
            |route| source.port(&route.port.name),
        );
        Some((
            format!("{service}-quintet-pods-{}", &sha256(&key.name)[..8]),
            slice,
        ))
    };
    private.iter().filter_map(copy).collect()
}

fn slice(
    routes: &[Route],
    family: Family,
    ready: &[Endpoint],
    terminating: &[Endpoint],
    number: impl Fn(&Route) -> Option<u16>,
) -> Value {
    let ports = routes.iter().filter_map(|route| {
        Some(json!({"name": route.port.name, "port": number(route)?, "appProtocol": route.port.app_protocol}))
    });
    let endpoints = ready
        .iter()
        .map(|it| (it, true))
        .chain(terminating.iter().map(|it| (it, false)));
    // Traefik skips an endpoint that has no conditions, and a Local traffic policy goes by the node.
    let endpoints = endpoints
        .filter(|(it, _)| Family::of(it.address) == family)
        .map(|(endpoint, is_ready)| {
            json!({
                "addresses": [endpoint.address],
                "nodeName": endpoint.node,
                "conditions": {"ready": is_ready, "serving": true, "terminating": !is_ready},
            })
        });
    json!({
        "metadata": {"labels": {
            SERVICE_NAME_LABEL: routes.first().map(|route| &route.binding.service),
            MANAGED_BY_LABEL: MANAGED_BY_CONTROLLER,
        }},
        "addressType": family,
        "ports": ports.collect::<Vec<_>>(),
        "endpoints": endpoints.collect::<Vec<_>>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::route::{Port, tests::route};

    const ASLEEP: RoutingInput = RoutingInput {
        divert: true,
        in_path: false,
        can_hold: true,
        pods_published: false,
        resolvers_in_use: true,
        unsettled: Duration::ZERO,
    };

    fn slices<'a>(routes: &'a [Route], ready: &'a [Endpoint]) -> ResolverSlices<'a> {
        ResolverSlices {
            routes,
            ready,
            terminating: &[],
            phase: Phase::Serving,
            awake_replicas: None,
            ingress_port: None,
        }
    }

    fn resolver(address: &str) -> Endpoint {
        Endpoint {
            address: address.parse().unwrap(),
            pod: None,
            node: Some("n".into()),
        }
    }

    #[test]
    fn a_service_with_no_selector_always_leads_somewhere() {
        let steady = RoutingInput {
            divert: false,
            in_path: true,
            ..ASLEEP
        };
        let returned = RoutingInput {
            pods_published: true,
            unsettled: Duration::from_secs(1),
            ..steady
        };
        for (input, to_pods, delete_stale) in [
            (steady, false, true),
            (
                RoutingInput {
                    can_hold: false,
                    ..steady
                },
                true,
                true,
            ),
            (returned, true, false),
            (
                RoutingInput {
                    unsettled: Duration::ZERO,
                    ..returned
                },
                false,
                true,
            ),
        ] {
            assert_eq!(
                Routing::decide(input),
                Routing {
                    resolvers: Some(ResolverUse::Ready),
                    to_pods,
                    delete_stale
                }
            );
        }
    }

    #[test]
    fn kubeelastis_slice_stays_until_ours_leads_somewhere() {
        assert!(Routing::decide(ASLEEP).delete_stale);
        assert!(
            !Routing::decide(RoutingInput {
                can_hold: false,
                ..ASLEEP
            })
            .delete_stale
        );
        assert!(
            !Routing::decide(RoutingInput {
                unsettled: Duration::from_secs(1),
                ..ASLEEP
            })
            .delete_stale
        );
    }

    #[test]
    fn resolvers_stay_listed_as_terminating_while_they_have_clients() {
        let awake = RoutingInput {
            divert: false,
            ..ASLEEP
        };
        assert_eq!(
            Routing::decide(awake).resolvers,
            Some(ResolverUse::Terminating)
        );
        assert_eq!(
            Routing::decide(RoutingInput {
                resolvers_in_use: false,
                ..awake
            })
            .resolvers,
            None
        );
        let routes = [route()];
        let terminating = [resolver("192.0.2.1")];
        let built = ResolverSlices {
            terminating: &terminating,
            ..slices(&routes, &[])
        }
        .build();
        assert_eq!(
            built[0].1["endpoints"][0]["conditions"],
            json!({"ready": false, "serving": true, "terminating": true})
        );
    }

    #[test]
    fn each_family_gets_a_slice_whose_endpoints_carry_conditions_and_a_node() {
        let routes = [Route {
            families: vec![Family::IPv4, Family::IPv6],
            ..route()
        }];
        let slices = slices(&routes, &["192.0.2.1", "2001:db8::1"].map(resolver)).build();
        assert_eq!(
            [&slices[0].0, &slices[1].0],
            ["web-quintet-resolver", "web-quintet-resolver-ipv6"]
        );
        let conditions = json!({"ready": true, "serving": true, "terminating": false});
        assert_eq!(
            slices[1].1["endpoints"],
            json!([{"addresses": ["2001:db8::1"], "nodeName": "n", "conditions": conditions}])
        );
        assert_eq!(slices[1].1["addressType"], "IPv6");
    }

    #[test]
    fn the_slice_that_ingress_nginx_reads_has_only_its_port() {
        let metrics = Route {
            resolver_port: 10_001,
            port: Port {
                name: "metrics".into(),
                ..route().port
            },
            ..route()
        };
        let routes = [route(), metrics];
        let built = ResolverSlices {
            ingress_port: Some("http"),
            ..slices(&routes, &[])
        }
        .build();
        let summary: Vec<_> = built
            .iter()
            .map(|(name, slice)| json!([name, slice["ports"]]))
            .collect();
        let port =
            |name: &str, number: u16| json!([{"name": name, "port": number, "appProtocol": null}]);
        let shown = json!(["web-quintet-resolver", port("http", 10_000)]);
        assert_eq!(
            summary,
            [
                shown,
                json!(["0-web-quintet-resolver", port("metrics", 10_001)])
            ]
        );
        assert!(built.iter().all(|(name, _)| leads_to_resolvers(name)));
    }
}
