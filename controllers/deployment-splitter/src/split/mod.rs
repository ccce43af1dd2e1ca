//! The DeploymentSplit controller: what it watches.

mod copy;
mod pass;
mod plan;
mod webster;

use quintet::{App, Cache, Priority, Queue, kinds};

use crate::{
    NAME,
    api::split::{DEPLOYMENT_SPLIT, Managed},
    member::Members,
};

#[derive(Clone)]
pub struct Splits {
    pub queue: Queue,
    objects: Cache<Managed>,
}

impl Splits {
    pub fn watch(app: &mut App) -> Self {
        Self { queue: Queue::new(NAME), objects: app.cache(app.watch(DEPLOYMENT_SPLIT)) }
    }

    pub fn enqueue_all(&self) {
        self.queue.add_all(self.objects.keys(None), Priority::Background);
    }
}

pub fn manage(app: &mut App, splits: &Splits, members: Members) {
    let templates = app.referenced(app.watch(kinds::DEPLOYMENT));
    templates.enqueue_referrers(&splits.queue, &splits.objects);
    let affected = splits.clone();
    members.targets.on_change(move |change| {
        // Heartbeats change only the status.
        if change.old.zip(change.new).is_none_or(|(old, new)| !old.asks_the_same_as(new)) {
            affected.enqueue_all();
        }
    });
    let splitter = pass::Splitter { templates, members, namespace: app.namespace.clone(), queue: splits.queue.clone() };
    app.manage(&splits.queue, &splits.objects, splitter);
}
