//! The dependencies of a template: the ConfigMaps, Secrets and ServiceAccount that its pods use.

use std::collections::{BTreeMap, BTreeSet};

use quintet::meta::{Key, Kind, kinds};
use serde_json::{Map, Value, json};

use super::template::Template;

/// The prefixes of the annotations with which GitOps tools track an object on the hub.
const TRACKING_PREFIXES: [&str; 3] = [
    "kubectl.kubernetes.io/",
    "argocd.argoproj.io/",
    "meta.helm.sh/",
];

/// Where a pod's spec names its dependencies. `*` stands for every field.
const PATHS: [(DependencyKind, &str); 13] = {
    use DependencyKind::{ConfigMap, Secret, ServiceAccount};
    [
        (ServiceAccount, "serviceAccountName"),
        (ConfigMap, "volumes.configMap.name"),
        (ConfigMap, "volumes.projected.sources.configMap.name"),
        (ConfigMap, "*.envFrom.configMapRef.name"),
        (ConfigMap, "*.env.valueFrom.configMapKeyRef.name"),
        (Secret, "imagePullSecrets.name"),
        (Secret, "volumes.secret.secretName"),
        (Secret, "volumes.projected.sources.secret.name"),
        (Secret, "volumes.csi.nodePublishSecretRef.name"),
        (Secret, "volumes.azureFile.secretName"),
        (Secret, "volumes.*.secretRef.name"),
        (Secret, "*.envFrom.secretRef.name"),
        (Secret, "*.env.valueFrom.secretKeyRef.name"),
    ]
};

/// The kinds of dependency, in the order in which they are read and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DependencyKind {
    ServiceAccount,
    ConfigMap,
    Secret,
}

impl DependencyKind {
    const ALL: [Self; 3] = [Self::ServiceAccount, Self::ConfigMap, Self::Secret];

    /// The kinds that are copied, with or without Secrets.
    pub fn copied(copy_secrets: bool) -> impl Iterator<Item = Self> {
        Self::ALL
            .into_iter()
            .filter(move |&kind| kind != Self::Secret || copy_secrets)
    }

    /// The Kubernetes kind.
    pub fn kind(self) -> Kind {
        match self {
            Self::ServiceAccount => kinds::SERVICE_ACCOUNT,
            Self::ConfigMap => kinds::CONFIG_MAP,
            Self::Secret => kinds::SECRET,
        }
    }

    /// How a copy's annotation names the dependency `name`, such as `ConfigMap/settings`.
    pub fn term(self, name: &str) -> String {
        format!("{}/{name}", self.kind().name)
    }
}

/// Names a dependency within its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DependencyName {
    pub kind: DependencyKind,
    pub name: String,
}

impl DependencyName {
    /// The reverse of [`Self::term`].
    pub fn from_term(term: &str) -> Option<Self> {
        let (kind_name, name) = term.split_once('/')?;
        let kind = DependencyKind::ALL
            .into_iter()
            .find(|kind| kind.kind().name == kind_name)?;
        Some(Self {
            kind,
            name: name.into(),
        })
    }

    /// See [`DependencyKind::term`].
    pub fn term(&self) -> String {
        self.kind.term(&self.name)
    }
}

/// The manifests that the members should have. `None` if the hub lacks the object: a member that
/// has it then keeps it.
pub type Dependencies = BTreeMap<DependencyName, Option<Value>>;

/// What the pods of `template` refer to and the members are not given, such as `Secret tls`.
pub fn uncopied(template: &Template, copied: &Dependencies) -> Vec<String> {
    let mut names = referenced(template.pod_spec());
    names.retain(|name| copied.get(name).is_none_or(Option::is_none));
    names
        .iter()
        .map(|DependencyName { kind, name }| format!("{} {name}", kind.kind().name))
        .collect()
}

/// The dependencies that a pod's spec names.
pub fn referenced(pod: &Value) -> BTreeSet<DependencyName> {
    let mut names = BTreeSet::new();
    for (kind, path) in PATHS {
        for name in values_at(pod, path).into_iter().filter_map(Value::as_str) {
            if !is_in_every_cluster(kind, name) && Key::global(name).is_valid() {
                names.insert(DependencyName {
                    kind,
                    name: name.into(),
                });
            }
        }
    }
    names
}

/// The pull secrets of a ServiceAccount.
pub fn pull_secrets(account: &Value) -> BTreeSet<DependencyName> {
    referenced(&json!({"imagePullSecrets": account["imagePullSecrets"]}))
}

/// Whether each cluster has an object of its own under this name.
fn is_in_every_cluster(kind: DependencyKind, name: &str) -> bool {
    matches!(
        (kind, name),
        (DependencyKind::ServiceAccount, "default")
            | (DependencyKind::ConfigMap, "kube-root-ca.crt")
    )
}

/// The values at one of the [`PATHS`]. A list stands for its items.
fn values_at<'a>(root: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut values = vec![root];
    for field in path.split('.') {
        let objects = std::mem::take(&mut values)
            .into_iter()
            .filter_map(Value::as_object);
        for (name, value) in objects.flatten() {
            if field != "*" && name != field {
                continue;
            }
            match value {
                Value::Array(items) => values.extend(items),
                _ => values.push(value),
            }
        }
    }
    values
}

/// The manifest that the members get of the hub's `object`, or `None` if it must stay on the hub.
pub fn manifest(kind: DependencyKind, object: &Value) -> Option<Value> {
    let fields: &[&str] = match kind {
        DependencyKind::ServiceAccount => &["automountServiceAccountToken", "imagePullSecrets"],
        DependencyKind::ConfigMap => &["data", "binaryData"],
        // Such a token is the hub's.
        DependencyKind::Secret if object["type"] == "kubernetes.io/service-account-token" => {
            return None;
        }
        DependencyKind::Secret => &["type", "data"],
    };
    let mut manifest: Value = fields
        .iter()
        .map(|&field| (field, object[field].clone()))
        .collect();
    manifest["metadata"] = json!({
        "labels": object["metadata"]["labels"],
        "annotations": copied_annotations(kind, object),
    });
    Some(manifest)
}

/// The annotations that the members get. Most hold GitOps tracking and stay on the hub, but a
/// ServiceAccount's may bind it to a cloud identity.
fn copied_annotations(kind: DependencyKind, object: &Value) -> Map<String, Value> {
    if kind != DependencyKind::ServiceAccount {
        return Map::new();
    }
    let mut annotations = object["metadata"]["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    annotations.retain(|name, _| {
        !TRACKING_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
    });
    annotations
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_reference_is_found_but_a_clusters_own() {
        let pod = json!({
            "serviceAccountName": "default",
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "init"}}, {"secretRef": {"name": "from"}}]}],
            "containers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "env"}}}, {"valueFrom": {"secretKeyRef": {"name": "key"}}}]}],
            "volumes": [
                {"configMap": {"name": "file"}},
                {"configMap": {"name": "not,a name"}},
                {"secret": {"secretName": "tls"}},
                {"iscsi": {"secretRef": {"name": "chap"}}},
                {"projected": {"sources": [{"configMap": {"name": "kube-root-ca.crt"}}, {"secret": {"name": "part"}}]}},
            ],
        });
        let names = |wanted| {
            referenced(&pod)
                .into_iter()
                .filter(|found| found.kind == wanted)
                .map(|found| found.name)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            DependencyKind::ALL.map(|kind| names(kind).join(" ")),
            ["", "env file init", "chap from key part pull tls"]
        );
    }

    #[test]
    fn the_hubs_tokens_and_tracking_stay_behind() {
        assert_eq!(
            manifest(
                DependencyKind::Secret,
                &json!({"type": "kubernetes.io/service-account-token"})
            ),
            None
        );
        let annotations =
            json!({"argocd.argoproj.io/tracking-id": "x", "eks.amazonaws.com/role-arn": "y"});
        let account = manifest(
            DependencyKind::ServiceAccount,
            &json!({"metadata": {"annotations": annotations}, "secrets": [{}]}),
        )
        .unwrap();
        assert_eq!(
            [&account["metadata"]["annotations"], &account["secrets"]],
            [&json!({"eks.amazonaws.com/role-arn": "y"}), &Value::Null]
        );
    }
}
