//! The ConfigMaps, Secrets and ServiceAccount that follow a template.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use quintet::{
    app::App,
    cache::{MetadataWatch, WatchEvent},
    meta::{Key, Kind, kinds},
    outcome::{Error, Result},
};
use serde_json::{Value, json};

use super::Queues;
use crate::model::template::Template;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    ServiceAccount,
    ConfigMap,
    Secret,
}

impl Sort {
    pub const ALL: [Self; 3] = [Self::ServiceAccount, Self::ConfigMap, Self::Secret];

    pub fn kind(self) -> Kind {
        match self {
            Self::ServiceAccount => kinds::SERVICE_ACCOUNT,
            Self::ConfigMap => kinds::CONFIG_MAP,
            Self::Secret => kinds::SECRET,
        }
    }

    /// How a copy's annotation names a dependency.
    pub fn term(self, name: &str) -> String {
        format!("{}/{name}", self.kind().name)
    }
}

/// What the members should have. `None` if the hub lacks it: a copy that they have then stays.
pub type Dependencies = BTreeMap<(Sort, String), Option<Value>>;
type Names = BTreeSet<(Sort, String)>;

pub struct Hub {
    watches: BTreeMap<Sort, MetadataWatch>,
    /// What each workload referred to at its last pass.
    users: Arc<Mutex<BTreeMap<Key, Names>>>,
}

impl Hub {
    pub fn start(app: &mut App, queues: &Queues, copy_secrets: bool) -> Self {
        let users = Arc::new(Mutex::new(BTreeMap::<Key, Names>::new()));
        let watches = Sort::ALL
            .into_iter()
            .filter(|&sort| sort != Sort::Secret || copy_secrets)
            .map(|sort| {
                let watch = app.metadata_watch(app.watch(sort.kind()));
                let users = users.clone();
                let queues = queues.clone();
                watch.on_event(move |news| {
                    let key = match news {
                        WatchEvent::Changed(key) => key,
                        WatchEvent::Listed(namespace) => return queues.add_all(namespace),
                    };
                    let users = users.lock();
                    let name = (sort, key.name.clone());
                    let beside = users
                        .range(key.sibling("")..)
                        .take_while(|(user, _)| user.namespace == key.namespace);
                    beside
                        .filter(|(_, names)| names.contains(&name))
                        .for_each(|(user, _)| queues.add(user));
                });
                (sort, watch)
            });
        Self {
            watches: watches.collect(),
            users,
        }
    }

    pub async fn gather(
        &self,
        user: &Key,
        template: &Template,
        with_secrets: bool,
    ) -> Result<Dependencies> {
        if with_secrets && !self.watches.contains_key(&Sort::Secret) {
            return Err(Error::invalid_spec(
                "spec.copySecrets needs a controller that runs with --copy-secrets",
            ));
        }
        let mut wanted = referenced(&template.spec["template"]["spec"]);
        let mut found = Dependencies::new();
        while let Some((sort, name)) = wanted.pop_first() {
            let Some(watch) = self
                .watches
                .get(&sort)
                .filter(|_| sort != Sort::Secret || with_secrets)
            else {
                continue;
            };
            // Recorded first, so that a change during the read is not missed.
            self.users
                .lock()
                .entry(user.clone())
                .or_default()
                .insert((sort, name.clone()));
            let object = watch.fetch::<Value>(&user.sibling(&name)).await?;
            if let (Sort::ServiceAccount, Some(account)) = (sort, &object) {
                wanted.extend(referenced(
                    &json!({"imagePullSecrets": account["imagePullSecrets"]}),
                ));
            }
            found.insert((sort, name), object.and_then(|object| copy(sort, &object)));
        }
        self.users
            .lock()
            .insert(user.clone(), found.keys().cloned().collect());
        Ok(found)
    }

    pub fn forget(&self, user: &Key) {
        self.users.lock().remove(user);
    }
}

/// What the pods of `template` refer to and the members are not given, such as `Secret tls`.
pub fn uncopied(template: &Template, copied: &Dependencies) -> Vec<String> {
    let names = referenced(&template.spec["template"]["spec"]).into_iter();
    let missing = names.filter(|name| copied.get(name).is_none_or(Option::is_none));
    missing
        .map(|(sort, name)| format!("{} {name}", sort.kind().name))
        .collect()
}

/// Each cluster has its own `default` account and root CA.
fn referenced(pod: &Value) -> Names {
    const PATHS: [(Sort, &str); 13] = [
        (Sort::ServiceAccount, "serviceAccountName"),
        (Sort::ConfigMap, "volumes.configMap.name"),
        (Sort::ConfigMap, "volumes.projected.sources.configMap.name"),
        (Sort::ConfigMap, "*.envFrom.configMapRef.name"),
        (Sort::ConfigMap, "*.env.valueFrom.configMapKeyRef.name"),
        (Sort::Secret, "imagePullSecrets.name"),
        (Sort::Secret, "volumes.secret.secretName"),
        (Sort::Secret, "volumes.projected.sources.secret.name"),
        (Sort::Secret, "volumes.csi.nodePublishSecretRef.name"),
        (Sort::Secret, "volumes.azureFile.secretName"),
        (Sort::Secret, "volumes.*.secretRef.name"),
        (Sort::Secret, "*.envFrom.secretRef.name"),
        (Sort::Secret, "*.env.valueFrom.secretKeyRef.name"),
    ];
    let names = PATHS.into_iter().flat_map(|(sort, path)| {
        let values = path.split('.').fold(vec![pod], |values, field| {
            values.into_iter().flat_map(|it| step(it, field)).collect()
        });
        values
            .into_iter()
            .filter_map(Value::as_str)
            .map(move |name| (sort, name))
    });
    let travels = |name: &(Sort, &str)| {
        !matches!(
            name,
            (Sort::ServiceAccount, "default") | (Sort::ConfigMap, "kube-root-ca.crt")
        )
    };
    names
        .filter(travels)
        .filter(|(_, name)| Key::global(*name).is_valid())
        .map(|(sort, name)| (sort, name.into()))
        .collect()
}

/// The values of `field`, or with `*` of every field. A list stands for its items.
fn step<'a>(value: &'a Value, field: &str) -> Vec<&'a Value> {
    let members = value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| field == "*" || *name == field);
    members
        .flat_map(|(_, member)| {
            member
                .as_array()
                .map_or(std::slice::from_ref(member), Vec::as_slice)
        })
        .collect()
}

/// Annotations hold GitOps tracking, and stay behind, but for those that bind an account to a cloud identity.
fn copy(sort: Sort, object: &Value) -> Option<Value> {
    let fields: &[&str] = match sort {
        Sort::ServiceAccount => &["automountServiceAccountToken", "imagePullSecrets"],
        Sort::ConfigMap => &["data", "binaryData"],
        // Such a token is the hub's.
        Sort::Secret if object["type"] == "kubernetes.io/service-account-token" => return None,
        Sort::Secret => &["type", "data"],
    };
    let mut copy: Value = fields
        .iter()
        .map(|&field| (field, object[field].clone()))
        .collect();
    let is_tracking = |name: &str| {
        [
            "kubectl.kubernetes.io/",
            "argocd.argoproj.io/",
            "meta.helm.sh/",
        ]
        .iter()
        .any(|it| name.starts_with(it))
    };
    let annotations = object["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let kept: Value = annotations
        .filter(|(name, _)| sort == Sort::ServiceAccount && !is_tracking(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    copy["metadata"] = json!({"labels": object["metadata"]["labels"], "annotations": kept});
    Some(copy)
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
                .filter(|(sort, _)| *sort == wanted)
                .map(|(_, name)| name)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            Sort::ALL.map(|sort| names(sort).join(" ")),
            ["", "env file init", "chap from key part pull tls"]
        );
    }

    #[test]
    fn the_hubs_tokens_and_tracking_stay_behind() {
        assert_eq!(
            copy(
                Sort::Secret,
                &json!({"type": "kubernetes.io/service-account-token"})
            ),
            None
        );
        let annotations =
            json!({"argocd.argoproj.io/tracking-id": "x", "eks.amazonaws.com/role-arn": "y"});
        let account = copy(
            Sort::ServiceAccount,
            &json!({"metadata": {"annotations": annotations}, "secrets": [{}]}),
        )
        .unwrap();
        assert_eq!(
            [&account["metadata"]["annotations"], &account["secrets"]],
            [&json!({"eks.amazonaws.com/role-arn": "y"}), &Value::Null]
        );
    }
}
