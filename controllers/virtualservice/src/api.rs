//! Our CallRecord, and the kinds of others that we read and write.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use kube::CustomResource;
use quintet::meta::{Key, Kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::settings::Settings;

const NETWORKING: &str = "networking.istio.io/v1";
const SECURITY: &str = "security.istio.io/v1";
const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const GATEWAY_API_ALPHA: &str = "gateway.networking.k8s.io/v1alpha2";

pub const CALL_RECORD: Kind = Kind::new("quintet.dev/v1alpha1", "CallRecord", "callrecords");
pub const SIDECAR: Kind = Kind::new(NETWORKING, "Sidecar", "sidecars");
pub const VIRTUAL_SERVICE: Kind = Kind::new(NETWORKING, "VirtualService", "virtualservices");
pub const SERVICE_ENTRY: Kind = Kind::new(NETWORKING, "ServiceEntry", "serviceentries");
pub const DESTINATION_RULE: Kind = Kind::new(NETWORKING, "DestinationRule", "destinationrules");
pub const WORKLOAD_ENTRY: Kind = Kind::new(NETWORKING, "WorkloadEntry", "workloadentries");
pub const PEER_AUTHENTICATION: Kind =
    Kind::new(SECURITY, "PeerAuthentication", "peerauthentications");
pub const AUTHORIZATION_POLICY: Kind =
    Kind::new(SECURITY, "AuthorizationPolicy", "authorizationpolicies");
pub const TELEMETRY: Kind = Kind::new("telemetry.istio.io/v1", "Telemetry", "telemetries");
/// Read and deleted, but never written.
pub const ENVOY_FILTER: Kind = Kind::new(
    "networking.istio.io/v1alpha3",
    "EnvoyFilter",
    "envoyfilters",
);
/// The kinds that can make a proxy call for itself.
pub const EXTENSIONS: [Kind; 3] = [
    Kind::new("extensions.istio.io/v1alpha1", "WasmPlugin", "wasmplugins"),
    Kind::new(
        "extensions.istio.io/v1alpha1",
        "TrafficExtension",
        "trafficextensions",
    ),
    Kind::new(SECURITY, "RequestAuthentication", "requestauthentications"),
];
/// Releases of the Gateway API differ in the version that they serve of the last three kinds.
pub const GATEWAY_ROUTES: [Kind; 8] = [
    Kind::new(GATEWAY_API, "HTTPRoute", "httproutes"),
    Kind::new(GATEWAY_API, "GRPCRoute", "grpcroutes"),
    Kind::new(GATEWAY_API, "TCPRoute", "tcproutes"),
    Kind::new(GATEWAY_API, "TLSRoute", "tlsroutes"),
    Kind::new(GATEWAY_API_ALPHA, "TCPRoute", "tcproutes"),
    Kind::new(GATEWAY_API_ALPHA, "TLSRoute", "tlsroutes"),
    Kind::new(GATEWAY_API, "BackendTLSPolicy", "backendtlspolicies"),
    Kind::new(
        "gateway.networking.k8s.io/v1alpha3",
        "BackendTLSPolicy",
        "backendtlspolicies",
    ),
];

/// The warning about a caller whose pods send no log.
pub const SILENT: &str = "LogsSilent";

const CHILD_PREFIX: &str = "lazyxds-";

/// Where a caller's Sidecar and Telemetry are, and lazyxds' EnvoyFilter was.
pub fn child_of(caller: &Key) -> Key {
    caller.sibling(format!("{CHILD_PREFIX}{}", caller.name))
}

pub fn caller_of(child: &Key) -> Option<Key> {
    Some(child.sibling(child.name.strip_prefix(CHILD_PREFIX)?))
}

/// The calls that have been seen.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "quintet.dev",
    version = "v1alpha1",
    kind = "CallRecord",
    namespaced,
    status = "Status"
)]
#[kube(doc = "What the pods of the Service of the same name have been seen to call.")]
#[kube(printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.state"}"#)]
#[kube(printcolumn = r#"{"name": "Heard", "type": "date", "jsonPath": ".spec.heard"}"#)]
#[kube(printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.message"}"#)]
#[serde(rename_all = "camelCase")]
pub struct Calls {
    /// Keyed by a Service's `namespace/name` or a ServiceEntry's host, so that replicas add entries without conflict.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Call>")]
    pub callees: BTreeMap<Callee, Call>,
    /// When one of the pods last sent a log, or had a log stream open. It lags by up to half of --silence-after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heard: Option<Timestamp>,
    /// Since when the pods have been heard without a break. Only that time counts against a callee.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heard_since: Option<Timestamp>,
    /// When Prometheus was asked for earlier calls. Remove it to have it asked again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seeded: Option<Timestamp>,
}

impl Calls {
    /// The Services that requests keep naming by their ClusterIP.
    pub fn by_address(&self) -> impl Iterator<Item = &Key> {
        self.callees
            .iter()
            .filter_map(|(callee, call)| match callee {
                Callee::Service(key) if call.by_address => Some(key),
                _ => None,
            })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// When the call was last seen. It lags by up to half of --silence-after.
    pub seen: Timestamp,
    /// Requests keep naming the Service by its ClusterIP. With --first-call=mtls, every caller then imports it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_address: bool,
}

impl Call {
    /// A call that names its callee in some other way.
    pub fn at(seen: Timestamp) -> Self {
        Self {
            seen,
            by_address: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub enum Callee {
    Service(Key),
    /// A host of a ServiceEntry, or of a Service in another cluster.
    Entry(String),
}

impl From<String> for Callee {
    fn from(text: String) -> Self {
        if text.contains('/') {
            Self::Service(text.into())
        } else {
            Self::Entry(text)
        }
    }
}

impl From<Callee> for String {
    fn from(callee: Callee) -> Self {
        callee.to_string()
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(key) => key.fmt(f),
            Self::Entry(host) => host.fmt(f),
        }
    }
}

/// What the controller made of the calls.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Status {
    /// Restricted if the Service has a Sidecar of ours, else Observing.
    pub state: State,
    /// The state in words, with its reason.
    pub message: String,
    /// What needs attention, by the reason of the Event that announced it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub warnings: BTreeMap<String, String>,
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum State {
    Restricted,
    Observing,
}
