//! How each component's pods are found and reached.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use quintet::meta::Labels;

use crate::model::{Component, Stack};

/// The port of a component's pods and of its Service.
pub fn port(component: Component) -> i32 {
    match component {
        Component::Prometheus => 9090,
        Component::Grafana => 3000,
    }
}

/// The labels that select a component's pods.
pub fn selector_labels(stack: &Stack, component: Component) -> Labels {
    match component {
        Component::Prometheus => labels(&[
            ("app.kubernetes.io/name", "prometheus"),
            ("app.kubernetes.io/instance", &stack.key.name),
        ]),
        Component::Grafana => labels(&[(
            "scylla-operator.scylladb.com/deployment-name",
            &stack.name("grafana"),
        )]),
    }
}

/// The selector of a component's pods.
pub fn selector(stack: &Stack, component: Component) -> LabelSelector {
    LabelSelector {
        match_labels: Some(selector_labels(stack, component)),
        match_expressions: None,
    }
}

/// All labels of a component's pods, with those that Prometheus Operator adds.
pub fn pod_labels(stack: &Stack, component: Component) -> Labels {
    let mut all = selector_labels(stack, component);
    if component == Component::Prometheus {
        let name = &stack.key.name;
        all.extend(labels(&[
            ("app.kubernetes.io/managed-by", "prometheus-operator"),
            ("operator.prometheus.io/name", name),
            ("operator.prometheus.io/shard", "0"),
            ("prometheus", name),
        ]));
    }
    all
}

/// Labels, or annotations, from their names and values.
pub fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|&(name, value)| (name.into(), value.into()))
        .collect()
}
