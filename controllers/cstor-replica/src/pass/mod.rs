//! One pass over a CStorVolumeReplica: look at the disk, plan, take one step.

mod leave;
pub mod sweep;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::SyncState,
    client::Cluster,
    controller::{Controller, Events},
    meta::{Key, Meta},
    outcome::{Done, Error, Next, Outcome, Result},
    queue::Queue,
};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::{
    NAME,
    api::{FINALIZER, INIT, IS_RESTORE, Managed, OFFLINE, RESTORE_COMPLETED, Spec, Status},
    claims::{MISLABELLED, WRONG_POOL},
    disk::Disk,
    engine::{Engine, Inventory, Name, OnDisk, REPLICA_ID, TARGET},
    metrics::METRICS,
    plan::{FOREIGN, Replica, Step},
    roll::{Part, Roll, volume_of},
    status,
    version::Upgrade,
};

const TURN_POLL: Duration = Duration::from_secs(1);

/// Sets the leader to work on each API, and returns their queues.
pub fn manage<E: Engine>(
    app: &mut App,
    roll: &Roll,
    disk: &Arc<Disk<E>>,
    resync: Duration,
) -> Vec<Queue> {
    let mut queues = Vec::new();
    for part in &roll.parts {
        let queue = Queue::new(part.api.controller);
        app.check_rbac(&app.watch(part.api.kind), &["get", "list", "watch"]);
        part.margins.enqueue_changed(&queue);
        let replicas = Replicas {
            part: part.clone(),
            roll: roll.clone(),
            disk: disk.clone(),
            cluster: app.cluster.clone(),
            events: app.events.clone(),
            slow_turns: Semaphore::new((app.workers_per_queue() / 2).max(1).into()),
            lost_after: resync * 4,
        };
        app.add_controller(&queue, &part.replicas, replicas);
        queues.push(queue);
    }
    // Either API will do, but one that is installed must be readable.
    let caches: Vec<_> = roll
        .parts
        .iter()
        .map(|part| part.replicas.clone())
        .collect();
    app.unready_while(move || {
        let none_installed = caches
            .iter()
            .all(|cache| cache.sync_state() == SyncState::Absent);
        let relevant = caches
            .iter()
            .filter(|cache| none_installed || cache.sync_state() != SyncState::Absent);
        relevant
            .filter_map(|cache| cache.sync_state().problem(cache.kind()))
            .reduce(|all, one| format!("{all}\n{one}"))
    });
    queues
}

struct Replicas<E> {
    part: Part,
    roll: Roll,
    disk: Arc<Disk<E>>,
    cluster: Cluster,
    events: Events,
    /// For calls that wait for a disconnect. There are fewer than workers, so the rest go on.
    slow_turns: Semaphore,
    /// How long the pool must have been away before a replica is given up.
    lost_after: Duration,
}

impl<E: Engine> Controller for Replicas<E> {
    type Spec = Spec;
    type Status = Status;
    const FINALIZER: Option<&'static str> = Some(FINALIZER);

    fn manages(&self, meta: &Meta) -> bool {
        self.roll.pool.has(self.part.api, meta)
    }

    async fn reconcile(
        &self,
        meta: &Meta,
        spec: &Spec,
        status: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            let outcome = self.tend(meta, spec, status).await;
            self.conclude(meta, status, outcome).await
        }
        .await;
        Ok(outcome?.into())
    }

    async fn finalize(
        &self,
        meta: &Meta,
        spec: Option<&Spec>,
        status: &mut Status,
    ) -> quintet::outcome::Result<quintet::controller::Report> {
        let outcome: Outcome = async {
            let outcome = self
                .leave(meta, spec.unwrap_or(&Spec::default()), status)
                .await;
            self.conclude(meta, status, outcome).await
        }
        .await;
        Ok(outcome?.into())
    }

    fn forget(&self, key: &Key) {
        METRICS.forget(key);
    }
}

/// Another pass is to follow at once.
fn stepped(status: &Status) -> Done {
    Done::pending("Stepped", status.message.as_str().unwrap_or_default())
        .requeue_after(Duration::ZERO)
}

fn named_by<'a>(replica: &Meta, pool: &'a Inventory) -> Option<&'a OnDisk> {
    pool.get(volume_of(replica).ok()?.as_str())
}

/// Whether the dataset that the replica names says nothing about the replica.
fn is_not_ours(error: &Error) -> bool {
    [FOREIGN, MISLABELLED, WRONG_POOL].contains(&error.reason.name())
}

/// No volume of this replica's is known to be serving.
fn stand_down(status: &mut Status) {
    let phase = match status.phase() {
        "" => INIT.into(),
        phase if status.awaits_volume() => phase.to_owned(),
        _ => OFFLINE.into(),
    };
    status.enter(&phase, Timestamp::now());
}

impl<E: Engine> Replicas<E> {
    async fn tend(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Outcome {
        self.check_alone(meta).await?;
        let api = self.part.api;
        let volume = volume_of(meta).inspect_err(|_| stand_down(status))?;
        let mut pool = self.look(status, false).await?;
        let mut step = self.plan(
            &Replica {
                api,
                meta,
                spec,
                status,
                volume: &volume,
            },
            &pool,
            &[],
        );
        let _turn = match step {
            Ok(Step::ClearTarget) => match self.slow_turns.try_acquire() {
                Ok(turn) => Some(turn),
                Err(_) => {
                    return Ok(Done::pending("Queued", "waiting to change the target")
                        .requeue_after(TURN_POLL));
                }
            },
            _ => None,
        };
        if step.as_ref().is_ok_and(|step| *step != Step::Nothing) && !meta.is_paused() {
            pool = self.look(status, true).await?;
            let replica = Replica {
                api,
                meta,
                spec,
                status,
                volume: &volume,
            };
            let peers = if replica.may_be_late() {
                self.part.peers(&self.cluster, meta).await?
            } else {
                Vec::new()
            };
            step = self.plan(&replica, &pool, &peers);
        }
        if let Some(next) = step.as_ref().ok().filter(|step| **step != Step::Nothing) {
            step = self
                .roll
                .check_step(&self.cluster, meta, next, &pool)
                .await
                .and(step);
        }
        let is_ours = !step.as_ref().is_err_and(is_not_ours);
        let on_disk = pool.get(volume.as_str()).filter(|_| is_ours);
        let step = match self.upgrade(meta, spec, &volume, on_disk).await {
            Ok(true) => return Ok(stepped(status)),
            Ok(false) => step,
            Err(error) => Err(error),
        };

        let mut remarks = Vec::new();
        match (on_disk, &step) {
            (Some(on_disk), _) => remarks = self.report(meta, spec, status, on_disk).await?,
            (None, Ok(Step::Await(phase))) => status.enter(phase, Timestamp::now()),
            (None, _) => stand_down(status),
        }
        match step {
            Ok(Step::Nothing) => Ok(Done::ready("Synced", remarks.join("; "))),
            Ok(Step::Await(_)) => Ok(stepped(status)),
            Ok(_) if meta.is_paused() => Ok(Done::pending(
                "Paused",
                "paused, so the volume is not created or changed",
            )),
            Ok(step) => self
                .take(meta, &volume, step)
                .await
                .map(|()| stepped(status)),
            Err(error) => Err(error),
        }
    }

    fn plan(&self, replica: &Replica, pool: &Inventory, peers: &[Status]) -> Result<Step> {
        self.roll
            .check_claim(replica.meta, &replica.spec.replicaid, pool)?;
        replica.plan(pool, peers)
    }

    async fn take(&self, meta: &Meta, volume: &Name, step: Step) -> Result<()> {
        let owner = meta.owner(self.part.api.kind);
        let dataset = format!("{}/{volume}", self.roll.pool.name);
        let (result, reasons, deed) = match step {
            Step::StoreId(id) => return self.patch(meta, json!({"spec": {"replicaid": id}})).await,
            Step::EndRestore => {
                return self
                    .patch(meta, json!({"metadata": {"annotations": {IS_RESTORE: null, RESTORE_COMPLETED: null}}}))
                    .await;
            }
            Step::Await(_) | Step::Nothing => return Ok(()),
            Step::Create(new) => {
                self.confirm(meta).await?;
                (
                    self.disk.change(|engine| engine.create(volume, &new)).await,
                    ["Created", "FailCreate"],
                    "created".to_owned(),
                )
            }
            Step::ClearTarget => (
                self.set(meta, volume, TARGET, "").await,
                ["Retargeted", "SyncFailed"],
                "disconnected".into(),
            ),
            Step::SetTarget(target) => (
                self.set(meta, volume, TARGET, &target).await,
                ["Retargeted", "SyncFailed"],
                format!("gave the target {target} to"),
            ),
        };
        result.map_err(|error| Error {
            reason: reasons[1].into(),
            ..error
        })?;
        self.events
            .normal(&owner, reasons[0], &format!("{deed} {dataset}"));
        Ok(())
    }

    /// Says whether it took a step.
    async fn upgrade(
        &self,
        meta: &Meta,
        spec: &Spec,
        volume: &Name,
        on_disk: Option<&OnDisk>,
    ) -> Result<bool> {
        let margins = self
            .part
            .margins
            .get(&meta.key())?
            .ok_or_else(|| Error::requeue("CacheBehind", "it is too new"))?;
        let now = format!("{:.0}", Timestamp::now());
        let change =
            match margins
                .version
                .next(self.part.api, meta.label("openebs.io/version"), &now)
            {
                None => return Ok(false),
                Some(Upgrade::Refuse(why)) => return Err(Error::stall("FailedUpgrade", why)),
                Some(Upgrade::RecordWithId(_))
                    if on_disk.is_some_and(|it| it.replica_id.is_empty()) =>
                {
                    if meta.is_paused() {
                        return Ok(false);
                    }
                    if spec.replicaid.is_empty() {
                        self.patch(
                            meta,
                            json!({"spec": {"replicaid": self.part.api.replica_id(&meta.uid)}}),
                        )
                        .await?;
                    } else {
                        let id = Name::new(&spec.replicaid).map_err(|why| {
                            Error::stall("FailedUpgrade", format!("spec.replicaid: {why}"))
                        })?;
                        self.set(meta, volume, REPLICA_ID, id.as_str()).await?;
                    }
                    return Ok(true);
                }
                Some(Upgrade::Record(change) | Upgrade::RecordWithId(change)) => change,
            };
        self.patch(meta, json!({"versionDetails": change}))
            .await
            .map(|()| true)
    }

    async fn report(
        &self,
        meta: &Meta,
        spec: &Spec,
        status: &mut Status,
        volume: &OnDisk,
    ) -> Result<Vec<String>> {
        let peers = if status::is_rebuilding(volume) {
            self.part.peers(&self.cluster, meta).await?
        } else {
            Vec::new()
        };
        let before = status.phase().to_owned();
        status::fill(status, self.part.api, volume, &peers, Timestamp::now());
        let remarks = status::remarks(meta, spec, volume);
        if before != status.phase() {
            let message = [format!("the phase is now {}", status.phase())]
                .into_iter()
                .chain(remarks.clone());
            self.events.normal(
                &meta.owner(self.part.api.kind),
                "Synced",
                &message.collect::<Vec<_>>().join("; "),
            );
        }
        Ok(remarks)
    }

    async fn look(&self, status: &mut Status, fresh: bool) -> Result<Arc<Inventory>> {
        let look = if fresh {
            self.disk.fresh().await
        } else {
            self.disk.recent().await
        };
        // The rounds try again, for all replicas at once.
        look.map_err(|error| {
            stand_down(status);
            Error {
                next: Next::Wait,
                ..error
            }
        })
    }

    /// A resync follows anyway, so what only time or a user can mend is said once and is no failure.
    async fn conclude(&self, meta: &Meta, status: &Status, outcome: Outcome) -> Outcome {
        let pool = self.disk.recent().await.ok();
        let is_ours = !outcome.as_ref().is_err_and(is_not_ours);
        let volume = pool.as_deref().and_then(|pool| named_by(meta, pool));
        METRICS.report(&meta.key(), status.phase(), volume.filter(|_| is_ours));
        match outcome {
            Err(error) if matches!(error.next, Next::Wait | Next::Stall) => {
                if status.message != error.message {
                    self.events.failure(&meta.owner(self.part.api.kind), &error);
                }
                Ok(Done::pending(error.reason, error.message))
            }
            outcome => outcome,
        }
    }

    /// Fails while another controller is at work. Our own heartbeat would pass for its, unless the
    /// API server records who writes; one entry makes it begin.
    async fn check_alone(&self, meta: &Meta) -> Result<()> {
        self.roll.check_uncontested(Timestamp::now())?;
        if self
            .part
            .margins
            .get(&meta.key())?
            .is_none_or(|margins| margins.is_tracked)
        {
            return Ok(());
        }
        let entry = json!({
            "manager": NAME, "operation": "Update", "apiVersion": self.part.api.kind.api_version,
            "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:finalizers": {}}},
        });
        self.patch(meta, json!({"metadata": {"managedFields": [entry]}}))
            .await
    }

    async fn set(&self, meta: &Meta, volume: &Name, property: &str, value: &str) -> Result<()> {
        self.confirm(meta).await?;
        self.disk
            .change(|engine| engine.set(volume, property, value))
            .await
    }

    /// Ends the pass, whose own status would now conflict.
    async fn patch(&self, meta: &Meta, patch: Value) -> Result<()> {
        let patch = quintet::meta::json::on_version(&meta.resource_version, patch);
        let written = self
            .cluster
            .merge(self.part.api.kind, &meta.key(), &patch)
            .await?;
        if written.resource_version == meta.resource_version {
            let fields = "spec.replicaid, versionDetails and the annotations of a restore";
            return Err(Error::contested(format!(
                "admission undoes our patch; it must let us write {fields}"
            )));
        }
        tokio::join!(
            self.part.replicas.catch_up(&written),
            self.part.margins.catch_up(&written)
        );
        Err(Error::requeue("Stepped", "the replica has been updated"))
    }

    /// The disk has no preconditions, so before touching it we make sure that the cached object is
    /// current and that we still lead.
    async fn confirm(&self, meta: &Meta) -> Result<()> {
        let live = self
            .cluster
            .get::<Managed>(self.part.api.kind, &meta.key())
            .await?;
        if live.is_none_or(|live| live.meta.resource_version != meta.resource_version) {
            return Err(Error::requeue("Conflict", "the replica has changed"));
        }
        self.cluster.check_leadership()
    }
}
