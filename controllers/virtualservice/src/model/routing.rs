//! Projections of what routes a call: VirtualServices, Gateway API routes, ServiceEntries and
//! DestinationRules. An object that a finalizer holds still counts, as it does for istiod.

use std::collections::BTreeSet;

use quintet::{
    cache::Projection,
    meta::{Key, Labels, PartialObject},
};
use serde::Deserialize;
use serde_json::Value;

use super::{audience::ExportTo, ownership::is_managed, port::Port, service::Mode};
use crate::{api::names::REVISION, model::host};

/// The routes of a user's VirtualService that apply to sidecars.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "PartialObject<VirtualServiceSpec>")]
pub struct VirtualService {
    /// The hosts, as written. Empty for a delegate, and if no route is meant for sidecars.
    pub hosts: Vec<String>,
    pub export_to: ExportTo,
    /// The hosts that calls are routed or mirrored to, as written.
    pub destinations: Vec<String>,
    pub delegates: Vec<Key>,
    /// The conditions under which the HTTP routes apply.
    #[serde(skip)]
    pub conditions: BTreeSet<Condition>,
}

/// What istiod asks before it gives a sidecar an HTTP route. The default asks nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition {
    pub port: Option<u32>,
    pub source_namespace: Option<String>,
    pub has_source_labels: bool,
    pub delegate: Option<Key>,
}

impl Condition {
    /// Whether the port and the sidecar's namespace are enough to tell if the condition holds.
    pub fn is_decidable(&self) -> bool {
        !self.has_source_labels && self.delegate.is_none()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct VirtualServiceSpec {
    hosts: Vec<String>,
    gateways: Vec<String>,
    export_to: ExportTo,
    http: Vec<Route>,
    tcp: Vec<Route>,
    tls: Vec<Route>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Route {
    #[serde(rename = "match")]
    matches: Vec<Match>,
    #[serde(rename = "route")]
    shares: Vec<RouteDestination>,
    mirror: Option<Destination>,
    mirrors: Vec<RouteDestination>,
    delegate: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Match {
    gateways: Vec<String>,
    port: Option<u32>,
    source_labels: Labels,
    source_namespace: Option<String>,
}

fn for_mesh(gateways: &[String]) -> bool {
    gateways.is_empty() || gateways.iter().any(|gateway| gateway == "mesh")
}

impl Route {
    fn conditions(&self, here: &str) -> Vec<Condition> {
        let delegate = self.delegate.as_ref().map(|to| to.key(here));
        if self.matches.is_empty() {
            return vec![Condition {
                delegate,
                ..Condition::default()
            }];
        }
        let condition = |request: &Match| Condition {
            port: request.port.filter(|&port| port != 0),
            source_namespace: request
                .source_namespace
                .clone()
                .filter(|namespace| !namespace.is_empty()),
            has_source_labels: !request.source_labels.is_empty(),
            delegate: delegate.clone(),
        };
        self.matches
            .iter()
            .filter(|request| for_mesh(&request.gateways))
            .map(condition)
            .collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RouteDestination {
    destination: Destination,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Destination {
    host: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: Option<String>,
    name: String,
    namespace: String,
}

impl Reference {
    fn key(&self, here: &str) -> Key {
        Key::new(
            if self.namespace.is_empty() {
                here
            } else {
                &self.namespace
            },
            &self.name,
        )
    }
}

impl From<PartialObject<VirtualServiceSpec>> for VirtualService {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<VirtualServiceSpec>) -> Self {
        let applies = |route: &&Route| {
            route.matches.is_empty()
                || route
                    .matches
                    .iter()
                    .any(|request| for_mesh(&request.gateways))
        };
        let all = || spec.http.iter().chain(&spec.tcp).chain(&spec.tls);
        let routes: Vec<&Route> = all().filter(applies).collect();
        let is_for_others =
            !for_mesh(&spec.gateways) || (routes.is_empty() && all().next().is_some());
        if is_for_others
            || is_managed(&metadata)
            || (metadata.name == "lazyxds-egress" && spec.hosts == ["*"])
        {
            return Self::default();
        }
        let shares = routes
            .iter()
            .flat_map(|route| route.shares.iter().chain(&route.mirrors));
        let destinations = shares
            .map(|share| &share.destination)
            .chain(routes.iter().flat_map(|route| &route.mirror));
        Self {
            conditions: spec
                .http
                .iter()
                .flat_map(|route| route.conditions(&metadata.namespace))
                .collect(),
            destinations: destinations
                .map(|destination| destination.host.clone())
                .collect(),
            delegates: routes
                .iter()
                .flat_map(|route| &route.delegate)
                .map(|to| to.key(&metadata.namespace))
                .collect(),
            hosts: spec.hosts,
            export_to: spec.export_to,
        }
    }
}

impl Projection for VirtualService {}

/// A route of the Gateway API, or a BackendTLSPolicy. Only those with a Service or a ServiceEntry
/// as parent or target are for the mesh.
#[derive(PartialEq, Deserialize)]
#[serde(from = "PartialObject<GatewayRouteSpec>")]
pub struct GatewayRoute {
    pub services: Vec<Key>,
    pub entries: Vec<Key>,
    pub backends: Vec<Key>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct GatewayRouteSpec {
    #[serde(alias = "targetRefs")]
    parent_refs: Vec<Reference>,
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Rule {
    backend_refs: Vec<Reference>,
}

impl From<PartialObject<GatewayRouteSpec>> for GatewayRoute {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<GatewayRouteSpec>) -> Self {
        let key = |reference: &Reference| reference.key(&metadata.namespace);
        let parents = |kind| {
            spec.parent_refs
                .iter()
                .filter(move |parent| parent.kind.as_deref() == Some(kind))
        };
        let backends = spec.rules.iter().flat_map(|rule| &rule.backend_refs);
        Self {
            services: parents("Service").map(key).collect(),
            entries: parents("ServiceEntry").map(key).collect(),
            backends: backends
                .filter(|to| to.kind.as_deref().is_none_or(|kind| kind == "Service"))
                .map(key)
                .collect(),
        }
    }
}

impl Projection for GatewayRoute {}

/// A ServiceEntry, and whether a first call to it would work.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "PartialObject<EntrySpec>")]
pub struct ServiceEntry {
    /// The hosts, as written. Empty for the controller's own ServiceEntry.
    pub hosts: Vec<String>,
    pub export_to: ExportTo,
    pub ports: Vec<Port>,
    /// Whether the entry has no single address, so that its listeners take every address on their
    /// ports.
    pub is_addressless: bool,
    pub wants_to_be_lazy: bool,
    /// Whether a label hides the entry from the other revisions of istiod.
    pub is_for_one_revision: bool,
    /// Why a call that is passed through would not go where the entry sends it.
    #[serde(skip)]
    pub needs_import: Option<&'static str>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct EntrySpec {
    hosts: Vec<String>,
    export_to: ExportTo,
    addresses: Vec<String>,
    ports: Vec<EntryPort>,
    location: String,
    endpoints: Vec<Value>,
    workload_selector: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct EntryPort {
    number: u16,
    protocol: String,
    target_port: u16,
}

impl From<PartialObject<EntrySpec>> for ServiceEntry {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<EntrySpec>) -> Self {
        if is_managed(&metadata) {
            return Self::default();
        }
        let ports: Vec<Port> = spec
            .ports
            .iter()
            .filter_map(|port| Port::new(port.number, &port.protocol))
            .collect();
        let hazards = [
            (
                !ports.iter().all(|port| port.is_http()),
                "has a port that is not HTTP",
            ),
            (
                spec.hosts.iter().any(|host| host.starts_with('*')),
                "has a wildcard host",
            ),
            (
                !spec.hosts.iter().all(|name| host::is_importable(name)),
                "has a host that a Sidecar cannot name",
            ),
            (
                !spec.endpoints.is_empty() || spec.workload_selector.is_some(),
                "has endpoints of its own",
            ),
            (!spec.addresses.is_empty(), "has addresses of its own"),
            (
                spec.ports
                    .iter()
                    .any(|port| ![0, port.number].contains(&port.target_port)),
                "changes the port",
            ),
            (spec.location == "MESH_INTERNAL", "is inside the mesh"),
        ];
        Self {
            is_addressless: spec.addresses.is_empty()
                || spec.addresses.iter().any(|address| address.contains('/')),
            wants_to_be_lazy: Mode::of(&metadata) == Some(Mode::Restrict),
            is_for_one_revision: metadata.label(REVISION).is_some(),
            needs_import: hazards
                .into_iter()
                .find_map(|(holds, hazard)| holds.then_some(hazard)),
            hosts: spec.hosts,
            export_to: spec.export_to,
            ports,
        }
    }
}

impl Projection for ServiceEntry {}

/// A DestinationRule, and whether a first call can do without it.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "PartialObject<Value>")]
pub struct DestinationRule {
    /// The host, as written. `None` for the controller's own rules.
    pub host: Option<String>,
    pub export_to: ExportTo,
    /// The rule's `trafficPolicy`, if its host is a wildcard.
    pub wildcard_policy: Value,
    /// Whether the rule asks for TLS of some kind.
    pub breaks_plaintext: bool,
    /// Whether the rule asks for something other than Istio's mTLS to whoever answers.
    pub breaks_mtls: bool,
    /// A setting that decides which pod answers, or what is spoken to it. A first call would skip
    /// it.
    #[serde(skip)]
    pub essential_setting: Option<&'static str>,
}

impl From<PartialObject<Value>> for DestinationRule {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<Value>) -> Self {
        let subsets = spec["subsets"].as_array().into_iter().flatten();
        let policies = subsets.chain([&spec]).map(|level| &level["trafficPolicy"]);
        let levels = policies.flat_map(|policy| {
            policy["portLevelSettings"]
                .as_array()
                .into_iter()
                .flatten()
                .chain([policy])
        });
        let levels: Vec<&Value> = levels.collect();
        let tls: Vec<&Value> = levels
            .iter()
            .map(|level| &level["tls"])
            .filter(|tls| !tls.is_null())
            .collect();
        let host = if is_managed(&metadata) {
            None
        } else {
            spec["host"].as_str()
        };
        Self {
            host: host.map(Into::into),
            wildcard_policy: match spec["host"].as_str() {
                Some(host) if host.starts_with('*') => spec["trafficPolicy"].clone(),
                _ => Value::Null,
            },
            export_to: ExportTo::deserialize(&spec["exportTo"]).unwrap_or_default(),
            breaks_plaintext: tls
                .iter()
                .any(|tls| tls["mode"].as_str().is_some_and(|mode| mode != "DISABLE")),
            breaks_mtls: tls
                .iter()
                .any(|tls| tls["mode"] != "ISTIO_MUTUAL" || !tls["subjectAltNames"].is_null()),
            essential_setting: levels.into_iter().find_map(essential_setting),
        }
    }
}

fn essential_setting(policy: &Value) -> Option<&'static str> {
    let balancer = &policy["loadBalancer"];
    let settings = [
        (!balancer["consistentHash"].is_null(), "consistentHash"),
        (
            !balancer["localityLbSetting"]["distribute"].is_null(),
            "localityLbSetting.distribute",
        ),
        (!policy["proxyProtocol"].is_null(), "proxyProtocol"),
        (!policy["tunnel"].is_null(), "tunnel"),
        (
            policy["connectionPool"]["http"]["h2UpgradePolicy"] == "UPGRADE",
            "h2UpgradePolicy",
        ),
    ];
    settings
        .into_iter()
        .find_map(|(is_set, name)| is_set.then_some(name))
}

impl DestinationRule {
    /// The setting of the rule that a first call could not do without.
    pub fn needs_import(&self, is_mtls: bool) -> Option<&'static str> {
        let breaks_first_call = if is_mtls {
            self.breaks_mtls
        } else {
            self.breaks_plaintext
        };
        if breaks_first_call {
            Some("TLS")
        } else {
            self.essential_setting
        }
    }
}

impl Projection for DestinationRule {}
