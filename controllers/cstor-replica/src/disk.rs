//! One look at the pool serves every replica, until the next resync or until we change something.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use quintet::outcome::{Next, Result};
use tokio::time::Instant;

use crate::engine::{Engine, Inventory, PoolState};

type Look = (Instant, Result<Arc<Inventory>>);

pub struct Disk<E> {
    engine: E,
    /// With the time at which it began.
    latest: Mutex<Option<Look>>,
    /// Those who want a look at the same time share one.
    looking: tokio::sync::Mutex<()>,
    failing_since: Mutex<Option<Instant>>,
}

impl<E: Engine> Disk<E> {
    pub fn new(engine: E) -> Self {
        Self {
            engine,
            latest: Mutex::default(),
            looking: tokio::sync::Mutex::default(),
            failing_since: Mutex::default(),
        }
    }

    /// For how long every look has failed.
    pub fn outage(&self) -> Option<Duration> {
        self.failing_since.lock().map(|since| since.elapsed())
    }

    /// Enough to report from. It must not decide a change.
    pub async fn recent(&self) -> Result<Arc<Inventory>> {
        self.since(None).await
    }

    pub async fn fresh(&self) -> Result<Arc<Inventory>> {
        self.since(Some(Instant::now())).await
    }

    /// Read afresh, since only the pool's own pass needs it.
    pub async fn pool_state(&self) -> Result<PoolState> {
        self.engine.pool_state().await
    }

    /// Looks again afterwards, since even a call that failed may have done its work.
    pub async fn change<'a, F: Future<Output = Result<()>>>(
        &'a self,
        act: impl FnOnce(&'a E) -> F,
    ) -> Result<()> {
        let result = act(&self.engine).await;
        let _ = self.fresh().await;
        result
    }

    async fn since(&self, earliest: Option<Instant>) -> Result<Arc<Inventory>> {
        let usable = || {
            self.latest
                .lock()
                .clone()
                .filter(|(began, _)| Some(*began) >= earliest)
                .map(|(_, look)| look)
        };
        if let Some(look) = usable() {
            return look;
        }
        let _turn = self.looking.lock().await;
        if let Some(look) = usable() {
            return look;
        }
        let began = Instant::now();
        let inventory = match self.engine.inventory().await {
            // One failed listing is no reason to take every replica offline.
            Err(error) if error.next == Next::Retry => self.engine.inventory().await,
            inventory => inventory,
        };
        let mut failing_since = self.failing_since.lock();
        *failing_since = failing_since.or(Some(began)).filter(|_| inventory.is_err());
        let look = (began, inventory.map(Arc::new));
        self.latest.lock().insert(look).1.clone()
    }
}

#[cfg(test)]
mod tests {
    use quintet::outcome::Error;

    use super::*;
    use crate::{engine::Name, volume::NewVolume};

    /// Fails as it is told to, last first, and then has an empty pool.
    struct Flaky(Mutex<Vec<Error>>);

    impl Engine for Flaky {
        async fn inventory(&self) -> Result<Inventory> {
            self.0.lock().pop().map_or(Ok(Inventory::new()), Err)
        }
        async fn pool_state(&self) -> Result<PoolState> {
            unreachable!()
        }
        async fn set_read_only(&self, _: bool) -> Result<()> {
            unreachable!()
        }
        async fn import(&self, _: &[String]) -> Result<()> {
            unreachable!()
        }
        async fn create(&self, _: &Name, _: &NewVolume) -> Result<()> {
            unreachable!()
        }
        async fn set(&self, _: &Name, _: &str, _: &str) -> Result<()> {
            unreachable!()
        }
        async fn destroy(&self, _: &Name) -> Result<()> {
            unreachable!()
        }
        async fn destroy_rebuild_clone(&self, _: &Name) -> Result<()> {
            unreachable!()
        }
    }

    #[tokio::test]
    async fn a_failed_listing_gets_one_more_try_and_an_outage_none() {
        let failure = Error::retry("EngineFailed", "");
        let outage = Error::wait("EngineDown", "");
        for (errors, works) in [
            (vec![failure.clone()], true),
            (vec![failure; 2], false),
            (vec![outage], false),
        ] {
            assert_eq!(Disk::new(Flaky(errors.into())).fresh().await.is_ok(), works);
        }
    }
}
