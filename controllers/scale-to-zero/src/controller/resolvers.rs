//! The resolver replicas, as the controller sees them.

use jiff::Timestamp;
use quintet::{App, Cache, Change, Key, Queue, Result, kinds};

use super::plan::Demand;
use crate::{
    api::Managed,
    endpoints::{Endpoint, SERVICE_NAME_LABEL, Slice},
    report::Report,
    route::Route,
};

pub struct Resolvers {
    namespace: String,
    slices: Cache<Slice>,
    reports: Cache<Report>,
}

impl Resolvers {
    pub fn start(app: &mut App, queue: &Queue, objects: &Cache<Managed>) -> Self {
        let of_resolver = format!("{SERVICE_NAME_LABEL}={}-resolver", app.instance);
        let slices = app.cache(app.watch_own(kinds::ENDPOINT_SLICE).labelled(of_resolver));
        let objects = objects.clone();
        slices.enqueue(queue, move |_| objects.keys(None));
        let reports = app.cache(app.watch_own(kinds::LEASE).labelled(Report::selector(&app.instance)));
        reports.enqueue(queue, affected_services);
        Self { namespace: app.namespace.clone(), slices, reports }
    }

    /// The demand for `service`, and the ready resolvers that listen on all of its `routes`.
    pub fn survey(&self, service: &Key, routes: &[Route], now: Timestamp) -> Result<(Demand, Vec<Endpoint>)> {
        let mut demand = Demand::default();
        // A resolver that is draining is no longer ready, but may still hold requests.
        for (_, report) in self.reports.list(None)? {
            if let Some(usage) = report.services.get(service) {
                demand.busy |= usage.busy && report.is_fresh(now);
                demand.last_request = demand.last_request.max(usage.last_request);
            }
        }
        let mut listening = Vec::new();
        for endpoint in self.slices.list(None)?.iter().flat_map(|(_, slice)| &slice.ready) {
            let pod = Key::new(&self.namespace, endpoint.pod.clone().unwrap_or_default());
            let report = self.reports.get(&pod).ok().flatten();
            demand.uncertain |= report.as_ref().is_none_or(|report| !report.is_fresh(now));
            let ports = report.as_ref().and_then(|report| report.services.get(service)).map(|usage| &usage.ports);
            let listens = ports.is_some_and(|ports| routes.iter().all(|route| ports.contains(&route.resolver_port)));
            if listens && endpoint.address.is_ipv4() {
                listening.push(endpoint.clone());
            }
        }
        listening.sort();
        listening.dedup();
        demand.can_hold = !listening.is_empty() && !routes.is_empty();
        Ok((demand, listening))
    }
}

/// A mere heartbeat affects nobody, unless it ends a silence.
fn affected_services(change: &Change<Report>) -> Vec<Key> {
    let unchanged = |key: &Key| {
        let pair = change.old.zip(change.new);
        pair.is_some_and(|(old, new)| old.is_fresh(new.written) && old.services.get(key) == new.services.get(key))
    };
    change.sides().flat_map(|report| report.services.keys()).filter(|key| !unchanged(key)).cloned().collect()
}
