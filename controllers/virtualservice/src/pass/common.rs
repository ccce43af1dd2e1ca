//! Keeps the objects in our own namespace that all callers rely on.

use std::sync::{Arc, Weak};

use quintet::{
    app::App,
    children::{Children, Ownership},
    controller::Reconciler,
    meta::{Key, Owner, kinds},
    outcome::{Done, Outcome, Result},
    queue::Queue,
};
use serde_json::json;
use tokio::sync::Mutex;

use crate::{
    NAME,
    api::{DESTINATION_RULE, SERVICE_ENTRY, VIRTUAL_SERVICE},
    metrics::METRICS,
    settings::Settings,
    survey::{Survey, keeper::Surveys},
};

#[derive(Clone)]
pub struct CommonObjects {
    /// In the order in which they go: the ServiceEntry must never be without its rules.
    pub children: [Children; 3],
    owner: Owner,
    surveys: Surveys,
    /// The survey that they were last made to match. Holding it keeps an older one from undoing that.
    matched: Arc<Mutex<Weak<Survey>>>,
}

impl CommonObjects {
    pub fn manage(app: &mut App, queue: &Queue, surveys: Surveys, settings: &Settings) -> Self {
        let manager = Ownership::by_instance_label(NAME, &app.instance);
        let children = [SERVICE_ENTRY, VIRTUAL_SERVICE, DESTINATION_RULE]
            .map(|kind| app.optional_children(app.watch_own(kind), manager.clone(), queue));
        let owner = Owner::named(kinds::SERVICE, settings.own_service.clone());
        let this = Self {
            children,
            owner,
            surveys,
            matched: Arc::default(),
        };
        app.add_reconciler(queue, this.children[0].cache(), this.clone());
        this
    }

    /// Returns once they match the newest survey. One that is contested does not hold up the others.
    pub async fn ensure(&self) -> Result<()> {
        let mut matched = self.matched.lock().await;
        let survey = self.surveys.current().await?;
        let Some(objects) = survey
            .common
            .as_ref()
            .filter(|_| matched.as_ptr() != Arc::as_ptr(&survey))
        else {
            return Ok(());
        };
        let mut contested = Ok(());
        for object in objects {
            for children in self
                .children
                .iter()
                .filter(|children| children.kind() == object.kind)
            {
                let key = self.owner.key.sibling(&object.name);
                match children
                    .apply(&self.owner, key, json!({"spec": object.spec}))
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
                    &wanted.map(|object| &*object.name).collect::<Vec<_>>(),
                )
                .await?;
        }
        contested?;
        *matched = Arc::downgrade(&survey);
        Ok(())
    }
}

impl Reconciler for CommonObjects {
    async fn reconcile(&self, _: &Key) -> Outcome {
        *self.matched.lock().await = Weak::new();
        self.ensure().await.map(|()| Done::nothing())
    }
}
