//! What a stack's pods may do, and who may reach its Prometheus.

use k8s_openapi::{
    api::{
        networking::v1::{
            NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
            NetworkPolicySpec,
        },
        rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use quintet::meta::{Labels, kinds};
use serde_json::json;

use super::{Side, Wanted, grafana, prometheus};
use crate::{
    api::NETWORK_POLICY,
    stack::{self, Stack},
};

/// The side's Role, and then its binding. The Role is the stack's own, so that it outlasts the chart.
pub fn rights(stack: &Stack, side: Side) -> [Wanted; 2] {
    let name = stack.name(&format!("{}-rights", side.name()));
    let role = Role {
        rules: Some(rules(side)),
        ..Role::default()
    };
    let account = Subject {
        kind: "ServiceAccount".into(),
        name: stack.name(side.name()),
        namespace: Some(stack.key.namespace.clone()),
        api_group: None,
    };
    let binding = RoleBinding {
        role_ref: RoleRef {
            api_group: kinds::ROLE.group().into(),
            kind: kinds::ROLE.name.into(),
            name: name.clone(),
        },
        subjects: Some(vec![account]),
        ..RoleBinding::default()
    };
    [
        Wanted {
            kind: kinds::ROLE,
            name,
            object: json!(role),
        },
        side.namesake(stack, kinds::ROLE_BINDING, json!(binding)),
    ]
}

fn rules(side: Side) -> Vec<PolicyRule> {
    const READ: &[&str] = &["get", "list", "watch"];
    // On OpenShift, this lets a pod run as a fixed user that is not root.
    let fixed_user = PolicyRule {
        resource_names: Some(vec!["nonroot-v2".into()]),
        ..rule(
            "security.openshift.io",
            &["securitycontextconstraints"],
            &["use"],
        )
    };
    match side {
        Side::Grafana => vec![fixed_user],
        Side::Prometheus => vec![
            fixed_user,
            rule("", &["services", "endpoints", "pods"], READ),
            rule("discovery.k8s.io", &["endpointslices"], READ),
        ],
    }
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(resources.iter().map(ToString::to_string).collect()),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}

/// The policies that close a managed Prometheus to all but Grafana and `allowedClients`. No policy stops the kubelet.
///
/// It cannot demand a client certificate instead: neither the kubelet's probes nor its config reloader have one.
pub fn network_policies(stack: &Stack) -> Vec<Wanted> {
    let clients = stack.prometheus.allowed_clients.clone().unwrap_or_default();
    let is_exposed = stack::ingress(stack.prometheus.expose_options.as_ref()).is_some();
    // Nothing says which pods serve an Ingress. A policy that admitted everyone would override the user's own.
    if is_exposed && clients.is_empty() {
        return Vec::new();
    }
    let mut own = Vec::new();
    if stack.has_grafana() {
        let pods = selecting(grafana::pod_labels(stack));
        own.push(NetworkPolicyPeer {
            pod_selector: Some(pods),
            ..NetworkPolicyPeer::default()
        });
    }
    let mut policies = vec![admitting(stack, "prometheus-isolation", own)];
    // A policy of their own, so that one that the server refuses does not leave the port open.
    if !clients.is_empty() {
        policies.push(admitting(stack, "prometheus-clients", clients));
    }
    policies
}

fn admitting(stack: &Stack, name: &str, peers: Vec<NetworkPolicyPeer>) -> Wanted {
    let port = NetworkPolicyPort {
        port: Some(IntOrString::Int(prometheus::PORT.into())),
        protocol: Some("TCP".into()),
        end_port: None,
    };
    // A rule with no peers would admit everyone.
    let ingress = if peers.is_empty() {
        None
    } else {
        Some(vec![NetworkPolicyIngressRule {
            from: Some(peers),
            ports: Some(vec![port]),
        }])
    };
    let spec = NetworkPolicySpec {
        pod_selector: Some(selecting(prometheus::selector(stack))),
        policy_types: Some(vec!["Ingress".into()]),
        ingress,
        egress: None,
    };
    let policy = NetworkPolicy {
        spec: Some(spec),
        ..NetworkPolicy::default()
    };
    Wanted {
        kind: NETWORK_POLICY,
        name: stack.name(name),
        object: json!(policy),
    }
}

fn selecting(labels: Labels) -> LabelSelector {
    LabelSelector {
        match_labels: Some(labels),
        match_expressions: None,
    }
}
