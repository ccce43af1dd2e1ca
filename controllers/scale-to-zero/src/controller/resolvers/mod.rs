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
    api::{Managed, names::SERVICE_NAME_LABEL},
    model::{
        endpoints::Slice,
        report::{Report, Usage},
        route::{HEADER_PORT, Route},
    },
    plan::{
        membership::Membership,
        resolver_status::{Replicas, Statement, Survey},
        slices::Published,
    },
};

/// No event marks a report going stale.
const SILENCE_CHECK: Duration = Duration::from_secs(2);

pub struct Resolvers {
    slices: Cache<Slice>,
    membership: Arc<Mutex<Membership>>,
    reports: Cache<Report>,
    /// The last requests that resolvers had seen when they went, and took their reports along.
    departed: Arc<Mutex<HashMap<Key, Departed>>>,
}

#[derive(Clone, Copy, Default)]
struct Departed {
    last_request: Option<Timestamp>,
    last_unserved: Option<Timestamp>,
}

impl Departed {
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
    pub fn start(app: &mut App, queue: &Queue, objects: &Cache<Managed>, routes: Routes) -> Self {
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
        let departed = Arc::new(Mutex::new(HashMap::<Key, Departed>::new()));
        let all = objects.clone();
        let parting = departed.clone();
        reports.enqueue(queue, move |change| {
            if let (Some(last), None) = (change.old, change.new) {
                for (service, usage) in &last.facts.services {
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

    pub fn survey(
        &self,
        service: &Key,
        routes: &[Route],
        published: &Published,
        now: Timestamp,
    ) -> Result<Survey> {
        let reports = self.reports.find(Report::MAIN)?;
        let mut statements = HashMap::new();
        for (key, report) in &reports {
            let lease = match report.facts.page_of(&key.name, service) {
                Some(page) => self.reports.get(&key.sibling(page))?,
                None => Some(report.clone()),
            };
            let statement = Statement {
                is_fresh: report.is_fresh(now) && lease.is_some(),
                ports: &report.facts.ports,
                usage: lease
                    .and_then(|lease| lease.facts.services.get(service).cloned())
                    .unwrap_or_default(),
            };
            statements.insert(key.name.as_str(), statement);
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
                .unlisted(&slices, |pod| statements.contains_key(pod)),
        );
        let mut survey = Replicas {
            ready,
            terminating,
            statements,
        }
        .survey(routes, published);
        let departed = self
            .departed
            .lock()
            .get(service)
            .copied()
            .unwrap_or_default();
        survey.demand.last_request = survey.demand.last_request.max(departed.last_request);
        survey.demand.last_unserved = survey.demand.last_unserved.max(departed.last_unserved);
        Ok(survey)
    }

    pub fn forget(&self, service: &Key) {
        self.departed.lock().remove(service);
    }
}

/// `None` means all of them. A mere heartbeat affects none, unless it ends a silence.
fn affected_services(change: &Change<Report>, routes: &Routes) -> Option<Vec<Key>> {
    let (old, new) = change.old.zip(change.new)?;
    let ends_silence = !new.is_page && !old.is_fresh(new.received);
    let old = &old.facts;
    let new = &new.facts;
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
    objects: Cache<Managed>,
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
