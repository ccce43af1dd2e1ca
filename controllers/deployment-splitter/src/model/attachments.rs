//! Attachments: the dependencies that a template does not name, and that name it instead. A Service
//! selects the template's pods, an Ingress names that Service, and a RoleBinding names the account.
//!
//! An attachment is filed under *terms* that say what it names. A workload looks up the terms of
//! what it has: its pods' labels, its account and its Services.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, Selector, SelectorExt};
use quintet::{
    cache::Projection,
    meta::{Key, Labels},
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    dependencies::{DependencyKind, values_at},
    template::Template,
};

/// The term of a selector that requires no label to have a certain value.
const ANY_PODS: &str = "pods";

/// The kinds whose objects are attachments.
pub const ATTACHED_KINDS: [DependencyKind; 6] = [
    DependencyKind::RoleBinding,
    DependencyKind::NetworkPolicy,
    DependencyKind::Service,
    DependencyKind::DisruptionBudget,
    DependencyKind::Ingress,
    DependencyKind::HttpRoute,
];

/// An object of one of the [`ATTACHED_KINDS`], on the hub.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Attachment {
    names: Names,
    /// Makes any change to the object a change to this projection.
    resource_version: Box<str>,
}

/// What an attachment names.
#[derive(PartialEq)]
enum Names {
    Pods(Selector),
    /// Services or ServiceAccounts of its own namespace, by their terms.
    Objects(Box<[String]>),
}

/// `spec.selector`, which has one form in a Service and another in a PodDisruptionBudget.
#[derive(Deserialize)]
#[serde(untagged)]
enum PodSelector {
    OfService(Labels),
    Other(LabelSelector),
}

/// A list leaves out the kind of its objects, so this goes by the fields that an object has.
impl From<Value> for Attachment {
    fn from(object: Value) -> Self {
        let names = match pod_selector(&object["spec"]) {
            Some(selector) => Names::Pods(selector),
            None => Names::Objects(named_objects(&object).into()),
        };
        let version = object["metadata"]["resourceVersion"].as_str();
        Self {
            names,
            resource_version: version.unwrap_or_default().into(),
        }
    }
}

fn pod_selector(spec: &Value) -> Option<Selector> {
    let selector = spec.get("selector").or(spec.get("podSelector"))?;
    match PodSelector::deserialize(selector).ok()? {
        PodSelector::OfService(labels) => Some(labels.into_iter().collect()),
        PodSelector::Other(selector) => selector.try_into().ok(),
    }
}

fn named_objects(object: &Value) -> Vec<String> {
    let namespace = &object["metadata"]["namespace"];
    let mut terms = Vec::new();
    for (kind, path) in [
        (DependencyKind::Service, "spec.defaultBackend.service"),
        (
            DependencyKind::Service,
            "spec.rules.http.paths.backend.service",
        ),
        (DependencyKind::Service, "spec.rules.backendRefs"),
        (DependencyKind::ServiceAccount, "subjects"),
    ] {
        for reference in values_at(object, path) {
            if refers_locally(reference, kind, namespace)
                && let Some(name) = reference["name"].as_str()
            {
                terms.push(kind.term(name));
            }
        }
    }
    terms
}

/// Whether `reference` is to an object of this `kind` in `namespace`. It may leave either out.
pub(super) fn refers_locally(reference: &Value, kind: DependencyKind, namespace: &Value) -> bool {
    let is_of_kind = reference
        .get("kind")
        .is_none_or(|name| name == kind.kind().name);
    is_of_kind
        && reference
            .get("namespace")
            .is_none_or(|name| name == namespace)
}

impl Attachment {
    /// The terms under which this is filed. One label is enough to narrow the search for a selector.
    pub fn terms(&self) -> Vec<String> {
        match &self.names {
            Names::Objects(terms) => terms.to_vec(),
            Names::Pods(selector) => {
                let mut expressions = selector.clone().into_iter();
                let first_label = expressions.find_map(|expression| match expression {
                    Expression::Equal(name, value) => Some(label_term(&name, &value)),
                    _ => None,
                });
                vec![first_label.unwrap_or(ANY_PODS.into())]
            }
        }
    }

    /// Whether this, which was found under a term of a workload, belongs to pods with these labels.
    pub fn belongs_to(&self, pod_labels: &Labels) -> bool {
        match &self.names {
            Names::Pods(selector) => selector.matches(pod_labels),
            Names::Objects(_) => true,
        }
    }
}

impl Projection for Attachment {
    fn index(&self, key: &Key) -> Vec<String> {
        let terms = self.terms().into_iter();
        terms.map(|term| key.sibling(term).to_string()).collect()
    }
}

/// The terms under which the attachments of the pods and the account of `template` are found.
pub fn terms_of(template: &Template) -> Vec<String> {
    let account = template.pod_spec()["serviceAccountName"].as_str();
    let mut terms = vec![
        ANY_PODS.into(),
        DependencyKind::ServiceAccount.term(account.unwrap_or("default")),
    ];
    let labels = template.pod_labels();
    terms.extend(labels.iter().map(|(name, value)| label_term(name, value)));
    terms
}

fn label_term(name: &str, value: &str) -> String {
    format!("{name}={value}")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// Whether `object` follows pods that are labelled `app=web, tier=front` and have the Service `web`.
    fn follows(mut object: Value) -> bool {
        object["metadata"] = json!({"namespace": "apps"});
        let pod = json!({"metadata": {"labels": {"app": "web", "tier": "front"}}});
        let template: Template =
            from_value(json!({"metadata": {}, "spec": {"template": pod}})).unwrap();
        let mut terms = terms_of(&template);
        terms.push("Service/web".into());
        let attachment = Attachment::from(object);
        attachment.terms().iter().any(|term| terms.contains(term))
            && attachment.belongs_to(&template.pod_labels())
    }

    #[test]
    fn a_selector_of_any_form_follows_only_the_pods_that_it_selects() {
        let tier = |operator| json!([{"key": "tier", "operator": operator, "values": ["front"]}]);
        for (spec, expected) in [
            (json!({"selector": {"app": "web"}}), true),
            (json!({"selector": {"app": "web", "tier": "back"}}), false),
            (json!({"type": "ExternalName"}), false),
            (
                json!({"selector": {"matchLabels": {"tier": "front"}}}),
                true,
            ),
            (json!({"selector": {"matchExpressions": tier("In")}}), true),
            (
                json!({"podSelector": {"matchExpressions": tier("NotIn")}}),
                false,
            ),
            (json!({"podSelector": {}}), true),
        ] {
            assert_eq!(follows(json!({"spec": spec})), expected, "{spec}");
        }
    }

    #[test]
    fn a_route_or_a_binding_follows_only_what_it_names_in_its_own_namespace() {
        let path = json!({"backend": {"service": {"name": "web"}}});
        assert!(follows(
            json!({"spec": {"rules": [{"http": {"paths": [path]}}]}})
        ));
        assert!(follows(
            json!({"spec": {"defaultBackend": path["backend"]}})
        ));
        let route = |backend| follows(json!({"spec": {"rules": [{"backendRefs": [backend]}]}}));
        assert!(route(json!({"kind": "Service", "name": "web"})));
        assert!(!route(json!({"kind": "ServiceImport", "name": "web"})));
        assert!(!route(json!({"name": "web", "namespace": "other"})));
        let binding = |kind| follows(json!({"subjects": [{"kind": kind, "name": "default"}]}));
        assert!(binding("ServiceAccount") && !binding("User"));
    }
}
