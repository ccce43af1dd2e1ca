//! Projections of VirtualServices and Gateway API routes. An object that a finalizer holds still
//! counts, as it does for istiod.

use quintet::{
    cache::Projection,
    meta::{Key, Meta, PartialObject},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    audience::{Audience, ExportTo},
    candidate::Mode,
    ownership::is_managed,
};

/// The fields that a projection does not name.
type OtherFields = Map<String, Value>;

/// Whether a first call could go without a route.
#[derive(Debug, Default, PartialEq)]
pub struct Laziness {
    /// Whether the route's `lazy-xds` accepts that, if it has the annotation.
    pub is_accepted: Option<bool>,
    /// Whether the route takes every request, and sets only its destination, timeouts and retries.
    pub only_tunes: bool,
    /// The ports that the destinations name.
    pub ports: Vec<u16>,
}

impl Laziness {
    fn new(route: &Meta, only_tunes: bool, ports: impl Iterator<Item = u16>) -> Self {
        Self {
            is_accepted: Mode::of(route).map(|mode| mode == Mode::Restrict),
            only_tunes,
            ports: ports.collect(),
        }
    }
}

fn has_only(fields: &OtherFields, names: &[&str]) -> bool {
    fields.keys().all(|field| names.contains(&&**field))
}

/// The routes of a user's VirtualService that apply to sidecars.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "PartialObject<VirtualServiceSpec>")]
pub struct VirtualService {
    /// The hosts, as written. Empty for a delegate, and if no route is meant for sidecars.
    pub hosts: Vec<String>,
    pub export_to: ExportTo,
    /// The namespaces whose calls the routes take, if every route has a `sourceNamespace`.
    #[serde(skip)]
    pub sources: Option<Audience>,
    /// The hosts that calls are routed or mirrored to, as written.
    pub destinations: Vec<String>,
    pub delegates: Vec<Key>,
    #[serde(skip)]
    pub laziness: Laziness,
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
    shares: Vec<Share>,
    mirror: Option<Destination>,
    mirrors: Vec<Share>,
    delegate: Option<Reference>,
    #[serde(flatten)]
    other_fields: OtherFields,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Match {
    gateways: Vec<String>,
    source_namespace: String,
    uri: Value,
    #[serde(flatten)]
    other_fields: OtherFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Share {
    destination: Destination,
    headers: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Destination {
    host: String,
    subset: String,
    port: PortSelector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PortSelector {
    number: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: Option<String>,
    name: String,
    namespace: String,
    port: Option<u16>,
    filters: Vec<IgnoredAny>,
    weight: Option<u32>,
}

impl Reference {
    fn key(&self, here: &str) -> Key {
        let namespace = if self.namespace.is_empty() {
            here
        } else {
            &self.namespace
        };
        Key::new(namespace, &self.name)
    }
}

fn for_mesh(gateways: &[String]) -> bool {
    gateways.is_empty() || gateways.iter().any(|gateway| gateway == "mesh")
}

impl Route {
    fn mesh_matches(&self) -> impl Iterator<Item = &Match> {
        self.matches
            .iter()
            .filter(|request| for_mesh(&request.gateways))
    }

    fn is_for_mesh(&self) -> bool {
        self.matches.is_empty() || self.mesh_matches().next().is_some()
    }

    fn takes_every_request(&self) -> bool {
        self.matches.is_empty()
            || self.mesh_matches().any(|request| {
                request.uri == json!({"prefix": "/"})
                    && request.source_namespace.is_empty()
                    && has_only(&request.other_fields, &["name"])
            })
    }

    fn only_tunes(&self) -> bool {
        matches!(&self.shares[..], [only] if only.destination.subset.is_empty() && only.headers.is_none())
            && self.mirror.is_none()
            && self.mirrors.is_empty()
            && has_only(&self.other_fields, &["name", "timeout", "retries"])
    }
}

/// The namespaces from which `routes` take calls, unless some route takes them from any.
fn sources(routes: &[&Route]) -> Option<Audience> {
    let is_narrowed = |route: &&Route| {
        !route.matches.is_empty()
            && route
                .mesh_matches()
                .all(|request| !request.source_namespace.is_empty())
    };
    let matches = routes.iter().flat_map(|route| route.mesh_matches());
    (!routes.is_empty() && routes.iter().all(is_narrowed)).then(|| {
        Audience::Only(
            matches
                .map(|request| request.source_namespace.clone())
                .collect(),
        )
    })
}

impl From<PartialObject<VirtualServiceSpec>> for VirtualService {
    fn from(PartialObject { metadata, spec, .. }: PartialObject<VirtualServiceSpec>) -> Self {
        let all = || spec.http.iter().chain(&spec.tcp).chain(&spec.tls);
        let routes: Vec<&Route> = all().filter(|route| route.is_for_mesh()).collect();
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
        let delegates = routes.iter().flat_map(|route| &route.delegate);
        let only_tunes = spec.tcp.is_empty()
            && spec.tls.is_empty()
            && routes.iter().all(|route| route.only_tunes())
            && routes.iter().any(|route| route.takes_every_request());
        let ports = destinations
            .clone()
            .filter_map(|destination| destination.port.number);
        Self {
            sources: sources(&routes),
            laziness: Laziness::new(&metadata, only_tunes, ports),
            destinations: destinations
                .map(|destination| destination.host.clone())
                .collect(),
            delegates: delegates.map(|to| to.key(&metadata.namespace)).collect(),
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
    #[serde(skip)]
    pub laziness: Laziness,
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
    matches: Vec<Value>,
    backend_refs: Vec<Reference>,
    #[serde(flatten)]
    other_fields: OtherFields,
}

impl Rule {
    fn takes_every_request(&self) -> bool {
        let every_path = json!({"path": {"type": "PathPrefix", "value": "/"}});
        self.matches.is_empty() || self.matches.contains(&every_path)
    }

    fn only_tunes(&self) -> bool {
        matches!(&self.backend_refs[..], [only] if only.is_service() && only.filters.is_empty() && only.weight != Some(0))
            && has_only(&self.other_fields, &["name", "timeouts", "retry"])
    }
}

impl Reference {
    /// Whether a backend is a Service, as it is by default.
    fn is_service(&self) -> bool {
        self.kind.as_deref().is_none_or(|kind| kind == "Service")
    }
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
        let only_tunes = spec.rules.iter().all(Rule::only_tunes)
            && spec.rules.iter().any(Rule::takes_every_request);
        let ports = backends.clone().filter_map(|backend| backend.port);
        Self {
            services: parents("Service").map(key).collect(),
            entries: parents("ServiceEntry").map(key).collect(),
            laziness: Laziness::new(&metadata, only_tunes, ports),
            backends: backends.filter(|to| to.is_service()).map(key).collect(),
        }
    }
}

impl Projection for GatewayRoute {}
