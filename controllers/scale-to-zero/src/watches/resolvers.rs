//! The resolver replicas, as the controller sees them: their endpoints and their reports.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{
    app::App,
    cache::{Cache, Change, Projection},
    meta::{Key, kinds},
    outcome::Result,
    queue::{PerKey, Priority, Queue},
};

use super::{
    reports::{ReportLease, on_stale, watch_reports},
    routes::RouteCache,
};
use crate::{
    api::{CachedElastiService, names::SERVICE_NAME_LABEL},
    model::{
        endpoints::Slice,
        report::ReportData,
        route::{HEADER_PORT, Route},
    },
    plan::{
        membership::Membership,
        resolver_status::{LastRequests, ResolverReplicas, ResolverReport, ResolverStatus},
        slices::PublishedSlices,
    },
};

/// The index term of the Leases that are not pages.
const MAIN_LEASE: &str = "main";

/// The caches of the resolvers' endpoints and reports.
pub struct Resolvers {
    /// The slices of the resolvers' own Service.
    pub slices: Cache<Slice>,
    membership: Arc<Mutex<Membership>>,
    reports: Cache<ReportLease<ReportData>>,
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
            reports: watch_reports(app),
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

        let all = elasti_services.clone();
        let queue = queue.clone();
        on_stale(app, &resolvers.reports, move |_| {
            queue.add_all(all.keys(None), Priority::Change);
        });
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

impl Projection for ReportLease<ReportData> {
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
fn affected_services(
    change: &Change<ReportLease<ReportData>>,
    routes: &RouteCache,
) -> Option<Vec<Key>> {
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
