//! What a change in a member's caches records and enqueues.

use std::sync::Arc;

use parking_lot::Mutex;
use quintet::{
    cache::{Cache, Scope},
    children::Child,
    meta::Key,
    queue::Priority,
};

use super::client::MemberClient;
use crate::{
    model::{
        dependencies::DependencyKind,
        member::OwnObject,
        pods::{PendingPod, ReplicaSet},
        rollout_status::{listed_holds, listed_uses},
    },
    plan::dependency_refs::{DependencyRefs, User, is_collectable},
    watches::Queues,
};

/// Records the dependencies that each copy lists, and enqueues the workload of a copy that changes.
pub fn handle_copies(
    copies: &Cache<Child>,
    refs: Arc<Mutex<DependencyRefs>>,
    client: Arc<MemberClient>,
) {
    copies.on_change(move |change| {
        let mut refs = refs.lock();
        if let Some(old) = change.old {
            refs.set_uses(&User::copy(old, &client.ownership), []);
        }
        if let Some(new) = change.new
            && !new.meta.is_deleting()
        {
            let terms = listed_uses(new).chain(listed_holds(new));
            refs.set_uses(&User::copy(new, &client.ownership), terms);
        }
        for workload in change.sides().filter_map(Child::owner_key) {
            client.workloads.add(&workload);
        }
    });
}

/// Records which dependencies may be deleted, and enqueues the users of a dependency that changes.
/// If it has no user, every workload of the namespace is enqueued, and one of them deletes it.
pub fn handle_dependencies(
    kind: DependencyKind,
    dependencies: &Cache<Child>,
    refs: Arc<Mutex<DependencyRefs>>,
    client: Arc<MemberClient>,
) {
    dependencies.on_change(move |change| {
        let dependency = change.key.sibling(kind.term(&change.key.name));
        let mut refs = refs.lock();
        refs.set_collectable(
            &dependency,
            change
                .new
                .is_some_and(|new| is_collectable(kind, new, &client.ownership)),
        );
        // The end of a first list enqueues every workload anyway.
        if change.priority != Priority::Change {
            return;
        }
        let users: Vec<&Key> = refs.workloads_using(&dependency).collect();
        if users.is_empty() {
            client.workloads.add_all(Some(&dependency.namespace));
        }
        for workload in users {
            client.workloads.add(workload);
        }
    });
}

/// Enqueues the workloads of `scope` once `dependencies` can be read, as when a right is granted.
pub fn handle_sync(dependencies: &Cache<Child>, scope: Scope, workloads: Queues) {
    dependencies.on_synced(move || match &scope {
        Scope::All => workloads.add_all(None),
        Scope::Namespaces(names) => names.iter().for_each(|name| workloads.add_all(Some(name))),
    });
}

/// Enqueues the users of a dependency when the member makes or deletes its own object of that name.
pub fn handle_own_objects(
    kind: DependencyKind,
    objects: &Cache<OwnObject>,
    refs: Arc<Mutex<DependencyRefs>>,
    client: Arc<MemberClient>,
) {
    objects.on_change(move |change| {
        let dependency = change.key.sibling(kind.term(&change.key.name));
        for workload in refs.lock().workloads_using(&dependency) {
            client.workloads.add(workload);
        }
    });
}

/// Enqueues the workload of a pod that meets an obstacle, or gets past one.
pub fn handle_pods(
    pods: &Cache<PendingPod>,
    replica_sets: Cache<ReplicaSet>,
    copies: Cache<Child>,
    workloads: Queues,
) {
    pods.on_change(move |change| {
        let workload_of = |pod: &PendingPod| {
            let set_key = change.key.sibling(&pod.replica_set.as_ref()?.name);
            let set = replica_sets.get(&set_key).ok().flatten()?;
            let copy_key = change.key.sibling(&set.deployment.as_ref()?.name);
            copies.get(&copy_key).ok().flatten()?.owner_key()
        };
        if let Some(pod) = change.sides().find(|pod| pod.obstacle.is_some())
            && let Some(workload) = workload_of(pod)
        {
            workloads.add(&workload);
        }
    });
}
