//! One pass over a CStorVolumeReplica: look at the disk, plan, take one step.

use std::time::Duration;

use jiff::Timestamp;
use quintet::{Cache, Cluster, Controller, Done, Error, Events, Key, Meta, Outcome, Queue, Result};
use serde_json::json;

use crate::{
    api::{Api, Managed, Spec, Status},
    engine::{Dataset, Engine, Name, OnDisk},
    plan::{Step, check_destroy, plan},
};

const VOLUME_LABEL: &str = "cstorvolume.openebs.io/name";

pub struct Replicas<E> {
    pub api: Api,
    pub pool: Name,
    /// The pool's replicas, in each API.
    pub neighbours: Vec<Cache<Managed>>,
    pub engine: E,
    pub cluster: Cluster,
    pub events: Events,
    pub queue: Queue,
    pub resync: Duration,
}

impl<E: Engine> Controller for Replicas<E> {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some("cstorvolumereplica.openebs.io/finalizer");

    async fn reconcile(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Outcome {
        let dataset = self.dataset(meta)?;
        if let Some(holder) = self.other_holder(meta)? {
            return Err(Error::wait(
                "VolumeClaimed",
                format!("{dataset} belongs to replica {holder}; it is left alone"),
            ));
        }
        let disk = self.inspect(meta, &dataset, status).await?;
        match plan(&self.api, meta, spec, status.phase(), disk.as_ref())? {
            Step::StoreId(id) => {
                let patch = json!({"metadata": {"resourceVersion": meta.resource_version}, "spec": {"replicaid": id}});
                self.cluster.merge(self.api.kind, &meta.key(), &patch).await?;
                Err(Error::reread("IdStored", "the replica has its id"))
            }
            Step::Create(_) if meta.is_paused() => Ok(Done::pending("Paused", "paused, so no volume is created")),
            Step::Create(volume) => {
                self.confirm(meta).await?;
                self.engine.create(&dataset, &volume).await?;
                self.events.normal(&meta.owner(self.api.kind), "Created", &format!("created {dataset}"));
                Ok(Done::pending("Created", "").again_after(Duration::ZERO))
            }
            Step::Enter(phase) => {
                status.enter(phase, Timestamp::now());
                let Some(volume) = disk else { return Ok(Done::pending("Lost", format!("{dataset} has gone"))) };
                let space = |property| volume.space.get(property).cloned().unwrap_or_default();
                status.capacity = Some(self.api.capacity.map(|(key, property)| (key.into(), space(property))).into());
                Ok(Done::ready(phase, target_note(phase, spec, &volume)))
            }
        }
    }

    async fn finalize(&self, meta: &Meta, spec: Option<&Spec>, status: &mut Status) -> Outcome {
        // No volume can have been made under a name that is not valid.
        let Ok(dataset) = self.dataset(meta) else { return Ok(Done::nothing()) };
        if self.other_holder(meta)?.is_some() {
            return Ok(Done::nothing());
        }
        let Some(volume) = self.inspect(meta, &dataset, status).await? else { return Ok(Done::nothing()) };
        check_destroy(spec.map_or("", |spec| &spec.replicaid), &volume)?;
        self.confirm(meta).await?;
        self.engine.destroy(&dataset).await.inspect_err(|_| status.enter("DeletionFailed", Timestamp::now()))?;
        self.events.normal(&meta.owner(self.api.kind), "Destroyed", &format!("destroyed {dataset}"));
        // The finalizer goes when the next pass has seen that the volume is gone.
        Ok(Done::pending("Destroyed", "").again_after(Duration::ZERO))
    }
}

impl<E: Engine> Replicas<E> {
    fn dataset(&self, meta: &Meta) -> Result<Dataset> {
        let volume = Name::new(meta.label(VOLUME_LABEL).unwrap_or_default());
        let volume = volume.map_err(|why| Error::invalid_spec(format!("the label {VOLUME_LABEL}: {why}")))?;
        Ok(Dataset { pool: self.pool.clone(), volume })
    }

    /// Of the replicas that name one volume, it belongs to the oldest that has an id.
    fn other_holder(&self, meta: &Meta) -> Result<Option<Key>> {
        let mut claimants = Vec::new();
        for cache in &self.neighbours {
            claimants.extend(
                cache.list(None)?.into_iter().filter(|(_, it)| it.meta.label(VOLUME_LABEL) == meta.label(VOLUME_LABEL)),
            );
        }
        let lacks_id = |replica: &Managed| replica.spec.as_ref().is_ok_and(|spec| spec.replicaid.is_empty());
        let holder =
            claimants.into_iter().min_by_key(|(_, replica)| (lacks_id(replica), replica.meta.creation_timestamp));
        Ok(holder.filter(|(_, replica)| replica.meta.uid != meta.uid).map(|(key, _)| key))
    }

    async fn inspect(&self, meta: &Meta, dataset: &Dataset, status: &mut Status) -> Result<Option<OnDisk>> {
        // Nothing tells us when the disk changes.
        self.queue.add_after(meta.key(), self.resync);
        self.engine.inspect(dataset).await.inspect_err(|_| {
            // These phases decide a later creation's vote, and must survive an outage.
            if !matches!(status.phase(), "" | "Init" | "Recreate") {
                status.enter("Offline", Timestamp::now());
            }
        })
    }

    /// The disk has no preconditions, so before touching it we make sure that the cached object is
    /// current and that we still lead.
    async fn confirm(&self, meta: &Meta) -> Result<()> {
        let live = self.cluster.get::<Managed>(self.api.kind, &meta.key()).await?;
        if live.is_none_or(|live| live.meta.resource_version != meta.resource_version) {
            return Err(Error::reread("Conflict", "the replica has changed"));
        }
        self.cluster.check_leadership()
    }
}

fn target_note(phase: &str, spec: &Spec, volume: &OnDisk) -> String {
    match phase {
        _ if volume.target != spec.target_ip => {
            format!("the volume's target is {:?}, not spec.targetIP; set it with zfs", volume.target)
        }
        "Offline" => format!("the target at {} has not connected", volume.target),
        _ => String::new(),
    }
}
