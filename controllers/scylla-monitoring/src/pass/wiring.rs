//! The changes that call for a pass.

use quintet::{app::App, cache::Cache, meta::kinds, queue::Queue};

use super::{Builder, adoptions::Adoptions, family, rivals::Rivals};
use crate::{
    NAME,
    api::{Group, Managed},
    stack::Settings,
    surroundings::Lookout,
};

pub fn manage(app: &mut App, group: Group, settings: Settings) {
    let queue = Queue::new(NAME);
    let stacks: Cache<Managed> = app.cache(app.watch(group.kind()));
    app.check_rbac(&app.watch(group.kind()), &["get"]);
    let families = family::watch_all(app, &queue);
    let [secrets, config_maps] =
        [kinds::SECRET, kinds::CONFIG_MAP].map(|kind| app.metadata_watch(app.watch(kind)));
    secrets.enqueue_referrers(&queue, &stacks);
    config_maps.enqueue_referrers(&queue, &stacks);
    let builder = Builder {
        kind: group.kind(),
        cluster: app.cluster.clone(),
        events: app.events.clone(),
        lookout: Lookout::start(app, &queue, &stacks),
        rivals: Rivals::start(app, group),
        adoptions: Adoptions::default(),
        queue: queue.clone(),
        settings,
        families,
        secrets,
        config_maps,
    };
    app.add_controller(&queue, &stacks, builder);
}
