//! The private Service and the resolver's slice, derived from the user's Service.

use k8s_openapi::api::core::v1::{Service, ServicePort};
use quintet::{Error, Labels, Result, json::sha256};
use serde_json::{Value, json};

use crate::{
    endpoints::{Endpoint, SERVICE_NAME_LABEL},
    route::{Protocol, Route},
};

/// A Service that the resolver can stand in for.
#[derive(Debug)]
pub struct PublicService {
    pub name: String,
    selector: Labels,
    ports: Vec<ServicePort>,
}

impl TryFrom<Service> for PublicService {
    type Error = Error;

    fn try_from(service: Service) -> Result<Self> {
        let (name, spec) = (service.metadata.name.unwrap_or_default(), service.spec.unwrap_or_default());
        let (selector, ports) = (spec.selector.unwrap_or_default(), spec.ports.unwrap_or_default());
        let obstacles = [
            (spec.type_.as_deref() == Some("ExternalName"), "is an ExternalName"),
            (spec.cluster_ip.as_deref() == Some("None"), "is headless"),
            (selector.is_empty(), "has no selector"),
            (
                ports.iter().any(|port| port.protocol.as_deref().is_some_and(|p| p != "TCP")),
                "has a port that is not TCP",
            ),
            (spec.ip_families.iter().flatten().any(|family| family != "IPv4"), "has an IPv6 address"),
        ];
        match obstacles.iter().find(|(applies, _)| *applies) {
            Some((_, why)) => Err(Error::wait("UnsuitableService", format!("Service {name} {why}, so it stays awake"))),
            None => Ok(Self { name, selector, ports }),
        }
    }
}

impl PublicService {
    /// The name and protocol of each port.
    pub fn ports(&self) -> impl Iterator<Item = (&str, Protocol)> {
        self.ports.iter().map(|port| {
            let name = port.name.as_deref().unwrap_or_default();
            let declared = port.app_protocol.as_deref().or(name.split('-').next());
            (name, if declared == Some("http") { Protocol::Http } else { Protocol::Opaque })
        })
    }

    /// Selects the same pods, but is never diverted. Labels, annotations and the type stay behind:
    /// they would bring GitOps tracking, a second scrape and a second load balancer.
    pub fn private_service(&self) -> Value {
        let ports: Vec<_> = self.ports.iter().map(|port| ServicePort { node_port: None, ..port.clone() }).collect();
        json!({"spec": {"selector": self.selector, "ports": ports}})
    }

    /// Sits beside the slices that Kubernetes keeps, so that the Service itself is never edited.
    pub fn resolver_slice(&self, routes: &[Route], resolvers: &[Endpoint]) -> Value {
        let ports = self.ports.iter().zip(routes).map(|(port, route)| {
            json!({"name": route.port_name, "port": route.resolver_port, "appProtocol": port.app_protocol})
        });
        let endpoints = resolvers.iter().map(|resolver| {
            json!({
                "addresses": [resolver.address],
                "nodeName": resolver.node,
                "conditions": {"ready": true, "serving": true, "terminating": false},
            })
        });
        json!({
            "metadata": {"labels": {
                SERVICE_NAME_LABEL: self.name,
                "endpointslice.kubernetes.io/managed-by": "scale-to-zero.quintet.dev",
            }},
            "addressType": "IPv4",
            "ports": ports.collect::<Vec<_>>(),
            "endpoints": endpoints.collect::<Vec<_>>(),
        })
    }
}

/// KubeElasti's name for it, which users' scrape and mesh settings refer to.
pub fn private_service_name(service: &str) -> String {
    let short = service[..service.floor_char_boundary(41)].trim_end_matches('-');
    format!("elasti-{short}-pvt-{}", &sha256(service)[..10])
}

/// ingress-nginx ignores a slice whose name does not start with the Service's.
pub fn resolver_slice_name(service: &str) -> String {
    format!("{service}-quintet-resolver")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(spec: &Value) -> Result<PublicService> {
        serde_json::from_value::<Service>(json!({"metadata": {"name": "web"}, "spec": spec})).unwrap().try_into()
    }

    #[test]
    fn private_names_match_kubeelastis() {
        assert_eq!(private_service_name("target-deployment"), "elasti-target-deployment-pvt-9696239e87");
        assert_eq!(
            private_service_name("my-very-long-application-backend-service-v2"),
            "elasti-my-very-long-application-backend-service-pvt-38de3ef55d"
        );
    }

    #[test]
    fn a_service_that_cannot_be_diverted_says_why() {
        for (spec, why) in [
            (json!({"selector": {"app": "web"}, "clusterIP": "None"}), "is headless"),
            (json!({"ports": [{"port": 80}]}), "has no selector"),
            (json!({"selector": {"app": "web"}, "ports": [{"port": 53, "protocol": "UDP"}]}), "not TCP"),
        ] {
            assert!(service(&spec).unwrap_err().message.contains(why), "{spec}");
        }
    }

    #[test]
    fn only_ports_declared_as_http_are_parsed() {
        let web = service(&json!({"selector": {"app": "web"}, "ports": [
            {"port": 1, "name": "http-alt"},
            {"port": 2, "name": "https"},
            {"port": 3, "name": "http", "appProtocol": "kubernetes.io/h2c"},
            {"port": 4, "name": "web", "appProtocol": "http"},
        ]}))
        .unwrap();
        let protocols: Vec<_> = web.ports().map(|(_, protocol)| protocol).collect();
        assert_eq!(protocols, [Protocol::Http, Protocol::Opaque, Protocol::Opaque, Protocol::Http]);
    }
}
