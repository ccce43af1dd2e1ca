//! The part of a pass that is the same for every resource with a spec and a status: decoding,
//! finalizers, and turning the outcome into status and Events.

use jiff::Timestamp;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json, value::RawValue};

use crate::{
    cache::{Cache, Change, Projection},
    client::cluster::Written,
    controller::{
        Events, Reconciler, Releasing,
        conditions::Conclusion,
        run_loop::{RECONCILE_TIMEOUT, contain},
        status_schema::{RECHECK, StatusSchema},
        unsaved_status::UnsavedStatus,
    },
    meta::{Key, Meta, Owner, json},
    outcome::{Done, Error, Next, Outcome, Result},
    queue::Queue,
};

pub trait Spec: DeserializeOwned + PartialEq + Send + Sync + 'static {
    /// The index terms of what this spec refers to, usually from [`crate::meta::Kind::reference`].
    fn references(&self, _own_key: &Key) -> Vec<String> {
        Vec::new()
    }

    /// More index terms, for what an object's labels say.
    fn terms(_meta: &Meta) -> Vec<String> {
        Vec::new()
    }
}

pub trait Status:
    Serialize + DeserializeOwned + Default + Clone + PartialEq + Send + Sync + 'static
{
    /// False for kinds whose status is written through the main resource.
    const IS_SUBRESOURCE: bool = true;

    /// Records how the pass ended, in whatever form the API has room for.
    fn conclude(&mut self, conclusion: &Conclusion);
}

/// A resource that we manage. One whose spec does not decode can still be told so, and deleted.
#[derive(PartialEq, Deserialize)]
#[serde(from = "Parts", bound = "S: Spec, T: Status")]
pub struct Object<S, T> {
    pub meta: Meta,
    pub spec: Result<S>,
    pub status: T,
}

#[derive(Deserialize)]
struct Parts {
    metadata: Meta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl<S: Spec, T: Status> From<Parts> for Object<S, T> {
    fn from(
        Parts {
            metadata,
            spec,
            status,
        }: Parts,
    ) -> Self {
        let spec = json::decode(spec.as_ref().map_or("{}", |spec| spec.get()));
        let status = status
            .and_then(|status| json::decode(status.get()).ok())
            .unwrap_or_default();
        Self {
            meta: metadata,
            spec: spec.map_err(|why| Error::invalid_spec(why).context("spec")),
            status,
        }
    }
}

impl<S: Spec, T: Status> Projection for Object<S, T> {
    fn index(&self, key: &Key) -> Vec<String> {
        self.spec
            .iter()
            .flat_map(|spec| spec.references(key))
            .chain(S::terms(&self.meta))
            .collect()
    }
}

impl<S: Spec, T> Object<S, T> {
    /// Whether nothing differs but what passes themselves write.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        let ours = &self.meta;
        let theirs = &other.meta;
        self.spec == other.spec
            && (&ours.uid, &ours.labels, &ours.annotations)
                == (&theirs.uid, &theirs.labels, &theirs.annotations)
            && (ours.is_deleting(), &ours.finalizers) == (theirs.is_deleting(), &theirs.finalizers)
    }
}

/// The domain's side of a pass. What a method leaves in `status` is written even if it fails.
/// If that write cannot be made, the next pass is given it.
pub trait Controller: Send + Sync + 'static {
    type Spec: Spec;
    type Status: Status;

    /// Added before a [`Self::reconcile`] that needs it, and removed once [`Self::finalize`] is ready.
    const FINALIZER: Option<&'static str> = None;

    /// For a finalizer that is needed only at times. Asked before each [`Self::reconcile`].
    fn needs_finalizer(&self, _meta: &Meta) -> bool {
        true
    }

    /// For what the watch's selector cannot say. An object that is not ours is never written.
    fn is_ours(&self, _meta: &Meta) -> bool {
        true
    }

    fn reconcile(
        &self,
        meta: &Meta,
        spec: &Self::Spec,
        status: &mut Self::Status,
    ) -> impl Future<Output = Outcome> + Send;

    /// Undoes what must not outlive the object, or our care of it. `spec` is `None` if it does not decode.
    fn finalize(
        &self,
        _meta: &Meta,
        _spec: Option<&Self::Spec>,
        _status: &mut Self::Status,
    ) -> impl Future<Output = Outcome> + Send {
        async { Ok(Done::nothing()) }
    }

    /// Drops what is held in memory for a key, when it leaves the cache and when we lose the Lease.
    /// The object may still be there, so nothing may be destroyed here.
    fn forget(&self, _key: &Key) {}
}

pub(crate) struct ResourceReconciler<C: Controller> {
    pub controller: C,
    pub objects: Cache<Object<C::Spec, C::Status>>,
    pub events: Events,
    /// The objects that it covers are finalized, deleted or not.
    pub releasing: Releasing,
    pub schema: StatusSchema,
    pub unsaved: UnsavedStatus,
}

pub(crate) fn enqueue<S: Spec, T>(queue: &Queue, change: &Change<Object<S, T>>) {
    match change.old.zip(change.new) {
        Some((old, new)) if old.asks_the_same_as(new) => {
            queue.add_unless_failing(change.key.clone())
        }
        _ => queue.add(change.key.clone(), change.priority),
    }
}

impl<C: Controller> Reconciler for ResourceReconciler<C> {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let Some(object) = self
            .objects
            .get(key)?
            .filter(|object| self.controller.is_ours(&object.meta))
        else {
            self.forget(key);
            return Ok(Done::nothing());
        };
        let mut meta = object.meta.clone();
        let mut status = self.unsaved.resume(&meta, &object.status);
        if self.is_leaving(&meta) && !self.awaits_finalizing(&meta).await? {
            return Ok(Done::nothing());
        }
        let outcome = contain(
            RECONCILE_TIMEOUT,
            self.act(&mut meta, &object.spec, &mut status),
        )
        .await;
        let owner = meta.owner(self.objects.kind());
        match &outcome {
            Ok(done) if done.ready && meta.is_deleting() => return outcome,
            Err(error) if error.next == Next::Requeue => {
                self.unsaved.keep(&meta, &object.status, &status);
                return outcome;
            }
            _ => {}
        }
        // Only the report changes: the pass keeps its timers and its retries.
        let reported = if owner.paused {
            meta.check_pause().and(outcome.clone())
        } else {
            outcome.clone()
        };
        if let Err(error) = &reported {
            self.events.failure(&owner, error);
        }
        let mut concluded = status.clone();
        concluded.conclude(&Conclusion {
            outcome: &reported,
            generation: meta.generation,
            paused: owner.paused,
            now: Timestamp::now(),
        });
        let written = self
            .write_status(&owner, &meta, &object.status, &concluded)
            .await;
        let trimmed = written.inspect_err(|_| self.unsaved.keep(&meta, &object.status, &status))?;
        outcome.map(|done| {
            if trimmed {
                done.requeue_after(RECHECK)
            } else {
                done
            }
        })
    }

    fn forget(&self, key: &Key) {
        self.unsaved.forget(key);
        self.controller.forget(key);
    }
}

impl<C: Controller> ResourceReconciler<C> {
    async fn act(
        &self,
        meta: &mut Meta,
        spec: &Result<C::Spec>,
        status: &mut C::Status,
    ) -> Outcome {
        if self.is_leaving(meta) {
            let done = self
                .controller
                .finalize(meta, spec.as_ref().ok(), status)
                .await?;
            if done.ready {
                self.set_finalizer(meta, false).await?;
            }
            return Ok(done);
        }
        let spec = spec.as_ref().map_err(Error::clone)?;
        self.set_finalizer(meta, self.controller.needs_finalizer(meta))
            .await?;
        self.controller.reconcile(meta, spec, status).await
    }

    fn is_leaving(&self, meta: &Meta) -> bool {
        self.releasing.covers(&meta.namespace) || meta.is_deleting()
    }

    /// Asks the server. The write that lets an object go returns its old version, so the cache cannot
    /// be waited for, and goes on showing our finalizer for a moment.
    async fn awaits_finalizing(&self, meta: &Meta) -> Result<bool> {
        if !Self::has_finalizer(meta) {
            return Ok(false);
        }
        let watch = self.objects.watch();
        let live = watch
            .cluster
            .get::<Written<IgnoredAny>>(watch.kind, &meta.key())
            .await?;
        Ok(live.is_some_and(|live| {
            live.metadata.uid == meta.uid && Self::has_finalizer(&live.metadata)
        }))
    }

    pub fn has_finalizer(meta: &Meta) -> bool {
        C::FINALIZER.is_some_and(|name| meta.has_finalizer(name))
    }

    async fn set_finalizer(&self, meta: &mut Meta, present: bool) -> Result<()> {
        if let Some(name) = C::FINALIZER.filter(|name| meta.has_finalizer(name) != present) {
            *meta = self
                .patch(meta, "", meta.finalizer_patch(name, present))
                .await?
                .metadata;
        }
        Ok(())
    }

    /// Says whether the CRD lacks room for some of it.
    async fn write_status(
        &self,
        owner: &Owner,
        meta: &Meta,
        old: &C::Status,
        new: &C::Status,
    ) -> Result<bool> {
        let mut old = json::encode(old)?;
        let mut new = json::encode(new)?;
        let trimmed = self.schema.trim(&mut old) | self.schema.trim(&mut new);
        let Some(patch) = json::merge_patch(&old, &new) else {
            return Ok(trimmed);
        };
        let part = if C::Status::IS_SUBRESOURCE {
            "status"
        } else {
            ""
        };
        let written = self.patch(meta, part, json!({"status": patch})).await;
        let stored = written
            .inspect_err(|error| self.events.failure(owner, error))?
            .status;
        Ok(self.schema.learn(&patch, &stored) || trimmed)
    }

    /// Lands only on the version of the object that this pass read.
    async fn patch(&self, meta: &Meta, part: &str, patch: Value) -> Result<Written<Value>> {
        let watch = self.objects.watch();
        let patch = json::on_version(&meta.resource_version, patch);
        let written = match watch
            .cluster
            .merge_and_read(watch.kind, &meta.key(), part, &patch)
            .await
        {
            Err(error) if error.is_not_found() => Err(Error {
                next: Next::Requeue,
                ..error
            }),
            result => result,
        }?;
        self.objects.catch_up(&written.metadata).await;
        Ok(written)
    }
}
