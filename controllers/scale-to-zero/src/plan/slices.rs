//! The controller's EndpointSlices. They sit beside those that Kubernetes keeps for the Service.

use std::{net::IpAddr, sync::Arc};

use k8s_openapi::{
    api::discovery::v1::{self as discovery, EndpointConditions, EndpointPort, EndpointSlice},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use quintet::{
    cache::Listing,
    children::Child,
    meta::{Labels, sha256},
};
use serde_json::json;

use crate::{
    api::names::{
        AWAKE_REPLICAS_ANNOTATION, MANAGED_BY_CONTROLLER, MANAGED_BY_LABEL, PHASE_ANNOTATION,
        PROGRESS_ANNOTATION, SERVICE_NAME_LABEL,
    },
    model::{
        endpoints::{Endpoint, Family, Phase, Progress, Slice},
        objects::Objects,
        route::Route,
    },
};

const TO_RESOLVERS: &str = "-quintet-resolver";
const ALIAS: &str = "-quintet-alias";
const IPV6: &str = "-ipv6";

/// What the controller's slices of one Service say now.
#[derive(Default)]
pub struct PublishedSlices {
    /// Some slice is in use, and not merely kept for the connections that it has brought.
    pub is_active: bool,
    /// Some slice leads straight to the pods.
    pub to_pods: bool,
    /// The resolvers that are listed.
    pub resolvers: Vec<IpAddr>,
    /// Those of them that get new clients.
    pub ready_resolvers: Vec<IpAddr>,
    /// The replicas that the workload had before it slept.
    pub awake_replicas: Option<i32>,
}

impl PublishedSlices {
    pub fn by(slices: &[Arc<Child>]) -> Self {
        let mut published = Self::default();
        for slice in slices.iter().filter(|slice| !is_alias(&slice.meta.name)) {
            published.is_active |=
                Phase::of(slice.meta.annotation(PHASE_ANNOTATION)) != Phase::Leaving;
            if !leads_to_resolvers(&slice.meta.name) {
                published.to_pods = true;
                continue;
            }
            let replicas = slice
                .meta
                .annotation(AWAKE_REPLICAS_ANNOTATION)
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

    /// Whether `resolver` gets new clients. A resolver that is shutting down keeps its ports open
    /// only for as long as this holds without a break.
    pub fn sends_clients_to(&self, resolver: &Endpoint) -> bool {
        self.ready_resolvers.contains(&resolver.address)
    }
}

/// Whether a slice of the controller's leads to resolvers, as opposed to pods.
pub fn leads_to_resolvers(slice_name: &str) -> bool {
    slice_name.trim_end_matches(IPV6).ends_with(TO_RESOLVERS)
}

fn is_alias(slice_name: &str) -> bool {
    slice_name.trim_end_matches(IPV6).ends_with(ALIAS)
}

/// A slice to apply.
#[derive(Debug)]
pub struct WantedSlice {
    pub name: String,
    pub object: EndpointSlice,
}

/// The slices that lead a Service to the resolvers.
pub struct ResolverSlices<'a> {
    pub routes: &'a [Route],
    pub ready: &'a [Endpoint],
    pub terminating: &'a [Endpoint],
    pub phase: Phase,
    pub awake_replicas: Option<i32>,
    pub progress: Option<&'a Progress>,
    /// The name of the only port that ingress-nginx may see.
    pub ingress_port: Option<&'a str>,
}

impl ResolverSlices<'_> {
    /// Builds a slice for each of the Service's address families.
    ///
    /// ingress-nginx reads only the slices whose names start with the Service's. For each port of
    /// another name in them, it also dials the `targetPort`, where a resolver does not listen. So
    /// the ports that it must not see go into slices whose names start with a digit, as no
    /// Service's name does.
    pub fn build(&self) -> Vec<WantedSlice> {
        let Some(first) = self.routes.first() else {
            return Vec::new();
        };
        let service = &first.binding.service;
        let is_shown =
            |route: &&Route| self.ingress_port.is_none_or(|name| name == route.port.name);
        let (shown, hidden): (Vec<&Route>, Vec<&Route>) = self.routes.iter().partition(is_shown);

        let mut slices = Vec::new();
        for (prefix, routes) in [("", shown), ("0-", hidden)] {
            if routes.is_empty() {
                continue;
            }
            for &family in &first.families {
                let ports = routes
                    .iter()
                    .map(|route| port(route, route.entry_port()))
                    .collect();
                let mut object = slice(
                    &first.entry_service(),
                    family,
                    ports,
                    self.ready,
                    self.terminating,
                );
                object.metadata.annotations = Some(self.annotations());
                slices.push(WantedSlice {
                    name: format!("{prefix}{service}{TO_RESOLVERS}{}", suffix(family)),
                    object,
                });
            }
        }
        slices
    }

    fn annotations(&self) -> Labels {
        let mut annotations = Labels::from([(PHASE_ANNOTATION.into(), self.phase.to_string())]);
        if let Some(replicas) = self.awake_replicas {
            annotations.insert(AWAKE_REPLICAS_ANNOTATION.into(), replicas.to_string());
        }
        if let Some(progress) = self.progress {
            annotations.insert(PROGRESS_ANNOTATION.into(), json!(progress).to_string());
        }
        annotations
    }
}

/// The slices that make DNS give the front Service's address for a headless Service, and for its
/// pod. Any other Service has none.
pub fn alias_slices(objects: &Objects) -> Vec<WantedSlice> {
    let service = &objects.binding.service;
    let workload = objects.workload.as_ref();
    let hostname = workload.and_then(|workload| workload.hostname_under(service));
    let alias = |&address| {
        let routes = objects.routes.iter();
        let ports = routes.map(|route| port(route, route.port.number)).collect();
        let front = Endpoint {
            address,
            pod: None,
            node: None,
        };
        let family = Family::of(address);
        let mut object = slice(service, family, ports, &[front], &[]);
        for endpoint in &mut object.endpoints {
            endpoint.hostname.clone_from(&hostname);
        }
        WantedSlice {
            name: format!("{service}{ALIAS}{}", suffix(family)),
            object,
        }
    };
    objects.front_addresses.iter().map(alias).collect()
}

fn suffix(family: Family) -> &'static str {
    match family {
        Family::IPv4 => "",
        Family::IPv6 => IPV6,
    }
}

/// The slices that lead a Service straight to its pods. Each slice of the `private` Service gets
/// its own copy, since a named port can differ between them.
pub fn pod_slices(routes: &[Route], private: &Listing<Slice>) -> Vec<WantedSlice> {
    let Some(Route { binding, .. }) = routes.first() else {
        return Vec::new();
    };
    let service = &binding.service;
    let mut slices = Vec::new();
    for (key, source) in private {
        let Some(first) = source.ready.first() else {
            continue;
        };
        let ports = routes
            .iter()
            .filter_map(|route| Some(port(route, source.port(&route.port.name)?)))
            .collect();
        slices.push(WantedSlice {
            name: format!("{service}-quintet-pods-{}", &sha256(&key.name)[..8]),
            object: slice(
                service,
                Family::of(first.address),
                ports,
                &source.ready,
                &source.terminating,
            ),
        });
    }
    slices
}

fn slice(
    service: &str,
    family: Family,
    ports: Vec<EndpointPort>,
    ready: &[Endpoint],
    terminating: &[Endpoint],
) -> EndpointSlice {
    let mut endpoints = Vec::new();
    for (sources, is_ready) in [(ready, true), (terminating, false)] {
        let of_family = sources
            .iter()
            .filter(|source| Family::of(source.address) == family);
        endpoints.extend(of_family.map(|source| endpoint(source, is_ready)));
    }
    let labels = Labels::from([
        (SERVICE_NAME_LABEL.into(), service.into()),
        (MANAGED_BY_LABEL.into(), MANAGED_BY_CONTROLLER.into()),
    ]);
    EndpointSlice {
        metadata: ObjectMeta {
            labels: Some(labels),
            ..ObjectMeta::default()
        },
        address_type: family.to_string(),
        ports: Some(ports),
        endpoints,
    }
}

fn port(route: &Route, number: u16) -> EndpointPort {
    EndpointPort {
        name: Some(route.port.name.clone()),
        port: Some(number.into()),
        app_protocol: route.port.app_protocol.clone(),
        protocol: None,
    }
}

fn endpoint(source: &Endpoint, is_ready: bool) -> discovery::Endpoint {
    discovery::Endpoint {
        addresses: vec![source.address.to_string()],
        // A Local traffic policy goes by the node.
        node_name: source.node.clone(),
        // Traefik skips an endpoint that has no conditions.
        conditions: Some(EndpointConditions {
            ready: Some(is_ready),
            serving: Some(true),
            terminating: Some(!is_ready),
        }),
        ..discovery::Endpoint::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::route::{Port, tests::route};

    fn slices<'a>(routes: &'a [Route], ready: &'a [Endpoint]) -> ResolverSlices<'a> {
        ResolverSlices {
            routes,
            ready,
            terminating: &[],
            phase: Phase::Serving,
            awake_replicas: None,
            progress: None,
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
    fn a_terminating_resolver_is_still_serving() {
        let routes = [route()];
        let terminating = [resolver("192.0.2.1")];
        let built = ResolverSlices {
            terminating: &terminating,
            ..slices(&routes, &[])
        }
        .build();
        assert_eq!(
            json!(built[0].object)["endpoints"][0]["conditions"],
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
            [&slices[0].name, &slices[1].name],
            ["web-quintet-resolver", "web-quintet-resolver-ipv6"]
        );
        let conditions = json!({"ready": true, "serving": true, "terminating": false});
        assert_eq!(
            json!(slices[1].object)["endpoints"],
            json!([{"addresses": ["2001:db8::1"], "nodeName": "n", "conditions": conditions}])
        );
        assert_eq!(json!(slices[1].object)["addressType"], "IPv6");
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
            .map(|slice| json!([slice.name, slice.object.ports]))
            .collect();
        let port = |name: &str, number: u16| json!([{"name": name, "port": number}]);
        let shown = json!(["web-quintet-resolver", port("http", 10_000)]);
        assert_eq!(
            summary,
            [
                shown,
                json!(["0-web-quintet-resolver", port("metrics", 10_001)])
            ]
        );
        assert!(built.iter().all(|slice| leads_to_resolvers(&slice.name)));
    }

    /// A change here changes the applied hash, so an upgrade would rewrite every slice.
    #[test]
    fn a_slice_has_exactly_these_fields() {
        let routes = [route()];
        let ready = [resolver("192.0.2.1")];
        let built = ResolverSlices {
            phase: Phase::FallingAsleep,
            awake_replicas: Some(3),
            ..slices(&routes, &ready)
        }
        .build();
        let conditions = json!({"ready": true, "serving": true, "terminating": false});
        let mut expected = json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {
                "labels": {SERVICE_NAME_LABEL: "web", MANAGED_BY_LABEL: MANAGED_BY_CONTROLLER},
                "annotations": {PHASE_ANNOTATION: "FallingAsleep", AWAKE_REPLICAS_ANNOTATION: "3"},
            },
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": 10_000}],
            "endpoints": [{"addresses": ["192.0.2.1"], "nodeName": "n", "conditions": conditions}],
        });
        assert_eq!(json!(built[0].object), expected);

        expected["metadata"]["annotations"] = json!({PHASE_ANNOTATION: "Serving"});
        expected["endpoints"] = json!([]);
        assert_eq!(json!(slices(&routes, &[]).build()[0].object), expected);
    }
}
