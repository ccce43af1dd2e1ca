//! The children that both components have: a Service, a disruption budget and an Ingress.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::{Affinity, ConfigMap, Service, ServicePort, ServiceSpec},
        networking::v1::{
            HTTPIngressPath, HTTPIngressRuleValue, Ingress, IngressBackend, IngressRule,
            IngressServiceBackend, IngressSpec, ServiceBackendPort,
        },
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use quintet::meta::{Kind, kinds};
use serde::Serialize;
use serde_json::{Value, json};

use super::selectors::{pod_labels, port, selector, selector_labels};
use crate::{
    api::spec::Placement,
    model::{Component, NamespaceState, Stack},
};

/// A child as a plan wants it.
pub struct Wanted {
    pub kind: Kind,
    pub name: String,
    pub object: Value,
}

impl Wanted {
    pub(super) fn new(kind: Kind, name: String, object: &impl Serialize) -> Self {
        Self {
            kind,
            name,
            object: json!(object),
        }
    }

    /// A child that is named after its component, such as `main-grafana`.
    pub(super) fn of_component(
        stack: &Stack,
        component: Component,
        kind: Kind,
        object: &impl Serialize,
    ) -> Self {
        Self::new(kind, stack.name(component.name()), object)
    }
}

/// A ConfigMap with `data`.
pub fn config_map(data: BTreeMap<String, String>) -> ConfigMap {
    ConfigMap {
        data: Some(data),
        ..ConfigMap::default()
    }
}

/// The Service of a component.
pub(super) fn service(stack: &Stack, component: Component) -> Wanted {
    let (name, target_port) = match component {
        Component::Prometheus => (Some("web"), "web"),
        Component::Grafana => (None, "grafana"),
    };
    let port = ServicePort {
        name: name.map(Into::into),
        port: port(component),
        target_port: Some(IntOrString::String(target_port.into())),
        ..ServicePort::default()
    };
    let spec = ServiceSpec {
        type_: Some("ClusterIP".into()),
        selector: Some(selector_labels(stack, component)),
        ports: Some(vec![port]),
        ..ServiceSpec::default()
    };
    Wanted::of_component(
        stack,
        component,
        kinds::SERVICE,
        &Service {
            spec: Some(spec),
            ..Service::default()
        },
    )
}

/// The disruption budget of a component, unless the user has one for its pods. It lets one pod go at
/// a time, and an unready pod always, so it never blocks a drain.
pub(super) fn budget(
    stack: &Stack,
    component: Component,
    namespace: &NamespaceState,
) -> Option<Wanted> {
    if namespace.has_budget_for(&pod_labels(stack, component)) {
        return None;
    }
    let spec = PodDisruptionBudgetSpec {
        selector: Some(selector(stack, component)),
        max_unavailable: Some(IntOrString::Int(1)),
        min_available: None,
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
    };
    Some(Wanted::of_component(
        stack,
        component,
        kinds::DISRUPTION_BUDGET,
        &PodDisruptionBudget {
            spec: Some(spec),
            ..PodDisruptionBudget::default()
        },
    ))
}

/// The Ingress of a component, if the spec asks for one.
pub(super) fn ingress(stack: &Stack, component: Component) -> Option<Wanted> {
    let options = stack.ingress(component)?;
    let service = IngressServiceBackend {
        name: stack.name(component.name()),
        port: Some(ServiceBackendPort {
            name: None,
            number: Some(port(component)),
        }),
    };
    let path = HTTPIngressPath {
        path: Some("/".into()),
        path_type: "Prefix".into(),
        backend: IngressBackend {
            service: Some(service),
            resource: None,
        },
    };
    let rule = |host: &String| IngressRule {
        host: Some(host.clone()),
        http: Some(HTTPIngressRuleValue {
            paths: vec![path.clone()],
        }),
    };
    let ingress = Ingress {
        metadata: ObjectMeta {
            annotations: options.annotations.clone(),
            ..ObjectMeta::default()
        },
        spec: Some(IngressSpec {
            ingress_class_name: options.class.clone().filter(|class| !class.is_empty()),
            rules: Some(stack.domains(component).iter().map(rule).collect()),
            ..IngressSpec::default()
        }),
        status: None,
    };
    Some(Wanted::of_component(
        stack,
        component,
        kinds::INGRESS,
        &ingress,
    ))
}

/// The affinity of a pod with this `placement`.
pub(super) fn affinity(placement: &Placement) -> Affinity {
    Affinity {
        node_affinity: placement.node_affinity.clone(),
        pod_affinity: placement.pod_affinity.clone(),
        pod_anti_affinity: placement.pod_anti_affinity.clone(),
    }
}
