//! What the controller reads of the objects that send traffic to a Service.

use k8s_openapi::api::networking::v1;
use quintet::{
    cache::Projection,
    meta::{Key, kinds},
};
use serde::Deserialize;

/// What is cached of an Ingress. It is indexed by the Services that it leads to.
#[derive(PartialEq, Deserialize)]
#[serde(from = "v1::Ingress")]
#[expect(clippy::struct_excessive_bools, reason = "independent annotations")]
pub struct Ingress {
    pub class: Option<String>,
    pub backends: Vec<v1::IngressServiceBackend>,
    pub has_f5_annotations: bool,
    /// F5's `nginx.org/use-cluster-ip`.
    pub uses_cluster_ip: bool,
    /// ingress-nginx's `service-upstream`.
    pub uses_service_upstream: bool,
    /// The AWS Load Balancer Controller's `target-type: ip`.
    pub targets_pod_addresses: bool,
}

pub const USE_CLUSTER_IP: &str = "nginx.org/use-cluster-ip";
pub const SERVICE_UPSTREAM: &str = "nginx.ingress.kubernetes.io/service-upstream";
pub const ALB_TARGET_TYPE: &str = "alb.ingress.kubernetes.io/target-type";
/// Both NGINX controllers read a boolean with Go's `ParseBool`, to which `yes` is not true.
const GO_TRUE: [&str; 6] = ["1", "t", "T", "true", "True", "TRUE"];

impl From<v1::Ingress> for Ingress {
    fn from(ingress: v1::Ingress) -> Self {
        let annotations = ingress.metadata.annotations.unwrap_or_default();
        let is =
            |name: &str, value: &str| annotations.get(name).is_some_and(|found| found == value);
        let is_true = |name: &str| GO_TRUE.iter().any(|word| is(name, word));
        let spec = ingress.spec.unwrap_or_default();
        let paths = spec
            .rules
            .into_iter()
            .flatten()
            .filter_map(|rule| rule.http)
            .flat_map(|http| http.paths);
        let backends = paths.map(|path| path.backend).chain(spec.default_backend);
        Self {
            class: spec
                .ingress_class_name
                .or_else(|| annotations.get("kubernetes.io/ingress.class").cloned()),
            backends: backends.filter_map(|backend| backend.service).collect(),
            has_f5_annotations: annotations
                .keys()
                .any(|name| name.starts_with("nginx.org/") || name.starts_with("nginx.com/")),
            uses_cluster_ip: is_true(USE_CLUSTER_IP),
            uses_service_upstream: is_true(SERVICE_UPSTREAM),
            targets_pod_addresses: is(ALB_TARGET_TYPE, "ip"),
        }
    }
}

impl Projection for Ingress {
    fn index(&self, key: &Key) -> Vec<String> {
        self.backends
            .iter()
            .map(|backend| service_term(key, &backend.name))
            .collect()
    }
}

/// What is cached of an IngressClass.
#[derive(PartialEq, Deserialize)]
#[serde(from = "v1::IngressClass")]
pub struct IngressClass {
    pub controller: String,
    pub is_default: bool,
}

impl From<v1::IngressClass> for IngressClass {
    fn from(class: v1::IngressClass) -> Self {
        let annotations = class.metadata.annotations.unwrap_or_default();
        Self {
            controller: class
                .spec
                .and_then(|spec| spec.controller)
                .unwrap_or_default(),
            is_default: annotations
                .get("ingressclass.kubernetes.io/is-default-class")
                .is_some_and(|value| value == "true"),
        }
    }
}

impl Projection for IngressClass {}

/// A TargetGroupBinding. The AWS Load Balancer Controller makes such an object for each Service
/// port that a load balancer targets.
#[derive(PartialEq, Deserialize)]
pub struct TargetGroupBinding {
    spec: BindingSpec,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BindingSpec {
    service_ref: Named,
    target_type: Option<String>,
}

#[derive(PartialEq, Deserialize)]
struct Named {
    name: String,
}

/// A binding is indexed only if it targets the pods' addresses.
impl Projection for TargetGroupBinding {
    fn index(&self, key: &Key) -> Vec<String> {
        let targets_pods = self.spec.target_type.as_deref() == Some("ip");
        if targets_pods {
            vec![service_term(key, &self.spec.service_ref.name)]
        } else {
            Vec::new()
        }
    }
}

/// A VirtualServer, VirtualServerRoute or TransportServer of F5's NGINX Ingress.
#[derive(PartialEq, Deserialize)]
pub struct VirtualServer {
    spec: ServerSpec,
}

#[derive(PartialEq, Deserialize)]
struct ServerSpec {
    #[serde(default)]
    upstreams: Vec<Upstream>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
struct Upstream {
    service: String,
    use_cluster_ip: bool,
}

/// A server is indexed only by the Services whose pods it dials.
impl Projection for VirtualServer {
    fn index(&self, key: &Key) -> Vec<String> {
        let direct = self
            .spec
            .upstreams
            .iter()
            .filter(|upstream| !upstream.use_cluster_ip);
        direct
            .map(|upstream| service_term(key, &upstream.service))
            .collect()
    }
}

fn service_term(beside: &Key, service: &str) -> String {
    kinds::SERVICE.reference(&beside.sibling(service))
}
