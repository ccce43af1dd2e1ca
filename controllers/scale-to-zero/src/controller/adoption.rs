//! Keeps an ElastiService for each Service that an annotation puts to sleep, as
//! [`crate::plan::adoption`] decides. One reconcile covers one namespace.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use quintet::{
    app::App,
    cache::Cache,
    client::Cluster,
    controller::{Events, Reconciler, Releasing},
    meta::{Key, Meta, Owner, kinds},
    outcome::{Done, Error, Outcome, Result},
    queue::{PerKey, Queue},
};
use serde_json::json;

use super::context::Context;
use crate::{
    api::{CachedElastiService, ScaleTarget, TargetKind, annotations::mentions_sleep},
    model::{scaled_object::ScaledObject, workload::Workload},
    plan::adoption::{self, Adoption, NamespaceObjects, Request},
    watches::AdoptionWatches,
};

/// How often an Event is repeated while its cause lasts. Kubernetes keeps one for an hour.
const REMINDER: Duration = Duration::from_mins(30);
/// How often a Namespace is read where it cannot be watched.
const NAMESPACE_POLL: Duration = Duration::from_secs(30);

/// Has the leader reconcile each namespace that asks for ElastiServices.
pub fn adopt_annotated_services(app: &mut App, context: &Context) {
    let queue = Queue::new("scale-to-zero-adoption");
    let watches = AdoptionWatches::start(app, &queue, &context.watches);
    let adopter = Adopter {
        cluster: context.cluster.clone(),
        events: context.events.clone(),
        releasing: context.releasing.clone(),
        watches: watches.clone(),
        elasti_services: context.watches.elasti_services.clone(),
        scaled_objects: context.watches.scaled_objects.clone(),
        told: queue.per_key(),
    };
    app.add_reconciler_of_keys(
        &queue,
        watches.adopted.clone().cache(),
        move || watches.keys(),
        adopter,
    );
}

struct Adopter {
    cluster: Cluster,
    events: Events,
    releasing: Releasing,
    watches: Arc<AdoptionWatches>,
    elasti_services: Cache<CachedElastiService>,
    scaled_objects: Cache<ScaledObject>,
    /// For each namespace, what its objects were last told in an Event, and when.
    told: PerKey<HashMap<Owner, (Error, Instant)>>,
}

impl Reconciler for Adopter {
    async fn reconcile(&self, key: &Key) -> Outcome {
        if self.releasing.covers(&key.name) {
            return Ok(Done::gone());
        }
        let next_check = if self.watches.watches_namespaces() {
            REMINDER
        } else {
            NAMESPACE_POLL
        };
        let namespace = self.cluster.get_meta(kinds::NAMESPACE, key).await?;
        let is_asking = |meta: &Meta| {
            !meta.is_deleting() && (mentions_sleep(meta) || self.watches.asks(&meta.name))
        };
        let Some(namespace) = namespace.filter(is_asking) else {
            return Ok(if self.watches.watches_namespaces() {
                Done::gone()
            } else {
                Done::gone().requeue_after(next_check)
            });
        };

        let objects = self.read(namespace).await?;
        let mut problems = Vec::new();
        if let Err(error) = Request::of(&objects.namespace)
            && self.watches.watches_namespaces()
        {
            problems.push((objects.namespace.owner(kinds::NAMESPACE), error));
        }
        // A Service whose write fails does not hold up the others.
        let mut written = Ok(());
        for (service, adoption) in adoption::plan(&objects) {
            let owner = service.owner(kinds::SERVICE).unpaused();
            let result = self.apply(&owner, &adoption).await;
            if let Adoption::LeftAlone(error) | Adoption::Undecided(error) = adoption {
                problems.push((owner, error));
            } else if let Err(error) = &result {
                problems.push((owner, error.clone()));
            }
            written = written.and(result);
        }
        self.tell(key, problems);
        written.map(|()| Done::nothing().requeue_after(next_check))
    }
}

impl Adopter {
    /// Reads the Services and the workloads from the API server, since few namespaces need them whole.
    async fn read(&self, namespace: Meta) -> Result<NamespaceObjects> {
        let name = &namespace.name;
        let mut workloads = Vec::new();
        for kind in TargetKind::ALL {
            let listed: Vec<Workload> = match self.cluster.list(kind.kind(), name, "").await {
                // Argo Rollouts need not be installed.
                Err(error) if error.is_not_found() => Vec::new(),
                listed => listed?,
            };
            let with_target = |workload: Workload| {
                (
                    ScaleTarget::new(kind, &workload.metadata.meta.name),
                    workload,
                )
            };
            workloads.extend(listed.into_iter().map(with_target));
        }
        Ok(NamespaceObjects {
            services: self.cluster.list(kinds::SERVICE, name, "").await?,
            workloads,
            elasti_services: self.elasti_services.list(Some(name))?,
            scaled_objects: self.scaled_objects.list(Some(name))?,
            namespace,
        })
    }

    async fn apply(&self, service: &Owner, adoption: &Adoption) -> Result<()> {
        let adopted = &self.watches.adopted;
        match adoption {
            Adoption::Wanted(spec, annotations) => {
                let wanted = json!({"metadata": {"annotations": annotations}, "spec": spec});
                adopted
                    .apply(service, service.key.clone(), wanted)
                    .await
                    .map(drop)
            }
            Adoption::Unwanted | Adoption::LeftAlone(_) => adopted.prune(service, &[]).await,
            Adoption::Undecided(_) => Ok(()),
        }
    }

    /// Records an Event for each of a namespace's `problems` that is new, or due to be repeated.
    fn tell(&self, namespace: &Key, problems: Vec<(Owner, Error)>) {
        let mut before = self.told.remove(namespace).unwrap_or_default();
        let mut told = HashMap::new();
        for (object, error) in problems {
            let at = match before.remove(&object) {
                Some((known, at)) if known == error && at.elapsed() < REMINDER / 2 => at,
                _ => {
                    self.events.failure(&object, &error);
                    Instant::now()
                }
            };
            told.insert(object, (error, at));
        }
        self.told.insert(namespace.clone(), told);
    }
}
