//! The Prometheus side.

use quintet::meta::{Labels, kinds};
use serde_json::{Value, json};

use super::{NAME_LABEL, Side, Wanted, access, scheduling, scrape};
use crate::{
    api::{Alertmanager, PROMETHEUS, PROMETHEUS_RULE, SERVICE_MONITOR},
    rules,
    stack::{CA_BUNDLE, Settings, Stack},
    surroundings::Surroundings,
};

pub const PORT: u16 = 9090;
const NOBODY: u32 = 65534;
const SIDE: Side = Side::Prometheus;

pub fn plan(stack: &Stack, settings: &Settings, surroundings: &Surroundings) -> Vec<Wanted> {
    let mut children = Vec::new();
    if stack.is_managed() {
        let name = &stack.key.name;
        let selector = json!(selector(stack));
        let ports = json!([{"name": "web", "port": PORT, "targetPort": "web"}]);
        children.extend(access::network_policies(stack));
        children.extend(access::rights(stack, SIDE));
        children.extend([
            SIDE.namesake(stack, kinds::SERVICE_ACCOUNT, json!({})),
            SIDE.namesake(
                stack,
                kinds::SERVICE,
                json!({"spec": {"type": "ClusterIP", "selector": selector, "ports": ports}}),
            ),
            Wanted {
                kind: PROMETHEUS,
                name: name.clone(),
                object: prometheus(stack, settings),
            },
        ]);
        children.extend(SIDE.budget(stack, surroundings, &selector, &pod_labels(name)));
        children.extend(SIDE.ingress(stack, stack.prometheus.expose_options.as_ref(), PORT));
    }
    let selectable = |kind, part, spec: Value| {
        let object = json!({"metadata": {"labels": stack.prometheus.extra_labels}, "spec": spec});
        Wanted {
            kind,
            name: stack.name(part),
            object,
        }
    };
    children.push(selectable(
        SERVICE_MONITOR,
        "scylladb",
        scrape::service_monitor(stack, surroundings),
    ));
    children.extend(rules::all(stack).map(|(part, spec)| selectable(PROMETHEUS_RULE, part, spec)));
    children
}

/// The labels that pick the managed Prometheus' pods.
pub fn selector(stack: &Stack) -> Labels {
    [
        ("app.kubernetes.io/name".into(), "prometheus".into()),
        ("app.kubernetes.io/instance".into(), stack.key.name.clone()),
    ]
    .into()
}

/// As Prometheus Operator labels them.
fn pod_labels(name: &str) -> Labels {
    let labels = [
        ("app.kubernetes.io/name", "prometheus"),
        ("app.kubernetes.io/managed-by", "prometheus-operator"),
        ("app.kubernetes.io/instance", name),
        ("operator.prometheus.io/name", name),
        ("operator.prometheus.io/shard", "0"),
        ("prometheus", name),
    ];
    labels
        .map(|(label, value)| (label.into(), value.into()))
        .into()
}

fn prometheus(stack: &Stack, settings: &Settings) -> Value {
    let options = &stack.prometheus;
    let namesake = || Alertmanager {
        name: stack.key.name.clone(),
        ..Alertmanager::default()
    };
    let Alertmanager {
        name,
        namespace,
        port,
    } = options.alertmanager.clone().unwrap_or_else(namesake);
    let alertmanager = json!({
        "name": name,
        "namespace": namespace.as_ref().unwrap_or(&stack.key.namespace),
        "port": port.map_or(json!("web"), |port| json!(port)),
    });
    let own = json!({"matchLabels": {NAME_LABEL: stack.key.name}});
    let (affinity, tolerations) = scheduling(options.placement.as_ref());
    let certificate = stack.name("prometheus-serving-certs");
    let storage = options.storage.as_ref().and_then(|storage| storage.volume_claim_template.as_ref()).map(|claim| {
        let given = claim.metadata.clone().unwrap_or_default();
        // Another name would leave existing volumes behind.
        let metadata =
            json!({"name": stack.name("prometheus"), "labels": given.labels, "annotations": given.annotations});
        json!({"volumeClaimTemplate": {"metadata": metadata, "spec": claim.spec}})
    });
    json!({"spec": {
        "version": settings.prometheus_version,
        "image": settings.prometheus_image,
        "retention": options.retention.as_deref().unwrap_or("24h"),
        "alerting": {"alertmanagers": [alertmanager]},
        "serviceAccountName": stack.name("prometheus"),
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": NOBODY, "fsGroup": NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "serviceMonitorSelector": own,
        "ruleSelector": own,
        "affinity": affinity,
        "tolerations": tolerations,
        "resources": options.resources,
        "storage": storage,
        "web": {
            "pageTitle": "ScyllaDB Prometheus",
            "httpConfig": {"http2": true},
            "tlsConfig": {
                "cert": {"secret": {"name": certificate, "key": "tls.crt"}},
                "keySecret": {"name": certificate, "key": "tls.key"},
                "client_ca": {"configMap": {"name": stack.name("prometheus-client-ca"), "key": CA_BUNDLE}},
                // The kubelet's probes have no certificate to offer, so NetworkPolicies keep others out.
                "clientAuthType": "VerifyClientCertIfGiven",
            },
        },
    }})
}
