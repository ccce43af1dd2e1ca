//! The resolver replicas, as the controller sees them: their endpoints and their reports.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use quintet::{
    app::App,
    cache::{Cache, Change, Projection},
    meta::{Key, kinds},
    outcome::Result,
    queue::{PerKey, Priority, Queue},
};
use serde::Deserialize;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::routes::RouteCache;
use crate::{
    api::{CachedElastiService, names::SERVICE_NAME_LABEL},
    model::{
        endpoints::Slice,
        report::Report,
        route::{HEADER_PORT, Route},
    },
    plan::{
        membership::Membership,
        resolver_status::{LastRequests, ResolverReplicas, ResolverReport, ResolverStatus},
        slices::PublishedSlices,
    },
};

/// How often the reports' ages are checked, since no event marks a report going stale.
const STALE_CHECK: Duration = Duration::from_secs(2);
/// The index term of the Leases that are not pages.
const MAIN_LEASE: &str = "main";

/// The caches of the resolvers' endpoints and reports.
pub struct Resolvers {
    /// The slices of the resolvers' own Service.
    pub slices: Cache<Slice>,
    membership: Arc<Mutex<Membership>>,
    reports: Cache<ReportLease>,
    /// For each ElastiService, the last requests in reports that were deleted with their pods.
    departed: PerKey<LastRequests>,
}

impl Resolvers {
    pub(super) fn start(
        app: &mut App,
        queue: &Queue,
        elasti_services: &Cache<CachedElastiService>,
        routes: RouteCache,
    ) -> Self {
        let selector = format!("{SERVICE_NAME_LABEL}={}-resolver", app.instance);
        let resolvers = Self {
            slices: app.cache(app.watch_own(kinds::ENDPOINT_SLICE).labelled(selector)),
            membership: Arc::default(),
            reports: app.cache(
                app.watch_own(kinds::LEASE)
                    .labelled(Report::selector(&app.instance)),
            ),
            departed: queue.per_key(),
        };

        let all = elasti_services.clone();
        let membership = resolvers.membership.clone();
        resolvers.slices.enqueue(queue, move |change| {
            if let Some(slice) = change.new {
                membership.lock().observe(change.key, slice);
            }
            all.keys(None)
        });

        let all = elasti_services.clone();
        let departed = resolvers.departed.clone();
        resolvers.reports.enqueue(queue, move |change| {
            if let (Some(ReportLease(last)), None) = (change.old, change.new) {
                for (service, usage) in &last.data.services {
                    departed
                        .lock()
                        .entry(service.clone())
                        .or_default()
                        .record(usage, Timestamp::now());
                }
            }
            affected_services(change, &routes).unwrap_or_else(|| all.keys(None))
        });

        app.serve(enqueue_on_stale_reports(
            resolvers.reports.clone(),
            elasti_services.clone(),
            queue.clone(),
            app.shutdown.clone(),
        ));
        resolvers
    }

    /// What the resolvers can do for the ElastiService `service`.
    pub fn status(
        &self,
        service: &Key,
        routes: &[Route],
        published: &PublishedSlices,
        now: Timestamp,
    ) -> Result<ResolverStatus> {
        let leases = self.reports.find(MAIN_LEASE)?;
        let mut reports = HashMap::new();
        for (key, lease) in &leases {
            let ReportLease(main) = &**lease;
            let page = match main.data.page_of(&key.name, service) {
                Some(page) => self.reports.get(&key.sibling(page))?,
                None => Some(lease.clone()),
            };
            let report = ResolverReport {
                is_fresh: main.is_fresh(now) && page.is_some(),
                ports: &main.data.ports,
                usage: page
                    .and_then(|page| page.0.data.services.get(service).cloned())
                    .unwrap_or_default(),
            };
            reports.insert(key.name.as_str(), report);
        }

        let slices = self.slices.list(None)?;
        let ready = slices
            .iter()
            .flat_map(|(_, slice)| slice.ready.clone())
            .collect();
        let mut terminating: Vec<_> = slices
            .iter()
            .flat_map(|(_, slice)| slice.terminating.clone())
            .collect();
        terminating.extend(
            self.membership
                .lock()
                .unlisted(&slices, |pod| reports.contains_key(pod)),
        );

        let mut status = ResolverReplicas {
            ready,
            terminating,
            reports,
        }
        .status(routes, published);
        self.departed
            .get(service)
            .unwrap_or_default()
            .add_to(&mut status.demand);
        Ok(status)
    }
}

/// One Lease of a report, stamped with its time of arrival.
#[derive(PartialEq, Deserialize)]
#[serde(try_from = "Lease")]
struct ReportLease(Report);

impl TryFrom<Lease> for ReportLease {
    type Error = String;

    fn try_from(lease: Lease) -> Result<Self, String> {
        Report::from_lease(lease, Timestamp::now()).map(Self)
    }
}

impl Projection for ReportLease {
    fn index(&self, _: &Key) -> Vec<String> {
        if self.0.is_page {
            Vec::new()
        } else {
            vec![MAIN_LEASE.into()]
        }
    }
}

/// The ElastiServices that a change of a report affects, or `None` for all of them. A mere
/// heartbeat affects none, unless the report had gone stale.
fn affected_services(change: &Change<ReportLease>, routes: &RouteCache) -> Option<Vec<Key>> {
    let ReportLease(old) = change.old?;
    let ReportLease(new) = change.new?;
    let was_stale = !new.is_page && !old.is_fresh(new.received);
    let old = &old.data;
    let new = &new.data;
    if was_stale
        || old.pages != new.pages
        || old.ports.contains(&HEADER_PORT) != new.ports.contains(&HEADER_PORT)
    {
        return None;
    }
    let services = old.services.keys().chain(new.services.keys());
    let by_usage = services
        .filter(|key| old.services.get(key) != new.services.get(key))
        .cloned();
    let by_port = old
        .ports
        .symmetric_difference(&new.ports)
        .filter_map(|&port| routes.owner_of(port));
    Some(by_usage.chain(by_port).collect())
}

/// Enqueues every ElastiService whenever the set of stale reports changes.
async fn enqueue_on_stale_reports(
    reports: Cache<ReportLease>,
    elasti_services: Cache<CachedElastiService>,
    queue: Queue,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let mut known = Vec::new();
    while shutdown
        .run_until_cancelled(sleep(STALE_CHECK))
        .await
        .is_some()
    {
        let now = Timestamp::now();
        let leases = reports.find(MAIN_LEASE).unwrap_or_default().into_iter();
        let stale: Vec<_> = leases
            .filter(|(_, lease)| !lease.0.is_fresh(now))
            .map(|(key, _)| key)
            .collect();
        if stale != known {
            queue.add_all(elasti_services.keys(None), Priority::Change);
            known = stale;
        }
    }
    Ok(())
}
