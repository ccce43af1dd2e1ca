//! What a stack's pods may do, and who may reach its Prometheus.

use k8s_openapi::{
    api::{
        networking::v1::{
            NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
            NetworkPolicySpec,
        },
        rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use quintet::meta::kinds;

use super::{
    common::Wanted,
    selectors::{port, selector},
};
use crate::model::{Component, Stack};

/// A component's Role, and then its binding. The Role belongs to the stack, so that it outlasts the
/// chart.
pub fn role_and_binding(stack: &Stack, component: Component) -> [Wanted; 2] {
    let name = stack.name(&format!("{}-rights", component.name()));
    let role = Role {
        rules: Some(rules(component)),
        ..Role::default()
    };
    let account = Subject {
        kind: "ServiceAccount".into(),
        name: stack.name(component.name()),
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
        Wanted::new(kinds::ROLE, name, &role),
        Wanted::of_component(stack, component, kinds::ROLE_BINDING, &binding),
    ]
}

fn rules(component: Component) -> Vec<PolicyRule> {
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
    match component {
        Component::Grafana => vec![fixed_user],
        Component::Prometheus => vec![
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

/// The policies that close a managed Prometheus to all but Grafana, `allowedClients` and the kubelet.
///
/// Prometheus cannot demand a client certificate instead, because neither the kubelet's probes nor
/// the config reloader have one.
pub fn network_policies(stack: &Stack) -> Vec<Wanted> {
    let clients = stack.prometheus.allowed_clients.clone().unwrap_or_default();
    let is_exposed = stack.ingress(Component::Prometheus).is_some();
    // Nothing says which pods serve an Ingress. A policy that admitted everyone would override the user's own.
    if is_exposed && clients.is_empty() {
        return Vec::new();
    }
    let mut own = Vec::new();
    if stack.runs(Component::Grafana) {
        let pods = selector(stack, Component::Grafana);
        own.push(NetworkPolicyPeer {
            pod_selector: Some(pods),
            ..NetworkPolicyPeer::default()
        });
    }
    let mut policies = vec![admitting(stack, "prometheus-isolation", own)];
    // The clients get a policy of their own. If the server refuses it, the port still stays closed.
    if !clients.is_empty() {
        policies.push(admitting(stack, "prometheus-clients", clients));
    }
    policies
}

fn admitting(stack: &Stack, name: &str, peers: Vec<NetworkPolicyPeer>) -> Wanted {
    let port = NetworkPolicyPort {
        port: Some(IntOrString::Int(port(Component::Prometheus))),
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
        pod_selector: Some(selector(stack, Component::Prometheus)),
        policy_types: Some(vec!["Ingress".into()]),
        ingress,
        egress: None,
    };
    let policy = NetworkPolicy {
        spec: Some(spec),
        ..NetworkPolicy::default()
    };
    Wanted::new(kinds::NETWORK_POLICY, stack.name(name), &policy)
}
