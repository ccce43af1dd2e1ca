//! The changes that call for a reconcile.

use quintet::{
    app::App,
    cache::Cache,
    queue::{Priority, Queue},
};

use super::{caches::MeshCaches, indexer::Indexer};
use crate::{
    api::{
        Settings,
        names::{NAME, caller_of},
    },
    model::record::Record,
    plan::index::MeshIndex,
};

/// All that the controller watches.
#[derive(Clone)]
pub struct Watches {
    pub mesh: MeshCaches,
    pub records: Cache<Record>,
    pub indexer: Indexer,
    pub queues: Queues,
}

/// The work queues.
#[derive(Clone)]
pub struct Queues {
    /// The keys of callers, and of former callers.
    pub callers: Queue,
    /// One key, the controller's own Service, which stands for all common objects.
    pub common: Queue,
}

impl Watches {
    /// Starts the caches of the mesh and the indexer, and connects them and `records` to the
    /// queues.
    pub fn start(app: &mut App, records: Cache<Record>, settings: &Settings) -> Self {
        let mesh = MeshCaches::start(&app.cluster, app.scope.clone(), settings);
        let queues = Queues {
            callers: Queue::new(NAME),
            common: Queue::new("virtualservice-common"),
        };
        let on_rebuild = {
            let queues = queues.clone();
            let records = records.clone();
            move |old: Option<&MeshIndex>, new: &MeshIndex| queues.add_affected(&records, old, new)
        };
        let indexer = Indexer::start(app, mesh.clone(), settings.clone(), on_rebuild);

        enqueue_changed_records(&records, indexer.clone(), queues.callers.clone());
        mesh.sidecars.enqueue(&queues.callers, |change| {
            Vec::from_iter(caller_of(change.key))
        });
        mesh.envoy_filters.enqueue(&queues.callers, |change| {
            Vec::from_iter(caller_of(change.key))
        });
        Self {
            mesh,
            records,
            indexer,
            queues,
        }
    }
}

impl Queues {
    /// Adds the keys that a `new` index affects. With no `old` index, that is all keys.
    fn add_affected(&self, records: &Cache<Record>, old: Option<&MeshIndex>, new: &MeshIndex) {
        if let Some(old) = old {
            let affected = new.affected(old, |callee| records.keys_with(&callee.to_string()));
            self.callers.add_all(affected, Priority::Change);
        } else {
            let all = new.callers.keys().cloned().chain(records.keys(None));
            self.callers.add_all(all, Priority::Background);
        }
        if old.is_none_or(|old| old.common != new.common) {
            self.common
                .add(new.settings.own_service.clone(), Priority::Change);
        }
    }
}

/// A change to a record's calls affects the caller's whole group. A change to its status alone does
/// not.
fn enqueue_changed_records(records: &Cache<Record>, indexer: Indexer, queue: Queue) {
    records.on_change(move |change| {
        if let Some(old) = change.old
            && let Some(new) = change.new
            && old.uid == new.uid
            && old.calls == new.calls
        {
            queue.add_unless_failing(change.key.clone());
            return;
        }
        let group = match indexer.latest() {
            Ok(index) => index.group_of(change.key),
            Err(_) => vec![change.key.clone()],
        };
        queue.add_all(group, change.priority);
    });
}
