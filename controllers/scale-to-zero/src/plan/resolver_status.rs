//! What the resolvers' endpoints and reports mean for one service.
//!
//! A report that is stale or missing prevents a sleep. It never takes a ready resolver out of a
//! Service, since the resolver may only have lost its way to the API server.

use std::collections::{BTreeSet, HashMap};

use super::{inputs::Demand, slices::Published};
use crate::model::{
    endpoints::{Endpoint, Family},
    report::Usage,
    route::Route,
};

/// What one resolver last said about the service.
pub struct Statement<'a> {
    pub is_fresh: bool,
    pub ports: &'a BTreeSet<u16>,
    pub usage: Usage,
}

pub struct Replicas<'a> {
    pub ready: Vec<Endpoint>,
    pub terminating: Vec<Endpoint>,
    /// By the name of the pod.
    pub statements: HashMap<&'a str, Statement<'a>>,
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
    /// The most ports of starting pods that any resolver has found open.
    pub open_ports: usize,
    /// Some resolver that is leaving the Service may still have a client.
    pub connected: bool,
}

impl Survey {
    /// For a service whose requests the resolvers must not take.
    pub fn rule_out(&mut self) {
        self.demand.can_hold = false;
        self.demand.draining = false;
    }

    /// The resolvers that are to get new clients, and those that only keep the ones they have.
    ///
    /// One that is shutting down gets new clients only if nobody else could serve them. It closes its ports once it
    /// has been taken out, so it is never put back.
    pub fn ready_and_terminating(
        &self,
        published: &Published,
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

impl Replicas<'_> {
    pub fn survey(&self, routes: &[Route], published: &Published) -> Survey {
        let listens = |resolver: &Endpoint, route: &Route| match self.statement_of(resolver) {
            Some(it) => {
                it.ports.contains(&route.resolver_port) && it.ports.contains(&route.entry_port())
            }
            None => published.resolvers.contains(&resolver.address),
        };
        // After an upgrade that drops the service's namespace, only the old resolvers listen for it.
        let is_known = self
            .ready
            .iter()
            .any(|resolver| routes.iter().any(|route| listens(resolver, route)));
        let voters = if is_known {
            &self.ready
        } else {
            &self.terminating
        };
        let is_heard = |route: &&Route| voters.iter().any(|resolver| listens(resolver, route));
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

        let is_silent =
            |resolver: &Endpoint| self.statement_of(resolver).is_none_or(|it| !it.is_fresh);
        let is_pausing = |resolver: &Endpoint| {
            self.statement_of(resolver)
                .is_some_and(|it| it.usage.pausing)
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
            .statements
            .values()
            .filter(|it| it.is_fresh)
            .map(|it| &it.usage);
        Survey {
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

    /// Those of all resolvers. One that is draining is no longer ready, but may still hold requests.
    fn requests(&self) -> Demand {
        let mut demand = Demand::default();
        for Statement {
            is_fresh, usage, ..
        } in self.statements.values()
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

    fn statement_of(&self, resolver: &Endpoint) -> Option<&Statement<'_>> {
        self.statements.get(resolver.pod.as_deref()?)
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
    fn replicas(statements: &[(&'static str, bool, Usage)]) -> Replicas<'static> {
        let statements = statements.iter().cloned();
        let statements = statements.map(|(pod, is_fresh, usage)| {
            (
                pod,
                Statement {
                    is_fresh,
                    ports: &PORTS,
                    usage,
                },
            )
        });
        Replicas {
            ready: vec![resolver("a")],
            terminating: vec![resolver("b")],
            statements: statements.collect(),
        }
    }

    fn leading_to(pods: &[&str]) -> Published {
        let resolvers: Vec<_> = pods.iter().map(|pod| resolver(pod).address).collect();
        Published {
            ready_resolvers: resolvers.clone(),
            resolvers,
            ..Published::default()
        }
    }

    fn demand(statements: &[(&'static str, bool, Usage)]) -> Demand {
        replicas(statements)
            .survey(&[route()], &leading_to(&[]))
            .demand
    }

    #[test]
    fn case_18_a_resolver_that_is_shutting_down_stays_on_offer_but_is_not_relied_on() {
        let last = Replicas {
            ready: Vec::new(),
            ..replicas(&[("b", true, Usage::default())])
        };
        let survey = last.survey(&[route()], &leading_to(&[]));
        assert_eq!(
            (survey.draining, survey.demand.can_hold),
            (vec![resolver("b")], false)
        );

        let beside_one_that_does_not_listen =
            replicas(&[("b", true, Usage::default())]).survey(&[route()], &leading_to(&[]));
        assert_eq!(beside_one_that_does_not_listen.draining, [resolver("b")]);
    }

    #[test]
    fn a_resolver_that_is_shutting_down_gets_clients_only_as_the_last_resort_and_is_never_put_back()
    {
        let both = replicas(&[("a", true, Usage::default()), ("b", true, Usage::default())]);
        let last = Replicas {
            ready: Vec::new(),
            ..replicas(&[("b", true, Usage::default())])
        };
        let ready = |replicas: &Replicas, published: &Published, has_pods| {
            replicas
                .survey(&[route()], published)
                .ready_and_terminating(published, has_pods)
                .0
        };
        let in_use = leading_to(&["b"]);
        let taken_out = Published {
            ready_resolvers: Vec::new(),
            ..leading_to(&["b"])
        };
        assert_eq!(ready(&last, &in_use, false), [resolver("b")]);
        assert_eq!(ready(&last, &in_use, true), []);
        assert_eq!(ready(&last, &taken_out, false), []);
        assert_eq!(ready(&both, &in_use, false), [resolver("a")]);
        assert_eq!(
            [in_use, taken_out].map(|it| last.survey(&[route()], &it).demand.draining),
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
        let survey = replicas(&[("a", true, Usage::default())]).survey(&routes, &leading_to(&[]));
        assert_eq!((survey.routes, survey.listening.len()), (vec![route()], 1));
        assert!(survey.demand.can_hold && survey.demand.uncertain);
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
                .survey(&other_port, &leading_to(&[]))
                .demand,
        ] {
            assert!(!demand.can_hold && demand.uncertain);
        }
    }

    #[test]
    fn a_stale_or_lost_report_prevents_a_sleep_but_removes_no_ready_resolver() {
        let stale =
            replicas(&[("a", false, Usage::default())]).survey(&[route()], &leading_to(&[]));
        let lost = replicas(&[]).survey(&[route()], &leading_to(&["a"]));
        for survey in [stale, lost] {
            assert_eq!(survey.listening, [resolver("a")]);
            assert!(
                survey.demand.can_hold
                    && survey.demand.uncertain
                    && survey.demand.silent
                    && survey.connected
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
}
