//! What an application has on the hub that a conversion would not take into the members.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::{
    attachments::{Attachment, terms_of},
    dependencies::{DependencyKind, DependencyName, OptIns, named_by, values_at},
    manifests::is_hub_only,
    template::Template,
};

/// The objects of one namespace on the hub.
pub struct Namespace {
    pub services: Vec<Value>,
    pub ingresses: Vec<Value>,
    pub bindings: Vec<Value>,
    /// The templates of its splits, those that are about to be made included.
    pub templates: Vec<Template>,
}

/// The result of [`left_behind`].
#[derive(Debug, Default, PartialEq)]
pub struct LeftBehind {
    /// The ExternalName Services, which work in any cluster and only have to be included.
    pub portable: Vec<DependencyName>,
    /// Each other object, with the reason why it stays.
    pub missing: Vec<String>,
}

/// What `deployment` may need and its split would not copy. It is taken to call the Services that its
/// pods name, or all of them if the conversion `is_of_all` the namespace.
pub fn left_behind(
    deployment: &Template,
    namespace: &Namespace,
    opt_ins: OptIns,
    is_of_all: bool,
) -> LeftBehind {
    let mut left = LeftBehind::default();
    let mut terms = terms_of(deployment);
    let words = words_in(deployment);
    for (name, service) in followers(&namespace.services) {
        let selects = |template: &Template| is_attached(service, template, &terms_of(template));
        if selects(deployment) {
            terms.push(DependencyKind::Service.term(name));
        }
        let is_the_clusters_own = name == "kubernetes";
        let is_called = !is_the_clusters_own && (is_of_all || words.contains(name));
        if !is_called || namespace.templates.iter().any(selects) {
            continue;
        }
        if service["spec"]["type"] == "ExternalName" {
            left.portable.push(DependencyKind::Service.named(name));
        } else {
            left.missing
                .push(format!("Service {name}, whose pods are not converted"));
        }
    }
    for (name, ingress) in followers(&namespace.ingresses) {
        if !opt_ins.secrets
            && is_attached(ingress, deployment, &terms)
            && !named_by(DependencyKind::Ingress, ingress).is_empty()
        {
            left.missing.push(format!(
                "the certificate of Ingress {name}, without --copy-secrets"
            ));
        }
    }
    for (name, binding) in followers(&namespace.bindings) {
        if !opt_ins.roles && is_attached(binding, deployment, &terms) {
            left.missing
                .push(format!("RoleBinding {name}, without --copy-roles"));
        }
    }
    left
}

/// The `objects` that the user has not marked to stay on the hub, each after its name.
fn followers(objects: &[Value]) -> impl Iterator<Item = (&str, &Value)> {
    objects
        .iter()
        .filter(|object| is_hub_only(object) != Ok(true))
        .filter_map(|object| Some((object["metadata"]["name"].as_str()?, object)))
}

fn is_attached(object: &Value, template: &Template, terms: &[String]) -> bool {
    let attachment = Attachment::from(object.clone());
    attachment.terms().iter().any(|term| terms.contains(term))
        && attachment.belongs_to(&template.pod_labels())
}

/// The words in the containers' commands, arguments and environment, among which are host names.
fn words_in(deployment: &Template) -> BTreeSet<&str> {
    ["*.command", "*.args", "*.env.value"]
        .into_iter()
        .flat_map(|path| values_at(deployment.pod_spec(), path))
        .filter_map(Value::as_str)
        .flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-'))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn named(name: &str, mut object: Value) -> Value {
        object["metadata"]["name"] = name.into();
        object
    }

    fn left(opt_ins: OptIns, is_of_all: bool) -> LeftBehind {
        let container =
            json!({"env": [{"value": "postgres://db.shop.svc:5432"}], "args": ["--mail=smtp:25"]});
        let pod =
            json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
        let web: Template = from_value(json!({"metadata": {}, "spec": {"template": pod}})).unwrap();
        let selecting = |app| named(app, json!({"spec": {"selector": {"app": app}}}));
        let mut marked = selecting("marked");
        marked["metadata"]["annotations"] = json!({"quintet.dev/hub-only": "true"});
        let external = named("smtp", json!({"spec": {"type": "ExternalName"}}));
        let ingress = json!({"spec": {"defaultBackend": {"service": {"name": "web"}}, "tls": [{"secretName": "tls"}]}});
        let namespace = Namespace {
            services: vec![
                selecting("web"),
                selecting("db"),
                selecting("cache"),
                marked,
                external,
            ],
            ingresses: vec![named("site", ingress)],
            bindings: vec![named("reader", json!({"subjects": [{"name": "default"}]}))],
            templates: vec![web.clone()],
        };
        left_behind(&web, &namespace, opt_ins, is_of_all)
    }

    #[test]
    fn the_services_that_pods_call_and_what_is_copied_only_on_request_are_found() {
        let both = OptIns {
            secrets: true,
            roles: true,
        };
        let called = left(both, false);
        assert_eq!(called.portable, [DependencyKind::Service.named("smtp")]);
        assert_eq!(called.missing, ["Service db, whose pods are not converted"]);
        assert_eq!(left(both, true).missing.len(), 2);
        assert_eq!(
            left(OptIns::default(), false).missing[1..],
            [
                "the certificate of Ingress site, without --copy-secrets",
                "RoleBinding reader, without --copy-roles"
            ]
        );
    }
}
