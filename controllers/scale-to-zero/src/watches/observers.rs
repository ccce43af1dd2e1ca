//! The observers' reports, as the controller sees them.

use jiff::Timestamp;
use quintet::{
    app::App,
    cache::{Cache, Change, Projection},
    meta::Key,
    outcome::Result,
    queue::{Priority, Queue},
};

use super::reports::{ReportLease, on_stale, watch_reports};
use crate::model::activity::{Activity, NodeActivity};

/// The cache of the observers' reports.
pub struct Observers(Cache<ReportLease<NodeActivity>>);

impl Observers {
    pub(super) fn start(app: &mut App, queue: &Queue) -> Self {
        let reports = watch_reports::<NodeActivity>(app);
        reports.enqueue(queue, affected_services);
        let queue = queue.clone();
        on_stale(app, &reports, move |report| {
            queue.add_all(report.services.keys().cloned(), Priority::Change);
        });
        Self(reports)
    }

    /// What the observers that still report say about the ElastiService `service`.
    pub fn activity(&self, service: &Key, now: Timestamp) -> Result<Vec<Activity>> {
        let leases = self.0.find(&service.to_string())?;
        let fresh = leases.iter().filter(|(_, lease)| lease.0.is_fresh(now));
        Ok(fresh
            .filter_map(|(_, lease)| lease.0.data.services.get(service).cloned())
            .collect())
    }
}

/// A report is indexed by the ElastiServices in it.
impl Projection for ReportLease<NodeActivity> {
    fn index(&self, _: &Key) -> Vec<String> {
        self.0.data.services.keys().map(Key::to_string).collect()
    }
}

/// A mere heartbeat affects no ElastiService, unless the report had gone stale.
fn affected_services(change: &Change<ReportLease<NodeActivity>>) -> Vec<Key> {
    let is_unchanged = |service: &Key| match (change.old, change.new) {
        (Some(ReportLease(old)), Some(ReportLease(new))) => {
            old.is_fresh(new.received)
                && old.data.services.get(service) == new.data.services.get(service)
        }
        _ => false,
    };
    let services = change
        .sides()
        .flat_map(|lease| lease.0.data.services.keys());
    services
        .filter(|service| !is_unchanged(service))
        .cloned()
        .collect()
}
