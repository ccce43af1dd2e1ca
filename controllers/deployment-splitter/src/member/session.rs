//! Our caches of one namespace of a member, or of all.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use quintet::{
    cache::{Cache, Scope, SyncState, Watch},
    children::{Child, Children},
    meta::{Key, Kind, MetaOnly, Owner, kinds},
    outcome::{Error, Result},
    queue::Priority,
};
use tokio::time::Instant;

use super::{
    claims,
    connection::Link,
    courier::Courier,
    ledger::Ledger,
    steps::{is_ours_to_delete, listed_uses},
};
use crate::{
    model::{
        pods::{Obstacle, PendingPod, ReplicaSet},
        progress::{Counters, Progress, count},
    },
    plan::Rival,
    workload::{Queues, Sort},
};

/// How long plans wait for the first lists.
const LISTING_LIMIT: Duration = Duration::from_secs(30);
const DEFAULT_ACCOUNT: &str = "default";

pub struct Session {
    pub(super) link: Arc<Link>,
    pub(super) scope: Scope,
    pub(super) started: Instant,
    pub(super) copies: Children,
    pub(super) dependencies: BTreeMap<Sort, Children>,
    pub(super) courier: Courier,
    replica_sets: Cache<ReplicaSet>,
    pending_pods: Cache<PendingPod>,
    default_accounts: Cache<MetaOnly>,
}

impl Session {
    /// A `namespace` of `None` is all.
    pub(super) fn start(link: Arc<Link>, namespace: Option<&str>) -> Arc<Self> {
        let scope = namespace.map_or(Scope::All, Scope::only);
        let watch = |kind| Watch::new(&link.cluster, kind, scope.clone());
        let children = |kind| Children::start(watch(kind), link.manager.clone());
        let copies = children(kinds::DEPLOYMENT);
        let courier = Courier::default();
        follow_copies(&copies, courier.ledger.clone(), link.clone());
        let sorts = Sort::ALL
            .into_iter()
            .filter(|&sort| sort != Sort::Secret || link.copy_secrets);
        let dependencies: BTreeMap<_, _> =
            sorts.map(|sort| (sort, children(sort.kind()))).collect();
        for (&sort, children) in &dependencies {
            follow_dependencies(sort, children, courier.ledger.clone(), link.clone());
            let workloads = link.workloads.clone();
            let namespace = namespace.map(str::to_owned);
            children
                .cache()
                .on_synced(move || workloads.add_all(namespace.as_deref()));
        }
        let replica_sets = Cache::start(watch(kinds::REPLICA_SET).metadata_only());
        let pending_pods = Cache::start(watch(kinds::POD).with_fields("status.phase=Pending"));
        follow_pods(
            &pending_pods,
            replica_sets.clone(),
            copies.cache().clone(),
            link.workloads.clone(),
        );
        let default_accounts =
            watch(kinds::SERVICE_ACCOUNT).with_fields(format!("metadata.name={DEFAULT_ACCOUNT}"));
        Arc::new(Self {
            default_accounts: Cache::start(default_accounts.metadata_only()),
            started: Instant::now(),
            link,
            scope,
            dependencies,
            copies,
            courier,
            replica_sets,
            pending_pods,
        })
    }

    /// The name of the member's SyncTarget.
    pub fn member(&self) -> &str {
        &self.link.target
    }

    /// Why it cannot be used, or not yet.
    pub fn problem(&self) -> Option<Error> {
        let why = self
            .needed_fills()
            .find_map(|(fill, kind)| fill.problem(kind))?;
        Some(if self.is_listing() {
            Error::requeue("Connecting", why)
        } else {
            Error::wait("CannotWatch", why)
        })
    }

    /// Whether it only needs a little more time.
    pub(super) fn is_listing(&self) -> bool {
        let mut unready = self
            .needed_fills()
            .filter(|(fill, _)| *fill != SyncState::Synced)
            .peekable();
        self.started.elapsed() < LISTING_LIMIT
            && unready.peek().is_some()
            && unready.all(|(fill, _)| fill == SyncState::Syncing)
    }

    /// A member need not let us write Secrets.
    fn needed_fills(&self) -> impl Iterator<Item = (SyncState, Kind)> {
        let needed = self
            .dependencies
            .iter()
            .filter(|(sort, _)| **sort != Sort::Secret)
            .map(|(_, children)| children);
        let children = needed
            .chain([&self.copies])
            .map(|children| (children.cache().sync_state(), children.kind()));
        children.chain([
            (self.replica_sets.sync_state(), kinds::REPLICA_SET),
            (self.pending_pods.sync_state(), kinds::POD),
            (self.default_accounts.sync_state(), kinds::SERVICE_ACCOUNT),
        ])
    }

    /// Every namespace has the account `default`, and reading it takes no right beyond those that copies need.
    pub fn cluster_id(&self, namespace: &str) -> Result<Option<String>> {
        Ok(self
            .default_accounts
            .get(&Key::new(namespace, DEFAULT_ACCOUNT))?
            .map(|it| it.metadata.uid.clone()))
    }

    /// A copy under the workload's name that another hub has made.
    pub fn rival(&self, workload: &Key) -> Result<Option<Rival>> {
        let copies = self.copies.cache().find(&workload.to_string())?;
        let foreign = copies
            .iter()
            .find(|(_, copy)| self.link.manager.is_from_another_cluster(&copy.meta));
        Ok(foreign.map(|(_, copy)| claims::rival(&copy.meta, &self.link.hub)))
    }

    /// Whether the member has a copy of `owner`'s, or in its namespace a dependency that nothing uses.
    pub fn has_leftovers(&self, owner: &Owner) -> bool {
        let has_copy = self.copies.of(owner).is_ok_and(|copies| !copies.is_empty());
        let has_spare = !self
            .courier
            .ledger
            .lock()
            .spare_in(&owner.key.namespace)
            .is_empty();
        (has_copy || has_spare) && self.problem().is_none()
    }

    pub fn counters(&self, owner: &Owner) -> Result<Vec<(String, Counters)>> {
        let copies = self.copies.of(owner)?;
        copies
            .iter()
            .map(|copy| Ok((copy.meta.uid.clone(), Progress::of(copy)?.counters)))
            .collect()
    }

    /// Of the copy `name`. The pods of one from an earlier template count as outdated ones.
    pub fn progress(
        &self,
        owner: &Owner,
        name: &str,
        template_uid: &str,
    ) -> Result<Option<Progress>> {
        let mut copies = self.copies.of(owner)?;
        copies.retain(|copy| copy.meta.uid != template_uid);
        copies.sort_by_key(|copy| copy.meta.name != name);
        let Some((current, older)) = copies.split_first() else {
            return Ok(None);
        };
        let mut progress = Progress::of(current)?;
        for old in older {
            let outdated = Counters {
                updated_replicas: 0,
                ..Progress::of(old)?.counters
            };
            progress.counters = [progress.counters, outdated].into_iter().sum();
        }
        progress
            .obstacles
            .extend(self.obstacles(&current.meta.uid)?);
        progress.obstacles.sort_by_key(|obstacle| obstacle.since);
        Ok(Some(progress))
    }

    /// Goes by ownership and not by selector, which other workloads' pods may match too.
    fn obstacles(&self, copy_uid: &str) -> Result<Vec<Obstacle>> {
        let sets = self.replica_sets.find(copy_uid)?;
        let Some((_, newest)) = sets.iter().max_by_key(|(_, set)| set.revision) else {
            return Ok(Vec::new());
        };
        Ok(self
            .pending_pods
            .find(&newest.uid)?
            .iter()
            .filter_map(|(_, pod)| pod.obstacle.clone())
            .collect())
    }

    /// The replicas of each workload, with those that have been ordered and may have landed unseen.
    pub(super) fn census(&self) -> Result<HashMap<Key, u32>> {
        let mut replicas = self.courier.orders_in_flight();
        for (_, copy) in self.copies.cache().list(None)? {
            if let Some(workload) = copy.owner_key() {
                let known = replicas.entry(workload).or_default();
                *known = count(Progress::of(&copy)?.wanted).max(*known);
            }
        }
        Ok(replicas)
    }
}

fn follow_copies(copies: &Children, ledger: Arc<Mutex<Ledger>>, link: Arc<Link>) {
    copies.cache().on_change(move |change| {
        // A copy whose marks are damaged, or are another hub's, is nobody's here. Its pods still run.
        let user = |copy: &Child| {
            let is_ours = !link.manager.is_from_another_cluster(&copy.meta);
            let owner = copy
                .owner_key()
                .filter(|owner| is_ours && owner.namespace == change.key.namespace);
            (
                owner.unwrap_or_else(|| change.key.sibling("")),
                Some(change.key.name.clone()),
            )
        };
        let mut ledger = ledger.lock();
        if let Some(old) = change.old {
            ledger.set_uses(&user(old), []);
        }
        if let Some(new) = change.new.filter(|new| !new.meta.is_deleting()) {
            ledger.set_uses(&user(new), listed_uses(new));
        }
        change
            .sides()
            .filter_map(Child::owner_key)
            .for_each(|owner| link.workloads.add(&owner));
    });
}

fn follow_dependencies(
    sort: Sort,
    children: &Children,
    ledger: Arc<Mutex<Ledger>>,
    link: Arc<Link>,
) {
    children.cache().on_change(move |change| {
        let dependency = change.key.sibling(sort.term(&change.key.name));
        let mut ledger = ledger.lock();
        let is_ours = change
            .new
            .is_some_and(|new| is_ours_to_delete(new, &link.manager));
        ledger.set_ours(&dependency, is_ours);
        // A first list ends in a pass of every workload.
        if change.priority == Priority::Change {
            let users = ledger
                .workloads_using(&dependency)
                .inspect(|user| link.workloads.add(user))
                .count();
            if users == 0 {
                link.workloads.add_all(Some(&dependency.namespace));
            }
        }
    });
}

fn follow_pods(
    pods: &Cache<PendingPod>,
    sets: Cache<ReplicaSet>,
    copies: Cache<Child>,
    workloads: Queues,
) {
    pods.on_change(move |change| {
        let owner = |pod: &PendingPod| {
            let set = sets
                .get(&change.key.sibling(&pod.replica_set.as_ref()?.name))
                .ok()??;
            copies
                .get(&change.key.sibling(&set.deployment.as_ref()?.name))
                .ok()??
                .owner_key()
        };
        if let Some(owner) = change
            .sides()
            .find(|pod| pod.obstacle.is_some())
            .and_then(owner)
        {
            workloads.add(&owner);
        }
    });
}
