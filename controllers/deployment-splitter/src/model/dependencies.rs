//! The dependencies of a template: the objects that follow it into the members. Some are named by
//! the template, as a ConfigMap is. The others name the template, and are [`super::attachments`].

use std::collections::{BTreeMap, BTreeSet};

use quintet::meta::{Key, Kind, kinds};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::VariantArray;

use super::template::Template;

const HTTP_ROUTE: Kind = Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");

/// Where a pod's spec names its dependencies. `*` stands for every field.
const PATHS: [(DependencyKind, &str); 14] = {
    use DependencyKind::{Claim, ConfigMap, Secret, ServiceAccount};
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
        (Claim, "volumes.persistentVolumeClaim.claimName"),
    ]
};

/// The kinds of dependency, in the order in which they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum DependencyKind {
    ServiceAccount,
    ConfigMap,
    Secret,
    Role,
    RoleBinding,
    Claim,
    NetworkPolicy,
    Service,
    DisruptionBudget,
    Ingress,
    HttpRoute,
}

/// The kinds that are copied only on request, because they carry credentials or rights.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OptIns {
    pub secrets: bool,
    pub roles: bool,
}

/// How one of the [`OptIns`] is spelt in a split or the chart, and on a command line.
pub struct OptIn {
    pub field: &'static str,
    pub flag: &'static str,
}

impl OptIns {
    /// The first of these that is not among those `allowed`.
    pub fn beyond(self, allowed: Self) -> Option<OptIn> {
        if self.secrets && !allowed.secrets {
            Some(OptIn {
                field: "copySecrets",
                flag: "--copy-secrets",
            })
        } else if self.roles && !allowed.roles {
            Some(OptIn {
                field: "copyRoles",
                flag: "--copy-roles",
            })
        } else {
            None
        }
    }

    /// Whether objects of `kind` are copied.
    pub fn allow(self, kind: DependencyKind) -> bool {
        match kind {
            DependencyKind::Secret => self.secrets,
            DependencyKind::Role | DependencyKind::RoleBinding => self.roles,
            _ => true,
        }
    }

    /// The kinds that are copied.
    pub fn kinds(self) -> impl Iterator<Item = DependencyKind> {
        let all = DependencyKind::VARIANTS.iter().copied();
        all.filter(move |&kind| self.allow(kind))
    }
}

impl DependencyKind {
    /// The Kubernetes kind.
    pub fn kind(self) -> Kind {
        match self {
            Self::ServiceAccount => kinds::SERVICE_ACCOUNT,
            Self::ConfigMap => kinds::CONFIG_MAP,
            Self::Secret => kinds::SECRET,
            Self::Role => kinds::ROLE,
            Self::RoleBinding => kinds::ROLE_BINDING,
            Self::Claim => kinds::PERSISTENT_VOLUME_CLAIM,
            Self::NetworkPolicy => kinds::NETWORK_POLICY,
            Self::Service => kinds::SERVICE,
            Self::DisruptionBudget => kinds::DISRUPTION_BUDGET,
            Self::Ingress => kinds::INGRESS,
            Self::HttpRoute => HTTP_ROUTE,
        }
    }

    /// Reads the name of a kind, in any case.
    pub fn parse(text: &str) -> Result<Self, String> {
        let all = Self::VARIANTS.iter().copied();
        let is_named = |kind: &Self| kind.kind().name.eq_ignore_ascii_case(text.trim());
        all.clone().find(is_named).ok_or_else(|| {
            let names: Vec<&str> = all.map(|kind| kind.kind().name).collect();
            format!("{text:?} is not one of {}", names.join(", "))
        })
    }

    /// Whether the controller cannot use a member at all unless it may watch this kind there.
    pub fn is_required(self) -> bool {
        matches!(self, Self::ServiceAccount | Self::ConfigMap)
    }

    /// Whether pods must not start before an object of this kind is up to date.
    pub fn precedes_pods(self) -> bool {
        !self.has_address() && self != Self::DisruptionBudget
    }

    /// Whether clients find the pods through an object of this kind.
    pub fn has_address(self) -> bool {
        matches!(self, Self::Service | Self::Ingress | Self::HttpRoute)
    }

    /// Whether a change to an object of this kind goes through the waves of a rollout. A Secret's
    /// would have to be stored for that, and a credential that is replaced must not wait.
    pub fn is_staged(self) -> bool {
        self != Self::Secret
    }

    /// Whether an object of this kind holds the user's data, and so is never adopted or deleted.
    pub fn holds_data(self) -> bool {
        self == Self::Claim
    }

    /// The dependency `name` of this kind.
    pub fn named(self, name: impl Into<String>) -> DependencyName {
        DependencyName {
            kind: self,
            name: name.into(),
        }
    }

    /// How a copy's annotation names the dependency `name`, such as `ConfigMap/settings`.
    pub fn term(self, name: &str) -> String {
        format!("{}/{name}", self.kind().name)
    }
}

/// Names a dependency within its namespace. As text it is its [`Self::term`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct DependencyName {
    pub kind: DependencyKind,
    pub name: String,
}

impl DependencyName {
    /// The reverse of [`Self::term`].
    pub fn from_term(term: &str) -> Option<Self> {
        let (kind, name) = term.split_once('/')?;
        Some(DependencyKind::parse(kind).ok()?.named(name))
    }

    /// See [`DependencyKind::term`].
    pub fn term(&self) -> String {
        self.kind.term(&self.name)
    }
}

impl TryFrom<String> for DependencyName {
    type Error = &'static str;

    fn try_from(term: String) -> Result<Self, Self::Error> {
        Self::from_term(&term).ok_or("it names no dependency")
    }
}

impl From<DependencyName> for String {
    fn from(name: DependencyName) -> Self {
        name.term()
    }
}

/// The manifests that the members should have. `None` if the hub lacks the object: a member that
/// has it then keeps it.
pub type Dependencies = BTreeMap<DependencyName, Option<Value>>;

/// What the pods of `template` refer to and the members are not given, such as `Secret tls`.
pub fn uncopied(template: &Template, copied: &Dependencies) -> Vec<String> {
    let mut names = named_by_pod(template.pod_spec());
    names.retain(|name| copied.get(name).is_none_or(Option::is_none));
    names
        .iter()
        .map(|DependencyName { kind, name }| format!("{} {name}", kind.kind().name))
        .collect()
}

/// The dependencies that a pod's spec names.
pub fn named_by_pod(pod: &Value) -> BTreeSet<DependencyName> {
    PATHS
        .into_iter()
        .flat_map(|(kind, path)| names_at(pod, path, kind))
        .collect()
}

/// The further dependencies that `object`, a dependency of this `kind`, names.
pub fn named_by(kind: DependencyKind, object: &Value) -> BTreeSet<DependencyName> {
    match kind {
        DependencyKind::ServiceAccount => {
            named_by_pod(&json!({"imagePullSecrets": object["imagePullSecrets"]}))
        }
        DependencyKind::Ingress => {
            names_at(object, "spec.tls.secretName", DependencyKind::Secret).collect()
        }
        DependencyKind::RoleBinding if object["roleRef"]["kind"] == kinds::ROLE.name => {
            names_at(object, "roleRef.name", DependencyKind::Role).collect()
        }
        _ => BTreeSet::new(),
    }
}

fn names_at<'a>(
    object: &'a Value,
    path: &str,
    kind: DependencyKind,
) -> impl Iterator<Item = DependencyName> + use<'a> {
    values_at(object, path)
        .into_iter()
        .filter_map(Value::as_str)
        .filter(move |name| !is_in_every_cluster(kind, name) && Key::global(*name).is_valid())
        .map(move |name| kind.named(name))
}

/// Whether each cluster has an object of its own under this name.
fn is_in_every_cluster(kind: DependencyKind, name: &str) -> bool {
    matches!(
        (kind, name),
        (DependencyKind::ServiceAccount, "default")
            | (DependencyKind::ConfigMap, "kube-root-ca.crt")
    )
}

/// The values at a path such as those in [`PATHS`]. A list stands for its items.
pub fn values_at<'a>(root: &'a Value, path: &str) -> Vec<&'a Value> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(names: BTreeSet<DependencyName>) -> String {
        names
            .into_iter()
            .map(String::from)
            .collect::<Vec<_>>()
            .join(" ")
    }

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
                {"persistentVolumeClaim": {"claimName": "data"}},
            ],
        });
        assert_eq!(
            terms(named_by_pod(&pod)),
            "ConfigMap/env ConfigMap/file ConfigMap/init Secret/chap Secret/from Secret/key \
             Secret/part Secret/pull Secret/tls PersistentVolumeClaim/data"
        );
    }

    #[test]
    fn a_binding_names_its_role_but_no_cluster_role_and_an_ingress_its_certificates() {
        let of_binding = |kind: &str| {
            let binding = json!({"roleRef": {"kind": kind, "name": "reader"}});
            terms(named_by(DependencyKind::RoleBinding, &binding))
        };
        assert_eq!(of_binding("Role"), "Role/reader");
        assert_eq!(of_binding("ClusterRole"), "");
        let ingress = json!({"spec": {"tls": [{"secretName": "site"}]}});
        assert_eq!(
            terms(named_by(DependencyKind::Ingress, &ingress)),
            "Secret/site"
        );
    }
}
