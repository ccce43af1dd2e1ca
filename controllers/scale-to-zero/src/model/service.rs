//! Whether the resolver can stand in for the user's Service, and the private Service that follows.

use std::{collections::HashSet, net::IpAddr};

use k8s_openapi::{
    api::core::v1::{self, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use quintet::{
    meta::{Labels, MetaWithManagedFields},
    outcome::{Error, Result},
};
use serde::Deserialize;

use super::{
    endpoints::Family,
    ports::{self, ContainerPorts, METRICS, mentions_metrics},
    route::Port,
    warning::Warning,
};
use crate::api::{Reason, annotations::IGNORE_PORTS, ignored::IgnoredPorts, names::WITHHELD};

/// A Service, as a reconcile reads it.
#[derive(Deserialize)]
#[serde(from = "Raw")]
pub struct Service {
    pub metadata: MetaWithManagedFields,
    /// The spec, with the selector as its owner wrote it.
    spec: ServiceSpec,
    has_withheld_key: bool,
    /// The ports of the spec that clients are not expected on. They get no routes.
    ignored: Vec<ServicePort>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Raw {
    metadata: MetaWithManagedFields,
    spec: ServiceSpec,
}

impl From<Raw> for Service {
    fn from(Raw { metadata, mut spec }: Raw) -> Self {
        let has_withheld_key = spec
            .selector
            .as_mut()
            .is_some_and(|selector| selector.remove(WITHHELD).is_some());
        Self {
            metadata,
            spec,
            has_withheld_key,
            ignored: Vec::new(),
        }
    }
}

/// How a Service's traffic is seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measurement {
    /// The Service has a selector, and observers watch the pods' connections.
    Observed,
    /// The Service sleeps by a schedule alone. Use that observers see puts a sleep off, but what they
    /// cannot see does not.
    ObservedIfPossible,
    /// The Service has no selector, and the resolver carries all of its traffic.
    InPath,
}

// Adjustments, which are made right after the Service is read.
impl Service {
    /// Gives a headless Service the ports that its clients dial, which are the pods' own.
    pub fn use_pod_ports_if_headless(&mut self, pod: &ContainerPorts) {
        if !self.is_headless() {
            return;
        }
        let ports = self.spec.ports.get_or_insert_default();
        if ports.is_empty() {
            ports.extend(pod.iter().map(|port| ServicePort {
                name: Some(match port.name.as_str() {
                    "" => format!("port-{}", port.number),
                    name => name.into(),
                }),
                port: port.number.into(),
                ..ServicePort::default()
            }));
        }
        let mut seen = HashSet::new();
        ports.retain_mut(|port| {
            port.port = pod.number(&target_of(port)).map_or(port.port, i32::from);
            seen.insert((port.port, is_tcp(port)))
        });
    }

    /// Sets the `ignored` ports aside. Returns the ports of the pods that are to be ignored with
    /// them. A pod's port is not ignored by default if another of the Service's ports leads to it.
    pub fn ignore_ports(
        &mut self,
        ignored: &IgnoredPorts,
        pod: &ContainerPorts,
    ) -> Vec<IntOrString> {
        let resolve = |port: &IntOrString| match pod.number(port) {
            Some(number) => IntOrString::Int(number.into()),
            None => port.clone(),
        };
        let listed: Vec<_> = ignored.listed.iter().map(resolve).collect();
        let for_metrics: Vec<_> = pod
            .for_metrics()
            .map(|port| IntOrString::Int(port.number.into()))
            .collect();
        let is_ignored = |port: &&ServicePort| {
            let name = port.name.as_deref().unwrap_or_default();
            let target = resolve(&target_of(port));
            let is_for_metrics =
                name == METRICS || (mentions_metrics(name) && for_metrics.contains(&target));
            (ignored.metrics && is_for_metrics)
                || listed.contains(&target)
                || ignored.listed.contains(&IntOrString::String(name.into()))
                || ignored.listed.contains(&IntOrString::Int(port.port))
        };
        self.ignored = self
            .all_ports()
            .iter()
            .filter(is_ignored)
            .cloned()
            .collect();

        let tcp_target = |port: &ServicePort| is_tcp(port).then(|| resolve(&target_of(port)));
        let serving: Vec<_> = self.ports().filter_map(tcp_target).collect();
        let mut pod_ports = listed;
        pod_ports.extend(self.ignored.iter().filter_map(tcp_target));
        if ignored.metrics {
            pod_ports.extend(for_metrics);
            // A sidecar that is injected has ports that the template lacks.
            pod_ports.push(resolve(&IntOrString::String(METRICS.into())));
        }
        pod_ports.retain(|port| !serving.contains(port));
        pod_ports
    }
}

impl Service {
    /// The selector as its owner wrote it, unless that is empty.
    pub fn selector(&self) -> Option<&Labels> {
        self.spec
            .selector
            .as_ref()
            .filter(|selector| !selector.is_empty())
    }

    /// Whether the controller has made the selector pick no pod.
    pub fn has_withheld_key(&self) -> bool {
        self.has_withheld_key
    }

    /// Whether the Service is labelled as withheld. The label stays when someone resets the
    /// selector.
    pub fn has_withheld_label(&self) -> bool {
        self.metadata.meta.label(WITHHELD).is_some()
    }

    /// Whether the Service has either mark of withheld pods.
    pub fn is_withheld(&self) -> bool {
        self.has_withheld_key() || self.has_withheld_label()
    }

    pub fn publishes_unready_pods(&self) -> bool {
        self.spec.publish_not_ready_addresses == Some(true)
    }

    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip.as_deref() == Some("None")
    }

    pub fn is_for_scrapes(&self) -> bool {
        is_for_scrapes(&self.spec)
    }

    pub fn is_load_balancer(&self) -> bool {
        self.spec.type_.as_deref() == Some("LoadBalancer")
    }

    /// Whether the Service can be reached other than by its cluster address.
    pub fn is_exposed(&self) -> bool {
        let has_external_ips = self
            .spec
            .external_ips
            .as_ref()
            .is_some_and(|addresses| !addresses.is_empty());
        has_external_ips
            || matches!(
                self.spec.type_.as_deref(),
                Some("NodePort" | "LoadBalancer")
            )
    }

    /// The cluster addresses, of which the first is of the primary family.
    pub fn cluster_ips(&self) -> Vec<IpAddr> {
        let addresses = self.spec.cluster_ips.iter().flatten();
        addresses
            .filter_map(|address| address.parse().ok())
            .collect()
    }

    /// Whether each client is to stay with one pod.
    pub fn has_client_affinity(&self) -> bool {
        self.spec.session_affinity.as_deref() == Some("ClientIP")
    }

    pub fn families(&self) -> Vec<Family> {
        let names = self.spec.ip_families.iter().flatten();
        names
            .map(|name| {
                if name == "IPv6" {
                    Family::IPv6
                } else {
                    Family::IPv4
                }
            })
            .collect()
    }

    /// The ports that the resolver can stand in for.
    pub fn tcp_ports(&self) -> impl Iterator<Item = Port> {
        self.ports().filter(|port| is_tcp(port)).map(|port| Port {
            name: port.name.clone().unwrap_or_default(),
            number: port.port.try_into().unwrap_or_default(),
            target: target_of(port),
            app_protocol: port.app_protocol.clone(),
        })
    }

    /// The ports that are not ignored.
    fn ports(&self) -> impl Iterator<Item = &ServicePort> {
        let ports = self.all_ports().iter();
        ports.filter(|port| !self.ignored.contains(port))
    }

    fn all_ports(&self) -> &[ServicePort] {
        self.spec.ports.as_deref().unwrap_or_default()
    }

    /// How a `traffic` trigger would see the traffic.
    pub fn measurement(&self) -> Measurement {
        match self.selector() {
            Some(_) => Measurement::Observed,
            None => Measurement::InPath,
        }
    }

    /// Fails unless the resolver can stand in for the Service, and any `measurement` would see all
    /// of its traffic.
    pub fn check(&self, measurement: Option<Measurement>) -> Result<()> {
        let has_selector = self.selector().is_some();
        let is_all_tcp = self.ports().all(is_tcp);
        let only_ignored = format!(
            "has only ports that are ignored; if clients use a port named metrics, set {IGNORE_PORTS} to none"
        );
        let unobservable = format!(
            "has a port that is not TCP, whose use the observer cannot see; if it has no clients that matter, list it in {IGNORE_PORTS}"
        );
        let obstacles = [
            (
                self.spec.type_.as_deref() == Some("ExternalName"),
                "is an ExternalName",
            ),
            (
                self.is_headless() && !has_selector,
                "is headless and has no selector",
            ),
            (!self.all_ports().iter().any(is_tcp), "has no TCP port"),
            (!self.ports().any(is_tcp), &only_ignored),
            (
                self.spec.internal_traffic_policy.as_deref() == Some("Local"),
                "has internalTrafficPolicy Local, which keeps clients from a resolver on another node; set it to Cluster",
            ),
            (
                self.spec.external_traffic_policy.as_deref() == Some("Local"),
                "has externalTrafficPolicy Local, which keeps clients from a resolver on another node; set it to Cluster",
            ),
            (
                measurement.is_none() && !has_selector,
                "has no selector; give it one, or use a trigger of type traffic",
            ),
            (
                measurement == Some(Measurement::Observed) && !is_all_tcp,
                &unobservable,
            ),
            (
                measurement == Some(Measurement::InPath) && !is_all_tcp,
                "has a port that is not TCP, which a trigger of type traffic cannot carry",
            ),
        ];
        obstacles
            .iter()
            .find(|(applies, _)| *applies)
            .map_or(Ok(()), |(_, why)| Err(self.unsuitable(why)))
    }

    /// The error that refuses the Service. In its message, `why` follows the Service's name.
    pub fn unsuitable(&self, why: &str) -> Error {
        let name = &self.metadata.meta.name;
        Error::wait(
            Reason::UnsuitableService,
            format!("no sleep starts and no request is held: Service {name} {why}"),
        )
    }

    /// The warning about a port that the resolver cannot hold.
    pub fn warning(&self) -> Option<Warning> {
        let port = self.ports().find(|port| !is_tcp(port))?.port;
        let message = format!(
            "port {port} is not TCP, so its traffic is lost during sleep and wakes nothing"
        );
        Some(Warning {
            reason: Reason::PortNotHeld,
            message,
        })
    }

    /// The private Service, which leads to the pods and is never diverted. Labels, annotations and
    /// the type stay behind: they would bring GitOps tracking, a second scrape and a second load
    /// balancer.
    pub fn private_service(&self, selector: &Labels) -> v1::Service {
        let ports: Vec<_> = self
            .all_ports()
            .iter()
            .map(|port| ServicePort {
                node_port: None,
                ..port.clone()
            })
            .collect();
        let spec = ServiceSpec {
            selector: Some(selector.clone()),
            ports: Some(ports),
            ip_families: self.spec.ip_families.clone(),
            ip_family_policy: self.spec.ip_family_policy.clone(),
            ..ServiceSpec::default()
        };
        v1::Service {
            spec: Some(spec),
            ..v1::Service::default()
        }
    }
}

/// Whether every port of a Service has the word `metrics` in its name.
pub fn is_for_scrapes(spec: &ServiceSpec) -> bool {
    let ports = spec.ports.as_deref().unwrap_or_default();
    let is_metrics_port = |port: &ServicePort| port.name.as_deref().is_some_and(mentions_metrics);
    !ports.is_empty() && ports.iter().all(is_metrics_port)
}

fn is_tcp(port: &ServicePort) -> bool {
    ports::is_tcp(port.protocol.as_deref())
}

fn target_of(port: &ServicePort) -> IntOrString {
    port.target_port
        .clone()
        .unwrap_or(IntOrString::Int(port.port))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Value, json};

    use super::*;

    fn service(mut spec: Value, selects: bool) -> Service {
        spec["selector"] = json!(selects.then(|| json!({"app": "web"})));
        if spec["ports"].is_null() {
            spec["ports"] = json!([{"port": 80}]);
        }
        let metadata = json!({"name": "web", "labels": {"app.kubernetes.io/instance": "argo"}});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn a_service_that_cannot_be_diverted_says_why() {
        let mixed = json!({"ports": [{"port": 53}, {"port": 53, "protocol": "UDP"}]});
        for (spec, selects, is_measured, why) in [
            (json!({"clusterIP": "None"}), false, true, "is headless"),
            (
                json!({"type": "ExternalName"}),
                false,
                true,
                "is an ExternalName",
            ),
            (
                json!({"ports": [{"port": 53, "protocol": "UDP"}]}),
                true,
                false,
                "has no TCP port",
            ),
            (
                json!({"internalTrafficPolicy": "Local"}),
                true,
                false,
                "internalTrafficPolicy",
            ),
            (
                json!({"type": "NodePort", "externalTrafficPolicy": "Local"}),
                true,
                false,
                "externalTrafficPolicy",
            ),
            (json!({}), false, false, "has no selector"),
            (mixed.clone(), true, true, "the observer cannot see"),
            (mixed.clone(), false, true, "not TCP"),
        ] {
            let service = service(spec, selects);
            assert!(
                service
                    .check(is_measured.then(|| service.measurement()))
                    .unwrap_err()
                    .message
                    .contains(why),
                "{why}"
            );
        }
        let mixed = service(mixed, true);
        assert_eq!((mixed.check(None), mixed.tcp_ports().count()), (Ok(()), 1));
        assert_eq!(mixed.warning().unwrap().reason, Reason::PortNotHeld);
    }

    fn pod(containers: &Value) -> ContainerPorts {
        ContainerPorts::of(&serde_json::from_value(json!({"containers": containers})).unwrap())
    }

    /// The numbers of the Service's ports that get routes, and of the pod's ports that are ignored.
    fn after_ignoring(annotation: &str, ports: &Value, pod: &ContainerPorts) -> [Vec<u16>; 2] {
        let mut service = service(json!({"ports": ports}), true);
        let ignored = service.ignore_ports(&IgnoredPorts::parse(annotation).unwrap(), pod);
        let ignored: BTreeSet<_> = ignored.iter().filter_map(|port| pod.number(port)).collect();
        [
            service.tcp_ports().map(|port| port.number).collect(),
            ignored.into_iter().collect(),
        ]
    }

    #[test]
    fn ports_for_metrics_and_listed_ports_are_ignored_in_the_service_and_the_pod() {
        let pod = pod(&json!([
            {"name": "app", "ports": [
                {"name": "web", "containerPort": 8080},
                {"name": "metrics", "containerPort": 9090},
                {"name": "debug", "containerPort": 6060},
            ]},
            {"name": "exporter", "ports": [{"name": "http-metrics", "containerPort": 9187}]},
        ]));
        let ports = json!([
            {"name": "http", "port": 80, "targetPort": "web"},
            {"name": "admin", "port": 81, "targetPort": "debug"},
            {"name": "http-metrics", "port": 9187},
        ]);
        let after = |annotation| after_ignoring(annotation, &ports, &pod);
        assert_eq!(after(""), [vec![80, 81], vec![9090, 9187]]);
        assert_eq!(after("none"), [vec![80, 81, 9187], vec![]]);
        for annotation in ["admin", "debug", "6060"] {
            assert_eq!(after(annotation), [vec![80], vec![6060, 9090, 9187]]);
        }
    }

    #[test]
    fn a_port_that_also_serves_clients_is_not_ignored_for_its_name() {
        let named =
            |name| pod(&json!([{"name": "app", "ports": [{"name": name, "containerPort": 3100}]}]));
        let both = json!([
            {"name": "http", "port": 80, "targetPort": 3100},
            {"name": "metrics", "port": 3100},
        ]);
        assert_eq!(
            after_ignoring("", &both, &named("metrics")),
            [vec![80], vec![]]
        );
        let api = json!([{"name": "http-metrics", "port": 3100}]);
        assert_eq!(
            after_ignoring("", &api, &named("http-metrics")),
            [vec![3100], vec![]]
        );
    }

    #[test]
    fn a_headless_service_has_the_ports_that_its_clients_dial() {
        let pod = pod(&json!([{"name": "db", "ports": [{"name": "sql", "containerPort": 5432}]}]));
        for ports in [
            json!([]),
            json!([{"name": "sql", "port": 80, "targetPort": "sql"}, {"name": "again", "port": 5432}]),
        ] {
            let mut headless = service(json!({"clusterIP": "None", "ports": ports}), true);
            headless.use_pod_ports_if_headless(&pod);
            let ports: Vec<_> = headless
                .tcp_ports()
                .map(|port| (port.name, port.number))
                .collect();
            assert_eq!(ports, [("sql".to_owned(), 5432)]);
        }
    }

    #[test]
    fn the_private_service_copies_no_labels_type_or_node_ports() {
        let public = service(
            json!({"type": "LoadBalancer", "ports": [{"port": 80, "nodePort": 30080}]}),
            true,
        );
        let private = json!(public.private_service(public.selector().unwrap()));
        let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
        assert_eq!(
            private,
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {}, "spec": spec})
        );
    }
}
