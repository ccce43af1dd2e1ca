//! Finds the cases in which the resolver would judge a client otherwise than the network plugin
//! does.

use kube::core::{Expression, Selector, SelectorExt};
use quintet::cache::Scope;

use crate::{
    api::names::NAMESPACE_NAME_LABEL,
    model::{
        endpoints::Family,
        network_policy::{Access, Destination, Peer, Policy},
        route::Route,
        workload::GENERATED_LABELS,
    },
};

/// A Service, and the policies of its namespace.
pub struct PolicyCheck<'a> {
    pub policies: &'a [&'a Policy],
    pub routes: &'a [Route],
    /// The Service's pods, as they were last seen running.
    pub running: &'a [Destination],
    /// The Service is exposed, so nodes pass on connections to it under their own address.
    pub is_exposed: bool,
    /// The container in front of a resolver that hides clients' addresses likewise.
    pub sidecar: Option<&'a str>,
    pub scope: &'a Scope,
}

impl PolicyCheck<'_> {
    /// Why the resolver cannot stand in, and what to do about it.
    pub fn obstacle(&self) -> Option<String> {
        self.routes.iter().find_map(|route| {
            self.unlike_pods(route)
                .or_else(|| self.unknowable_clients(route))
        })
    }

    /// Why the pod template cannot stand for every pod. The resolver goes by the template alone.
    fn unlike_pods(&self, route: &Route) -> Option<String> {
        let template = route.destination();
        for policy in self.policies {
            let name = &policy.name;
            if let Some(label) = deciding_generated_label(policy, &template) {
                return Some(format!(
                    "NetworkPolicy {name} selects pods by {label}, which is not known before a pod exists; select by \
                     labels of the pod template"
                ));
            }
            let target = &route.port.target;
            let treatment = |pod| (policy.isolates(pod), Access::to(pod, target, [*policy]));
            if self
                .running
                .iter()
                .any(|pod| treatment(pod) != treatment(&template))
            {
                return Some(format!(
                    "NetworkPolicy {name} treats a pod of the Service otherwise than the pod template of {}; have it \
                     go by labels and ports that the template and all of those pods share",
                    route.binding.workload
                ));
            }
        }
        None
    }

    /// Why the resolver could not tell the clients that a policy admits from the others.
    fn unknowable_clients(&self, route: &Route) -> Option<String> {
        let Access::Only(peers) = route.access(self.policies.iter().copied()) else {
            return None;
        };
        let restricted = format!(
            "a NetworkPolicy restricts who may use port {}",
            route.port.number
        );
        if route
            .families
            .iter()
            .all(|family| peers.iter().any(|peer| is_whole_family(peer, *family)))
        {
            return None;
        }
        if let Some(sidecar) = self.sidecar {
            return Some(format!(
                "{restricted}, and the resolver's sidecar {sidecar} hides its clients' addresses; run the resolver \
                 without it, or in Istio with the annotation sidecar.istio.io/interceptionMode: TPROXY"
            ));
        }
        if self.is_exposed {
            return Some(format!(
                "{restricted}, and node ports, load balancers and external IPs hide their clients' addresses from the \
                 resolver; use a Service of type ClusterIP behind an ingress, or open the port to all"
            ));
        }
        let Scope::Namespaces(visible) = self.scope else {
            return None;
        };
        let is_invisible = |peer: &&Peer| matches!(peer, Peer::Pods { namespaces, .. } if !names_only(namespaces, visible));
        if !peers.iter().any(is_invisible) {
            return None;
        }
        Some(format!(
            "{restricted} by a namespaceSelector, and this release sees only the namespaces {}; select among \
                 those by {NAMESPACE_NAME_LABEL} alone, or set watchNamespaces to [\"*\"]",
            visible.join(", ")
        ))
    }
}

/// A generated label on which it depends whether `policy` isolates a pod of `template`.
fn deciding_generated_label(policy: &Policy, template: &Destination) -> Option<String> {
    let (generated, others): (Vec<_>, Vec<_>) = policy
        .isolated
        .clone()?
        .into_iter()
        .partition(|expression| GENERATED_LABELS.contains(&key(expression)));
    let label = key(generated.first()?);
    if Selector::from_iter(others).matches(&template.labels) {
        Some(label.into())
    } else {
        None
    }
}

/// Whether `peer` is every address of `family`, so that it does not matter which a client has.
fn is_whole_family(peer: &Peer, family: Family) -> bool {
    let Peer::Block { cidr, except } = peer else {
        return false;
    };
    cidr.prefix_len() == 0 && except.is_empty() && cidr.addr().is_ipv6() == (family == Family::IPv6)
}

/// Whether `selector` goes by the names of namespaces alone, and picks none but `visible` ones.
fn names_only(selector: &Selector, visible: &[String]) -> bool {
    let expressions: Vec<Expression> = selector.clone().into_iter().collect();
    let confines = |expression: &Expression| match expression {
        Expression::Equal(_, name) => visible.contains(name),
        Expression::In(_, names) => names.iter().all(|name| visible.contains(name)),
        _ => false,
    };
    expressions
        .iter()
        .all(|expression| key(expression) == NAMESPACE_NAME_LABEL)
        && expressions.iter().any(confines)
}

fn key(expression: &Expression) -> &str {
    match expression {
        Expression::In(key, _)
        | Expression::NotIn(key, _)
        | Expression::Equal(key, _)
        | Expression::NotEqual(key, _)
        | Expression::Exists(key)
        | Expression::DoesNotExist(key) => key,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{
        network_policy::tests::{expression, labels, policy},
        route::tests::route,
    };

    fn check(
        spec: &Value,
        edit: impl FnOnce(PolicyCheck) -> Option<String>,
        expected: Option<&str>,
    ) {
        let obstacle = edit(PolicyCheck {
            policies: &[&policy("test", spec)],
            routes: &[route()],
            running: &[],
            is_exposed: false,
            sidecar: None,
            scope: &Scope::All,
        });
        match (obstacle, expected) {
            (Some(obstacle), Some(expected)) => {
                assert!(obstacle.contains(expected), "{spec}: {obstacle}");
            }
            (obstacle, expected) => assert_eq!(obstacle.as_deref(), expected, "{spec}"),
        }
    }

    fn from(peer: &Value) -> Value {
        json!({"ingress": [{"from": [peer]}]})
    }

    #[test]
    fn the_template_must_stand_for_every_pod() {
        let selecting = |labels: Value| json!({"podSelector": {"matchLabels": labels}});
        let running = [Destination {
            labels: labels("app=web,role=primary"),
            ports: [("web".into(), 80)].into(),
            host_network: false,
        }];
        for (spec, expected) in [
            (selecting(json!({"app": "web"})), None),
            (selecting(json!({"role": "replica"})), None),
            (
                selecting(json!({"role": "primary"})),
                Some("otherwise than the pod template"),
            ),
            (
                json!({"ingress": [{"ports": [{"port": 80}]}]}),
                Some("otherwise than the pod template"),
            ),
            (
                selecting(json!({"statefulset.kubernetes.io/pod-name": "web-1"})),
                Some("before a pod exists"),
            ),
            (
                selecting(json!({"app": "db", "pod-template-hash": "abc"})),
                None,
            ),
        ] {
            check(
                &spec,
                |check| {
                    PolicyCheck {
                        running: &running,
                        ..check
                    }
                    .obstacle()
                },
                expected,
            );
        }
    }

    #[test]
    fn hidden_addresses_matter_only_where_clients_are_told_apart() {
        for (spec, matters) in [
            (json!({"ingress": [{}]}), false),
            (from(&json!({"ipBlock": {"cidr": "0.0.0.0/0"}})), false),
            (from(&json!({"ipBlock": {"cidr": "::/0"}})), true),
            (
                from(&json!({"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.0.0.0/8"]}})),
                true,
            ),
            (from(&json!({"podSelector": {}})), true),
        ] {
            check(
                &spec,
                |check| {
                    PolicyCheck {
                        is_exposed: true,
                        ..check
                    }
                    .obstacle()
                },
                matters.then_some("node ports"),
            );
            check(
                &spec,
                |check| {
                    PolicyCheck {
                        sidecar: Some("proxy"),
                        ..check
                    }
                    .obstacle()
                },
                matters.then_some("sidecar proxy"),
            );
        }
    }

    #[test]
    fn a_confined_release_knows_only_its_own_namespaces_and_those_by_name() {
        let scope = Scope::Namespaces(vec!["shop".into(), "web".into()]);
        for (peer, is_visible) in [
            (json!({"podSelector": {}}), true),
            (json!({"ipBlock": {"cidr": "10.0.0.0/8"}}), true),
            (
                json!({"namespaceSelector": {"matchLabels": {NAMESPACE_NAME_LABEL: "web"}}}),
                true,
            ),
            (
                json!({"namespaceSelector": expression(NAMESPACE_NAME_LABEL, "In", &["shop", "web"])}),
                true,
            ),
            (
                json!({"namespaceSelector": expression(NAMESPACE_NAME_LABEL, "In", &["shop", "far"])}),
                false,
            ),
            (
                json!({"namespaceSelector": expression(NAMESPACE_NAME_LABEL, "NotIn", &["shop"])}),
                false,
            ),
            (
                json!({"namespaceSelector": {"matchLabels": {NAMESPACE_NAME_LABEL: "web", "team": "a"}}}),
                false,
            ),
            (json!({"namespaceSelector": {}}), false),
        ] {
            let expected = (!is_visible).then_some("watchNamespaces");
            check(
                &from(&peer),
                |check| {
                    PolicyCheck {
                        scope: &scope,
                        ..check
                    }
                    .obstacle()
                },
                expected,
            );
        }
    }
}
