//! The caches and queues of splits and of roots.
//!
//! The members know a workload of either form by one *workload key*. That is a split's own key, or
//! a root's key with a prefix.

use std::time::Duration;

use quintet::{
    app::App,
    cache::{Cache, Projection},
    meta::{Key, MetaOnly, Owner, kinds},
    queue::{PerKey, Priority, Queue},
};

use crate::{
    api::{
        names::{NAME, ROOT_LABEL},
        split::{CachedSplit, DEPLOYMENT_SPLIT, GroupState, group_term},
    },
    plan::lingering::RecentAttachments,
};

/// Keeps a root apart from a split of the same name.
const ROOT_PREFIX: &str = "deployment/";

/// The workload key of `root`.
pub fn root_workload_key(root: &Key) -> Key {
    root.sibling(format!("{ROOT_PREFIX}{}", root.name))
}

/// The key of the root, if `workload` is the workload key of a root.
fn root_key(workload: &Key) -> Option<Key> {
    Some(workload.sibling(workload.name.strip_prefix(ROOT_PREFIX)?))
}

/// The workloads of one form.
pub struct Workloads<T> {
    pub queue: Queue,
    pub cache: Cache<T>,
    references: PerKey<References>,
}

/// What a workload depended on at its last reconcile.
#[derive(Default)]
pub(super) struct References {
    /// The terms of its dependencies, and those under which its attachments are filed.
    pub terms: Vec<String>,
    pub attachments: RecentAttachments,
}

impl<T> Clone for Workloads<T> {
    fn clone(&self) -> Self {
        Self {
            queue: self.queue.clone(),
            cache: self.cache.clone(),
            references: self.references.clone(),
        }
    }
}

impl<T: Projection> Workloads<T> {
    fn new(queue: Queue, cache: Cache<T>) -> Self {
        Self {
            references: queue.per_key(),
            queue,
            cache,
        }
    }

    fn add_all(&self, namespace: Option<&str>) {
        self.queue
            .add_all(self.cache.keys(namespace), Priority::Background);
    }

    fn add_referrers(&self, namespace: &str, terms: &[String]) {
        let references = self.references.lock();
        let in_namespace = references
            .range(Key::new(namespace, "")..)
            .take_while(|(key, _)| key.namespace == namespace);
        for (key, references) in in_namespace {
            if references.terms.iter().any(|term| terms.contains(term)) {
                self.queue.add(key.clone(), Priority::Change);
            }
        }
    }
}

/// Enqueues the splits of a group when one of them joins it, leaves it, or tells it something new.
fn enqueue_groups(splits: &Workloads<CachedSplit>) {
    fn membership(split: &CachedSplit) -> Option<(&str, &GroupState)> {
        let group = split.spec.as_ref().ok()?.group()?;
        let state = split.status.group.as_deref()?;
        (!split.meta.is_deleting()).then_some((group, state))
    }
    let cache = splits.cache.clone();
    splits.cache.enqueue(&splits.queue, move |change| {
        let sides = [change.old, change.new].map(|side| side.and_then(membership));
        if sides[0] == sides[1] {
            return Vec::new();
        }
        let groups = sides.into_iter().flatten();
        groups
            .flat_map(|(group, _)| cache.keys_with(&group_term(&change.key.namespace, group)))
            .collect()
    });
}

/// The workloads of both forms, addressed by workload keys.
#[derive(Clone)]
pub struct Queues {
    pub splits: Workloads<CachedSplit>,
    /// `None` without `--split-roots`.
    pub roots: Option<Workloads<MetaOnly>>,
}

impl Queues {
    /// Starts the caches.
    pub fn start(app: &mut App, split_roots: bool) -> Self {
        let splits = Workloads::new(Queue::new(NAME), app.cache(app.watch(DEPLOYMENT_SPLIT)));
        enqueue_groups(&splits);
        if !split_roots {
            return Self {
                splits,
                roots: None,
            };
        }
        let watch = app
            .watch(kinds::DEPLOYMENT)
            .labelled(ROOT_LABEL)
            .metadata_only();
        let roots = Workloads::new(Queue::new("deployment-splitter-roots"), app.cache(watch));
        roots.cache.enqueue_changed(&roots.queue);
        Self {
            splits,
            roots: Some(roots),
        }
    }

    /// Enqueues `workload`.
    pub fn add(&self, workload: &Key) {
        match (root_key(workload), &self.roots) {
            (None, _) => self.splits.queue.add(workload.clone(), Priority::Change),
            (Some(root), Some(roots)) => roots.queue.add(root, Priority::Change),
            (Some(_), None) => {}
        }
    }

    /// Enqueues `workload` after `delay`.
    pub fn add_after(&self, workload: &Key, delay: Duration) {
        match (root_key(workload), &self.roots) {
            (None, _) => self.splits.queue.add_after(workload.clone(), delay),
            (Some(root), Some(roots)) => roots.queue.add_after(root, delay),
            (Some(_), None) => {}
        }
    }

    /// Enqueues the workloads of one namespace, or of all.
    pub fn add_all(&self, namespace: Option<&str>) {
        self.splits.add_all(namespace);
        if let Some(roots) = &self.roots {
            roots.add_all(namespace);
        }
    }

    /// Enqueues the workloads of `namespace` that depend on any of these `terms`.
    pub(super) fn add_referrers(&self, namespace: &str, terms: &[String]) {
        self.splits.add_referrers(namespace, terms);
        if let Some(roots) = &self.roots {
            roots.add_referrers(namespace, terms);
        }
    }

    /// Changes the record of what `workload` depends on.
    pub(super) fn edit_references(&self, workload: &Key, edit: impl FnOnce(&mut References)) {
        match (root_key(workload), &self.roots) {
            (None, _) => edit(
                self.splits
                    .references
                    .lock()
                    .entry(workload.clone())
                    .or_default(),
            ),
            (Some(root), Some(roots)) => edit(roots.references.lock().entry(root).or_default()),
            (Some(_), None) => {}
        }
    }

    /// The workloads of `namespace`.
    pub fn keys(&self, namespace: &str) -> Vec<Key> {
        let mut keys = self.splits.cache.keys(Some(namespace));
        if let Some(roots) = &self.roots {
            keys.extend(
                roots
                    .cache
                    .keys(Some(namespace))
                    .iter()
                    .map(root_workload_key),
            );
        }
        keys
    }

    /// The workload, if it is in its cache.
    pub fn find(&self, workload: &Key) -> Option<Owner> {
        if let Some(key) = root_key(workload) {
            let root = self.roots.as_ref()?.cache.get(&key).ok().flatten()?;
            Some(root.metadata.owner(kinds::DEPLOYMENT))
        } else {
            let split = self.splits.cache.get(workload).ok().flatten()?;
            Some(split.meta.owner(DEPLOYMENT_SPLIT))
        }
    }
}
