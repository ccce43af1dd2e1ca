//! The resolver replicas, as the controller sees them.

mod standby;

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{
    app::App,
    cache::{Cache, Change},
    children::Children,
    meta::{Key, kinds},
    outcome::Result,
    queue::{Priority, Queue},
};

use super::routes::Routes;
use crate::{
    api::{CachedElastiService, names::SERVICE_NAME_LABEL},
    model::{
        endpoints::Slice,
        report::{Report, Usage},
        route::{HEADER_PORT, Route},
    },
    plan::{
        membership::Membership,
        resolver_status::{ResolverReplicas, ResolverReport, ResolverStatus},
        slices::PublishedSlices,
    },
};

/// No event marks a report going stale.
const SILENCE_CHECK: Duration = Duration::from_secs(2);

pub struct Resolvers {
    slices: Cache<Slice>,
    membership: Arc<Mutex<Membership>>,
    reports: Cache<Report>,
    /// The last requests that resolvers had seen when they went, and took their reports along.
    departed: Arc<Mutex<HashMap<Key, LastRequests>>>,
}

#[derive(Clone, Copy, Default)]
struct LastRequests {
    last_request: Option<Timestamp>,
    last_unserved: Option<Timestamp>,
}

impl LastRequests {
    fn note(&mut self, usage: &Usage, now: Timestamp) {
        let ended = if usage.busy {
            Some(now)
        } else {
            usage.last_request
        };
        self.last_request = self.last_request.max(ended);
        if !usage.served {
            self.last_unserved = self.last_unserved.max(ended);
        }
    }
}

impl Resolvers {
    pub fn start(
        app: &mut App,
        queue: &Queue,
        objects: &Cache<CachedElastiService>,
        routes: Routes,
    ) -> Self {
        let of_resolver = format!("{SERVICE_NAME_LABEL}={}-resolver", app.instance);
        let slices = app.cache(app.watch_own(kinds::ENDPOINT_SLICE).labelled(of_resolver));
        let membership = Arc::new(Mutex::new(Membership::default()));
        let all = objects.clone();
        let members = membership.clone();
        slices.enqueue(queue, move |change| {
            if let Some(slice) = change.new {
                members.lock().observe(change.key, slice);
            }
            all.keys(None)
        });

        let reports: Cache<Report> = app.cache(
            app.watch_own(kinds::LEASE)
                .labelled(Report::selector(&app.instance)),
        );
        let departed = Arc::new(Mutex::new(HashMap::<Key, LastRequests>::new()));
        let all = objects.clone();
        let parting = departed.clone();
        reports.enqueue(queue, move |change| {
            if let (Some(last), None) = (change.old, change.new) {
                for (service, usage) in &last.data.services {
                    parting
                        .lock()
                        .entry(service.clone())
                        .or_default()
                        .note(usage, Timestamp::now());
                }
            }
            affected_services(change, &routes).unwrap_or_else(|| all.keys(None))
        });
        app.serve(notice_silence(
            reports.clone(),
            objects.clone(),
            queue.clone(),
            app.shutdown.clone(),
        ));
        Self {
            slices,
            membership,
            reports,
            departed,
        }
    }

    /// Has a replica that does not lead take lost resolvers out of our `slices`.
    pub fn guard_on_standby(&self, app: &mut App, slices: &Children) {
        standby::remove_lost_resolvers(app, self.slices.clone(), slices.cache().clone());
    }

    pub fn status(
        &self,
        service: &Key,
        routes: &[Route],
        published: &PublishedSlices,
        now: Timestamp,
    ) -> Result<ResolverStatus> {
        let reports = self.reports.find(Report::MAIN)?;
        let mut resolver_reports = HashMap::new();
        for (key, report) in &reports {
            let lease = match report.data.page_of(&key.name, service) {
                Some(page) => self.reports.get(&key.sibling(page))?,
                None => Some(report.clone()),
            };
            let resolver_report = ResolverReport {
                is_fresh: report.is_fresh(now) && lease.is_some(),
                ports: &report.data.ports,
                usage: lease
                    .and_then(|lease| lease.data.services.get(service).cloned())
                    .unwrap_or_default(),
            };
            resolver_reports.insert(key.name.as_str(), resolver_report);
        }
        let slices = self.slices.list(None)?;
        let ready: Vec<_> = slices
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
                .unlisted(&slices, |pod| resolver_reports.contains_key(pod)),
        );
        let mut status = ResolverReplicas {
            ready,
            terminating,
            resolver_reports,
        }
        .status(routes, published);
        let departed = self
            .departed
            .lock()
            .get(service)
            .copied()
            .unwrap_or_default();
        status.demand.last_request = status.demand.last_request.max(departed.last_request);
        status.demand.last_unserved = status.demand.last_unserved.max(departed.last_unserved);
        Ok(status)
    }

    pub fn forget(&self, service: &Key) {
        self.departed.lock().remove(service);
    }
}

/// `None` means all of them. A mere heartbeat affects none, unless it ends a silence.
fn affected_services(change: &Change<Report>, routes: &Routes) -> Option<Vec<Key>> {
    let (old, new) = change.old.zip(change.new)?;
    let ends_silence = !new.is_page && !old.is_fresh(new.received);
    let old = &old.data;
    let new = &new.data;
    if ends_silence
        || old.pages != new.pages
        || old.ports.contains(&HEADER_PORT) != new.ports.contains(&HEADER_PORT)
    {
        return None;
    }
    let services = old.services.keys().chain(new.services.keys());
    let used = services
        .filter(|key| old.services.get(key) != new.services.get(key))
        .cloned();
    Some(
        used.chain(
            old.ports
                .symmetric_difference(&new.ports)
                .filter_map(|&port| routes.owner_of(port)),
        )
        .collect(),
    )
}

async fn notice_silence(
    reports: Cache<Report>,
    objects: Cache<CachedElastiService>,
    queue: Queue,
    shutdown: tokio_util::sync::CancellationToken,
) -> anyhow::Result<()> {
    let mut known = Vec::new();
    while shutdown
        .run_until_cancelled(tokio::time::sleep(SILENCE_CHECK))
        .await
        .is_some()
    {
        let all = reports.find(Report::MAIN).unwrap_or_default().into_iter();
        let silent: Vec<_> = all
            .filter(|(_, report)| !report.is_fresh(Timestamp::now()))
            .map(|(key, _)| key)
            .collect();
        if silent != known {
            queue.add_all(objects.keys(None), Priority::Change);
            known = silent;
        }
    }
    Ok(())
}
