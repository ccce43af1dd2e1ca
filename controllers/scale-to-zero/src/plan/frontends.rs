//! Which frontends cannot reach a resolver, and what to set so that they can.
//!
//! | Frontend | Why not |
//! |---|---|
//! | GKE's NEGs, AWS's IP targets | They drop an endpoint that names no pod |
//! | F5's NGINX Ingress | It reads only the slices that have the `targetPort` |
//! | Azure's Application Gateway | It reads the older Endpoints API |
//! | ingress-nginx, for two ports of a Service | It also dials the resolver on a numeric `targetPort` |

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use quintet::{cache::Listing, meta::Key};
use serde_json::Value;

use crate::model::{
    frontend::{
        ALB_TARGET_TYPE, Ingress, IngressClass, SERVICE_UPSTREAM, TargetGroupBinding,
        USE_CLUSTER_IP, VirtualServer,
    },
    route::Port,
    service::Service,
};

const NEG: &str = "cloud.google.com/neg";
const NEG_STATUS: &str = "cloud.google.com/neg-status";
const NLB_TARGET_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type";
const AWS_BALANCER_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-type";

/// The frontends of one Service.
#[derive(Default)]
pub struct Frontends {
    pub ingresses: Listing<Ingress>,
    pub classes: Listing<IngressClass>,
    pub bindings: Listing<TargetGroupBinding>,
    /// F5's custom resources, each with the name of its kind.
    pub virtual_servers: Vec<(&'static str, Arc<Key>, Arc<VirtualServer>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum IngressController {
    Gke,
    Azure,
    F5,
    IngressNginx,
    Other,
}

impl Frontends {
    /// Why some of the Service's clients could not wake it. The text follows the Service's name in
    /// a message.
    pub fn obstacle(&self, service: &Service) -> Option<String> {
        self.gke_obstacle(service)
            .or_else(|| self.aws_obstacle(service))
            .or_else(|| self.ingress_obstacle(service))
    }

    /// The only port that ingress-nginx may see, if it would otherwise dial the resolver on a wrong
    /// port.
    pub fn ingress_port(&self, service: &Service) -> Option<String> {
        match self.ports_of_ingress_nginx(service).as_slice() {
            [port] if has_numeric_target(port) => Some(port.name.clone()),
            _ => None,
        }
    }

    fn gke_obstacle(&self, service: &Service) -> Option<String> {
        let annotation = |name| -> Value {
            service
                .metadata
                .meta
                .annotation(name)
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_default()
        };
        // GKE offers most Services to its Ingresses, whether or not one uses them.
        let asked = annotation(NEG);
        let made = annotation(NEG_STATUS);
        let for_ingress =
            asked["ingress"] == true && self.ingresses_of(IngressController::Gke).next().is_some();
        let ports = [&asked["exposed_ports"], &made["network_endpoint_groups"]]
            .into_iter()
            .filter_map(Value::as_object);
        // The group of port 0 holds nodes.
        let has_group = ports.flatten().any(|(port, _)| port != "0");
        if !for_ingress && !has_group {
            return None;
        }
        Some(format!(
            "is behind a network endpoint group, which reaches only its pods; set its annotation {NEG} to \
                 {{\"ingress\": false}} and its type to NodePort, or put an ingress controller in between"
        ))
    }

    fn aws_obstacle(&self, service: &Service) -> Option<String> {
        let annotation = |name| service.metadata.meta.annotation(name);
        let is_ip = annotation(NLB_TARGET_TYPE) == Some("ip")
            || annotation(AWS_BALANCER_TYPE) == Some("nlb-ip");
        // The Service's annotation outranks the Ingress's.
        let targets_pods = |ingress: &Ingress| {
            annotation(ALB_TARGET_TYPE).map_or(ingress.targets_pod_addresses, |value| value == "ip")
        };
        let remedy = if is_ip && service.is_load_balancer() {
            format!(
                "set its annotation {NLB_TARGET_TYPE} to instance, and {AWS_BALANCER_TYPE} to external"
            )
        } else if self
            .ingresses
            .iter()
            .any(|(_, ingress)| targets_pods(ingress))
        {
            format!("set its annotation {ALB_TARGET_TYPE} to instance, and its type to NodePort")
        } else {
            format!(
                "give the load balancer of TargetGroupBinding {} the target type instance",
                self.bindings.first()?.0.name
            )
        };
        Some(format!(
            "is behind an AWS load balancer with IP targets, which reaches only its pods; {remedy}"
        ))
    }

    fn ingress_obstacle(&self, service: &Service) -> Option<String> {
        if let Some((key, _)) = self
            .ingresses_of(IngressController::F5)
            .find(|(_, ingress)| !ingress.uses_cluster_ip)
        {
            return Some(format!(
                "is behind F5's NGINX Ingress, which reaches only its pods; give Ingress {} the annotation \
                 {USE_CLUSTER_IP}: \"true\"",
                key.name
            ));
        }
        if let Some((kind, key, _)) = self.virtual_servers.first() {
            return Some(format!(
                "is behind F5's NGINX Ingress, which reaches only its pods; set use-cluster-ip: true on its upstream \
                 in {kind} {}, where that kind has it",
                key.name
            ));
        }
        if let Some((key, _)) = self.ingresses_of(IngressController::Azure).next() {
            return Some(format!(
                "is behind an Azure Application Gateway, which reaches only its pods; give Ingress {} another class",
                key.name
            ));
        }
        let ports = self.ports_of_ingress_nginx(service);
        let numeric = ports
            .iter()
            .find(|port| ports.len() > 1 && has_numeric_target(port))?;
        Some(format!(
            "has several ports behind ingress-nginx, which would dial the resolver on a wrong one; name the targetPort \
             of port {}, or give its Ingresses the annotation {SERVICE_UPSTREAM}: \"true\"",
            numeric.number
        ))
    }

    /// The Service's ports for which ingress-nginx reads the slices.
    fn ports_of_ingress_nginx(&self, service: &Service) -> Vec<Port> {
        let ingresses = self
            .ingresses_of(IngressController::IngressNginx)
            .filter(|(_, ingress)| !ingress.uses_service_upstream);
        let backends = ingresses
            .flat_map(|(_, ingress)| &ingress.backends)
            .filter(|backend| backend.name == service.metadata.meta.name);
        let ports = backends.filter_map(|backend| backend.port.as_ref());
        let used: BTreeSet<_> = ports
            .map(|port| (port.name.as_deref(), port.number))
            .collect();
        let is_used = |port: &Port| {
            used.contains(&(Some(&port.name), None))
                || used.contains(&(None, Some(port.number.into())))
        };
        service.tcp_ports().filter(is_used).collect()
    }

    fn ingresses_of(
        &self,
        controller: IngressController,
    ) -> impl Iterator<Item = &(Arc<Key>, Arc<Ingress>)> {
        self.ingresses
            .iter()
            .filter(move |(_, ingress)| self.controller_of(ingress) == controller)
    }

    /// Which controller serves `ingress`: by its IngressClass or, where that cannot be read, by the
    /// usual names and annotations.
    fn controller_of(&self, ingress: &Ingress) -> IngressController {
        let class = self
            .classes
            .iter()
            .find(|(key, class)| match &ingress.class {
                Some(name) => *name == key.name,
                None => class.is_default,
            });
        let name = class
            .map(|(_, class)| class.controller.as_str())
            .or(ingress.class.as_deref());
        match name {
            Some("nginx.org/ingress-controller") => IngressController::F5,
            _ if class.is_none() && ingress.has_f5_annotations => IngressController::F5,
            Some("azure/application-gateway" | "azure-application-gateway") => {
                IngressController::Azure
            }
            Some(name) if name.contains("nginx") => IngressController::IngressNginx,
            None | Some("gce" | "gce-internal") => IngressController::Gke,
            Some(_) => IngressController::Other,
        }
    }
}

fn has_numeric_target(port: &Port) -> bool {
    matches!(port.target, IntOrString::Int(_))
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::json;

    use super::*;

    fn entry<T: DeserializeOwned>(name: &str, object: Value) -> (Arc<Key>, Arc<T>) {
        (
            Arc::new(Key::new("shop", name)),
            serde_json::from_value(object).unwrap(),
        )
    }

    fn service(annotations: &Value) -> Service {
        let ports = json!([
            {"name": "http", "port": 80, "targetPort": 8080},
            {"name": "api", "port": 81, "targetPort": "api"},
            {"name": "admin", "port": 82, "targetPort": "admin"},
        ]);
        let metadata = json!({"name": "web", "annotations": annotations});
        serde_json::from_value(
            json!({"metadata": metadata, "spec": {"type": "LoadBalancer", "ports": ports}}),
        )
        .unwrap()
    }

    fn behind(class: &str, annotations: &Value, ports: &[Value]) -> Frontends {
        let path = |port| json!({"pathType": "Prefix", "backend": {"service": {"name": "web", "port": port}}});
        let rules = json!([{"http": {"paths": ports.iter().map(path).collect::<Vec<_>>()}}]);
        let ingress = json!({"metadata": {"annotations": annotations}, "spec": {"ingressClassName": class, "rules": rules}});
        let class = |name, controller| {
            entry(
                name,
                json!({"metadata": {}, "spec": {"controller": controller}}),
            )
        };
        Frontends {
            ingresses: vec![entry("front", ingress)],
            classes: vec![
                class("nginx", "nginx.org/ingress-controller"),
                class("public", "k8s.io/ingress-nginx"),
            ],
            ..Frontends::default()
        }
    }

    #[test]
    fn a_frontend_that_cannot_reach_a_resolver_is_named_with_what_to_set() {
        let none = json!({});
        let http = [json!({"number": 80})];
        let offered = json!({NEG: r#"{"ingress":true}"#});
        let binding = entry(
            "k8s-web",
            json!({"spec": {"serviceRef": {"name": "web"}, "targetType": "ip"}}),
        );
        let (key, server) = entry("cafe", json!({"spec": {}}));
        for (frontends, annotations, remedy) in [
            (behind("gce", &none, &http), &offered, NEG),
            (
                Frontends::default(),
                &json!({NEG: r#"{"exposed_ports":{"80":{}}}"#}),
                NEG,
            ),
            (
                Frontends::default(),
                &json!({NEG_STATUS: r#"{"network_endpoint_groups":{"80":"k8s1"}}"#}),
                NEG,
            ),
            (
                Frontends::default(),
                &json!({NLB_TARGET_TYPE: "ip"}),
                NLB_TARGET_TYPE,
            ),
            (
                behind("alb", &json!({ALB_TARGET_TYPE: "ip"}), &http),
                &none,
                ALB_TARGET_TYPE,
            ),
            (
                Frontends {
                    bindings: vec![binding],
                    ..Frontends::default()
                },
                &none,
                "TargetGroupBinding k8s-web",
            ),
            (behind("nginx", &none, &http), &none, USE_CLUSTER_IP),
            (
                behind("nginx", &json!({USE_CLUSTER_IP: "yes"}), &http),
                &none,
                USE_CLUSTER_IP,
            ),
            (
                behind(
                    "unread",
                    &json!({"nginx.org/websocket-services": "web"}),
                    &http,
                ),
                &none,
                USE_CLUSTER_IP,
            ),
            (
                Frontends {
                    virtual_servers: vec![("VirtualServer", key, server)],
                    ..Frontends::default()
                },
                &none,
                "cafe",
            ),
            (
                behind("azure-application-gateway", &none, &http),
                &none,
                "Ingress front another class",
            ),
            (
                behind(
                    "public",
                    &none,
                    &[json!({"number": 80}), json!({"name": "api"})],
                ),
                &none,
                "targetPort of port 80",
            ),
        ] {
            let obstacle = frontends.obstacle(&service(annotations));
            assert!(
                obstacle.as_ref().is_some_and(|why| why.contains(remedy)),
                "{remedy}: {obstacle:?}"
            );
        }
    }

    #[test]
    fn one_that_can_is_no_obstacle() {
        let none = json!({});
        let http = [json!({"number": 80})];
        let both = [json!({"number": 80}), json!({"name": "api"})];
        for (frontends, annotations) in [
            (
                behind("traefik", &none, &both),
                json!({NEG: r#"{"ingress":true}"#}),
            ),
            (
                Frontends::default(),
                json!({NEG_STATUS: r#"{"network_endpoint_groups":{"0":"k8s2"}}"#}),
            ),
            (
                behind("alb", &json!({ALB_TARGET_TYPE: "ip"}), &http),
                json!({ALB_TARGET_TYPE: "instance"}),
            ),
            (
                behind("nginx", &json!({USE_CLUSTER_IP: "true"}), &http),
                json!({}),
            ),
            (
                behind("nginx", &json!({USE_CLUSTER_IP: "True"}), &http),
                json!({}),
            ),
            (behind("public", &none, &http), json!({})),
            (
                behind(
                    "public",
                    &none,
                    &[json!({"number": 82}), json!({"name": "api"})],
                ),
                json!({}),
            ),
            (
                behind("public", &json!({SERVICE_UPSTREAM: "true"}), &both),
                json!({}),
            ),
        ] {
            assert_eq!(
                frontends.obstacle(&service(&annotations)),
                None,
                "{annotations}"
            );
        }
    }

    #[test]
    fn ingress_nginx_is_shown_only_a_port_with_a_numeric_target() {
        let port =
            |class, port| behind(class, &json!({}), &[port]).ingress_port(&service(&json!({})));
        assert_eq!(
            port("public", json!({"name": "http"})).as_deref(),
            Some("http")
        );
        assert_eq!(
            [
                port("public", json!({"number": 81})),
                port("traefik", json!({"number": 80}))
            ],
            [None, None]
        );
    }
}
