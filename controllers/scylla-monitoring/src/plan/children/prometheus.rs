//! The children of the Prometheus component.

use k8s_openapi::api::core::v1::ServiceAccount;
use quintet::{
    meta::kinds,
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::{
    access,
    common::{self, Wanted},
    scrape,
};
use crate::{
    api::{
        Reason,
        kinds::{PROMETHEUS, PROMETHEUS_RULE, SERVICE_MONITOR},
        names::{CA_BUNDLE, STACK_LABEL},
        spec::Alertmanager,
    },
    model::{Component, NamespaceState, Settings, Stack},
    plan::rules,
};

const COMPONENT: Component = Component::Prometheus;
/// The user that Prometheus runs as.
const NOBODY: u32 = 65534;
/// The longest name of a Prometheus, whose pod has the volume `prometheus-<name>-rulefiles-0`.
const NAME_LIMIT: usize = 40;

/// The ServiceMonitor and the rules and, unless it is external, a Prometheus that uses them.
pub fn for_prometheus(
    stack: &Stack,
    settings: &Settings,
    namespace: &NamespaceState,
) -> Vec<Wanted> {
    let mut children = Vec::new();
    if stack.runs(COMPONENT) {
        children.extend(access::network_policies(stack));
        children.extend(access::role_and_binding(stack, COMPONENT));
        children.extend([
            Wanted::of_component(
                stack,
                COMPONENT,
                kinds::SERVICE_ACCOUNT,
                &ServiceAccount::default(),
            ),
            common::service(stack, COMPONENT),
            Wanted::new(
                PROMETHEUS,
                stack.key.name.clone(),
                &prometheus(stack, settings),
            ),
        ]);
        children.extend(common::budget(stack, COMPONENT, namespace));
        children.extend(common::ingress(stack, COMPONENT));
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
        scrape::service_monitor(stack, namespace),
    ));
    children.extend(rules::all(stack).map(|(part, spec)| selectable(PROMETHEUS_RULE, part, spec)));
    children
}

/// Fails on a mistake in the spec that keeps no child from being written.
pub fn check_prometheus(stack: &Stack) -> Result<()> {
    if stack.runs(COMPONENT) && stack.key.name.len() > NAME_LIMIT {
        let why = format!(
            "Prometheus Operator cannot run a Prometheus whose name has over {NAME_LIMIT} characters"
        );
        return Err(Error::stall(Reason::InvalidName, why));
    }
    match stack
        .disabled_alerts()
        .iter()
        .find(|name| !rules::is_alert(name))
    {
        Some(name) => Err(Error::invalid_spec(format!(
            "disabledAlerts has {name:.80?}, which is no alert's name"
        ))),
        None => Ok(()),
    }
}

fn prometheus(stack: &Stack, settings: &Settings) -> Value {
    let options = &stack.prometheus;
    let by_default = || Alertmanager {
        name: stack.key.name.clone(),
        ..Alertmanager::default()
    };
    let Alertmanager {
        name,
        namespace,
        port,
    } = options.alertmanager.clone().unwrap_or_else(by_default);
    let alertmanager = json!({
        "name": name,
        "namespace": namespace.as_ref().unwrap_or(&stack.key.namespace),
        "port": port.map_or(json!("web"), |port| json!(port)),
    });
    let of_this_stack = json!({"matchLabels": {STACK_LABEL: stack.key.name}});
    let placement = options.placement.as_ref();
    let certificate = stack.name("prometheus-serving-certs");
    let storage = options
        .storage
        .as_ref()
        .and_then(|storage| storage.volume_claim_template.as_ref())
        .map(|claim| {
            let given = claim.metadata.clone().unwrap_or_default();
            // Another name would leave existing volumes behind.
            let metadata = json!({
                "name": stack.name("prometheus"),
                "labels": given.labels,
                "annotations": given.annotations,
            });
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
        "serviceMonitorSelector": of_this_stack,
        "ruleSelector": of_this_stack,
        "affinity": placement.map(common::affinity),
        "tolerations": placement.map(|placement| &placement.tolerations),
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
