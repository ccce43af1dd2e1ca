//! A mesh that is drawn from a seed, and the calls that its applications might make.

use std::collections::HashMap;

use e2e::scenarios::virtualservice::{SIDECAR, VIRTUAL_SERVICE, http_service, pod_labels};
use fastrand::Rng;
use quintet::meta::{Key, Kind, kinds};
use serde_json::{Value, json};

use super::{
    config::Pod,
    matching::{Call, Opening},
};
use crate::api::virtualservice::{PEER_AUTHENTICATION, SERVICE_ENTRY};

const DESTINATION_RULE: Kind = Kind::new(
    "networking.istio.io/v1",
    "DestinationRule",
    "destinationrules",
);
const WORKLOAD_ENTRY: Kind =
    Kind::new("networking.istio.io/v1", "WorkloadEntry", "workloadentries");
const HTTP_ROUTE: Kind = Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");
const AUTHORIZATION_POLICY: Kind = Kind::new(
    "security.istio.io/v1",
    "AuthorizationPolicy",
    "authorizationpolicies",
);

/// The two that are restricted.
pub const CALLERS: [Pod; 2] = [
    Pod {
        namespace: "shop",
        name: "front",
        ip: "10.244.9.1",
    },
    Pod {
        namespace: "bank",
        name: "front",
        ip: "10.244.9.2",
    },
];
/// It shares a namespace with a caller, and has not asked for anything.
pub const NEIGHBOUR: Pod = Pod {
    namespace: "shop",
    name: "neighbour",
    ip: "10.244.9.3",
};
pub const NAMESPACES: [&str; 5] = ["shop", "bank", "dev", "team-1", UNDISCOVERED];
pub const UNDISCOVERED: &str = "legacy";
const SERVICES_PER_NAMESPACE: usize = 9;
const HTTP_PORTS: [(&str, u16); 3] = [("http", 80), ("http-alt", 8080), ("grpc", 9000)];
const OTHER_PORTS: [(&str, u16); 6] = [
    ("redis", 6379),
    ("tcp-db", 5432),
    ("tcp-sql", 5432),
    ("unnamed", 7000),
    ("https", 443),
    ("tcp", 8080),
];
/// The name of the routes that a first call may skip.
pub const LAZY_ROUTE: &str = "lazy";
const OUTSIDE: &str = "192.0.2.1";

/// A mesh's objects, and the calls to try in it.
pub struct Generated {
    rng: Rng,
    services: Vec<Service>,
    pub objects: Vec<(Kind, String, Value)>,
    /// Each with the callee that its dialled address leads to, if it leads anywhere.
    calls: Vec<(Call, Option<Callee>)>,
    /// The same, for the calls that name a Service of the caller's namespace by its name alone.
    calls_by_short_name: HashMap<String, Vec<(Call, Option<Callee>)>>,
}

/// What answers at an address.
#[derive(Clone, Debug)]
pub struct Callee {
    /// The host of its cluster.
    pub host: String,
    pub has_sidecar: bool,
}

#[derive(Clone)]
struct Service {
    key: Key,
    /// Its ClusterIP, or its pod's address if it is headless.
    address: String,
    is_headless: bool,
    ports: Vec<(&'static str, u16)>,
    callee: Option<Callee>,
}

impl Generated {
    pub fn new(seed: u64, is_strict: bool) -> Self {
        let rng = Rng::with_seed(seed);
        let mut mesh = Self {
            rng,
            services: Vec::new(),
            objects: Vec::new(),
            calls: Vec::new(),
            calls_by_short_name: HashMap::new(),
        };
        if is_strict {
            mesh.add(
                PEER_AUTHENTICATION,
                "istio-system/default",
                json!({"mtls": {"mode": "STRICT"}}),
            );
        }
        for pod in CALLERS.iter().chain([&NEIGHBOUR]) {
            mesh.objects
                .push((kinds::SERVICE, pod.key(), http_service(pod.name)));
            mesh.add_pod(&pod.key(), pod_labels(pod.name), pod.ip);
        }
        for namespace in NAMESPACES {
            for number in 0..SERVICES_PER_NAMESPACE {
                mesh.add_service(Key::new(namespace, format!("s{number}")));
            }
            mesh.call_on_every_port(OUTSIDE, &format!("example.{namespace}"), None);
            mesh.call_on_every_port(OUTSIDE, &format!("intranet-{namespace}"), None);
        }
        for service in mesh.services.clone() {
            mesh.add_rules(&service);
        }
        for number in 0..6 {
            mesh.add_entry(number);
            mesh.add_alias(number);
        }
        mesh.add_inherited_sidecar();
        if is_strict && mesh.one_in(3) {
            let rule =
                json!({"host": "*.local", "trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}}});
            mesh.add(DESTINATION_RULE, "istio-system/default", rule);
        }
        mesh
    }

    /// The calls that a pod of `namespace` can make.
    pub fn calls_from(&self, namespace: &str) -> impl Iterator<Item = &(Call, Option<Callee>)> {
        self.calls.iter().chain(
            self.calls_by_short_name
                .get(namespace)
                .into_iter()
                .flatten(),
        )
    }

    fn one_in(&mut self, n: u8) -> bool {
        self.rng.u8(..n) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn any_service(&mut self) -> Service {
        self.services[self.rng.usize(..self.services.len())].clone()
    }

    fn add(&mut self, kind: Kind, key: &str, spec: Value) {
        self.objects
            .push((kind, key.into(), Value::from_iter([("spec", spec)])));
    }

    /// Now and then, not everyone.
    fn export_to(&mut self) -> &'static str {
        if self.one_in(6) {
            self.pick(&[".", "shop", "bank"])
        } else {
            "*"
        }
    }

    fn add_pod(&mut self, key: &str, labels: Value, ip: &str) {
        let status = json!({"podIP": ip, "phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let mut pod = json!({"spec": e2e::Node::pod_spec(&[]), "status": status});
        pod["metadata"]["labels"] = labels;
        pod["spec"]["hostname"] = Key::from(key).name.into();
        self.objects.push((kinds::POD, key.into(), pod));
    }

    fn add_service(&mut self, key: Key) {
        let number = self.services.len() + 10;
        let pod_ip = format!("10.244.1.{number}");
        let mut ports = vec![if self.one_in(3) {
            self.pick(&OTHER_PORTS)
        } else {
            self.pick(&HTTP_PORTS)
        }];
        if self.one_in(4) {
            ports.push(self.pick(&HTTP_PORTS));
            ports.dedup_by_key(|(_, number)| *number);
        }
        let is_headless = self.one_in(8);
        let export_to = self.export_to();
        let cluster_ip = if is_headless {
            "None".into()
        } else {
            format!("10.96.0.{number}")
        };
        let declared: Value = ports
            .iter()
            .map(|(name, port)| json!({"name": name, "port": port}))
            .collect();
        let object = json!({
            "metadata": {"annotations": {"networking.istio.io/exportTo": export_to}},
            "spec": {"selector": {"app": key.name}, "clusterIP": cluster_ip, "ports": declared},
        });
        self.objects.push((kinds::SERVICE, key.to_string(), object));

        let callee = if !is_headless && self.one_in(8) {
            if self.rng.bool() {
                self.add(
                    WORKLOAD_ENTRY,
                    &key.to_string(),
                    json!({"address": pod_ip, "labels": pod_labels(&key.name)}),
                );
            }
            None
        } else {
            Some(self.add_endpoint(&key, &pod_ip, &declared))
        };
        let address = if is_headless { pod_ip } else { cluster_ip };
        let service = Service {
            key,
            address,
            is_headless,
            ports,
            callee,
        };
        self.call_service(&service.key, &service);
        if is_headless {
            let pod = format!("{}-0.{}", service.key.name, full_name(&service.key));
            self.call_on_every_port(&service.address, &pod, service.callee.as_ref());
        }
        self.services.push(service);
    }

    fn add_endpoint(&mut self, key: &Key, ip: &str, ports: &Value) -> Callee {
        let pod = key.sibling(format!("{}-0", key.name));
        let has_sidecar = key.namespace != UNDISCOVERED && !self.one_in(8);
        let labels = if has_sidecar {
            pod_labels(&key.name)
        } else {
            json!({"app": key.name})
        };
        self.add_pod(&pod.to_string(), labels, ip);
        let target = json!({"kind": "Pod", "namespace": pod.namespace, "name": pod.name});
        self.objects.push((
            kinds::ENDPOINT_SLICE,
            key.to_string(),
            super::mesh::slice(&key.to_string(), ip, ports, &target),
        ));

        let selector = json!({"matchLabels": {"app": key.name}});
        let has_policy = self.one_in(6);
        let mode = self.pick(&["STRICT", "STRICT", "DISABLE"]);
        let is_peer_policy = has_policy && self.rng.bool();
        // For its callers, that is as if it had no sidecar.
        let has_sidecar = has_sidecar && !(is_peer_policy && mode == "DISABLE");
        if is_peer_policy {
            self.add(
                PEER_AUTHENTICATION,
                &key.to_string(),
                json!({"selector": selector, "mtls": {"mode": mode}}),
            );
        } else if has_policy {
            let rules = json!([{"from": [{"source": {"namespaces": ["shop"]}}]}]);
            self.add(
                AUTHORIZATION_POLICY,
                &key.to_string(),
                json!({"selector": selector, "action": "DENY", "rules": rules}),
            );
        }
        Callee {
            host: full_name(key),
            has_sidecar,
        }
    }

    /// Perhaps a DestinationRule, and perhaps a VirtualService.
    fn add_rules(&mut self, service: &Service) {
        let host = full_name(&service.key);
        let namespace = self.pick(&[
            &service.key.namespace,
            &service.key.namespace,
            "shop",
            "istio-system",
        ]);
        let key = format!("{namespace}/{}-{}", service.key.name, service.key.namespace);
        let whole_namespace = format!("*.{}.svc.cluster.local", service.key.namespace);
        if self.one_in(4) {
            let policy = self.pick(&[
                json!({"tls": {"mode": "SIMPLE"}}),
                json!({"tls": {"mode": "DISABLE"}}),
                json!({"tls": {"mode": "ISTIO_MUTUAL"}}),
                json!({"loadBalancer": {"consistentHash": {"httpHeaderName": "user"}}}),
                json!({"proxyProtocol": {"version": "V1"}}),
                json!({"outlierDetection": {"consecutive5xxErrors": 3}}),
            ]);
            let export_to = self.export_to();
            let host = if self.one_in(15) {
                &whole_namespace
            } else {
                &host
            };
            self.add(
                DESTINATION_RULE,
                &key,
                json!({"host": host, "trafficPolicy": policy, "exportTo": [export_to]}),
            );
        }
        if self.one_in(8) {
            // istiod takes a host with a dot as written.
            let literal = format!("{}.{}", service.key.name, service.key.namespace);
            let usual = self.pick(&[&host, &host, &host, &literal, &service.address]);
            let host = if self.one_in(30) {
                &whole_namespace
            } else {
                usual
            };
            self.add_route(&key, host);
        } else if self.one_in(6) {
            let http = json!([{"name": LAZY_ROUTE, "timeout": "5s", "route": [{"destination": {"host": host}}]}]);
            let route = json!({"metadata": {"annotations": {"lazy-xds": "true"}}, "spec": {"hosts": [host], "http": http}});
            self.objects.push((VIRTUAL_SERVICE, key, route));
        } else if self.one_in(15) {
            let Key { namespace, name } = &service.key;
            let parent =
                json!({"group": "", "kind": "Service", "namespace": namespace, "name": name});
            let Service {
                key: target, ports, ..
            } = self.any_service();
            let backend =
                json!({"namespace": target.namespace, "name": target.name, "port": ports[0].1});
            self.add(
                HTTP_ROUTE,
                &key,
                json!({"parentRefs": [parent], "rules": [{"backendRefs": [backend]}]}),
            );
        }
    }

    fn add_route(&mut self, key: &str, host: &str) {
        let target = self.any_service();
        let mut destination = json!({"host": full_name(&target.key)});
        if !self.one_in(4) {
            destination["port"] = json!({"number": target.ports[0].1});
        }
        let mut rule = json!({"route": [{"destination": destination}]});
        let protocol = self.pick(&["http", "http", "http", "tcp"]);
        if self.one_in(4) {
            rule["match"] = self.pick(&[
                json!([{"port": 8080}]),
                json!([{"sourceNamespace": "bank"}]),
            ]);
        }
        if protocol == "http" && self.one_in(5) {
            let delegate = Key::from(format!("{key}-delegate"));
            self.add(
                VIRTUAL_SERVICE,
                &delegate.to_string(),
                json!({"http": [rule]}),
            );
            rule = json!({"delegate": {"namespace": delegate.namespace, "name": delegate.name}});
        }
        let mut hosts = vec![host.to_owned()];
        if self.one_in(5) && !host.starts_with('*') {
            hosts.push(full_name(&self.any_service().key));
            hosts.dedup();
        }
        let export_to = self.export_to();
        self.add(
            VIRTUAL_SERVICE,
            key,
            json!({"hosts": hosts, protocol: [rule], "exportTo": [export_to]}),
        );
    }

    fn add_entry(&mut self, number: usize) {
        let undiscovered = full_name(&Key::new(UNDISCOVERED, format!("s{number}")));
        let ends_in_a_namespace = self.one_in(15);
        let host = if ends_in_a_namespace {
            format!("api{number}.dev")
        } else if self.one_in(15) {
            // It costs the import of a whole namespace, so it is rare.
            format!("orders{number}db")
        } else {
            self.pick(&[format!("api{number}.example"), undiscovered])
        };
        let (protocol, port) = if self.one_in(12) {
            self.pick(&[("TLS", 9000), ("TCP", 9000)])
        } else {
            self.pick(&[
                ("HTTP", 80),
                ("HTTP", 8080),
                ("TLS", 443),
                ("TCP", 6379),
                ("TCP", 3306),
            ])
        };
        let key = format!("{}/entry-{number}", self.pick(&NAMESPACES[..4]));
        let ports = json!([{"name": "main", "number": port, "protocol": protocol}]);
        let spec = json!({"hosts": [host], "ports": ports, "resolution": "DNS", "exportTo": [self.export_to()]});
        if self.one_in(8) {
            let everywhere = json!({"hosts": ["*.example"], "ports": ports, "resolution": "NONE"});
            self.add(SERVICE_ENTRY, "dev/example", everywhere);
        }
        let annotations = json!({"lazy-xds": self.one_in(3).to_string()});
        self.objects.push((
            SERVICE_ENTRY,
            key.clone(),
            json!({"metadata": {"annotations": annotations}, "spec": spec}),
        ));
        if self.one_in(4) && host.contains('.') {
            self.add(
                DESTINATION_RULE,
                &key,
                json!({"host": host, "trafficPolicy": {"tls": {"mode": "SIMPLE"}}}),
            );
        }
        if self.one_in(8) && host.contains('.') {
            self.add_route(&key, &host);
        }
        if host.contains(".svc.") {
            return;
        }
        let callee = Callee {
            host: host.clone(),
            has_sidecar: false,
        };
        self.call_on_every_port(OUTSIDE, &host, Some(&callee));
        self.call(OUTSIDE, port, Opening::Tls(host), Some(&callee));
        self.call(OUTSIDE, port, Opening::Opaque, Some(&callee));
    }

    /// An ExternalName Service, for a Service or for a host outside that may have a ServiceEntry.
    fn add_alias(&mut self, number: usize) {
        let key = Key::new(self.pick(&NAMESPACES), format!("alias{number}"));
        let target = if self.one_in(3) {
            let target = self.any_service();
            self.call_service(&key, &target);
            full_name(&target.key)
        } else {
            let host = format!("api{number}.example");
            let callee = Callee {
                host: host.clone(),
                has_sidecar: false,
            };
            for name in names(&key) {
                self.call_on_every_port(OUTSIDE, &name, Some(&callee));
            }
            host
        };
        let mut spec = json!({"type": "ExternalName", "externalName": target});
        if self.rng.bool() {
            let (name, port) = self.pick(&HTTP_PORTS);
            spec["ports"] = json!([{"name": name, "port": port}]);
        }
        self.add(kinds::SERVICE, &key.to_string(), spec);
        if self.one_in(4) {
            self.add_route(&key.to_string(), &full_name(&key));
        }
    }

    fn add_inherited_sidecar(&mut self) {
        if self.one_in(3) {
            let mut egress = vec![
                json!({"hosts": self.pick(&[vec!["*/*"], vec!["./*", "dev/*", "istio-system/*", "quintet/*"]])}),
            ];
            if self.one_in(3) {
                egress.insert(
                    0,
                    json!({"port": {"number": 8080, "protocol": "HTTP", "name": "http"}, "hosts": ["dev/*"]}),
                );
            }
            let key = self.pick(&["bank/default", "bank/default", "istio-system/default"]);
            self.add(SIDECAR, key, json!({"egress": egress}));
        }
    }

    /// Calls `service` by every name of `known_as`, which is itself or an alias.
    fn call_service(&mut self, known_as: &Key, service: &Service) {
        let Service {
            address, callee, ..
        } = service;
        for &(_, port) in &service.ports {
            let call = Call {
                address: address.clone(),
                port,
                opening: Opening::Http(known_as.name.clone()),
            };
            let calls = self
                .calls_by_short_name
                .entry(known_as.namespace.clone())
                .or_default();
            calls.push((call, callee.clone()));
        }
        for name in names(known_as).into_iter().chain([address.clone()]) {
            if service.is_headless {
                self.call_on_every_port(address, &name, callee.as_ref());
            }
            for &(_, port) in &service.ports {
                self.call(
                    address,
                    port,
                    Opening::Http(format!("{name}:{port}")),
                    callee.as_ref(),
                );
            }
        }
        for &(_, port) in service
            .ports
            .iter()
            .filter(|port| OTHER_PORTS.contains(port))
        {
            self.call(address, port, Opening::Opaque, callee.as_ref());
            self.call(
                address,
                port,
                Opening::Tls(full_name(known_as)),
                callee.as_ref(),
            );
        }
    }

    fn call_on_every_port(&mut self, address: &str, host: &str, callee: Option<&Callee>) {
        for (_, port) in HTTP_PORTS {
            self.call(address, port, Opening::Http(host.into()), callee);
        }
    }

    fn call(&mut self, address: &str, port: u16, opening: Opening, callee: Option<&Callee>) {
        self.calls.push((
            Call {
                address: address.into(),
                port,
                opening,
            },
            callee.cloned(),
        ));
    }
}

fn full_name(service: &Key) -> String {
    format!("{}.{}.svc.cluster.local", service.name, service.namespace)
}

/// The names by which DNS finds a Service from any namespace.
fn names(service: &Key) -> [String; 4] {
    let short = format!("{}.{}", service.name, service.namespace);
    [
        format!("{short}.svc"),
        short,
        full_name(service),
        format!("{}.", full_name(service)),
    ]
}
