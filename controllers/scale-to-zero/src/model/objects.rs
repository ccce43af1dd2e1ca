//! The objects that one reconcile reads.

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use quintet::{
    meta::{Key, Kind, Labels, Meta, kinds},
    outcome::{Error, Result},
};

use super::{
    route::{Binding, Route},
    service::{Measurement, Service},
    workload::Workload,
};
use crate::api::{Reason, annotations::Annotations};

/// The Service and the workload that a [`Binding`] names, and what belongs to them.
pub struct Objects {
    pub binding: Binding,
    pub service: Option<Service>,
    pub workload: Option<Workload>,
    /// The annotations of the ElastiService, and else of the Service.
    pub annotations: Annotations,
    /// How the Service's traffic is seen, if it is.
    pub measurement: Option<Measurement>,
    /// The ports of the pods whose use does not count.
    pub ignored_ports: Vec<IntOrString>,
    /// The cluster addresses of the front Service, if the Service is headless.
    pub front_addresses: Vec<IpAddr>,
    /// The ElastiService's routes that are in use.
    pub routes: Vec<Route>,
    /// The slice with which KubeElasti diverted the Service.
    pub kubeelasti_slice: Option<StaleEndpoints>,
    /// What Kubernetes had published when the Service's selector was removed.
    pub frozen_endpoints: Vec<StaleEndpoints>,
    /// Why an ingress or a load balancer in front of the Service could not reach a resolver.
    pub frontend_obstacle: Option<String>,
    /// The name of the only port that ingress-nginx may see.
    pub ingress_port: Option<String>,
}

impl Objects {
    /// The workload's replicas, or `None` if the workload does not exist.
    pub fn replicas(&self) -> Option<i32> {
        self.workload.as_ref().map(Workload::replicas)
    }

    /// Whether observers tell the use of the pods.
    pub fn is_observed(&self) -> bool {
        matches!(
            self.measurement,
            Some(Measurement::Observed | Measurement::ObservedIfPossible)
        )
    }

    /// Whether the pods have been taken out of the Service.
    pub fn is_withheld(&self) -> bool {
        self.service.as_ref().is_some_and(Service::is_withheld)
    }

    /// The workload, or the error that says that it is missing.
    pub fn require_workload(&self) -> Result<&Workload> {
        self.workload.as_ref().ok_or_else(|| {
            Error::wait(
                Reason::WorkloadNotFound,
                format!("{} does not exist", self.binding.workload),
            )
        })
    }

    /// The workload's selector, which picks the pods of a Service that has no selector.
    pub fn workload_selector(&self) -> Result<&Labels> {
        self.require_workload()?.match_labels().ok_or_else(|| {
            let message = format!(
                "a trigger of type traffic needs {} to select by matchLabels alone",
                self.binding.workload
            );
            Error::wait(Reason::UnsuitableWorkload, message)
        })
    }
}

/// An Endpoints object or an EndpointSlice of the user's Service that nobody keeps current.
#[derive(Debug, PartialEq)]
pub struct StaleEndpoints {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
}

impl StaleEndpoints {
    pub fn of_slice(slice: &Meta) -> Self {
        Self {
            kind: kinds::ENDPOINT_SLICE,
            key: slice.key(),
            uid: slice.uid.clone(),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::route::tests::route;

    /// A Deployment `web` whose pods have the label `app=web`.
    pub fn workload(replicas: i32, status: &Value) -> Workload {
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}});
        serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": spec, "status": status}))
            .unwrap()
    }

    /// A Service `web` with one TCP port, and the rest of `spec`.
    pub fn service(mut spec: Value) -> Service {
        spec["ports"] = json!([{"name": "http", "port": 80}]);
        serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": spec})).unwrap()
    }

    /// An ordinary Service with its route, and a workload with two replicas.
    pub fn objects() -> Objects {
        Objects {
            binding: route().binding,
            service: Some(service(json!({"selector": {"app": "web"}}))),
            workload: Some(workload(2, &json!({}))),
            annotations: Annotations::default(),
            measurement: None,
            ignored_ports: Vec::new(),
            front_addresses: Vec::new(),
            routes: vec![route()],
            kubeelasti_slice: None,
            frozen_endpoints: Vec::new(),
            frontend_obstacle: None,
            ingress_port: None,
        }
    }
}
