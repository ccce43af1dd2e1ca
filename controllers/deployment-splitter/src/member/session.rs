//! A session: the caches of one namespace of a member, or of all its namespaces.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quintet::{
    cache::{Cache, Scope, SyncState, Watch},
    children::Children,
    meta::{Key, Kind, MetaOnly, Owner, kinds},
    outcome::{Error, Result},
};

use super::{client::MemberClient, dependencies::DependencyCaches, handlers};
use crate::{
    api::{Reason, names::TARGET_ANNOTATION},
    model::{
        dependencies::DependencyName,
        member::{ForeignCopy, LastRequest},
        pods::{Obstacle, PendingPod, ReplicaSet},
        rollout_status::{Counters, RolloutStatus, count},
    },
    plan::{
        claims,
        desired::DesiredCopy,
        live::{Found, LiveObjects},
        object_steps::ObjectKind,
        requests::Requests,
        tombstones::Leftovers,
    },
};

/// How long plans wait for the first lists.
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_ACCOUNT: &str = "default";

/// The caches of one scope, and what has been requested there since they were started.
pub struct Session {
    pub(super) client: Arc<MemberClient>,
    pub scope: Scope,
    pub(super) started: Instant,
    pub(super) copies: Children,
    /// Lock this before the references of `dependencies`, where both are needed.
    pub(super) requests: Mutex<Requests>,
    pub dependencies: DependencyCaches,
    replica_sets: Cache<ReplicaSet>,
    pending_pods: Cache<PendingPod>,
    default_accounts: Cache<MetaOnly>,
}

// Starting.
impl Session {
    /// Starts the caches of `namespace`, or of all namespaces.
    pub(super) fn start(client: Arc<MemberClient>, namespace: Option<&str>) -> Self {
        let scope = namespace.map_or(Scope::All, Scope::only);
        let watch = |kind| Watch::new(&client.cluster, kind, scope.clone());
        let dependencies = DependencyCaches::start(client.clone(), scope.clone());

        let copies = Children::start(watch(kinds::DEPLOYMENT), client.ownership.clone());
        handlers::handle_copies(copies.cache(), dependencies.refs.clone(), client.clone());

        let replica_sets = Cache::start(watch(kinds::REPLICA_SET).metadata_only());
        let pending_pods = Cache::start(watch(kinds::POD).with_fields("status.phase=Pending"));
        handlers::handle_pods(
            &pending_pods,
            replica_sets.clone(),
            copies.cache().clone(),
            client.workloads.clone(),
        );

        let default_accounts = Cache::start(
            watch(kinds::SERVICE_ACCOUNT)
                .with_fields(format!("metadata.name={DEFAULT_ACCOUNT}"))
                .metadata_only(),
        );
        Self {
            client,
            scope,
            started: Instant::now(),
            copies,
            requests: Mutex::default(),
            dependencies,
            replica_sets,
            pending_pods,
            default_accounts,
        }
    }

    /// Why the session cannot be used, or not yet.
    pub fn problem(&self) -> Option<Error> {
        if self.is_listing() {
            return Some(Error::requeue(
                Reason::Connecting,
                "its objects are being listed",
            ));
        }
        let mut required = self.required_caches().into_iter();
        let why = required.find_map(|(kind, state)| state.problem(kind))?;
        Some(Error::wait(Reason::CannotWatch, why))
    }

    /// Whether the session only needs a little more time for its first lists.
    pub(super) fn is_listing(&self) -> bool {
        if self.started.elapsed() >= LISTING_TIMEOUT {
            return false;
        }
        let mut states: Vec<SyncState> = self
            .required_caches()
            .into_iter()
            .map(|(_, state)| state)
            .collect();
        let has_failed = states
            .iter()
            .any(|state| !matches!(state, SyncState::Syncing | SyncState::Synced));
        states.extend(self.dependencies.sync_states().map(|(_, state)| state));
        !has_failed && states.contains(&SyncState::Syncing)
    }

    /// The state of each cache without which the member cannot be used.
    fn required_caches(&self) -> Vec<(Kind, SyncState)> {
        let dependencies = self.dependencies.sync_states();
        let mut caches: Vec<(Kind, SyncState)> = dependencies
            .filter(|(kind, _)| kind.is_required())
            .map(|(kind, state)| (kind.kind(), state))
            .collect();
        caches.extend([
            (kinds::DEPLOYMENT, self.copies.cache().sync_state()),
            (kinds::REPLICA_SET, self.replica_sets.sync_state()),
            (kinds::POD, self.pending_pods.sync_state()),
            (kinds::SERVICE_ACCOUNT, self.default_accounts.sync_state()),
        ]);
        caches
    }
}

// Reading, for the schedule.
impl Session {
    /// The identity of the cluster: the UID of the account `default` in `namespace`. Every
    /// namespace has that account, and to read it takes no permission beyond those that copies
    /// need.
    pub fn cluster_id(&self, namespace: &str) -> Result<Option<String>> {
        let account = self
            .default_accounts
            .get(&Key::new(namespace, DEFAULT_ACCOUNT))?;
        Ok(account.map(|account| account.metadata.uid.clone()))
    }

    /// What `workload` last requested in this session.
    pub fn last_request(&self, workload: &Key) -> Option<LastRequest> {
        self.requests.lock().last(workload, Instant::now())
    }

    /// A copy under the name of `workload` that another hub has made.
    pub fn foreign_copy(&self, workload: &Key) -> Result<Option<ForeignCopy>> {
        let copies = self.copies.cache().find(&workload.to_string())?;
        let foreign = copies
            .iter()
            .find(|(_, copy)| self.client.ownership.is_from_another_cluster(&copy.meta));
        Ok(foreign.map(|(_, copy)| claims::foreign_copy(&copy.meta, &self.client.hub)))
    }

    /// The counters of each copy of `owner`, by the copy's UID.
    pub fn counters(&self, owner: &Owner) -> Result<BTreeMap<String, Counters>> {
        let mut counters = BTreeMap::new();
        for copy in self.copies.of(owner)? {
            counters.insert(copy.meta.uid.clone(), RolloutStatus::of(&copy)?.counters);
        }
        Ok(counters)
    }

    /// The workloads that have a copy which was made through this SyncTarget, as far as the cache
    /// knows.
    pub fn workloads(&self) -> Vec<Key> {
        let copies = self.copies.cache().list(None).unwrap_or_default();
        let own = copies.iter().filter(|(_, copy)| {
            copy.meta.annotation(TARGET_ANNOTATION) == Some(&self.client.target)
                && !self.client.ownership.is_from_another_cluster(&copy.meta)
        });
        own.filter_map(|(_, copy)| copy.owner_key()).collect()
    }

    /// The state of the copy `name`. The pods of an earlier template's copy count as outdated pods.
    pub fn progress(
        &self,
        owner: &Owner,
        name: &str,
        template_uid: &str,
    ) -> Result<Option<RolloutStatus>> {
        let mut copies = self.copies.of(owner)?;
        copies.retain(|copy| copy.meta.uid != template_uid);
        copies.sort_by_key(|copy| copy.meta.name != name);
        let Some((current, earlier)) = copies.split_first() else {
            return Ok(None);
        };
        let mut progress = RolloutStatus::of(current)?;
        for copy in earlier {
            let outdated = Counters {
                updated_replicas: 0,
                ..RolloutStatus::of(copy)?.counters
            };
            progress.counters = [progress.counters, outdated].into_iter().sum();
        }
        progress
            .obstacles
            .extend(self.obstacles(&current.meta.uid)?);
        progress.obstacles.sort_by_key(|obstacle| obstacle.since);
        Ok(Some(progress))
    }

    /// The obstacles of the pods of a copy's newest ReplicaSet. The pods are found by their owners
    /// and not by the selector, which other workloads' pods may match too.
    fn obstacles(&self, copy_uid: &str) -> Result<Vec<Obstacle>> {
        let sets = self.replica_sets.find(copy_uid)?;
        let Some((_, newest)) = sets.iter().max_by_key(|(_, set)| set.revision) else {
            return Ok(Vec::new());
        };
        let pods = self.pending_pods.find(&newest.uid)?;
        Ok(pods
            .iter()
            .filter_map(|(_, pod)| pod.obstacle.clone())
            .collect())
    }

    /// The replicas of each workload, with those that have been requested and may have landed
    /// unseen.
    pub(super) fn replicas_by_workload(&self) -> Result<HashMap<Key, u32>> {
        let mut replicas = self.requests.lock().in_flight();
        for (_, copy) in self.copies.cache().list(None)? {
            if let Some(workload) = copy.owner_key() {
                let known = replicas.entry(workload).or_default();
                *known = count(RolloutStatus::of(&copy)?.wanted).max(*known);
            }
        }
        Ok(replicas)
    }
}

// Reading, for the writer.
impl Session {
    /// The controller's objects of one kind.
    pub(super) fn children(&self, kind: ObjectKind) -> Result<&Children> {
        match kind {
            ObjectKind::Copy => Ok(&self.copies),
            ObjectKind::Dependency(kind) => self.dependencies.children(kind),
        }
    }

    /// What the member still has of `owner`, which has been deleted.
    pub(super) fn leftovers(&self, owner: &Owner) -> Leftovers {
        let has_copy = self.copies.of(owner).is_ok_and(|copies| !copies.is_empty());
        let unused = self
            .dependencies
            .refs
            .lock()
            .unused_in(&owner.key.namespace);
        Leftovers {
            has_copy,
            has_unused_dependency: !unused.is_empty(),
            is_synced: self.problem().is_none(),
        }
    }

    /// What the steps towards `desired` are made from. `unused` are the dependencies to delete.
    pub(super) fn live_objects(
        &self,
        desired: &DesiredCopy,
        unused: &[Key],
        unseen_copy: Option<String>,
    ) -> Result<LiveObjects<'_>> {
        let workload = &desired.owner.key;
        let mut live = LiveObjects {
            target: &self.client.target,
            ownership: &self.client.ownership,
            copies: self.copies.of(&desired.owner)?,
            deployment: Ok(None),
            dependencies: BTreeMap::new(),
            unused: BTreeMap::new(),
            unseen_copy,
        };
        if let Some(spec) = &desired.spec {
            live.deployment = self.copies.cache().get(&workload.sibling(&spec.name));
            for name in spec.source.dependencies.keys() {
                if let Some(found) = self.dependencies.find(workload, name, spec.choices.adopt) {
                    live.dependencies.insert(name.clone(), found);
                }
            }
        }
        for name in unused
            .iter()
            .filter_map(|key| DependencyName::from_term(&key.name))
        {
            if let Some(Found::Copied(found)) = self.dependencies.find(workload, &name, false) {
                live.unused.insert(name, found.object);
            }
        }
        Ok(live)
    }
}
