//! What the resolvers' endpoints and reports mean for one service.
//!
//! A report that is stale or missing prevents a sleep. It never takes a ready resolver out of a
//! Service, since the resolver may only have lost its way to the API server.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::{inputs::Demand, slices::PublishedSlices};
use crate::model::{
    endpoints::{Endpoint, Family},
    report::Usage,
    route::Route,
};

/// What one resolver last said about the service.
pub struct ResolverReport<'a> {
    pub is_fresh: bool,
    pub ports: &'a BTreeSet<u16>,
    pub usage: Usage,
}

/// All resolvers, with what each said about one service.
pub struct ResolverReplicas<'a> {
    pub ready: Vec<Endpoint>,
    pub terminating: Vec<Endpoint>,
    /// By the name of the pod.
    pub reports: HashMap<&'a str, ResolverReport<'a>>,
}

/// The last requests of a service that resolvers had seen when they went, taking their reports
/// along.
#[derive(Clone, Copy, Default)]
pub struct LastRequests {
    any: Option<Timestamp>,
    unserved: Option<Timestamp>,
}

impl LastRequests {
    /// Records the last `usage` of a resolver that went at the time `now`.
    pub fn record(&mut self, usage: &Usage, now: Timestamp) {
        let ended = if usage.busy {
            Some(now)
        } else {
            usage.last_request
        };
        self.any = self.any.max(ended);
        if !usage.served {
            self.unserved = self.unserved.max(ended);
        }
    }

    /// Counts these requests in the `demand` that the remaining resolvers report.
    pub fn add_to(self, demand: &mut Demand) {
        demand.last_request = demand.last_request.max(self.any);
        demand.last_unserved = demand.last_unserved.max(self.unserved);
    }
}

/// What the resolvers can do for one service.
pub struct ResolverStatus {
    pub demand: Demand,
    /// The routes that some resolver listens for. A new port must not hold up the others.
    pub routes: Vec<Route>,
    /// The ready resolvers that listen for all of those routes.
    pub listening: Vec<Endpoint>,
    /// Resolvers that are shutting down, and keep accepting for as long as a slice leads to them.
    pub draining: Vec<Endpoint>,
    /// The most ports of starting pods that any resolver has found open.
    pub open_ports: usize,
    /// Some resolver that is leaving the Service may still have a client.
    pub connected: bool,
}

impl ResolverStatus {
    /// Makes the resolvers count as unable to take the service's requests.
    pub fn rule_out(&mut self) {
        self.demand.can_hold = false;
        self.demand.draining = false;
    }

    /// The resolvers that are to get new clients, and those that only keep their present clients.
    ///
    /// A resolver that is shutting down gets new clients only if nobody else could serve them. It
    /// closes its ports once it has been taken out, so it is never put back.
    pub fn ready_and_terminating(
        &self,
        published: &PublishedSlices,
        has_pods: bool,
    ) -> (Vec<Endpoint>, Vec<Endpoint>) {
        let is_last_resort = !self.demand.can_hold && !has_pods;
        let gets_clients = |resolver: &Endpoint| {
            self.listening.contains(resolver)
                || (is_last_resort && published.sends_clients_to(resolver))
        };
        self.listening
            .iter()
            .chain(&self.draining)
            .cloned()
            .partition(gets_clients)
    }
}

impl ResolverReplicas<'_> {
    /// What these resolvers can do for the service that has `routes`.
    pub fn status(&self, routes: &[Route], published: &PublishedSlices) -> ResolverStatus {
        let listens = |resolver: &Endpoint, route: &Route| match self.report_of(resolver) {
            Some(report) => {
                report.ports.contains(&route.resolver_port)
                    && report.ports.contains(&route.entry_port())
            }
            None => published.resolvers.contains(&resolver.address),
        };
        // After an upgrade that drops the service's namespace, only the old resolvers listen for
        // it.
        let is_known = self
            .ready
            .iter()
            .any(|resolver| routes.iter().any(|route| listens(resolver, route)));
        let deciding = if is_known {
            &self.ready
        } else {
            &self.terminating
        };
        let is_heard = |route: &&Route| deciding.iter().any(|resolver| listens(resolver, route));
        let heard: Vec<Route> = routes.iter().filter(is_heard).cloned().collect();
        let those_that_listen = |resolvers: &[Endpoint]| -> Vec<Endpoint> {
            let is_fit = |resolver: &&Endpoint| {
                !heard.is_empty() && heard.iter().all(|route| listens(resolver, route))
            };
            resolvers
                .iter()
                .filter(is_fit)
                .cloned()
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect()
        };
        let listening = those_that_listen(&self.ready);
        let draining = those_that_listen(&self.terminating);

        let is_silent = |resolver: &Endpoint| {
            self.report_of(resolver)
                .is_none_or(|report| !report.is_fresh)
        };
        let is_pausing = |resolver: &Endpoint| {
            self.report_of(resolver)
                .is_some_and(|report| report.usage.pausing)
        };
        let serves = |&family: &Family| {
            listening
                .iter()
                .any(|endpoint| Family::of(endpoint.address) == family)
        };
        let mut demand = self.requests();
        demand.can_hold = heard
            .first()
            .is_some_and(|route| route.families.iter().all(serves));
        demand.draining = draining
            .iter()
            .any(|resolver| published.sends_clients_to(resolver));
        demand.uncertain |= heard.len() < routes.len() || self.ready.iter().any(is_silent);
        demand.silent = listening.iter().any(is_silent);
        demand.pausing = listening.iter().all(is_pausing);

        let current = self
            .reports
            .values()
            .filter(|report| report.is_fresh)
            .map(|report| &report.usage);
        ResolverStatus {
            open_ports: current
                .clone()
                .map(|usage| usage.listening)
                .max()
                .unwrap_or_default(),
            connected: demand.silent || current.clone().any(|usage| usage.connected),
            routes: if heard.is_empty() {
                routes.into()
            } else {
                heard
            },
            demand,
            listening,
            draining,
        }
    }

    /// The requests in all reports. A resolver that is draining is no longer ready, but may still
    /// hold requests.
    fn requests(&self) -> Demand {
        let mut demand = Demand::default();
        for ResolverReport {
            is_fresh, usage, ..
        } in self.reports.values()
        {
            demand.busy |= usage.busy && *is_fresh;
            demand.uncertain |= usage.busy && !is_fresh;
            demand.last_request = demand.last_request.max(usage.last_request);
            if !usage.served {
                demand.waiting |= usage.busy && *is_fresh;
                demand.last_unserved = demand.last_unserved.max(usage.last_request);
            }
        }
        demand
    }

    fn report_of(&self, resolver: &Endpoint) -> Option<&ResolverReport<'_>> {
        self.reports.get(resolver.pod.as_deref()?)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;
    use crate::model::route::tests::route;

    static PORTS: LazyLock<BTreeSet<u16>> = LazyLock::new(|| [10_000].into());
    const BUSY: Usage = Usage {
        busy: true,
        last_request: None,
        served: false,
        pausing: false,
        connected: false,
        listening: 0,
    };

    fn resolver(pod: &str) -> Endpoint {
        Endpoint {
            address: [192, 0, 2, pod.as_bytes()[0]].into(),
            pod: Some(pod.into()),
            node: None,
        }
    }

    /// The resolver `a` is ready, and `b` is shutting down.
    fn replicas(reports: &[(&'static str, bool, Usage)]) -> ResolverReplicas<'static> {
        let reports = reports.iter().cloned();
        let reports = reports.map(|(pod, is_fresh, usage)| {
            (
                pod,
                ResolverReport {
                    is_fresh,
                    ports: &PORTS,
                    usage,
                },
            )
        });
        ResolverReplicas {
            ready: vec![resolver("a")],
            terminating: vec![resolver("b")],
            reports: reports.collect(),
        }
    }

    fn leading_to(pods: &[&str]) -> PublishedSlices {
        let resolvers: Vec<_> = pods.iter().map(|pod| resolver(pod).address).collect();
        PublishedSlices {
            ready_resolvers: resolvers.clone(),
            resolvers,
            ..PublishedSlices::default()
        }
    }

    fn demand(reports: &[(&'static str, bool, Usage)]) -> Demand {
        replicas(reports)
            .status(&[route()], &leading_to(&[]))
            .demand
    }

    #[test]
    fn a_resolver_that_is_shutting_down_stays_on_offer_but_is_not_relied_on() {
        let last = ResolverReplicas {
            ready: Vec::new(),
            ..replicas(&[("b", true, Usage::default())])
        };
        let status = last.status(&[route()], &leading_to(&[]));
        assert_eq!(
            (status.draining, status.demand.can_hold),
            (vec![resolver("b")], false)
        );

        let beside_one_that_does_not_listen =
            replicas(&[("b", true, Usage::default())]).status(&[route()], &leading_to(&[]));
        assert_eq!(beside_one_that_does_not_listen.draining, [resolver("b")]);
    }

    #[test]
    fn a_resolver_that_is_shutting_down_gets_clients_only_as_the_last_resort_and_is_never_put_back()
    {
        let both = replicas(&[("a", true, Usage::default()), ("b", true, Usage::default())]);
        let last = ResolverReplicas {
            ready: Vec::new(),
            ..replicas(&[("b", true, Usage::default())])
        };
        let ready = |replicas: &ResolverReplicas, published: &PublishedSlices, has_pods| {
            replicas
                .status(&[route()], published)
                .ready_and_terminating(published, has_pods)
                .0
        };
        let in_use = leading_to(&["b"]);
        let taken_out = PublishedSlices {
            ready_resolvers: Vec::new(),
            ..leading_to(&["b"])
        };
        assert_eq!(ready(&last, &in_use, false), [resolver("b")]);
        assert_eq!(ready(&last, &in_use, true), []);
        assert_eq!(ready(&last, &taken_out, false), []);
        assert_eq!(ready(&both, &in_use, false), [resolver("a")]);
        assert_eq!(
            [in_use, taken_out]
                .map(|published| last.status(&[route()], &published).demand.draining),
            [true, false]
        );
    }

    #[test]
    fn a_new_port_prevents_a_sleep_but_takes_no_endpoint_from_the_others() {
        let routes = [
            route(),
            Route {
                resolver_port: 10_001,
                ..route()
            },
        ];
        let status = replicas(&[("a", true, Usage::default())]).status(&routes, &leading_to(&[]));
        assert_eq!((status.routes, status.listening.len()), (vec![route()], 1));
        assert!(status.demand.can_hold && status.demand.uncertain);
    }

    #[test]
    fn a_resolver_is_not_used_before_it_has_reported_the_port() {
        let listening = demand(&[("a", true, Usage::default())]);
        assert!(listening.can_hold && !listening.uncertain);
        let other_port = [Route {
            resolver_port: 10_001,
            ..route()
        }];
        for demand in [
            demand(&[]),
            replicas(&[("a", true, Usage::default())])
                .status(&other_port, &leading_to(&[]))
                .demand,
        ] {
            assert!(!demand.can_hold && demand.uncertain);
        }
    }

    #[test]
    fn a_stale_or_lost_report_prevents_a_sleep_but_removes_no_ready_resolver() {
        let stale =
            replicas(&[("a", false, Usage::default())]).status(&[route()], &leading_to(&[]));
        let lost = replicas(&[]).status(&[route()], &leading_to(&["a"]));
        for status in [stale, lost] {
            assert_eq!(status.listening, [resolver("a")]);
            assert!(
                status.demand.can_hold
                    && status.demand.uncertain
                    && status.demand.silent
                    && status.connected
            );
        }
    }

    #[test]
    fn a_draining_resolvers_requests_count_and_so_does_its_silence() {
        let heard = demand(&[("a", true, Usage::default()), ("b", true, BUSY)]);
        assert_eq!(
            [heard.busy, heard.waiting, heard.uncertain],
            [true, true, false]
        );
        let unheard = demand(&[("a", true, Usage::default()), ("b", false, BUSY)]);
        assert_eq!(
            [unheard.busy, unheard.waiting, unheard.uncertain],
            [false, false, true]
        );
    }

    #[test]
    fn a_request_that_got_its_pod_waits_for_nothing() {
        let demand = demand(&[(
            "a",
            true,
            Usage {
                served: true,
                ..BUSY
            },
        )]);
        assert_eq!([demand.busy, demand.waiting], [true, false]);
    }

    #[test]
    fn a_request_that_a_departed_resolver_was_holding_still_asks_for_a_wake_up() {
        let now = Timestamp::UNIX_EPOCH;
        for (served, last_unserved) in [(false, Some(now)), (true, None)] {
            let mut departed = LastRequests::default();
            departed.record(
                &Usage {
                    busy: true,
                    served,
                    ..Usage::default()
                },
                now,
            );
            let mut demand = Demand::default();
            departed.add_to(&mut demand);
            assert_eq!(
                (demand.last_request, demand.last_unserved),
                (Some(now), last_unserved)
            );
        }
    }
}
