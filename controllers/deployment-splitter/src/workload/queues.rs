//! The queues of splits and of roots. Members know a workload of either form by one key.

use std::time::Duration;

use quintet::{
    app::App,
    cache::Cache,
    meta::{Key, MetaOnly, Owner, kinds},
    queue::{Priority, Queue},
};

use crate::{
    NAME,
    api::split::{DEPLOYMENT_SPLIT, Managed},
};

pub const ROOT_LABEL: &str = "quintet.dev/split";
/// Keeps a root apart from a split of the same name.
const ROOT_PREFIX: &str = "deployment/";

#[derive(Clone)]
pub struct Queues {
    pub splits: (Queue, Cache<Managed>),
    pub roots: Option<(Queue, Cache<MetaOnly>)>,
}

impl Queues {
    pub fn new(app: &mut App, split_roots: bool) -> Self {
        let roots = app
            .watch(kinds::DEPLOYMENT)
            .labelled(ROOT_LABEL)
            .metadata_only();
        Self {
            splits: (Queue::new(NAME), app.cache(app.watch(DEPLOYMENT_SPLIT))),
            roots: split_roots.then(|| (Queue::new("deployment-splitter-roots"), app.cache(roots))),
        }
    }

    pub fn key_of_root(root: &Key) -> Key {
        root.sibling(format!("{ROOT_PREFIX}{}", root.name))
    }

    pub fn add(&self, workload: &Key) {
        self.find(workload)
            .into_iter()
            .for_each(|(queue, key)| queue.add(key, Priority::Change));
    }

    pub fn add_after(&self, workload: &Key, delay: Duration) {
        self.find(workload)
            .into_iter()
            .for_each(|(queue, key)| queue.add_after(key, delay));
    }

    pub fn add_all(&self, namespace: Option<&str>) {
        self.splits
            .0
            .add_all(self.splits.1.keys(namespace), Priority::Background);
        self.roots
            .iter()
            .for_each(|(queue, roots)| queue.add_all(roots.keys(namespace), Priority::Background));
    }

    pub fn within(&self, namespace: &str) -> impl Iterator<Item = Key> + use<> {
        let roots = self
            .roots
            .as_ref()
            .map(|(_, roots)| roots.keys(Some(namespace)))
            .unwrap_or_default();
        self.splits
            .1
            .keys(Some(namespace))
            .into_iter()
            .chain(roots.into_iter().map(|root| Self::key_of_root(&root)))
    }

    /// The workload, if it exists.
    pub fn find_owner(&self, workload: &Key) -> Option<Owner> {
        Some(match workload.name.strip_prefix(ROOT_PREFIX) {
            Some(name) => self
                .roots
                .as_ref()?
                .1
                .get(&workload.sibling(name))
                .ok()??
                .metadata
                .owner(kinds::DEPLOYMENT),
            None => self
                .splits
                .1
                .get(workload)
                .ok()??
                .meta
                .owner(DEPLOYMENT_SPLIT),
        })
    }

    fn find(&self, workload: &Key) -> Option<(&Queue, Key)> {
        match workload.name.strip_prefix(ROOT_PREFIX) {
            Some(name) => Some((&self.roots.as_ref()?.0, workload.sibling(name))),
            None => Some((&self.splits.0, workload.clone())),
        }
    }
}
