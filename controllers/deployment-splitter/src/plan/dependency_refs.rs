//! Which workloads use which dependency in one member, so that a reconcile need not look at every
//! other workload in its namespace.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use quintet::{
    children::{Child, Ownership},
    meta::{Key, Owner, kinds},
};
use serde_json::Value;

use crate::model::dependencies::{DependencyKind, DependencyName};

/// How long a new session waits for every workload's first request. A workload whose reconciles
/// fail never makes one.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// The owner of the dependencies in `namespace`. They belong to the namespace, since several
/// workloads may share a dependency.
pub fn dependency_owner(namespace: &str) -> Owner {
    Owner::named(kinds::NAMESPACE, Key::new(namespace, "*"))
}

/// The version of a dependency of `workload` that has `manifest`. Once that is applied, the object
/// carries the version as its applied hash.
pub fn version(
    workload: &Key,
    name: &DependencyName,
    manifest: &Value,
    ownership: &Ownership,
) -> String {
    let key = workload.sibling(&name.name);
    let owner = dependency_owner(&key.namespace);
    let stamped = ownership.stamp(name.kind.kind(), &key, &owner, manifest.clone());
    Child::hash_of(&stamped).into()
}

/// Whether the controller may delete `dependency` once nothing uses it. An adopted object may have
/// users that the controller knows nothing of.
pub fn is_collectable(kind: DependencyKind, dependency: &Child, ownership: &Ownership) -> bool {
    let meta = &dependency.meta;
    !kind.holds_data()
        && dependency.owner_key() == Some(dependency_owner(&meta.namespace).key)
        && meta.controller().is_none()
        && !dependency.is_adopted()
        && !meta.is_deleting()
        && !ownership.is_from_another_cluster(meta)
}

/// Whether a dependency with no known user may be deleted. A dependency is written before its copy.
/// So after a restart, a workload that has not been reconciled yet may want a dependency that no
/// copy lists.
pub fn are_all_uses_known(
    session_age: Duration,
    all_have_requested: impl FnOnce() -> bool,
) -> bool {
    session_age > FIRST_REQUEST_TIMEOUT || all_have_requested()
}

/// A user of dependencies: a copy in the member, or a workload's request for one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    /// The name is empty for a copy that belongs to no workload of this hub.
    workload: Key,
    /// The name of the copy, or `None` for the request.
    copy: Option<String>,
}

impl User {
    /// The request of `workload`.
    pub fn request(workload: &Key) -> Self {
        Self {
            workload: workload.clone(),
            copy: None,
        }
    }

    /// A copy in the member. A copy whose marks are damaged, or are another hub's, belongs to no
    /// workload here. It is still a user, since its pods run.
    pub fn copy(copy: &Child, ownership: &Ownership) -> Self {
        let meta = &copy.meta;
        let workload = match copy.owner_key() {
            Some(owner)
                if owner.namespace == meta.namespace
                    && !ownership.is_from_another_cluster(meta) =>
            {
                owner
            }
            _ => Key::new(&meta.namespace, ""),
        };
        Self {
            workload,
            copy: Some(meta.name.clone()),
        }
    }
}

/// The references to dependencies. A dependency's key is its namespace and its term. A version
/// that a user holds is recorded in the same way, with the version for the term.
#[derive(Default)]
pub struct DependencyRefs {
    by_user: BTreeMap<Arc<User>, Box<[Arc<Key>]>>,
    by_dependency: BTreeMap<Arc<Key>, Uses>,
    /// The collectable dependencies that have no user.
    unused: BTreeSet<Key>,
}

/// What is recorded of one dependency.
#[derive(Default)]
struct Uses {
    users: Vec<Arc<User>>,
    /// Whether the dependency exists, and [`is_collectable`] holds for it.
    is_collectable: bool,
}

impl DependencyRefs {
    /// Replaces the dependencies of `user`.
    pub fn set_uses(&mut self, user: &User, terms: impl IntoIterator<Item = String>) {
        let terms: Vec<String> = terms.into_iter().collect();
        let known = self.by_user.get(user).into_iter().flatten();
        if known.map(|dependency| &dependency.name).eq(&terms) {
            return;
        }
        for dependency in self.by_user.remove(user).unwrap_or_default() {
            self.edit(&dependency, |uses| {
                uses.users.retain(|other| **other != *user);
            });
        }
        let user = Arc::new(user.clone());
        let dependencies: Box<[Arc<Key>]> = terms
            .into_iter()
            .map(|term| {
                self.edit(&user.workload.sibling(term), |uses| {
                    uses.users.push(user.clone());
                })
            })
            .collect();
        if !dependencies.is_empty() {
            self.by_user.insert(user, dependencies);
        }
    }

    /// Records whether `dependency` exists and may be deleted.
    pub fn set_collectable(&mut self, dependency: &Key, is_collectable: bool) {
        self.edit(dependency, |uses| uses.is_collectable = is_collectable);
    }

    /// The workload of each user of `dependency`.
    pub fn workloads_using(&self, dependency: &Key) -> impl Iterator<Item = &Key> {
        self.users_of(dependency).iter().map(|user| &user.workload)
    }

    /// The name of a workload, other than `asking`, that holds this `version` of a dependency. What a
    /// workload requests counts, and what its copy lists only if it has requested nothing.
    pub fn holder(&self, version: &str, asking: &Key) -> Option<String> {
        let is_current = |user: &User| {
            user.copy.is_none() || !self.by_user.contains_key(&User::request(&user.workload))
        };
        let holder = self
            .users_of(&asking.sibling(version))
            .iter()
            .find(|user| {
                user.workload != *asking && !user.workload.name.is_empty() && is_current(user)
            })?;
        Some(holder.workload.name.clone())
    }

    /// Whether a copy that belongs to no workload of this hub uses `dependency`.
    pub fn has_foreign_user(&self, dependency: &Key) -> bool {
        self.workloads_using(dependency)
            .any(|workload| workload.name.is_empty())
    }

    /// Whether the request or a copy of `workload` uses any dependency.
    pub fn uses_any(&self, workload: &Key) -> bool {
        let first = self.by_user.range(User::request(workload)..).next();
        first.is_some_and(|(user, _)| user.workload == *workload)
    }

    /// The collectable dependencies in `namespace` that have no user.
    pub fn unused_in(&self, namespace: &str) -> Vec<Key> {
        self.unused
            .range(Key::new(namespace, "")..)
            .take_while(|dependency| dependency.namespace == namespace)
            .cloned()
            .collect()
    }

    /// The namespaces that have a collectable dependency with no user.
    pub fn namespaces_with_unused(&self) -> BTreeSet<String> {
        self.unused
            .iter()
            .map(|key| key.namespace.clone())
            .collect()
    }

    fn users_of(&self, dependency: &Key) -> &[Arc<User>] {
        self.by_dependency
            .get(dependency)
            .map_or(&[], |uses| &uses.users)
    }

    /// Changes the record of `dependency`. Returns its key, which all references share.
    fn edit(&mut self, dependency: &Key, change: impl FnOnce(&mut Uses)) -> Arc<Key> {
        let known = self.by_dependency.remove_entry(dependency);
        let (key, mut uses) =
            known.unwrap_or_else(|| (Arc::new(dependency.clone()), Uses::default()));
        change(&mut uses);
        if uses.is_collectable && uses.users.is_empty() {
            self.unused.insert(dependency.clone());
        } else {
            self.unused.remove(dependency);
        }
        if uses.is_collectable || !uses.users.is_empty() {
            self.by_dependency.insert(key.clone(), uses);
        }
        key
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_dependency_is_unused_once_no_request_and_no_copy_in_its_namespace_uses_it() {
        let mut refs = DependencyRefs::default();
        let settings = Key::new("a", "ConfigMap/settings");
        let request = User::request(&"a/web".into());
        let copy = User {
            workload: "a/api".into(),
            copy: Some("api".into()),
        };
        let elsewhere = User::request(&"ab/web".into());
        for user in [&request, &copy, &elsewhere] {
            refs.set_uses(user, [settings.name.clone()]);
        }
        refs.set_collectable(&settings, true);
        assert_eq!(
            refs.workloads_using(&settings).collect::<Vec<_>>(),
            [&request.workload, &copy.workload]
        );

        refs.set_uses(&request, []);
        assert!(refs.unused_in("a").is_empty());
        assert!(!refs.uses_any(&request.workload) && refs.uses_any(&copy.workload));

        refs.set_uses(&copy, ["Secret/other".into()]);
        assert_eq!(
            [refs.unused_in("a"), refs.unused_in("")],
            [vec![settings.clone()], vec![]]
        );

        refs.set_collectable(&settings, false);
        assert!(refs.unused_in("a").is_empty());
    }

    #[test]
    fn a_copy_holds_a_version_until_its_workload_requests_another() {
        let mut refs = DependencyRefs::default();
        let staged = Key::new("a", "api");
        let copy = User {
            workload: staged.clone(),
            copy: Some("api".into()),
        };
        refs.set_uses(&copy, ["old".into()]);
        let holder = |refs: &DependencyRefs, version| refs.holder(version, &"a/web".into());
        assert_eq!(holder(&refs, "old").as_deref(), Some("api"));
        assert_eq!(refs.holder("old", &staged), None);

        refs.set_uses(&User::request(&staged), ["new".into()]);
        assert_eq!(holder(&refs, "old"), None);
        assert_eq!(holder(&refs, "new").as_deref(), Some("api"));
    }

    #[test]
    fn another_hubs_copy_keeps_its_dependencies() {
        let ownership = Ownership::by_instance_label("test", "hub").in_source_cluster("this");
        let annotations = json!({"quintet.dev/owner": "a/web", Child::SOURCE_CLUSTER: "other"});
        let copy =
            json!({"metadata": {"namespace": "a", "name": "web", "annotations": annotations}});
        let user = User::copy(&serde_json::from_value(copy).unwrap(), &ownership);
        let settings = Key::new("a", "ConfigMap/settings");
        let mut refs = DependencyRefs::default();
        refs.set_collectable(&settings, true);
        refs.set_uses(&user, [settings.name.clone()]);
        assert!(refs.has_foreign_user(&settings));
        assert!(refs.unused_in("a").is_empty());
    }

    #[test]
    fn a_new_session_deletes_nothing_until_every_workload_has_made_a_request_or_had_time_to() {
        assert!(!are_all_uses_known(Duration::ZERO, || false));
        assert!(are_all_uses_known(Duration::ZERO, || true));
        assert!(are_all_uses_known(FIRST_REQUEST_TIMEOUT * 2, || false));
    }
}
