//! The resolver replicas, as the controller sees them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use quintet::{App, Cache, Change, Key, Priority, Queue, Result, kinds};

use super::{plan::Demand, routes::Routes};
use crate::{
    api::Managed,
    endpoints::{Endpoint, Family, SERVICE_NAME_LABEL, Slice},
    report::{Facts, Report},
    route::{HEADER_PORT, Route},
};

/// No event marks a report going stale.
const SILENCE_CHECK: Duration = Duration::from_secs(2);

pub struct Resolvers {
    namespace: String,
    slices: Cache<Slice>,
    reports: Cache<Report>,
    /// The last requests that resolvers had seen when they went, and took their reports along.
    departed: Arc<Mutex<HashMap<Key, Timestamp>>>,
}

impl Resolvers {
    pub fn start(app: &mut App, queue: &Queue, objects: &Cache<Managed>, routes: Routes) -> Self {
        let of_resolver = format!("{SERVICE_NAME_LABEL}={}-resolver", app.instance);
        let slices = app.cache(app.watch_own(kinds::ENDPOINT_SLICE).labelled(of_resolver));
        let all = objects.clone();
        slices.enqueue(queue, move |_| all.keys(None));

        let reports: Cache<Report> = app.cache(app.watch_own(kinds::LEASE).labelled(Report::selector(&app.instance)));
        let departed = Arc::new(Mutex::new(HashMap::new()));
        let (all, parting) = (objects.clone(), departed.clone());
        reports.enqueue(queue, move |change| {
            if let (Some(last), None) = (change.old, change.new) {
                let mut departed = parting.lock();
                for (service, usage) in &last.facts.services {
                    let at = usage.last_request.unwrap_or_else(Timestamp::now);
                    departed.entry(service.clone()).and_modify(|known| *known = at.max(*known)).or_insert(at);
                }
            }
            affected_services(change, &routes).unwrap_or_else(|| all.keys(None))
        });
        app.serve(notice_silence(reports.clone(), objects.clone(), queue.clone(), app.shutdown.clone()));
        Self { namespace: app.namespace.clone(), slices, reports, departed }
    }

    pub fn survey(&self, service: &Key, routes: &[Route], now: Timestamp) -> Result<Survey> {
        let reports = self.reports.list(Some(&self.namespace))?;
        let reports: HashMap<&str, &Report> =
            reports.iter().map(|(key, report)| (key.name.as_str(), &**report)).collect();
        let slices = self.slices.list(None)?;
        let endpoints =
            |of: fn(&Slice) -> &[Endpoint]| slices.iter().flat_map(|(_, slice)| of(slice)).cloned().collect();
        let mut survey =
            survey(service, routes, &reports, [endpoints(|it| &it.ready), endpoints(|it| &it.terminating)], now);
        survey.demand.last_request = survey.demand.last_request.max(self.departed.lock().get(service).copied());
        Ok(survey)
    }

    pub fn forget(&self, service: &Key) {
        self.departed.lock().remove(service);
    }
}

/// What the resolvers can do for one service.
pub struct Survey {
    pub demand: Demand,
    /// Those that some resolver listens for. A new port must not hold up the others.
    pub routes: Vec<Route>,
    /// The ready resolvers that listen for all of these.
    pub listening: Vec<Endpoint>,
    /// Resolvers that are shutting down, and keep accepting for as long as a slice leads to them.
    pub draining: Vec<Endpoint>,
}

fn survey(
    service: &Key,
    routes: &[Route],
    reports: &HashMap<&str, &Report>,
    [ready, terminating]: [Vec<Endpoint>; 2],
    now: Timestamp,
) -> Survey {
    let mut demand = Demand::default();
    // A resolver that is draining is no longer ready, but may still hold requests.
    for report in reports.values() {
        if let Some(usage) = report.facts.services.get(service) {
            demand.busy |= usage.busy && report.is_fresh(now);
            demand.uncertain |= usage.busy && !report.is_fresh(now);
            demand.last_request = demand.last_request.max(usage.last_request);
        }
    }
    let report = |resolver: &Endpoint| reports.get(resolver.pod.as_deref()?).filter(|report| report.is_fresh(now));
    let listens = |resolver: &Endpoint, route: &Route| {
        report(resolver).is_some_and(|it| {
            [route.resolver_port, route.entry_port()].iter().all(|port| it.facts.ports.contains(port))
        })
    };
    let voters = if ready.is_empty() { &terminating } else { &ready };
    let heard: Vec<Route> = routes.iter().filter(|route| voters.iter().any(|it| listens(it, route))).cloned().collect();
    demand.uncertain |= heard.len() < routes.len() || ready.iter().any(|resolver| report(resolver).is_none());
    let [listening, draining] = [ready, terminating].map(|mut resolvers| {
        resolvers.retain(|resolver| !heard.is_empty() && heard.iter().all(|route| listens(resolver, route)));
        resolvers.sort();
        resolvers.dedup();
        resolvers
    });
    let serves = |&family: &Family| listening.iter().any(|endpoint| Family::of(endpoint.address) == family);
    demand.can_hold = heard.first().is_some_and(|route| route.families.iter().all(serves));
    Survey { demand, routes: if heard.is_empty() { routes.into() } else { heard }, listening, draining }
}

/// `None` means all of them. A mere heartbeat affects none, unless it ends a silence.
fn affected_services(change: &Change<Report>, routes: &Routes) -> Option<Vec<Key>> {
    let (old, new) = change.old.zip(change.new).filter(|(old, new)| old.is_fresh(new.written))?;
    let (Facts { ports: old_ports, services: old }, Facts { ports, services: new }) = (&old.facts, &new.facts);
    if old_ports.contains(&HEADER_PORT) != ports.contains(&HEADER_PORT) {
        return None;
    }
    let used = old.keys().chain(new.keys()).filter(|key| old.get(key) != new.get(key)).cloned();
    Some(used.chain(old_ports.symmetric_difference(ports).filter_map(|&port| routes.owner_of(port))).collect())
}

async fn notice_silence(
    reports: Cache<Report>,
    objects: Cache<Managed>,
    queue: Queue,
    shutdown: tokio_util::sync::CancellationToken,
) -> anyhow::Result<()> {
    let mut known = Vec::new();
    while shutdown.run_until_cancelled(tokio::time::sleep(SILENCE_CHECK)).await.is_some() {
        let all = reports.list(None).unwrap_or_default().into_iter();
        let silent: Vec<_> = all.filter(|(_, report)| !report.is_fresh(Timestamp::now())).map(|(key, _)| key).collect();
        if silent != known {
            queue.add_all(objects.keys(None), Priority::Change);
            known = silent;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{report::Usage, route::tests::route};

    fn report(age: i64, port: u16, busy: bool) -> Report {
        let services = [(route().owner, Usage { busy, last_request: None })].into();
        Report { written: Timestamp::from_second(100 - age).unwrap(), facts: Facts { ports: [port].into(), services } }
    }

    /// When the resolver `a` is ready, and `b` is shutting down.
    fn surveyed(routes: &[Route], reports: &[(&str, &Report)]) -> Survey {
        let resolver = |pod: &str| vec![Endpoint { address: [192, 0, 2, 1].into(), pod: Some(pod.into()), node: None }];
        let (reports, now) = (reports.iter().copied().collect(), Timestamp::from_second(100).unwrap());
        survey(&route().owner, routes, &reports, [resolver("a"), resolver("b")], now)
    }

    /// Busy, uncertain and able to hold.
    fn demand(reports: &[(&str, &Report)]) -> [bool; 3] {
        let demand = surveyed(&[route()], reports).demand;
        [demand.busy, demand.uncertain, demand.can_hold]
    }

    #[test]
    fn case_18_a_resolver_that_is_shutting_down_stays_on_offer_but_is_not_relied_on() {
        let last = Endpoint { address: [192, 0, 2, 1].into(), pod: Some("b".into()), node: None };
        let (report, now) = (report(1, 10_000, false), Timestamp::from_second(100).unwrap());
        let survey =
            survey(&route().owner, &[route()], &[("b", &report)].into(), [Vec::new(), vec![last.clone()]], now);
        assert_eq!((survey.draining, survey.demand.can_hold), (vec![last], false));
    }

    #[test]
    fn a_new_port_prevents_a_sleep_but_takes_no_endpoint_from_the_others() {
        let survey =
            surveyed(&[route(), Route { resolver_port: 10_001, ..route() }], &[("a", &report(1, 10_000, false))]);
        assert_eq!((survey.routes, survey.listening.len()), (vec![route()], 1));
        assert!(survey.demand.can_hold && survey.demand.uncertain);
    }

    #[test]
    fn only_a_ready_resolver_with_a_fresh_report_of_the_port_can_hold() {
        assert_eq!(demand(&[("a", &report(1, 10_000, false))]), [false, false, true]);
        assert_eq!(demand(&[("a", &report(1, 10_001, false))]), [false, true, false]);
        assert_eq!(demand(&[("a", &report(31, 10_000, false))]), [false, true, false]);
        assert_eq!(demand(&[]), [false, true, false]);
    }

    #[test]
    fn a_draining_resolvers_requests_count_and_so_does_its_silence() {
        let quiet = report(1, 10_000, false);
        assert_eq!(demand(&[("a", &quiet), ("b", &report(1, 10_000, true))]), [true, false, true]);
        assert_eq!(demand(&[("a", &quiet), ("b", &report(31, 10_000, true))]), [false, true, true]);
    }
}
