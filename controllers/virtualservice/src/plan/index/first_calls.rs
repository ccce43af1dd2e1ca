//! The Istio objects that carry first calls: to the dialled address, with the caller's identity.
//!
//! A VirtualService on a host of the controller's own says which requests get mTLS. The one
//! EnvoyFilter lets that host's routes take every request that no import has a route for. The filter
//! changes no listener, and has no effect on a sidecar that does not see these ServiceEntries.

use std::collections::BTreeSet;

use quintet::meta::{Kind, json};
use serde_json::{Value, json};

use super::{
    always::Findings, common_object::CommonObject, coverage::Coverage, host_patterns, view::View,
};
use crate::{
    api::{
        kinds::{DESTINATION_RULE, ENVOY_FILTER, SERVICE_ENTRY, VIRTUAL_SERVICE},
        names::{PROBE_HEADER, PROBE_PATH},
    },
    model::own_hosts::OwnHosts,
};

/// The port of the controller's Service. Every sidecar has an HTTP listener there already.
const OWN_PORT: u16 = 9090;
/// The route whose destination the EnvoyFilter replaces, since Istio's API has no name for it.
const PASSED_THROUGH: &str = "quintet-passed-through";
const PASSTHROUGH_CLUSTER: &str = "PassthroughCluster";

/// Who relies on the objects.
#[derive(Default)]
pub struct Users<'a> {
    pub namespaces: BTreeSet<&'a str>,
    /// The TCP ports whose ServiceEntry some Sidecar imports, or is about to.
    pub tcp_ports: BTreeSet<u16>,
}

/// The objects, in the order in which they must appear: each ServiceEntry after its rules.
pub fn objects(
    view: &View,
    coverage: &Coverage,
    findings: &Findings,
    users: &Users,
) -> Vec<CommonObject> {
    if users.namespaces.is_empty() {
        return Vec::new();
    }
    let builder = Builder {
        view,
        coverage,
        users,
        hosts: OwnHosts::new(view.settings),
    };
    let mut objects = vec![
        builder.envoy_filter(),
        builder.destination_rule(),
        builder.http_cluster(),
    ];
    if !coverage.http_ports.is_empty() {
        objects.extend([builder.http_routes(findings), builder.http_listeners()]);
    }
    objects.extend(
        users
            .tcp_ports
            .iter()
            .filter_map(|&port| builder.tcp_entry(port)),
    );
    objects.extend(builder.probe_entry());
    objects
}

struct Builder<'a> {
    view: &'a View<'a>,
    coverage: &'a Coverage<'a>,
    users: &'a Users<'a>,
    hosts: OwnHosts,
}

impl Builder<'_> {
    fn exported(&self, kind: Kind, part: &str, mut spec: Value) -> CommonObject {
        let own = &self.view.settings.own_service;
        spec["exportTo"] = json!(self.users.namespaces);
        json::drop_nulls(&mut spec);
        CommonObject {
            kind,
            key: own.sibling(format!("{}-{part}", own.name)),
            spec,
        }
    }

    fn destination_rule(&self) -> CommonObject {
        // One cluster serves all HTTP ports, and gRPC must stay HTTP/2.
        let pool = json!({"http": {"useClientProtocol": true}});
        let policy = json!({"tls": {"mode": "ISTIO_MUTUAL"}, "connectionPool": pool});
        let spec = json!({"host": self.hosts.with_mtls(), "trafficPolicy": policy});
        self.exported(DESTINATION_RULE, "first-calls", spec)
    }

    /// The cluster dials the address and the port that the application did, whatever its own port.
    fn http_cluster(&self) -> CommonObject {
        let spec = unresolved(self.hosts.http(), "HTTP", [OWN_PORT]);
        self.exported(SERVICE_ENTRY, "http", spec)
    }

    fn http_listeners(&self) -> CommonObject {
        let ports = self.coverage.http_ports.iter().copied();
        self.exported(
            SERVICE_ENTRY,
            "ports",
            unresolved(self.hosts.ports(), "HTTP", ports),
        )
    }

    fn http_routes(&self, findings: &Findings) -> CommonObject {
        let Self {
            view,
            coverage,
            hosts,
            ..
        } = self;
        let mut routes = Vec::new();
        let exceptions =
            host_patterns::passed_through(view, coverage, &findings.imported_with_mtls);
        if !exceptions.is_empty() {
            routes.push(json!({
                "name": PASSED_THROUGH,
                "match": exceptions,
                "route": [{"destination": {"host": hosts.ports()}}],
                "retries": {"attempts": 0},
            }));
        }
        routes.push(json!({
            "name": "first-call",
            "match": host_patterns::with_mtls(view, coverage, &self.users.namespaces),
            "route": [{"destination": {"host": hosts.http(), "port": {"number": OWN_PORT}}}],
        }));
        let spec = json!({"hosts": [hosts.ports()], "http": routes});
        self.exported(VIRTUAL_SERVICE, "first-calls", spec)
    }

    /// A Service that is imported has a listener on its own address, which outranks this one.
    fn tcp_entry(&self, port: u16) -> Option<CommonObject> {
        let mut spec = unresolved(self.hosts.tcp(port), "TCP", [port]);
        spec["addresses"] = json!([self.coverage.service_range?.to_string()]);
        Some(self.exported(SERVICE_ENTRY, &format!("tcp-{port}"), spec))
    }

    /// No restricted sidecar imports this entry, so the probes end when they have done their job.
    fn probe_entry(&self) -> Option<CommonObject> {
        let own = self.view.service(&self.view.settings.own_service)?;
        let spec = json!({
            "hosts": [self.hosts.probe()],
            "ports": [port("HTTP2", OWN_PORT)],
            "resolution": "STATIC",
            "endpoints": [{"address": own.addresses.first()?}],
        });
        Some(self.exported(SERVICE_ENTRY, "probe", spec))
    }

    /// The filter depends on the list of HTTP ports, and on nothing else in the mesh.
    fn envoy_filter(&self) -> CommonObject {
        let Self { hosts, view, .. } = self;
        let cluster_of = |host: String| json!({"cluster": {"service": host}});
        let passed_through =
            json!({"routeConfiguration": {"vhost": {"route": {"name": PASSED_THROUGH}}}});
        let mut patches = vec![
            patch("CLUSTER", cluster_of(hosts.ports()), None),
            patch("CLUSTER", cluster_of(hosts.probe()), Some(probe())),
            patch(
                "HTTP_ROUTE",
                passed_through,
                Some(json!({"route": {"cluster": PASSTHROUGH_CLUSTER}})),
            ),
        ];
        for port in &self.coverage.http_ports {
            let name = format!("{}:{port}", hosts.ports());
            let mut target =
                json!({"routeConfiguration": {"portNumber": port, "vhost": {"name": name}}});
            patches.push(patch("VIRTUAL_HOST", target.clone(), Some(catch_all())));
            // istiod adds this route if the VirtualService is missing. It leads to a removed cluster.
            target["routeConfiguration"]["vhost"]["route"] = json!({"name": "default"});
            patches.push(patch("HTTP_ROUTE", target, None));
        }
        CommonObject {
            kind: ENVOY_FILTER,
            key: view.settings.envoy_filter(),
            spec: json!({"configPatches": patches}),
        }
    }
}

/// The spec of a ServiceEntry whose calls go to the address that was dialled.
fn unresolved(host: String, protocol: &str, ports: impl IntoIterator<Item = u16>) -> Value {
    let ports: Vec<Value> = ports
        .into_iter()
        .map(|number| port(protocol, number))
        .collect();
    json!({"hosts": [Value::from(host)], "ports": ports, "location": "MESH_INTERNAL", "resolution": "NONE"})
}

fn port(protocol: &str, number: u16) -> Value {
    json!({"number": number, "name": format!("port-{number}"), "protocol": protocol})
}

/// A patch of sidecars' outbound configuration. It merges `value` into its target or, with no
/// value, removes the target.
fn patch(kind: &str, mut target: Value, value: Option<Value>) -> Value {
    target["context"] = "SIDECAR_OUTBOUND".into();
    let change = match value {
        Some(value) => json!({"operation": "MERGE", "value": value}),
        None => json!({"operation": "REMOVE"}),
    };
    json!({"applyTo": kind, "match": target, "patch": change})
}

/// Makes a virtual host take every Host that has no other, and pass through what it has no route for.
///
/// The domain `*` is taken by Istio's own `allow_any`. Envoy tries wildcards such as `a*` just
/// before that one, and after every kind of domain that istiod generates.
fn catch_all() -> Value {
    let initials = ('a'..='z').chain('0'..='9').chain(['[']);
    let domains: Vec<String> = initials.map(|initial| format!("{initial}*")).collect();
    let action = json!({"cluster": PASSTHROUGH_CLUSTER, "timeout": "0s", "max_grpc_timeout": "0s"});
    json!({"domains": domains, "routes": [{"name": "allow_any", "match": {"prefix": "/"}, "route": action}]})
}

/// A health check of the controller that names the sidecar's pod. It lets the controller hear from
/// a pod that calls nothing, and so sends no log.
fn probe() -> Value {
    let pod = json!({"key": PROBE_HEADER, "value": "%ENVIRONMENT(POD_NAME)%.%ENVIRONMENT(POD_NAMESPACE)%"});
    json!({"health_checks": [{
        "timeout": "1s",
        "interval": "60s",
        "no_traffic_interval": "60s",
        "healthy_threshold": 1,
        "unhealthy_threshold": 1,
        "reuse_connection": false,
        "http_health_check": {
            "host": "probe",
            "path": PROBE_PATH,
            "codec_client_type": "HTTP2",
            "request_headers_to_add": [{"header": pod}],
        },
    }]})
}
