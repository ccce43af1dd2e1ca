//! The watches behind the annotations that ask for ElastiServices. Their queue has the names of
//! namespaces, since a Service is judged together with the rest of its namespace.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use quintet::{
    app::App,
    cache::{Cache, Scope, WatchEvent},
    children::{Children, Ownership},
    meta::{Key, kinds},
    queue::Queue,
};

use super::caches::Watches;
use crate::{
    api::{CachedElastiService, Spec, kinds::ELASTI_SERVICE, names::NAME},
    model::service_selector::{AnnotatedNamespace, ServiceSelector},
};

/// How long changes are collected, as an install makes many within a moment.
const BATCH_WINDOW: Duration = Duration::from_secs(1);

/// The caches that tell which namespaces ask for ElastiServices.
pub struct AdoptionWatches {
    /// The ElastiServices that the controller keeps, each for the Service that owns it.
    pub adopted: Children,
    scope: Scope,
    /// `None` in an installation that is confined to some namespaces, which may not watch them.
    namespaces: Option<Cache<AnnotatedNamespace>>,
    services: Cache<ServiceSelector>,
    elasti_services: Cache<CachedElastiService>,
}

impl AdoptionWatches {
    /// Starts the caches, and has any change in a namespace that [asks](Self::asks) add that
    /// namespace to `queue`.
    pub fn start(app: &mut App, queue: &Queue, watches: &Watches) -> Arc<Self> {
        let adopted = Children::start(
            app.watch(ELASTI_SERVICE),
            Ownership::by_owner_reference(NAME),
        );
        app.add_required(adopted.cache());
        app.check_rbac(&app.watch(ELASTI_SERVICE), &["create", "delete"]);
        app.check_rbac(&app.watch(kinds::NAMESPACE), &["get"]);
        let namespaces = (app.scope == Scope::All)
            .then(|| app.cache(app.watch(kinds::NAMESPACE).metadata_only()));
        let adoption = Arc::new(Self {
            adopted,
            scope: app.scope.clone(),
            namespaces,
            services: watches.services.clone(),
            elasti_services: watches.elasti_services.clone(),
        });
        adoption.enqueue_changes(queue, watches);
        adoption
    }

    /// Whether the caches show anything in `namespace` that calls for ElastiServices, or one that
    /// the controller keeps.
    pub fn asks(&self, namespace: &str) -> bool {
        let is_annotated = self.namespaces.as_ref().is_some_and(|cache| {
            matches!(cache.get(&Key::global(namespace)), Ok(Some(object)) if object.mentions_sleep())
        });
        is_annotated
            || !self.services.keys_with(namespace).is_empty()
            || !self.adopted.cache().keys(Some(namespace)).is_empty()
            || !self
                .elasti_services
                .keys_with(&Spec::unqueried_in(namespace))
                .is_empty()
    }

    /// The namespaces to reconcile at a start.
    pub fn keys(&self) -> Vec<Key> {
        let names: BTreeSet<String> = match (&self.scope, &self.namespaces) {
            (Scope::Namespaces(names), _) => names.iter().cloned().collect(),
            (Scope::All, cache) => {
                let all = cache.iter().flat_map(|cache| cache.keys(None));
                all.map(|key| key.name)
                    .filter(|name| self.asks(name))
                    .collect()
            }
        };
        names.into_iter().map(Key::global).collect()
    }

    /// Whether a change of a Namespace's annotations is announced.
    pub fn watches_namespaces(&self) -> bool {
        self.namespaces.is_some()
    }

    fn enqueue_changes(self: &Arc<Self>, queue: &Queue, watches: &Watches) {
        let (this, queue) = (Arc::downgrade(self), queue.clone());
        let changed = move |namespace: &str| {
            if this.upgrade().is_some_and(|this| this.asks(namespace)) {
                queue.add_after(Key::global(namespace), BATCH_WINDOW);
            }
        };
        if let Some(namespaces) = &self.namespaces {
            let changed = changed.clone();
            namespaces.on_change(move |change| changed(&change.key.name));
        }
        let service_changed = changed.clone();
        self.services
            .on_change(move |change| service_changed(&change.key.namespace));
        let scaled_object_changed = changed.clone();
        watches
            .scaled_objects
            .on_change(move |change| scaled_object_changed(&change.key.namespace));
        let elasti_service_changed = changed.clone();
        self.elasti_services
            .on_change(move |change| match (change.old, change.new) {
                (Some(old), Some(new)) if old.differs_only_in_status(new) => {}
                _ => elasti_service_changed(&change.key.namespace),
            });
        for workloads in &watches.workloads {
            let changed = changed.clone();
            workloads.on_event(move |event| {
                if let WatchEvent::Changed(key) = event {
                    changed(&key.namespace);
                }
            });
        }
    }
}
