//! The pass over a replica that is being deleted. It needs no valid spec and no known version.

use jiff::Timestamp;
use quintet::{
    meta::Meta,
    outcome::{Done, Error, Next, Outcome, Result},
};

use super::{Replicas, TURN_POLL, named_by, stand_down, stepped, sweep::swept_by};
use crate::{
    api::{ABANDON, Spec, Status},
    claims::MISLABELLED,
    engine::{Engine, TARGET},
    plan::HAS_CLONES,
};

impl<E: Engine> Replicas<E> {
    /// Ready once there is nothing of the replica's on disk.
    pub(super) async fn leave(&self, meta: &Meta, spec: &Spec, status: &mut Status) -> Outcome {
        self.check_alone(meta).await?;
        if let Some(cause) = swept_by(&self.cluster, self.part.api, meta).await? {
            tracing::warn!(
                "{cause} is being deleted, so the replica is released and its volume is kept"
            );
            return Ok(Done::nothing());
        }
        match self.erase(meta, &spec.replicaid, status).await {
            Err(error) if error.next == Next::Wait => {
                // The first two show that the pool is not lost, and so may an engine that is back soon.
                let is_hopeless = ![HAS_CLONES, MISLABELLED].contains(&error.reason.name())
                    && self
                        .disk
                        .outage()
                        .is_none_or(|lasted| lasted >= self.lost_after);
                let abandon = meta.bool_annotation(ABANDON);
                if abandon != Ok(true) || !is_hopeless {
                    let error = match abandon {
                        Ok(_) => error,
                        Err(unreadable) => error.context(unreadable),
                    };
                    return Err(self.report_wait(meta, spec, status, error).await?);
                }
                self.events.warning(
                    &meta.owner(self.part.api.kind),
                    "Abandoned",
                    &format!("given up, though {error}"),
                );
                Ok(Done::nothing())
            }
            outcome => outcome,
        }
    }

    async fn erase(&self, meta: &Meta, id: &str, status: &mut Status) -> Outcome {
        // While there is reason to wait, that costs no call to the engine.
        let is_there = self
            .roll
            .doomed(meta, id, &*self.look(status, false).await?)?
            .is_some();
        let turn = self.slow_turns.try_acquire();
        if is_there && turn.is_err() {
            return Ok(
                Done::pending("Queued", "waiting for other volumes to be destroyed")
                    .requeue_after(TURN_POLL),
            );
        }
        let pool = self.look(status, true).await?;
        self.roll
            .check_pool(&self.cluster, &meta.namespace, &pool)
            .await?;
        if named_by(meta, &pool).is_some() {
            self.roll
                .check_claimants_are_known(&self.cluster, meta)
                .await?;
        }
        let Some((name, volume)) = self.roll.doomed(meta, id, &pool)? else {
            return Ok(Done::nothing());
        };
        self.confirm(meta).await?;
        // One call a pass, each after a fresh look. The rebuild clone is busy while the target is connected.
        let result = if !volume.target.is_empty() {
            self.disk
                .change(|engine| engine.set(&name, TARGET, ""))
                .await
        } else if volume.has_rebuild_clone {
            self.disk
                .change(|engine| engine.destroy_rebuild_clone(&name))
                .await
        } else {
            let destroyed = self.disk.change(|engine| engine.destroy(&name)).await;
            let message = format!("destroyed {}/{name}", self.roll.pool.name);
            destroyed.inspect(|()| {
                self.events
                    .normal(&meta.owner(self.part.api.kind), "Destroyed", &message);
            })
        };
        result.map(|()| stepped(status)).map_err(|error| {
            status.enter("DeletionFailed", Timestamp::now());
            Error {
                reason: "FailDestroy".into(),
                ..error
            }
        })
    }

    /// A deletion can wait for months, and others go by the phase meanwhile.
    async fn report_wait(
        &self,
        meta: &Meta,
        spec: &Spec,
        status: &mut Status,
        wait: Error,
    ) -> Result<Error> {
        let pool = self
            .disk
            .recent()
            .await
            .ok()
            .filter(|_| wait.reason == HAS_CLONES);
        let Some(volume) = pool.as_deref().and_then(|pool| named_by(meta, pool)) else {
            stand_down(status);
            return Ok(wait);
        };
        let remarks = self.report(meta, spec, status, volume).await?;
        Ok(Error {
            message: [vec![wait.message], remarks].concat().join("; "),
            ..wait
        })
    }
}
