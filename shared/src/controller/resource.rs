//! The part of a reconcile that is the same for every resource with a spec and a status: the
//! finalizer, and turning the outcome into status and Events.

use jiff::Timestamp;

use super::{
    conditions::{Conclusion, ConditionUpdate},
    events::Events,
    object::{Object, Spec, Status},
    releasing::Releasing,
    run_loop::{RECONCILE_TIMEOUT, Reconciler, catch_panic_and_timeout},
    status_schema::{self, StatusSchema},
    unsaved_status::UnsavedStatus,
};
use crate::{
    cache::Cache,
    meta::{Key, Meta, json},
    outcome::{Completion, Done, Error, Next, Outcome, Result},
    queue::Queue,
};

/// The part of a reconcile that is particular to one resource.
///
/// What a method leaves in `status` is written even if the method fails. If that write cannot be
/// made, the next reconcile starts from the unwritten status.
pub trait Controller: Send + Sync + 'static {
    type Spec: Spec;
    type Status: Status;

    /// The finalizer that is added before [`Self::reconcile`], and removed once [`Self::finalize`]
    /// returns a ready [`Done`].
    const FINALIZER: Option<&'static str> = None;

    /// Whether the object needs the finalizer now. It is asked before each [`Self::reconcile`].
    fn needs_finalizer(&self, _meta: &Meta) -> bool {
        true
    }

    /// Whether this controller manages the object, where the watch's selector cannot say so. An
    /// object that it does not manage is never written.
    fn manages(&self, _meta: &Meta) -> bool {
        true
    }

    /// Brings the cluster in line with `spec`. An error is a report with no further conditions.
    fn reconcile(
        &self,
        meta: &Meta,
        spec: &Self::Spec,
        status: &mut Self::Status,
    ) -> impl Future<Output = Result<Report>> + Send;

    /// Cleans up when the object is deleted or released. `spec` is `None` if it does not decode.
    fn finalize(
        &self,
        _meta: &Meta,
        _spec: Option<&Self::Spec>,
        _status: &mut Self::Status,
    ) -> impl Future<Output = Result<Report>> + Send {
        async { Ok(Done::nothing().into()) }
    }

    /// See [`Reconciler::forget`].
    fn forget(&self, _key: &Key) {}
}

/// What a [`Controller`] found: the outcome, which becomes `Ready`, and any further conditions.
pub struct Report {
    pub outcome: Outcome,
    pub conditions: Vec<ConditionUpdate>,
}

impl From<Done> for Report {
    fn from(done: Done) -> Self {
        Self {
            outcome: Ok(done),
            conditions: Vec::new(),
        }
    }
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self {
            outcome: Err(error),
            conditions: Vec::new(),
        }
    }
}

/// Makes a [`Reconciler`] of a [`Controller`].
pub(crate) struct ResourceReconciler<C: Controller> {
    controller: C,
    objects: Cache<Object<C::Spec, C::Status>>,
    events: Events,
    releasing: Releasing,
    schema: StatusSchema,
    unsaved: UnsavedStatus,
}

impl<C: Controller> Reconciler for ResourceReconciler<C> {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let object = match self.objects.get(key)? {
            Some(object) if self.controller.manages(&object.meta) => object,
            _ => return Ok(Done::gone()),
        };
        let mut meta = object.meta.clone();
        let mut status = self.unsaved.resume(&meta, &object.status);
        if self.is_to_be_finalized(&meta) && !self.still_has_finalizer(&meta).await? {
            return Ok(Done::nothing());
        }

        let work = self.reconcile_or_finalize(&mut meta, &object.spec, &mut status);
        let report = catch_panic_and_timeout(RECONCILE_TIMEOUT, work)
            .await
            .unwrap_or_else(Report::from);
        if meta.is_deleting() && is_ready(&report.outcome) {
            return report.outcome;
        }
        if is_requeue(&report.outcome) {
            self.unsaved.keep(&meta, &object.status, &status);
            return report.outcome;
        }

        let concluded = self.conclude(&meta, status.clone(), &report);
        match self.write_status(&meta, &object.status, &concluded).await {
            Ok(Stored::Whole) => report.outcome,
            Ok(Stored::InPart) => Ok(report.outcome?.requeue_after(status_schema::RECHECK)),
            Err(error) => {
                self.events
                    .failure(&meta.owner(self.objects.kind()), &error);
                self.unsaved.keep(&meta, &object.status, &status);
                Err(error)
            }
        }
    }

    fn forget(&self, key: &Key) {
        self.controller.forget(key);
    }
}

/// How much of a status the CRD has room for.
enum Stored {
    Whole,
    InPart,
}

impl<C: Controller> ResourceReconciler<C> {
    /// Also has each change to `objects` add its key to `queue`.
    pub fn new(
        controller: C,
        queue: &Queue,
        objects: &Cache<Object<C::Spec, C::Status>>,
        events: Events,
        releasing: Releasing,
    ) -> Self {
        let unsaved = UnsavedStatus::new(queue);
        let queue = queue.clone();
        objects.on_change(move |change| match (change.old, change.new) {
            (Some(old), Some(new)) if old.differs_only_in_status(new) => {
                queue.add_unless_failing(change.key.clone());
            }
            _ => queue.add(change.key.clone(), change.priority),
        });
        Self {
            controller,
            objects: objects.clone(),
            events,
            releasing,
            schema: StatusSchema::default(),
            unsaved,
        }
    }

    /// Calls the controller, with the finalizer added before or removed after. `meta` is updated
    /// by those writes.
    async fn reconcile_or_finalize(
        &self,
        meta: &mut Meta,
        spec: &Result<C::Spec>,
        status: &mut C::Status,
    ) -> Result<Report> {
        if self.is_to_be_finalized(meta) {
            let report = self
                .controller
                .finalize(meta, spec.as_ref().ok(), status)
                .await?;
            if is_ready(&report.outcome) {
                self.set_finalizer(meta, false).await?;
            }
            return Ok(report);
        }
        let spec = spec.as_ref().map_err(Error::clone)?;
        self.set_finalizer(meta, self.controller.needs_finalizer(meta))
            .await?;
        self.controller.reconcile(meta, spec, status).await
    }

    fn is_to_be_finalized(&self, meta: &Meta) -> bool {
        meta.is_deleting() || self.releasing.covers(&meta.namespace)
    }

    /// Confirms with a live read that the object has the finalizer. The write that removes an
    /// object's last finalizer returns the old resource version, so it cannot wait for the cache,
    /// and the cache goes on showing the finalizer for a moment.
    async fn still_has_finalizer(&self, meta: &Meta) -> Result<bool> {
        let Some(finalizer) = C::FINALIZER else {
            return Ok(false);
        };
        if !meta.has_finalizer(finalizer) {
            return Ok(false);
        }
        let live = self
            .objects
            .cluster()
            .get_meta(self.objects.kind(), &meta.key())
            .await?;
        Ok(live.is_some_and(|live| live.uid == meta.uid && live.has_finalizer(finalizer)))
    }

    async fn set_finalizer(&self, meta: &mut Meta, present: bool) -> Result<()> {
        if let Some(finalizer) = C::FINALIZER
            && meta.has_finalizer(finalizer) != present
        {
            let patch = meta.finalizer_patch(finalizer, present);
            *meta = self
                .objects
                .patch(&meta.version(), patch)
                .await
                .map_err(requeue_if_gone)?;
        }
        Ok(())
    }

    /// Records `report` in `status`, and a failure in an Event too.
    fn conclude(&self, meta: &Meta, mut status: C::Status, report: &Report) -> C::Status {
        let owner = meta.owner(self.objects.kind());
        // An unreadable pause annotation is reported in place of the outcome. The queue still goes
        // by the outcome, so that the object keeps its timers and its retries.
        let outcome = match meta.check_pause() {
            Err(error) if owner.paused => Err(error),
            _ => report.outcome.clone(),
        };
        if let Err(error) = &outcome {
            self.events.failure(&owner, error);
        }
        status.conclude(&Conclusion {
            outcome: &outcome,
            conditions: &report.conditions,
            generation: meta.generation,
            paused: owner.paused,
            now: Timestamp::now(),
        });
        status
    }

    /// Writes the fields that have changed and that the CRD is not known to lack.
    async fn write_status(&self, meta: &Meta, old: &C::Status, new: &C::Status) -> Result<Stored> {
        let missing = self.schema.missing_fields();
        let old = status_schema::without(json::encode(old)?, &missing);
        let new = status_schema::without(json::encode(new)?, &missing);
        let written = self
            .objects
            .write_status(&meta.version(), C::Status::SUBRESOURCE, &old, &new)
            .await
            .map_err(requeue_if_gone)?;
        let pruned = written.map_or(Vec::new(), |written| written.pruned_fields);
        if missing.is_empty() && pruned.is_empty() {
            return Ok(Stored::Whole);
        }
        self.schema.add_missing_fields(pruned);
        Ok(Stored::InPart)
    }
}

fn is_ready(outcome: &Outcome) -> bool {
    outcome.as_ref().is_ok_and(|done| done.ready)
}

/// Whether the object that was read is known to be stale, so that a status write would conflict.
fn is_requeue(outcome: &Outcome) -> bool {
    match outcome {
        Ok(done) => done.completion == Completion::Requeue,
        Err(error) => error.next == Next::Requeue,
    }
}

/// An object that was deleted during its reconcile is no failure to report.
fn requeue_if_gone(mut error: Error) -> Error {
    if error.is_not_found() {
        error.next = Next::Requeue;
    }
    error
}
