//! What is done for the pool as a whole: the resync, the import, and going Offline at the end.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use quintet::{
    app::App,
    client::Cluster,
    outcome::Result,
    queue::{Priority, Queue},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    api::{Managed, OFFLINE},
    disk::Disk,
    engine::Engine,
    metrics::METRICS,
    pool,
    roll::{Part, Roll},
};

/// How soon the return of the engine or the pool is noticed.
const OUTAGE_POLL: Duration = Duration::from_secs(3);
/// Each takes a connection.
const PARTING_WRITES: usize = 16;

pub struct Rounds<E> {
    pub roll: Roll,
    pub disk: Arc<Disk<E>>,
    pub cluster: Cluster,
    /// One for each part of the roll.
    pub queues: Vec<Queue>,
    /// That of the pool's own object.
    pub pool_queue: Queue,
    pub resync: Duration,
    /// Where the pool's devices are, if we are to import it.
    pub device_folders: Vec<String>,
}

impl<E: Engine> Rounds<E> {
    pub fn serve(self, app: &mut App) {
        let shutdown = app.shutdown.clone();
        app.serve(async move {
            let mut has_led = false;
            shutdown.run_until_cancelled(self.keep(&mut has_led)).await;
            if has_led && self.roll.check_uncontested(Timestamp::now()).is_ok() {
                self.take_offline().await;
            }
            Ok(())
        });
    }

    async fn keep(&self, has_led: &mut bool) {
        let mut unclaimed = Vec::new();
        let mut import_failure = None;
        loop {
            let leads = self.cluster.check_leadership().is_ok();
            *has_led = leads;
            let mut look = self.disk.fresh().await;
            let may_import = leads
                && !self.device_folders.is_empty()
                && self.roll.check_uncontested(Timestamp::now()).is_ok();
            if may_import
                && look
                    .as_ref()
                    .is_err_and(|error| error.reason == "PoolAbsent")
            {
                let failure = self
                    .disk
                    .change(|engine| engine.import(&self.device_folders))
                    .await
                    .err();
                match &failure {
                    None => tracing::info!("imported the pool {}", self.roll.pool.name),
                    Some(error) if failure != import_failure => tracing::warn!("{error}"),
                    Some(_) => {}
                }
                import_failure = failure;
                look = self.disk.recent().await;
            }
            METRICS.pool_available.set(look.is_ok().into());
            if let Some(now) = look
                .as_ref()
                .ok()
                .and_then(|pool| self.roll.unclaimed(pool).ok())
            {
                for dataset in now.iter().filter(|dataset| !unclaimed.contains(**dataset)) {
                    tracing::warn!(
                        "no replica claims {}/{dataset}; it is left alone",
                        self.roll.pool.name
                    );
                }
                unclaimed = now.into_iter().cloned().collect();
                METRICS.report_unclaimed(&unclaimed);
            }
            for (part, queue) in self.roll.parts.iter().zip(&self.queues) {
                queue.add_all(part.replicas.keys(None), Priority::Background);
            }
            self.pool_queue.add_all(
                self.roll
                    .pool_objects
                    .keys_with(self.roll.pool.uid.as_str()),
                Priority::Background,
            );
            sleep(if look.is_ok() && leads {
                self.resync
            } else {
                self.resync.min(OUTAGE_POLL)
            })
            .await;
        }
    }

    /// Nobody will say so if the engine stops next.
    async fn take_offline(&self) {
        let cluster = self.cluster.unfenced();
        let all = self.roll.all().unwrap_or_default();
        let writes: Vec<_> = all
            .iter()
            .map(|(part, replica)| persist(|| self.take_one_offline(part, replica)))
            .collect();
        let replicas = stream::iter(writes)
            .buffer_unordered(PARTING_WRITES)
            .collect::<()>();
        tokio::join!(
            replicas,
            persist(|| pool::pass::take_offline(&self.roll, &cluster))
        );
    }

    async fn take_one_offline(&self, part: &Part, cached: &Managed) -> Result<()> {
        let key = &cached.meta.key();
        let cluster = self.cluster.unfenced();
        let Some(Managed {
            meta, mut status, ..
        }) = cluster.get(part.api.kind, key).await?
        else {
            return Ok(());
        };
        if status.awaits_volume() {
            return Ok(());
        }
        let before = json!(status);
        status.enter(OFFLINE, Timestamp::now());
        status.message = "the replica controller has stopped".into();
        let Some(change) = quintet::meta::json::merge_patch(&before, &json!(status)) else {
            return Ok(());
        };
        let patch =
            quintet::meta::json::on_version(&meta.resource_version, json!({"status": change}));
        cluster.merge(part.api.kind, key, &patch).await.map(drop)
    }
}

/// Tries a last write three times, since a pass that is still running may get in between.
async fn persist<F: Future<Output = Result<()>>>(write: impl Fn() -> F) {
    for _ in 0..3 {
        match write().await {
            Ok(()) => return,
            Err(error) => tracing::warn!("{error}"),
        }
    }
}
