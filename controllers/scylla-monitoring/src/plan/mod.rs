//! The children that follow from the spec alone.

mod access;
pub mod grafana;
pub mod prometheus;
mod scrape;
#[cfg(test)]
mod tests;

use quintet::meta::{Kind, Labels, Meta, kinds};
use serde_json::{Value, json};

use crate::{
    api::{ExposeOptions, Placement},
    stack::{self, Stack},
    surroundings::Surroundings,
};

pub const NAME_LABEL: &str = "scylla-operator.scylladb.com/scylladbmonitoring-name";
pub const SIDE_LABEL: &str = "scylla-operator.scylladb.com/controller-name";

/// The two halves of a stack. A failure in one does not stop the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Prometheus,
    Grafana,
}

pub struct Wanted {
    pub kind: Kind,
    pub name: String,
    pub object: Value,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Prometheus => "prometheus",
            Self::Grafana => "grafana",
        }
    }

    pub fn of(child: &Meta) -> Self {
        if child.label(SIDE_LABEL) == Some(Self::Grafana.name()) {
            Self::Grafana
        } else {
            Self::Prometheus
        }
    }

    /// It lets one pod go at a time, and an unready one always, so it never blocks a drain.
    /// `labels` are all that a user's own budget might select the pods by.
    fn budget(
        self,
        stack: &Stack,
        surroundings: &Surroundings,
        selector: &Value,
        labels: &Labels,
    ) -> Option<Wanted> {
        let spec = json!({"selector": {"matchLabels": selector}, "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
        (!surroundings.has_budget_for(labels))
            .then(|| self.namesake(stack, kinds::DISRUPTION_BUDGET, json!({"spec": spec})))
    }

    /// A child named after its side, such as `main-grafana`.
    fn namesake(self, stack: &Stack, kind: Kind, object: Value) -> Wanted {
        Wanted {
            kind,
            name: stack.name(self.name()),
            object,
        }
    }

    fn ingress(self, stack: &Stack, options: Option<&ExposeOptions>, port: u16) -> Option<Wanted> {
        let ingress = stack::ingress(options)?;
        let backend =
            json!({"service": {"name": stack.name(self.name()), "port": {"number": port}}});
        let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
        let rules: Vec<_> = ingress
            .dns_domains
            .iter()
            .flatten()
            .map(|host| json!({"host": host, "http": {"paths": paths}}))
            .collect();
        let object = json!({
            "metadata": {"annotations": ingress.annotations},
            "spec": {"ingressClassName": ingress.class.as_ref().filter(|class| !class.is_empty()), "rules": rules},
        });
        Some(self.namesake(stack, kinds::INGRESS, object))
    }
}

/// The `affinity` and `tolerations` of a pod.
fn scheduling(placement: Option<&Placement>) -> (Value, Value) {
    placement.map_or((Value::Null, Value::Null), |placement| {
        let affinity = json!({
            "nodeAffinity": placement.node_affinity,
            "podAffinity": placement.pod_affinity,
            "podAntiAffinity": placement.pod_anti_affinity,
        });
        (affinity, json!(placement.tolerations))
    })
}
