//! A route gives one port of one Service a port of its own on every resolver.
//!
//! Each route is a ConfigMap in the controller's namespace, named after that port. The API server
//! thereby refuses to hand a port out twice, and nobody outside the namespace can claim a port.

use std::{
    net::IpAddr,
    ops::{Not, Range},
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::util::intstr::IntOrString};
use quintet::{
    cache::Projection,
    children::Ownership,
    meta::{Key, Labels, PackedLabels},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    endpoints::Family,
    network_policy::{Access, Destination, Policy},
};
use crate::api::{
    ScaleTarget, Spec,
    ignored::Source,
    names::NAME,
    probe_response::ProbeRule,
    tuning::{Tuning, WaitingPage},
};

/// The port that all services share when HTTP is routed by header. It is KubeElasti's.
pub const HEADER_PORT: u16 = 8012;
/// The ports that routes are given: above the admin port, and below Linux's ephemeral range.
pub const PORTS: Range<u16> = 10_000..30_000;
/// The key of a route in its ConfigMap.
const DATA_KEY: &str = "route";

/// All that a resolver needs to know to stand in for one port of a Service.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Route {
    pub resolver_port: u16,
    /// The ElastiService.
    pub owner: Key,
    pub binding: Binding,
    pub port: Port,
    /// Clients are sent to [`HEADER_PORT`].
    pub by_header: bool,
    /// The resolver carries all of the service's traffic, awake or not.
    pub in_path: bool,
    /// The Service has `sessionAffinity: ClientIP`.
    #[serde(default)]
    pub client_affinity: bool,
    /// The Service is headless, so its clients arrive through the [front Service](Binding::front_service).
    #[serde(default, skip_serializing_if = "Not::not")]
    pub headless: bool,
    /// The labels that pick the pods.
    pub selector: Labels,
    /// What a NetworkPolicy can tell from the workload's pod template. A route that was stored
    /// without it gets it in the next reconcile.
    pub template: Option<Destination>,
    pub families: Vec<Family>,
    /// The cluster address of the [entry Service](Self::entry_service).
    pub public_ip: Option<IpAddr>,
    /// The cluster address of the private Service.
    pub private_ip: Option<IpAddr>,
    pub cooldown: Duration,
    pub probe_rules: Vec<ProbeRule>,
    pub tuning: Tuning,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_sources: Vec<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_page: Option<WaitingPage>,
    /// Set if the observers are to watch the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observation: Option<Observation>,
    /// Since when the Service no longer leads here. The port is in quarantine, and whatever still
    /// arrives is passed on to the Service.
    pub retired: Option<Timestamp>,
}

/// What an observer needs to know about a service, beyond the rest of its routes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Observation {
    /// The labels that pick all of the workload's pods, of which the Service may pick only some.
    pub workload_selector: Labels,
    /// Ports of the pods, by name or by number.
    pub ignored_ports: Vec<IntOrString>,
    /// A connection that carries nothing is no use of the pods.
    pub closes_idle_connections: bool,
}

/// The Service and the workload that an ElastiService holds. They are recorded, so that they can be
/// released after the spec has changed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub service: String,
    pub workload: ScaleTarget,
    /// The fewest replicas of the awake workload.
    pub awake_replicas: i32,
}

/// A TCP port of the Service.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Port {
    pub name: String,
    pub number: u16,
    pub target: IntOrString,
    pub app_protocol: Option<String>,
}

/// What a port is declared to speak.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// Version 1 or 2, as the client speaks it.
    Http,
    /// Relayed byte for byte, which suits any protocol.
    Opaque,
    Undeclared,
}

impl Binding {
    /// What `spec` names.
    pub fn of(spec: &Spec) -> Self {
        let service = spec.service.clone();
        let workload = spec.scale_target_ref.clone();
        Self {
            service,
            workload,
            awake_replicas: spec.awake_replicas(),
        }
    }

    /// The name of the private Service, which always leads to the pods. The name is KubeElasti's,
    /// which users' scrape and mesh settings refer to.
    pub fn private_service(&self) -> String {
        self.kubeelasti_name("pvt", 41)
    }

    /// The name of the front Service, which gives a headless Service a cluster address. A client of
    /// a headless Service dials a pod's own port, on which no resolver listens, so during a sleep
    /// DNS sends it to this address.
    pub fn front_service(&self) -> String {
        self.kubeelasti_name("front", 39)
    }

    /// The name of the slice with which KubeElasti diverted the Service.
    pub fn kubeelasti_slice(&self) -> String {
        self.kubeelasti_name("endpointslice-to-resolver", 209)
    }

    fn kubeelasti_name(&self, purpose: &str, room: usize) -> String {
        let short = self.service[..self.service.floor_char_boundary(room)].trim_end_matches('-');
        format!(
            "elasti-{short}-{purpose}-{}",
            &quintet::meta::sha256(&self.service)[..10]
        )
    }
}

impl Port {
    /// The declared protocol: by `appProtocol`, else by the first word of the name, as meshes do.
    pub fn protocol(&self) -> Protocol {
        let known = |word: &str| match word
            .to_ascii_lowercase()
            .trim_start_matches("kubernetes.io/")
        {
            "http" | "http2" | "h2c" | "grpc" | "grpc-web" | "ws" => Some(Protocol::Http),
            "tcp" | "tls" | "https" | "wss" | "grpcs" | "mongo" | "mysql" | "postgres"
            | "postgresql" | "redis" => Some(Protocol::Opaque),
            _ => None,
        };
        let by_name = || self.name.split('-').next().and_then(known);
        self.app_protocol
            .as_deref()
            .and_then(known)
            .or_else(by_name)
            .unwrap_or(Protocol::Undeclared)
    }
}

impl Route {
    /// How the routes' ConfigMaps are marked.
    pub fn ownership(instance: &str) -> Ownership {
        Ownership::by_instance_label(NAME, instance)
    }

    /// The Service whose slices lead to the resolvers.
    pub fn entry_service(&self) -> String {
        if self.headless {
            self.binding.front_service()
        } else {
            self.binding.service.clone()
        }
    }

    /// The port in the controller's slices.
    pub fn entry_port(&self) -> u16 {
        if self.by_header {
            HEADER_PORT
        } else {
            self.resolver_port
        }
    }

    /// The label selector of the pods.
    pub fn pod_selector(&self) -> String {
        self.selector
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    }

    /// The pods that the route leads to, which have the selector's labels whatever the template
    /// says.
    pub fn destination(&self) -> Destination {
        let mut destination = self.template.clone().unwrap_or_default();
        destination.labels.extend(self.selector.clone());
        destination
    }

    /// Whom the `policies` of the route's namespace admit.
    pub fn access<'a>(&self, policies: impl IntoIterator<Item = &'a Policy>) -> Access<'a> {
        Access::to(&self.destination(), &self.port.target, policies)
    }

    /// The ConfigMap that stores the route.
    pub fn config_map(&self) -> ConfigMap {
        ConfigMap {
            data: Some([(DATA_KEY.into(), json!(self).to_string())].into()),
            ..ConfigMap::default()
        }
    }
}

/// A route's ConfigMap.
#[derive(PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct RouteConfigMap(pub Route);

impl TryFrom<Value> for RouteConfigMap {
    type Error = String;

    fn try_from(config_map: Value) -> Result<Self, String> {
        quintet::meta::json::decode(config_map["data"][DATA_KEY].as_str().unwrap_or_default())
            .map(Self)
    }
}

impl Projection for RouteConfigMap {}

/// A route's ConfigMap, as an observer caches it: only if the route is observed and in use.
#[derive(PartialEq, Deserialize)]
#[serde(from = "RouteConfigMap")]
pub struct ObservedRoute(pub Option<Box<ObservedPort>>);

/// The part of a route that an observer reads.
#[derive(Clone, Debug, PartialEq)]
pub struct ObservedPort {
    pub owner: Key,
    /// The Service's selector and the workload's.
    pub selectors: [PackedLabels; 2],
    pub target: IntOrString,
    pub cooldown: Duration,
    pub ignored_ports: Vec<IntOrString>,
    pub ignored_sources: Vec<Source>,
    pub closes_idle_connections: bool,
}

impl From<RouteConfigMap> for ObservedRoute {
    fn from(RouteConfigMap(route): RouteConfigMap) -> Self {
        let (Some(observation), None) = (route.observation, route.retired) else {
            return Self(None);
        };
        Self(Some(Box::new(ObservedPort {
            owner: route.owner,
            selectors: [route.selector.into(), observation.workload_selector.into()],
            target: route.port.target,
            cooldown: route.cooldown,
            ignored_ports: observation.ignored_ports,
            ignored_sources: route.ignored_sources,
            closes_idle_connections: observation.closes_idle_connections,
        })))
    }
}

impl Projection for ObservedRoute {}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// As it is stored, which every later release must be able to read.
    pub fn route() -> Route {
        let stored = r#"{
            "resolverPort": 10000, "owner": "shop/web",
            "binding": {
                "service": "web", "awakeReplicas": 1,
                "workload": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
            },
            "port": {"name": "http", "number": 80, "target": "web", "appProtocol": null},
            "byHeader": false, "inPath": false, "selector": {"app": "web"}, "families": ["IPv4"],
            "publicIp": null, "privateIp": null, "cooldown": {"secs": 900, "nanos": 0},
            "probeRules": [], "tuning": {}, "retired": null
        }"#;
        RouteConfigMap::try_from(json!({"data": {"route": stored}}))
            .unwrap()
            .0
    }

    #[test]
    fn names_are_cut_and_hashed_as_kubeelastis() {
        let named = |service: &str| Binding {
            service: service.into(),
            ..route().binding
        };
        let short = named("target-deployment");
        let long = named("my-very-long-application-backend-service-v2");
        assert_eq!(
            short.private_service(),
            "elasti-target-deployment-pvt-9696239e87"
        );
        assert_eq!(
            short.kubeelasti_slice(),
            "elasti-target-deployment-endpointslice-to-resolver-9696239e87"
        );
        assert_eq!(
            long.private_service(),
            "elasti-my-very-long-application-backend-service-pvt-38de3ef55d"
        );
        assert!(
            long.kubeelasti_slice()
                .starts_with("elasti-my-very-long-application-backend-service-v2-endpoint")
        );
        assert_eq!(named(&"a".repeat(63)).private_service().len(), 63);
    }

    #[test]
    fn the_protocol_comes_from_app_protocol_and_then_the_name() {
        for (app_protocol, name, expected) in [
            (Some("kubernetes.io/h2c"), "tcp", Protocol::Http),
            (Some("tcp"), "http", Protocol::Opaque),
            (Some("example.com/custom"), "grpc-api", Protocol::Http),
            (None, "https", Protocol::Opaque),
            (None, "httpbin", Protocol::Undeclared),
            (None, "", Protocol::Undeclared),
        ] {
            let port = Port {
                name: name.into(),
                app_protocol: app_protocol.map(Into::into),
                ..route().port
            };
            assert_eq!(port.protocol(), expected, "{port:?}");
        }
    }

    #[test]
    fn a_config_map_has_the_route_and_nothing_else() {
        let data = json!({"route": json!(route()).to_string()});
        assert_eq!(
            json!(route().config_map()),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}, "data": data})
        );
    }
}
