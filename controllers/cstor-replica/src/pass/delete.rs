//! The pass over a replica that is being deleted. It needs no valid spec and no known version.

use jiff::Timestamp;
use quintet::{Done, Error, Meta, Next, Outcome};

use super::{Replicas, TURN_POLL, stand_down, stepped};
use crate::{
    api::{ABANDON, Status},
    claims::MISLABELLED,
    engine::{Engine, TARGET},
    plan::HAS_CLONES,
    report,
    roll::volume_of,
};

impl<E: Engine> Replicas<E> {
    /// Ready once there is nothing of the replica's on disk.
    pub(super) async fn delete(&self, meta: &Meta, id: &str, status: &mut Status) -> Outcome {
        self.check_alone(meta).await?;
        match self.erase(meta, id, status).await {
            Err(error) if error.next == Next::Wait => {
                // These two show that the pool is not lost.
                if meta.annotation(ABANDON) != Some("true") || [HAS_CLONES, MISLABELLED].contains(&error.reason) {
                    self.report_wait(meta, status, error.reason).await;
                    return Err(error);
                }
                self.events.warning(&meta.owner(self.part.api.kind), "Abandoned", &format!("given up, though {error}"));
                Ok(Done::nothing())
            }
            outcome => outcome,
        }
    }

    async fn erase(&self, meta: &Meta, id: &str, status: &mut Status) -> Outcome {
        // While there is reason to wait, that costs no call to the engine.
        let is_there = self.roll.doomed(meta, id, &*self.look(status, false).await?)?.is_some();
        let turn = self.slow_turns.try_acquire();
        if is_there && turn.is_err() {
            return Ok(Done::pending("Queued", "waiting for other volumes to be destroyed").again_after(TURN_POLL));
        }
        let pool = self.look(status, true).await?;
        let Some((name, volume)) = self.roll.doomed(meta, id, &pool)? else {
            return self.roll.check_pool(&self.cluster, &self.part, meta, &pool).await.map(|()| Done::nothing());
        };
        self.confirm(meta).await?;
        // One call a pass, each after a fresh look. The rebuild clone is busy while the target is connected.
        let result = if !volume.target.is_empty() {
            self.disk.change(|engine| engine.set(&name, TARGET, "")).await
        } else if volume.has_rebuild_clone {
            self.disk.change(|engine| engine.destroy_rebuild_clone(&name)).await
        } else {
            let destroyed = self.disk.change(|engine| engine.destroy(&name)).await;
            let message = format!("destroyed {}/{name}", self.roll.pool.name);
            destroyed.inspect(|()| self.events.normal(&meta.owner(self.part.api.kind), "Destroyed", &message))
        };
        result.map(|()| stepped(status)).map_err(|error| {
            status.enter("DeletionFailed", Timestamp::now());
            Error { reason: "FailDestroy", ..error }
        })
    }

    /// A deletion can wait for months, and others go by the phase meanwhile.
    async fn report_wait(&self, meta: &Meta, status: &mut Status, reason: &str) {
        let pool = self.disk.recent().await.ok().filter(|_| reason == HAS_CLONES);
        match volume_of(meta).ok().and_then(|name| pool.as_ref()?.get(name.as_str())) {
            Some(volume) => report::fill(status, self.part.api, volume, &[], Timestamp::now()),
            None => stand_down(status),
        }
    }
}
