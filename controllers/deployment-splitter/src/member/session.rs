//! What we know of a member for as long as it stays reachable.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{
    Cache, Child, Children, Cluster, Fill, Key, Kind, Manager, Owner, Priority, Result, Scope, Watch, kinds,
};

use super::{
    capacity,
    courier::Courier,
    demand::{self, Demand},
    ledger::Ledger,
    monitor::Monitor,
    pods::{PendingPod, ReplicaSet},
    steps::{TARGET, is_ours_to_delete, listed_uses},
};
use crate::{
    NAME,
    api::target::{Managed, Resources},
    workload::{Counters, Progress, Queues, Sort, Template},
};

pub struct Session {
    /// Of the SyncTarget.
    pub(super) name: String,
    pub version: String,
    targets: Cache<Managed>,
    pub(super) cluster: Cluster,
    pub(super) copies: Children,
    pub(super) dependencies: BTreeMap<Sort, Children>,
    pub(super) courier: Courier,
    replica_sets: Cache<ReplicaSet>,
    pending_pods: Cache<PendingPod>,
    /// Optional: without the right to list nodes, only the capacity is missing.
    nodes: Cache<capacity::Node>,
}

impl Session {
    pub(super) fn start(monitor: &Monitor, name: &str, cluster: &Cluster, version: String, scope: &Scope) -> Arc<Self> {
        let Monitor { options, workloads, members, .. } = monitor;
        let watch = |kind| Watch::new(cluster, kind, scope.clone());
        let children = |kind| Children::start(watch(kind), Manager::away_from_owner(NAME, &options.hub_id));
        let (copies, courier) = (children(kinds::DEPLOYMENT), Courier::new(workloads.clone()));
        follow_copies(name.into(), &copies, courier.ledger.clone(), workloads.clone());
        let sorts = Sort::ALL.into_iter().filter(|&sort| sort != Sort::Secret || options.copy_secrets);
        let dependencies: BTreeMap<_, _> = sorts.map(|sort| (sort, children(sort.kind()))).collect();
        for (&sort, children) in &dependencies {
            follow_dependencies(sort, children, courier.ledger.clone(), workloads);
        }
        let replica_sets: Cache<ReplicaSet> = Cache::start(watch(kinds::REPLICA_SET).metadata_only());
        let pending_pods: Cache<PendingPod> = Cache::start(watch(kinds::POD).with_fields("spec.nodeName="));
        let (sets, deployments, queues) = (replica_sets.clone(), copies.cache().clone(), workloads.clone());
        pending_pods.on_change(move |change| {
            let owner = |pod: &PendingPod| {
                let set = sets.get(&change.key.sibling(&pod.replica_set.as_ref()?.name)).ok()??;
                deployments.get(&change.key.sibling(&set.deployment.as_ref()?.name)).ok()??.owner_key()
            };
            change
                .new
                .filter(|pod| pod.unschedulable_since.is_some())
                .and_then(owner)
                .iter()
                .for_each(|owner| queues.add(owner));
        });
        Arc::new(Self {
            name: name.into(),
            version,
            targets: members.targets.clone(),
            cluster: cluster.clone(),
            dependencies,
            copies,
            courier,
            replica_sets,
            pending_pods,
            nodes: Cache::start(watch(kinds::NODE).within(Scope::All)),
        })
    }

    /// Why it cannot be used yet.
    pub(super) fn problem(&self) -> Option<String> {
        self.needed_fills().find_map(|(fill, kind)| fill.problem(kind))
    }

    /// Whether it only needs more time.
    pub(super) fn is_listing(&self) -> bool {
        let mut unready = self.needed_fills().filter(|(fill, _)| *fill != Fill::Ready).peekable();
        unready.peek().is_some() && unready.all(|(fill, kind)| fill == Fill::listing(kind))
    }

    /// A member need not let us write Secrets.
    fn needed_fills(&self) -> impl Iterator<Item = (Fill, Kind)> {
        let needed = self.dependencies.iter().filter(|(sort, _)| **sort != Sort::Secret).map(|(_, children)| children);
        let children = needed.chain([&self.copies]).map(|children| (children.cache().fill(), children.kind()));
        children.chain([(self.replica_sets.fill(), kinds::REPLICA_SET), (self.pending_pods.fill(), kinds::POD)])
    }

    pub(super) fn capacity(&self) -> Option<(Resources, Resources)> {
        Some(capacity::sums(&self.nodes.list(None).ok()?))
    }

    pub(super) fn on_capacity_change(&self, handler: impl Fn() + Clone + Send + Sync + 'static) {
        self.nodes.on_any_change(handler);
    }

    pub fn copies_of(&self, owner: &Owner) -> Result<Vec<Arc<Child>>> {
        let mut copies = self.copies.of(owner)?;
        copies.retain(|copy| self.other_target(copy).is_none());
        Ok(copies)
    }

    /// Another SyncTarget that leads to this same cluster, and has this copy.
    pub(super) fn other_target<'a>(&self, copy: &'a Child) -> Option<&'a str> {
        let exists = |name: &&str| matches!(self.targets.get(&Key::global(*name)), Ok(Some(_)));
        copy.meta.annotation(TARGET).filter(|name| *name != self.name).filter(exists)
    }

    /// Of the copy `name`. The pods of one from an earlier template count as outdated ones.
    pub fn progress(&self, owner: &Owner, name: &str) -> Result<Option<Progress>> {
        let mut copies = self.copies_of(owner)?;
        copies.sort_by_key(|copy| copy.meta.name != name);
        let all = copies.iter().map(|copy| Progress::of(copy)).collect::<Result<Vec<_>>>()?;
        Ok(all.into_iter().reduce(|current, old| {
            let counters = [current.counters, Counters { updated_replicas: 0, ..old.counters }].into_iter().sum();
            Progress { counters, ..current }
        }))
    }

    /// How many of `template`'s pods fit beside what our other workloads have ordered, arrived or not.
    pub fn room(&self, workload: &Key, template: &Template) -> Option<u32> {
        let (nodes, each) = (self.nodes.list(None).ok()?, Demand::of(&template.spec["template"]["spec"]));
        demand::room(&nodes, self.courier.demand_beside(workload), each)
    }

    /// Goes by ownership and not by selector, which other workloads' pods may match too.
    pub fn unschedulable(&self, copy: &Key) -> Vec<Timestamp> {
        let Ok(Some(copy)) = self.copies.cache().get(copy) else { return Vec::new() };
        let sets = self.replica_sets.find(&copy.meta.uid).unwrap_or_default();
        let newest = sets.iter().max_by_key(|(_, set)| set.revision);
        let pods = newest.and_then(|(_, set)| self.pending_pods.find(&set.uid).ok()).unwrap_or_default();
        pods.iter().filter_map(|(_, pod)| pod.unschedulable_since).collect()
    }
}

fn follow_copies(target: String, copies: &Children, ledger: Arc<Mutex<Ledger>>, workloads: Queues) {
    copies.cache().on_change(move |change| {
        // A copy whose marks are damaged, or are another SyncTarget's, is nobody's here. Its pods still run.
        let user = |copy: &Child| {
            let is_ours = copy.meta.annotation(TARGET).is_none_or(|name| name == target);
            let owner = copy.owner_key().filter(|owner| is_ours && owner.namespace == change.key.namespace);
            (owner.unwrap_or_else(|| change.key.sibling("")), Some(change.key.name.clone()))
        };
        let mut ledger = ledger.lock();
        if let Some(old) = change.old {
            ledger.set_uses(&user(old), []);
        }
        if let Some(new) = change.new.filter(|new| !new.meta.is_deleting()) {
            ledger.set_uses(&user(new), listed_uses(new));
        }
        change.sides().filter_map(Child::owner_key).for_each(|owner| workloads.add(&owner));
    });
}

fn follow_dependencies(sort: Sort, children: &Children, ledger: Arc<Mutex<Ledger>>, workloads: &Queues) {
    let (on_change, on_filled) = (workloads.clone(), workloads.clone());
    children.cache().on_filled(move || on_filled.add_all(None));
    children.cache().on_change(move |change| {
        let (dependency, mut ledger) = (change.key.sibling(sort.term(&change.key.name)), ledger.lock());
        let is_ours = change.new.is_some_and(is_ours_to_delete);
        ledger.set_ours(&dependency, is_ours);
        // A first list ends in a pass of every workload.
        if change.priority == Priority::Change {
            let users = ledger.workloads_using(&dependency).inspect(|user| on_change.add(user)).count();
            if users == 0 {
                on_change.add_all(Some(&dependency.namespace));
            }
        }
    });
}
