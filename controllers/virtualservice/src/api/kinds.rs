//! The kinds that the controller reads and writes, beside the built-in ones.

use quintet::meta::{
    Kind,
    kinds::{DEPLOYMENT, STATEFUL_SET},
};

const NETWORKING: &str = "networking.istio.io/v1";
const SECURITY: &str = "security.istio.io/v1";
const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const GATEWAY_API_ALPHA: &str = "gateway.networking.k8s.io/v1alpha2";

pub const CALL_RECORD: Kind = Kind::new("quintet.dev/v1alpha1", "CallRecord", "callrecords");
/// Served since Kubernetes 1.33.
pub const SERVICE_CIDR: Kind = Kind::new("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs");
/// The kinds that can be callers without a Service.
pub const WORKLOADS: [Kind; 5] = [
    DEPLOYMENT,
    STATEFUL_SET,
    Kind::new("apps/v1", "DaemonSet", "daemonsets"),
    Kind::new("batch/v1", "Job", "jobs"),
    Kind::new("batch/v1", "CronJob", "cronjobs"),
];
pub const SIDECAR: Kind = Kind::new(NETWORKING, "Sidecar", "sidecars");
pub const VIRTUAL_SERVICE: Kind = Kind::new(NETWORKING, "VirtualService", "virtualservices");
pub const SERVICE_ENTRY: Kind = Kind::new(NETWORKING, "ServiceEntry", "serviceentries");
pub const DESTINATION_RULE: Kind = Kind::new(NETWORKING, "DestinationRule", "destinationrules");
pub const WORKLOAD_ENTRY: Kind = Kind::new(NETWORKING, "WorkloadEntry", "workloadentries");
pub const PEER_AUTHENTICATION: Kind =
    Kind::new(SECURITY, "PeerAuthentication", "peerauthentications");

pub const TELEMETRY: Kind = Kind::new("telemetry.istio.io/v1", "Telemetry", "telemetries");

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
/// The Gateway API's mesh routes and policies. Its releases differ in the version that they serve
/// of TCPRoute, TLSRoute and BackendTLSPolicy.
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
