//! The caches of resolvers' and observers' reports.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use quintet::{
    app::App,
    cache::{Cache, Projection},
    meta::{Key, kinds},
};
use serde::Deserialize;
use tokio::time::sleep;

use crate::model::lease::{Content, Report};

/// How often the reports' ages are checked, since no event marks a report going stale.
const STALE_CHECK: Duration = Duration::from_secs(2);

/// One Lease of a report, stamped with its time of arrival.
#[derive(Deserialize)]
#[serde(try_from = "Lease", bound = "T: Content")]
pub struct ReportLease<T>(pub Report<T>);

impl<T> PartialEq for ReportLease<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Content> TryFrom<Lease> for ReportLease<T> {
    type Error = String;

    fn try_from(lease: Lease) -> Result<Self, String> {
        Report::from_lease(lease, Timestamp::now()).map(Self)
    }
}

/// Starts the cache of the installation's reports of one kind.
pub fn watch_reports<T: Content>(app: &mut App) -> Cache<ReportLease<T>>
where
    ReportLease<T>: Projection,
{
    app.cache(
        app.watch_own(kinds::LEASE)
            .labelled(T::selector(&app.instance)),
    )
}

/// Calls `handler` with each report that goes stale. A page of a report has no heartbeat.
pub fn on_stale<T: Content>(
    app: &mut App,
    reports: &Cache<ReportLease<T>>,
    handler: impl Fn(&T) + Send + 'static,
) where
    ReportLease<T>: Projection,
{
    let reports = reports.clone();
    let shutdown = app.shutdown.clone();
    app.serve(async move {
        let mut known: Vec<Key> = Vec::new();
        while shutdown
            .run_until_cancelled(sleep(STALE_CHECK))
            .await
            .is_some()
        {
            let now = Timestamp::now();
            let mut stale = reports.list(None).unwrap_or_default();
            stale.retain(|(_, lease)| !lease.0.is_page && !lease.0.is_fresh(now));
            for (_, lease) in stale
                .iter()
                .filter(|(key, _)| known.binary_search(key).is_err())
            {
                handler(&lease.0.data);
            }
            known = stale.iter().map(|(key, _)| Key::clone(key)).collect();
        }
        Ok(())
    });
}
