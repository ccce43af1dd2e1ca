//! The reconcile of a CStorBackup or a CStorRestore. Its stream runs in a task of its own, since a
//! reconcile has a deadline.

mod history;
mod wire;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use jiff::Timestamp;
use quintet::{
    controller::Reconciler,
    meta::Key,
    outcome::{CommonReason, Done, Error, Next, Outcome, Result},
    queue::{PerKey, Priority, Queue},
};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{context::PoolContext, read};
use crate::{
    api::{Direction, Reason, Transfer, TransferPhase},
    metrics::METRICS,
    model::{RESTORING, Stream},
    plan::transfer::{self, Progress, TransferStep},
    watches::TransferCache,
};

/// How soon a transfer looks again for its pool or its volume.
const POLL: Duration = Duration::from_secs(3);

/// Reconciles the transfers of one kind.
pub struct TransferReconciler {
    context: Arc<PoolContext>,
    transfers: TransferCache,
    queue: Queue,
    attempts: PerKey<Attempt>,
}

/// This process's work on a transfer. To drop it stops the stream.
struct Attempt {
    uid: String,
    task: Option<AbortOnDropHandle<()>>,
    result: Arc<OnceLock<Result<u64>>>,
}

impl Attempt {
    fn new(transfer: &Transfer) -> Self {
        Self {
            uid: transfer.meta.uid.clone(),
            task: None,
            result: Arc::default(),
        }
    }

    fn progress(&self) -> Progress {
        match (self.result.get(), &self.task) {
            (Some(result), _) => Progress::Ended(result.clone()),
            (None, Some(_)) => Progress::Running,
            (None, None) => Progress::Announced,
        }
    }
}

impl Reconciler for TransferReconciler {
    async fn reconcile(&self, key: &Key) -> Outcome {
        let TransferCache { api, cache } = &self.transfers;
        let Some(transfer) = cache.get(key)? else {
            return Ok(Done::gone());
        };
        let progress = self
            .attempts
            .lock()
            .get(key)
            .filter(|attempt| attempt.uid == transfer.meta.uid)
            .map(Attempt::progress);
        let step = transfer::next_step(&transfer, progress, Timestamp::now());
        let taken = match self.take(step, &transfer).await {
            Err(error) if error.next == Next::Stall => self.fail(&transfer, error).await,
            taken => taken,
        };
        let Err(error) = taken else {
            return Ok(Done::nothing());
        };
        self.context
            .events
            .failure(&transfer.meta.owner(api.kind), &error);
        if error.next == Next::Wait {
            return Ok(Done::pending(error.reason, error.message).requeue_after(POLL));
        }
        Err(error)
    }
}

impl TransferReconciler {
    pub fn new(context: Arc<PoolContext>, transfers: TransferCache, queue: &Queue) -> Self {
        Self {
            context,
            transfers,
            queue: queue.clone(),
            attempts: queue.per_key(),
        }
    }

    /// Takes `step`. A stall ends the transfer.
    async fn take(&self, step: TransferStep, transfer: &Transfer) -> Result<()> {
        let PoolContext {
            cluster, caches, ..
        } = &*self.context;
        let is_backup = self.transfers.api.direction == Direction::Backup;
        match step {
            TransferStep::Forget => {
                self.attempts.remove(&transfer.meta.key());
                if !is_backup && transfer.phase != TransferPhase::Done {
                    self.mark_volume(transfer).await?;
                }
            }
            TransferStep::Wait => {}
            TransferStep::Announce => {
                self.check(transfer).await?;
                self.attempts
                    .insert(transfer.meta.key(), Attempt::new(transfer));
                self.enter(transfer, TransferPhase::InProgress).await?;
            }
            TransferStep::Start => self.start(transfer, self.check(transfer).await?),
            TransferStep::Succeed(bytes) => {
                if is_backup {
                    history::record(cluster, transfer).await?;
                }
                self.succeed(transfer, &format!("transferred {bytes} bytes"))
                    .await?;
            }
            TransferStep::Recover => {
                caches.check_uncontested()?;
                if !is_backup || !history::has(cluster, transfer).await? {
                    return Err(transfer::interrupted());
                }
                self.succeed(
                    transfer,
                    "the transfer had ended before the controller stopped",
                )
                .await?;
            }
            TransferStep::Fail(error) => {
                return Err(Error {
                    next: Next::Stall,
                    ..error
                });
            }
        }
        Ok(())
    }

    /// Has the volume of a restore that has `failed` say so, since the CStorRestore may be deleted.
    async fn mark_volume(&self, failed: &Transfer) -> Result<()> {
        let PoolContext {
            cluster,
            caches,
            engine,
            inventory,
            ..
        } = &*self.context;
        let Ok(datasets) = inventory.recent().await else {
            self.queue.add_after(failed.meta.key(), POLL);
            return Ok(());
        };
        let restores = self.transfers.cache.list(None)?;
        let restores = restores.iter().map(|(_, restore)| &**restore);
        if let Some(volume) =
            transfer::volume_to_mark(failed, restores, &datasets, &caches.replicas()?)
        {
            caches.check_uncontested()?;
            cluster.check_leadership()?;
            inventory
                .refresh_after(engine.set(&volume, RESTORING, &failed.meta.name))
                .await?;
        }
        Ok(())
    }

    /// The transfer's stream. Fails unless it may flow now.
    async fn check(&self, transfer: &Transfer) -> Result<Stream> {
        let PoolContext {
            cluster,
            caches,
            inventory,
            ..
        } = &*self.context;
        let stream = Stream::new(self.transfers.api.direction, transfer)?;
        caches.check_uncontested()?;
        let inventory = inventory.fresh().await?;
        read::check_pool(cluster, caches, &transfer.meta.namespace, &inventory).await?;
        transfer::check_volume(&stream, &inventory, &caches.replicas()?)?;
        cluster.check_leadership()?;
        Ok(stream)
    }

    fn start(&self, transfer: &Transfer, stream: Stream) {
        let mut attempt = Attempt::new(transfer);
        let (context, queue, result) = (
            self.context.clone(),
            self.queue.clone(),
            attempt.result.clone(),
        );
        let key = transfer.meta.key();
        let task = tokio::spawn(async move {
            let ended = wire::run(&context, &stream, &key.name).await;
            result.get_or_init(|| ended.map_err(|error| error.with_reason(Reason::TransferFailed)));
            queue.add(key, Priority::Change);
        });
        attempt.task = Some(AbortOnDropHandle::new(task));
        self.attempts.insert(transfer.meta.key(), attempt);
    }

    async fn succeed(&self, transfer: &Transfer, message: &str) -> Result<()> {
        self.enter(transfer, TransferPhase::Done).await?;
        let owner = transfer.meta.owner(self.transfers.api.kind);
        self.context.announce(&owner, Reason::Transferred, message);
        Ok(())
    }

    /// The status is one word, so the cause goes into an Event.
    async fn fail(&self, transfer: &Transfer, cause: Error) -> Result<()> {
        let is_invalid = cause.reason == CommonReason::InvalidSpec;
        self.enter(
            transfer,
            if is_invalid {
                TransferPhase::Invalid
            } else {
                TransferPhase::Failed
            },
        )
        .await?;
        tracing::warn!("{cause}");
        self.context
            .events
            .failure(&transfer.meta.owner(self.transfers.api.kind), &cause);
        Ok(())
    }

    async fn enter(&self, transfer: &Transfer, phase: TransferPhase) -> Result<()> {
        let name: &str = phase.into();
        self.transfers
            .cache
            .patch(&transfer.meta.version(), json!({"status": name}))
            .await?;
        if phase != TransferPhase::InProgress {
            METRICS.count_transfer(self.transfers.api.direction, phase);
        }
        Ok(())
    }
}
