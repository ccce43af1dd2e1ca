//! One inventory serves every replica, until the next resync or the next change to the pool.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use quintet::outcome::{Next, Result};
use tokio::time::Instant;

use crate::model::Inventory;

/// The latest listing of the pool, or the error that it gave.
pub struct InventoryCache {
    list: Box<dyn Fn() -> BoxFuture<'static, Result<Inventory>> + Send + Sync>,
    latest: Mutex<Option<Listing>>,
    /// Held during a listing, so that callers who arrive together share one.
    listing: tokio::sync::Mutex<()>,
}

struct Listing {
    began: Instant,
    inventory: Result<Arc<Inventory>>,
    /// When the first of the listings that have failed in a row began.
    failing_since: Option<Instant>,
}

impl InventoryCache {
    /// `list` asks the engine.
    pub fn new<F>(list: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Inventory>> + Send + 'static,
    {
        Self {
            list: Box::new(move || list().boxed()),
            latest: Mutex::default(),
            listing: tokio::sync::Mutex::default(),
        }
    }

    /// For how long every listing has failed, if the latest did.
    pub fn outage(&self) -> Option<Duration> {
        Some(self.latest.lock().as_ref()?.failing_since?.elapsed())
    }

    /// Why there is no inventory, if there is none.
    pub fn problem(&self) -> Option<String> {
        match self.cached(None) {
            Some(listed) => listed.err().map(|error| error.message),
            None => Some("the pool has not been listed yet".into()),
        }
    }

    /// The latest inventory, of any age. It will do for a status, but must not decide a change.
    pub async fn recent(&self) -> Result<Arc<Inventory>> {
        self.begun_since(None).await
    }

    /// An inventory whose listing begins after this call.
    pub async fn fresh(&self) -> Result<Arc<Inventory>> {
        self.begun_since(Some(Instant::now())).await
    }

    /// Makes a `change` to the pool, and then lists again. It lists after a failure too, since a
    /// call that failed may still have done its work.
    pub async fn refresh_after(&self, change: impl Future<Output = Result<()>>) -> Result<()> {
        let result = change.await;
        let _ = self.fresh().await;
        result
    }

    async fn begun_since(&self, earliest: Option<Instant>) -> Result<Arc<Inventory>> {
        if let Some(inventory) = self.cached(earliest) {
            return inventory;
        }
        let _listing = self.listing.lock().await;
        if let Some(inventory) = self.cached(earliest) {
            return inventory;
        }

        let began = Instant::now();
        let inventory = match (self.list)().await {
            // One failed listing is no reason to take every replica offline.
            Err(error) if error.next == Next::Retry => (self.list)().await,
            inventory => inventory,
        }
        .map(Arc::new);

        let mut latest = self.latest.lock();
        let failing_since = match inventory {
            Ok(_) => None,
            Err(_) => Some(
                latest
                    .as_ref()
                    .and_then(|previous| previous.failing_since)
                    .unwrap_or(began),
            ),
        };
        *latest = Some(Listing {
            began,
            inventory: inventory.clone(),
            failing_since,
        });
        inventory
    }

    fn cached(&self, earliest: Option<Instant>) -> Option<Result<Arc<Inventory>>> {
        match &*self.latest.lock() {
            Some(latest) if earliest.is_none_or(|earliest| latest.began >= earliest) => {
                Some(latest.inventory.clone())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use quintet::outcome::Error;

    use super::*;
    use crate::api::Reason;

    /// A cache whose listings fail with `errors`, and then find an empty pool.
    fn failing_with(errors: Vec<Error>) -> InventoryCache {
        let errors = Mutex::new(errors);
        InventoryCache::new(move || {
            std::future::ready(errors.lock().pop().map_or(Ok(Inventory::new()), Err))
        })
    }

    #[tokio::test]
    async fn a_failed_listing_gets_one_more_try_and_an_outage_none() {
        let failure = Error::retry(Reason::EngineFailed, "");
        let outage = Error::wait(Reason::EngineDown, "");
        for (errors, works) in [
            (vec![failure.clone()], true),
            (vec![failure; 2], false),
            (vec![outage], false),
        ] {
            assert_eq!(failing_with(errors).fresh().await.is_ok(), works);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_lasts_from_its_first_failure_to_the_next_success() {
        let cache = failing_with(vec![Error::wait(Reason::EngineDown, ""); 2]);
        let minute = Duration::from_mins(1);
        for expected in [Some(minute), Some(minute * 2), None] {
            let _ = cache.fresh().await;
            tokio::time::advance(minute).await;
            assert_eq!(cache.outage(), expected);
        }
    }
}
