//! The reconcile of the objects that all callers rely on.

use std::sync::Arc;

use quintet::{
    app::App,
    cache::Scope,
    children::{Children, Ownership},
    controller::Reconciler,
    meta::{Key, Owner, kinds},
    outcome::{Done, Outcome, Result},
    queue::Queue,
};
use serde_json::json;
use tokio::sync::Mutex;

use crate::{
    api::{
        Settings,
        kinds::{DESTINATION_RULE, ENVOY_FILTER, SERVICE_ENTRY, VIRTUAL_SERVICE},
        names::NAME,
    },
    metrics::METRICS,
    plan::index::CommonObject,
    watches::Indexer,
};

/// Applies and prunes the objects of first calls, and the log service's DestinationRule.
#[derive(Clone)]
pub struct CommonObjects {
    /// The children, in the order in which they are pruned: no route is ever without its cluster,
    /// and no cluster without its rule.
    pub children: [Children; 4],
    owner: Owner,
    indexer: Indexer,
    /// What the objects were last made to match. The lock keeps an older index from undoing that.
    matched: Arc<Mutex<Option<Arc<[CommonObject]>>>>,
}

impl CommonObjects {
    pub fn start(app: &mut App, queue: &Queue, indexer: Indexer, settings: &Settings) -> Self {
        let ownership = Ownership::by_instance_label(NAME, &app.instance);
        let [routes, entries, rules] = [VIRTUAL_SERVICE, SERVICE_ENTRY, DESTINATION_RULE]
            .map(|kind| app.optional_children(app.watch_own(kind), ownership.clone(), queue));
        // The controller may write one EnvoyFilter by name, so no right to the whole kind is checked.
        let Key { namespace, name } = settings.envoy_filter();
        let watch = app.watch(ENVOY_FILTER).within(Scope::only(namespace));
        let filters = Children::start(
            watch.with_fields(format!("metadata.name={name}")),
            ownership,
        );
        app.add_optional(filters.cache());
        filters.enqueue_owners(queue);
        let children = [routes, entries, rules, filters];
        let owner = Owner::named(kinds::SERVICE, settings.own_service.clone());
        let this = Self {
            children,
            owner,
            indexer,
            matched: Arc::default(),
        };
        app.add_reconciler(queue, this.children[0].cache(), this.clone());
        this
    }

    /// Makes the objects match the newest index. A contested object does not hold up the others.
    pub async fn ensure(&self) -> Result<()> {
        let mut matched = self.matched.lock().await;
        let index = self.indexer.current().await?;
        let Some(objects) = &index.common else {
            return Ok(());
        };
        if matched
            .as_ref()
            .is_some_and(|matched| Arc::ptr_eq(matched, objects) || matched == objects)
        {
            *matched = Some(objects.clone());
            return Ok(());
        }
        // After a failure below, the objects match neither the old index nor the new one.
        *matched = None;
        let mut contested = Ok(());
        for object in &**objects {
            for children in self
                .children
                .iter()
                .filter(|children| children.kind() == object.kind)
            {
                match children
                    .apply(
                        &self.owner,
                        object.key.clone(),
                        json!({"spec": object.spec}),
                    )
                    .await
                {
                    Err(error) if error.is_contested() => contested = Err(error),
                    wrote => METRICS.count_write(object.kind, wrote?),
                }
            }
        }
        for children in &self.children {
            let wanted = objects
                .iter()
                .filter(|object| object.kind == children.kind());
            children
                .prune(
                    &self.owner,
                    &wanted.map(|object| &*object.key.name).collect::<Vec<_>>(),
                )
                .await?;
        }
        contested?;
        *matched = Some(objects.clone());
        Ok(())
    }
}

impl Reconciler for CommonObjects {
    async fn reconcile(&self, _: &Key) -> Outcome {
        *self.matched.lock().await = None;
        self.ensure().await.map(|()| Done::nothing())
    }
}
