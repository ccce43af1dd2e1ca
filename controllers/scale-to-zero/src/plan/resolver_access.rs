//! The policies that admit the resolver to a workload's pods.
//!
//! Any ingress policy isolates the pods that it selects, and a policy of the controller's must
//! never be what isolates a pod. So each accompanies a policy of the user's: it selects no pod that
//! the user's policy does not, and Kubernetes deletes it with the user's policy.

use k8s_openapi::{
    api::networking::v1::{
        NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
        NetworkPolicySpec,
    },
    apimachinery::pkg::{
        apis::meta::v1::{ObjectMeta, OwnerReference},
        util::intstr::IntOrString,
    },
};
use kube::core::Selector;
use quintet::meta::kinds::NETWORK_POLICY;

use crate::{
    api::names::{NAMESPACE_NAME_LABEL, RESOLVER_LABELS},
    model::{network_policy::Policy, route::Route},
};

/// The connections that the resolver makes for one Service.
pub struct ResolverAccess<'a> {
    pub routes: &'a [Route],
    /// The ports that early release probes.
    pub probe_ports: Vec<IntOrString>,
    pub resolver_namespace: &'a str,
}

impl ResolverAccess<'_> {
    /// The name and content of the companion to `policy`, if `policy` isolates the pods.
    pub fn resolver_policy(&self, policy: &Policy) -> Option<(String, NetworkPolicy)> {
        let route = self
            .routes
            .iter()
            .find(|route| policy.isolates(&route.destination()))?;
        let mut pods = policy.isolated.clone()?;
        pods.extend(Selector::from_iter(route.selector.clone()));
        let owner = OwnerReference {
            api_version: NETWORK_POLICY.api_version.into(),
            kind: NETWORK_POLICY.name.into(),
            name: policy.name.clone(),
            uid: policy.uid.clone(),
            ..OwnerReference::default()
        };
        let resolver_policy = NetworkPolicy {
            metadata: ObjectMeta {
                owner_references: Some(vec![owner]),
                ..ObjectMeta::default()
            },
            spec: Some(NetworkPolicySpec {
                pod_selector: Some(pods.into()),
                policy_types: Some(vec!["Ingress".into()]),
                ingress: Some(vec![self.rule()]),
                egress: None,
            }),
        };
        Some((
            format!(
                "{}-quintet-resolver-{}",
                route.binding.service,
                &quintet::meta::sha256(&policy.name)[..10]
            ),
            resolver_policy,
        ))
    }

    fn rule(&self) -> NetworkPolicyIngressRule {
        let namespace = Selector::from_iter([(
            NAMESPACE_NAME_LABEL.to_owned(),
            self.resolver_namespace.to_owned(),
        )]);
        let resolvers = NetworkPolicyPeer {
            namespace_selector: Some(namespace.into()),
            pod_selector: Some(Selector::from_iter(RESOLVER_LABELS).into()),
            ip_block: None,
        };
        let mut ports = Vec::new();
        for port in self
            .routes
            .iter()
            .map(|route| &route.port.target)
            .chain(&self.probe_ports)
        {
            let port = NetworkPolicyPort {
                protocol: Some("TCP".into()),
                port: Some(port.clone()),
                end_port: None,
            };
            if !ports.contains(&port) {
                ports.push(port);
            }
        }
        NetworkPolicyIngressRule {
            from: Some(vec![resolvers]),
            ports: Some(ports),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{
        network_policy::{
            Access, ClientPod, Destination,
            tests::{expression, labels, policy},
        },
        route::tests::route,
    };

    #[test]
    fn a_companion_admits_only_the_resolver_and_isolates_no_further_pod() {
        let access = ResolverAccess {
            routes: &[route()],
            probe_ports: vec![IntOrString::Int(9)],
            resolver_namespace: "companion",
        };
        assert_eq!(
            access.resolver_policy(&policy(
                "other",
                &json!({"podSelector": {"matchLabels": {"app": "db"}}})
            )),
            None
        );
        assert_eq!(
            access.resolver_policy(&policy("egress", &json!({"policyTypes": ["Egress"]}))),
            None
        );

        let theirs = policy(
            "deny",
            &json!({"podSelector": expression("open", "DoesNotExist", &[])}),
        );
        let (name, resolver_policy) = access.resolver_policy(&theirs).unwrap();
        assert_eq!(
            resolver_policy.metadata.owner_references.unwrap()[0].uid,
            theirs.uid
        );
        let companion = policy(&name, &json!(resolver_policy.spec));
        let pod = |text| Destination::new(labels(text), None);
        assert_eq!(
            ["app=web", "app=web,open=yes", "app=db"]
                .map(|labels| companion.isolates(&pod(labels))),
            [true, false, false]
        );

        let admits = |namespace: &str, port| {
            let resolver = ClientPod {
                namespace,
                labels: &labels(
                    "app.kubernetes.io/name=scale-to-zero,app.kubernetes.io/component=resolver",
                ),
                namespace_labels: &labels(&format!("{NAMESPACE_NAME_LABEL}={namespace}")),
            };
            Access::to(&pod("app=web"), &port, [&theirs, &companion])
                .admits([10, 0, 0, 1].into(), Some(&resolver))
        };
        assert!(
            admits("companion", route().port.target) && admits("companion", IntOrString::Int(9))
        );
        assert!(
            !admits("theirs", route().port.target) && !admits("companion", IntOrString::Int(10))
        );
    }
}
