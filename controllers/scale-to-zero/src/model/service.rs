//! Whether the resolver can stand in for the user's Service, and the private Service that follows.

use std::net::IpAddr;

use k8s_openapi::{
    api::core::v1::{self, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use quintet::{
    meta::{Labels, MetaWithManagedFields},
    outcome::{Error, Result},
};
use serde::Deserialize;

use super::{endpoints::Family, route::Port, warning::Warning};
use crate::api::{Reason, names::WITHHELD};

/// A Service, as a reconcile reads it.
#[derive(Deserialize)]
#[serde(from = "Raw")]
pub struct Service {
    pub metadata: MetaWithManagedFields,
    /// The spec, with the selector as its owner wrote it.
    spec: ServiceSpec,
    has_withheld_key: bool,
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
        }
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

    pub fn cluster_ip(&self) -> Option<IpAddr> {
        self.spec.cluster_ip.as_ref()?.parse().ok()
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
        self.ports()
            .iter()
            .filter(|port| is_tcp(port))
            .map(|port| Port {
                name: port.name.clone().unwrap_or_default(),
                number: port.port.try_into().unwrap_or_default(),
                target: port
                    .target_port
                    .clone()
                    .unwrap_or(IntOrString::Int(port.port)),
                app_protocol: port.app_protocol.clone(),
            })
    }

    fn ports(&self) -> &[ServicePort] {
        self.spec.ports.as_deref().unwrap_or_default()
    }

    /// Fails unless the resolver can stand in for the Service. With `in_path`, the resolver must be
    /// able to carry all of its traffic, awake or not.
    pub fn check(&self, in_path: bool) -> Result<()> {
        let has_selector = self.selector().is_some();
        let obstacles = [
            (
                self.spec.type_.as_deref() == Some("ExternalName"),
                "is an ExternalName",
            ),
            (
                self.spec.cluster_ip.as_deref() == Some("None"),
                "is headless",
            ),
            (!self.ports().iter().any(is_tcp), "has no TCP port"),
            (
                self.spec.internal_traffic_policy.as_deref() == Some("Local"),
                "has internalTrafficPolicy Local, which keeps clients from a resolver on another node; set it to Cluster",
            ),
            (
                self.spec.external_traffic_policy.as_deref() == Some("Local"),
                "has externalTrafficPolicy Local, which keeps clients from a resolver on another node; set it to Cluster",
            ),
            (
                !in_path && !has_selector,
                "has no selector; give it one, or use a trigger of type traffic",
            ),
            (
                in_path && has_selector,
                "has a selector, which lets traffic pass a trigger of type traffic by; remove it",
            ),
            (
                in_path && !self.ports().iter().all(is_tcp),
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
        let port = self.ports().iter().find(|port| !is_tcp(port))?.port;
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
            .ports()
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

fn is_tcp(port: &ServicePort) -> bool {
    port.protocol
        .as_deref()
        .is_none_or(|protocol| protocol == "TCP")
}

#[cfg(test)]
mod tests {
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
        for (spec, selects, in_path, why) in [
            (json!({"clusterIP": "None"}), true, false, "is headless"),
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
            (json!({}), true, true, "has a selector"),
            (mixed.clone(), false, true, "not TCP"),
        ] {
            assert!(
                service(spec, selects)
                    .check(in_path)
                    .unwrap_err()
                    .message
                    .contains(why),
                "{why}"
            );
        }
        let mixed = service(mixed, true);
        assert_eq!((mixed.check(false), mixed.tcp_ports().count()), (Ok(()), 1));
        assert_eq!(mixed.warning().unwrap().reason, Reason::PortNotHeld);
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
