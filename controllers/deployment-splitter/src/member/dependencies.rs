//! The caches of the dependencies in one session: those that the hub has copied, and the member's own.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use quintet::{
    cache::{Cache, Scope, SyncState, Watch},
    children::{Children, Ownership},
    meta::Key,
    outcome::{Error, Result},
};

use super::{client::MemberClient, handlers};
use crate::{
    model::{
        dependencies::{DependencyKind, DependencyName},
        member::OwnObject,
    },
    plan::{
        dependency_refs::DependencyRefs,
        live::{Found, LiveDependency},
    },
};

/// The dependencies in one scope of a member.
pub struct DependencyCaches {
    client: Arc<MemberClient>,
    scope: Scope,
    pub(super) refs: Arc<Mutex<DependencyRefs>>,
    copied: BTreeMap<DependencyKind, Children>,
    /// The names of the member's own objects. A kind is watched only once a dependency has met one.
    own: Mutex<BTreeMap<DependencyKind, Cache<OwnObject>>>,
}

impl DependencyCaches {
    /// Starts the caches of the copied dependencies.
    pub(super) fn start(client: Arc<MemberClient>, scope: Scope) -> Self {
        let refs = Arc::<Mutex<DependencyRefs>>::default();
        let mut copied = BTreeMap::new();
        for kind in client.opt_ins.kinds() {
            let watch = Watch::new(&client.cluster, kind.kind(), scope.clone());
            let children = Children::start(watch, client.ownership.clone());
            handlers::handle_dependencies(kind, children.cache(), refs.clone(), client.clone());
            handlers::handle_sync(children.cache(), scope.clone(), client.workloads.clone());
            copied.insert(kind, children);
        }
        Self {
            client,
            scope,
            refs,
            copied,
            own: Mutex::default(),
        }
    }

    /// The state of the cache of each kind.
    pub(super) fn sync_states(&self) -> impl Iterator<Item = (DependencyKind, SyncState)> {
        let caches = self.copied.iter();
        caches.map(|(&kind, children)| (kind, children.cache().sync_state()))
    }

    /// The kinds that the member does not let the controller watch.
    pub fn forbidden_kinds(&self) -> Vec<DependencyKind> {
        let forbidden = self
            .sync_states()
            .filter(|(_, state)| matches!(state, SyncState::Forbidden(_)));
        forbidden.map(|(kind, _)| kind).collect()
    }

    /// The namespaces in which a dependency is still to be deleted.
    pub fn namespaces_with_unused(&self) -> BTreeSet<String> {
        self.refs.lock().namespaces_with_unused()
    }

    /// The copied dependencies of one kind.
    pub(super) fn children(&self, kind: DependencyKind) -> Result<&Children> {
        let not_copied = || Error::invalid_spec(format!("no {} is copied", kind.kind().name));
        self.copied.get(&kind).ok_or_else(not_copied)
    }

    /// The member's own objects of one kind, which are watched from now on.
    pub fn own_objects(&self, kind: DependencyKind) -> Cache<OwnObject> {
        let mut own = self.own.lock();
        let cache = own.entry(kind).or_insert_with(|| {
            let watch = Watch::new(&self.client.cluster, kind.kind(), self.scope.clone());
            let cache = Cache::start(watch.labelled(Ownership::unmarked()).metadata_only());
            handlers::handle_own_objects(kind, &cache, self.refs.clone(), self.client.clone());
            cache
        });
        cache.clone()
    }

    /// What is known of a dependency of `workload`, or `None` if it is taken to be absent. With
    /// `adopts`, so is an object of the member's that can be adopted.
    pub fn find(&self, workload: &Key, name: &DependencyName, adopts: bool) -> Option<Found> {
        let cache = match self.children(name.kind) {
            Ok(children) => children.cache(),
            Err(error) => return Some(Found::Unreadable(error)),
        };
        // A Secret was asked for by name, so pods do not start without it.
        if matches!(cache.sync_state(), SyncState::Forbidden(_))
            && name.kind != DependencyKind::Secret
        {
            return Some(Found::Forbidden);
        }
        let key = workload.sibling(&name.name);
        let object = match cache.get(&key) {
            Ok(Some(object)) => object,
            Ok(None) => {
                return self
                    .is_own(name.kind, &key, adopts)
                    .then_some(Found::MembersOwn);
            }
            Err(error) => return Some(Found::Unreadable(error)),
        };
        let refs = self.refs.lock();
        Some(Found::Copied(LiveDependency {
            has_foreign_user: self.client.ownership.is_from_another_cluster(&object.meta)
                && refs.has_foreign_user(&workload.sibling(name.term())),
            holder: object
                .applied_hash()
                .and_then(|version| refs.holder(version, workload)),
            object,
        }))
    }

    fn is_own(&self, kind: DependencyKind, key: &Key, adopts: bool) -> bool {
        let own = self.own.lock().get(&kind).cloned();
        let object = own.and_then(|cache| cache.get(key).ok().flatten());
        object.is_some_and(|object| object.stays_the_members(adopts && !kind.holds_data()))
    }
}
