//! The pass over a replica that is being deleted. It needs no valid spec and no known version.

use jiff::Timestamp;
use quintet::{Done, Error, Meta, Next, Outcome, Result};

use super::{Replicas, TURN_POLL, stepped};
use crate::{
    api::{ABANDON, Status},
    engine::{Engine, Name, OnDisk, TARGET},
    plan::check_destroy,
    roll::volume_of,
};

impl<E: Engine> Replicas<E> {
    /// Ready once there is nothing of the replica's on disk.
    pub(super) async fn delete(&self, meta: &Meta, id: &str, status: &mut Status) -> Outcome {
        self.roll.check_uncontested(Timestamp::now())?;
        match self.erase(meta, id, status).await {
            Err(error) if error.next == Next::Wait && meta.annotation(ABANDON) == Some("true") => {
                self.events.warning(&meta.owner(self.part.api.kind), "Abandoned", &format!("given up, though {error}"));
                Ok(Done::nothing())
            }
            outcome => outcome,
        }
    }

    async fn erase(&self, meta: &Meta, id: &str, status: &mut Status) -> Outcome {
        // While there is reason to wait, that costs no call to the engine.
        let is_there = self.doomed(meta, id, status, false).await?.is_some();
        let turn = self.slow_turns.try_acquire();
        if is_there && turn.is_err() {
            return Ok(Done::pending("Queued", "waiting for other volumes to be destroyed").again_after(TURN_POLL));
        }
        let Some((name, volume)) = self.doomed(meta, id, status, true).await? else { return Ok(Done::nothing()) };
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

    /// The volume that is to go with this replica. Fails if it must not go yet.
    async fn doomed(&self, meta: &Meta, id: &str, status: &mut Status, fresh: bool) -> Result<Option<(Name, OnDisk)>> {
        let pool = self.look(status, fresh).await?;
        // A label can be lost or changed, but the id stays on disk.
        let bearing_id = pool.iter().find(|(_, volume)| !id.is_empty() && volume.replica_id == id);
        let named = volume_of(meta).ok().and_then(|name| Some((pool.get(name.as_str())?, name)));
        if self.roll.other_holder(meta, &pool)?.is_some() && named.is_some() {
            return Ok(None);
        }
        match (named, bearing_id) {
            (Some((volume, name)), _) => check_destroy(meta, id, volume).map(|()| Some((name, volume.clone()))),
            (None, Some((name, _))) if self.roll.unclaimed(&pool)?.contains(&name) => {
                let why = format!(
                    "the dataset {name} has this replica's id, but its label does not name it; correct the label"
                );
                Err(Error::wait("FailValidate", why))
            }
            (None, _) => Ok(None),
        }
    }
}
