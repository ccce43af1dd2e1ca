//! The Prometheus side.

use quintet::kinds;
use serde_json::{Value, json};

use super::{NAME_LABEL, Side, Wanted, rules, scheduling};
use crate::{
    api::{self, PROMETHEUS, PROMETHEUS_RULE, SERVICE_MONITOR},
    stack::{CA_BUNDLE, Settings, Stack},
};

/// Grafana's datasource is told the same, or its rate panels would be empty.
pub const SCRAPE_INTERVAL: &str = "30s";
const PORT: u16 = 9090;
const NOBODY: u32 = 65534;
const SIDE: Side = Side::Prometheus;

pub fn render(stack: &Stack, settings: &Settings) -> Vec<Wanted> {
    let mut children = Vec::new();
    if let Some(options) = &stack.prometheus {
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": settings.prometheus_role},
            "subjects": [{"kind": "ServiceAccount", "name": stack.name("prometheus"), "namespace": stack.key.namespace}],
        });
        let service = json!({"spec": {
            "selector": {"app.kubernetes.io/name": "prometheus", "app.kubernetes.io/instance": stack.key.name},
            "ports": [{"name": "web", "port": PORT, "targetPort": "web"}],
        }});
        children.extend([
            SIDE.namesake(stack, kinds::SERVICE_ACCOUNT, json!({})),
            SIDE.namesake(stack, kinds::ROLE_BINDING, binding),
            SIDE.namesake(stack, kinds::SERVICE, service),
            SIDE.child(stack, PROMETHEUS, stack.key.name.clone(), prometheus(stack, options, settings)),
        ]);
        children.extend(SIDE.ingress(stack, options.expose_options.as_ref(), PORT));
    }
    children.push(SIDE.child(stack, SERVICE_MONITOR, stack.name("scylladb"), service_monitor(stack)));
    children.push(SIDE.child(stack, PROMETHEUS_RULE, stack.name("alerts"), rules::alerts(&stack.key)));
    children
}

fn prometheus(stack: &Stack, options: &api::Prometheus, settings: &Settings) -> Value {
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
            "tlsConfig": {
                "cert": {"secret": {"name": certificate, "key": "tls.crt"}},
                "keySecret": {"name": certificate, "key": "tls.key"},
                "client_ca": {"configMap": {"name": stack.name("prometheus-client-ca"), "key": CA_BUNDLE}},
                // The kubelet's probes have no certificate to offer.
                "clientAuthType": "VerifyClientCertIfGiven",
            },
        },
    }})
}

fn service_monitor(stack: &Stack) -> Value {
    let copy = |from: &str, to: &str| json!({"sourceLabels": [from], "targetLabel": to});
    let constant = |value: &str, to: &str| json!({"replacement": value, "targetLabel": to});
    let common = [
        json!({"sourceLabels": ["__address__"], "regex": r"(.*):\d+", "replacement": "$1", "targetLabel": "instance"}),
        copy("__meta_kubernetes_service_label_scylla_cluster", "cluster"),
        copy("__meta_kubernetes_pod_label_scylla_datacenter", "dc"),
        constant(&stack.key.name, rules::SCOPE_LABEL),
    ];
    let of_host = [common.as_slice(), &[constant("node_exporter", "job")]].concat();
    json!({"spec": {
        "selector": stack.selector,
        "jobLabel": "scylla/cluster",
        "endpoints": [
            {"port": "prometheus", "interval": SCRAPE_INTERVAL, "relabelings": common},
            {"port": "node-exporter", "interval": SCRAPE_INTERVAL, "relabelings": of_host},
        ],
    }})
}
