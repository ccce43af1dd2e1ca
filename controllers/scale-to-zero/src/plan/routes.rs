//! The routes that a Service needs, the resolver port of each, and when a port is free again.

use std::{
    hash::{Hash, Hasher},
    net::IpAddr,
    time::Duration,
};

use jiff::Timestamp;
use quintet::meta::{Labels, Meta, elapsed};

use crate::{
    api::Spec,
    model::{
        objects::Objects,
        route::{Observation, PORTS, Protocol, Route},
        service::{Measurement, Service},
    },
};

/// How long a retired port is not given out. A proxy with stale endpoints may dial a port long
/// after its slice is gone, and must not reach another tenant's service.
const QUARANTINE: Duration = Duration::from_mins(10);

/// What the routes of a Service are made from.
pub struct RouteInput<'a> {
    pub meta: &'a Meta,
    pub spec: &'a Spec,
    pub objects: &'a Objects,
    pub service: &'a Service,
    /// The labels that pick the pods.
    pub selector: &'a Labels,
    /// The cluster address of the private Service.
    pub private_ip: Option<IpAddr>,
    pub route_by_header: bool,
}

/// A route for each TCP port of the Service, in the order of the ports' numbers. None has a
/// resolver port yet.
pub fn wanted_routes(input: &RouteInput) -> Vec<Route> {
    let &RouteInput {
        meta,
        spec,
        objects,
        service,
        selector,
        private_ip,
        route_by_header,
    } = input;
    let template = match &objects.workload {
        Some(workload) => Some(workload.template()),
        // The pods of a workload that has been deleted may still run, and their policies still
        // hold.
        None => objects
            .routes
            .first()
            .and_then(|route| route.template.clone()),
    };
    let template = template.unwrap_or_default();
    let annotations = &objects.annotations;
    let observation = objects.is_observed().then(|| Observation {
        workload_selector: objects.workload_selector().cloned().unwrap_or_default(),
        ignored_ports: objects.ignored_ports.clone(),
        closes_idle_connections: annotations.closes_idle_connections(),
    });
    let entry_addresses = if service.is_headless() {
        objects.front_addresses.clone()
    } else {
        service.cluster_ips()
    };
    let mut routes: Vec<_> = service
        .tcp_ports()
        .map(|port| Route {
            resolver_port: 0,
            owner: meta.key(),
            binding: objects.binding.clone(),
            by_header: route_by_header
                && !service.is_headless()
                && port.protocol() == Protocol::Http,
            port,
            in_path: objects.measurement == Some(Measurement::InPath),
            headless: service.is_headless(),
            client_affinity: service.has_client_affinity(),
            selector: selector.clone(),
            template: Some(template.clone()),
            families: service.families(),
            public_ip: entry_addresses.first().copied(),
            private_ip,
            cooldown: spec.cooldown(),
            probe_rules: spec.probe_response.clone().unwrap_or_default(),
            tuning: annotations.tuning(),
            ignored_sources: annotations.ignored_sources(),
            waiting_page: annotations.waiting_page(),
            observation: observation.clone(),
            retired: None,
        })
        .collect();
    routes.sort_by_key(|route| route.port.number);
    routes
}

/// The resolver port that `route` has or last had: that of the `existing` route with the same name,
/// or else that of a route with the same number whose name is no longer `wanted`.
pub fn previous_port(route: &Route, wanted: &[Route], existing: &[Route]) -> Option<u16> {
    let of_service = || {
        existing
            .iter()
            .filter(|old| old.binding.service == route.binding.service)
    };
    let is_name_wanted = |old: &Route| wanted.iter().any(|new| new.port.name == old.port.name);
    let same_name = of_service().find(|old| old.port.name == route.port.name);
    let renamed =
        of_service().find(|old| old.port.number == route.port.number && !is_name_wanted(old));
    same_name.or(renamed).map(|old| old.resolver_port)
}

/// All resolver ports, in the order in which to try them for `route`. The order starts at a hash,
/// so that concurrent reconciles seldom want the same port.
pub fn candidate_ports(route: &Route) -> impl Iterator<Item = u16> + use<> {
    let mut hasher = fnv::FnvHasher::default();
    (&route.owner, &route.port.name).hash(&mut hasher);
    let offset = hasher.finish() % u64::from(PORTS.end - PORTS.start);
    let start = PORTS.start + u16::try_from(offset).unwrap_or_default();
    (start..PORTS.end).chain(PORTS.start..start)
}

/// The `existing` routes that are in use, but whose ports are not among those `assigned`.
pub fn routes_to_retire(mut existing: Vec<Route>, assigned: &[Route]) -> Vec<Route> {
    existing.retain(|old| {
        old.retired.is_none()
            && assigned
                .iter()
                .all(|new| new.resolver_port != old.resolver_port)
    });
    existing
}

/// The next step towards freeing a route's port.
#[derive(Debug, PartialEq)]
pub enum Reclaim {
    /// The route is in use.
    Keep,
    /// Retire the route, if a live read confirms that its ElastiService has gone.
    Retire,
    /// The quarantine lasts this much longer.
    Wait(Duration),
    /// The quarantine is over.
    Delete,
}

/// What the caches show of the ElastiService that a route belongs to.
#[derive(Clone, Copy)]
pub struct CachedOwner {
    pub exists: bool,
    /// Whether any of its EndpointSlices is left, which may still lead to the port.
    pub has_slices: bool,
}

/// Decides the next step for `route`.
pub fn reclaim(route: &Route, owner: CachedOwner, now: Timestamp) -> Reclaim {
    let Some(since) = route.retired else {
        return if owner.exists || owner.has_slices {
            Reclaim::Keep
        } else {
            Reclaim::Retire
        };
    };
    let left = QUARANTINE.saturating_sub(elapsed(since, now));
    if left.is_zero() {
        Reclaim::Delete
    } else {
        Reclaim::Wait(left)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;
    use crate::{
        api::tests::spec,
        model::{
            network_policy::Destination,
            objects::tests::objects,
            route::{Port, tests::route},
        },
    };

    fn named(name: &str, number: u16, resolver_port: u16) -> Route {
        Route {
            resolver_port,
            port: Port {
                name: name.into(),
                number,
                ..route().port
            },
            ..route()
        }
    }

    #[test]
    fn a_port_follows_its_name_and_otherwise_its_number() {
        let existing = [named("http", 80, 10_001), named("admin", 81, 10_002)];
        let ports = |wanted: &[Route]| -> Vec<_> {
            wanted
                .iter()
                .map(|route| previous_port(route, wanted, &existing))
                .collect()
        };
        assert_eq!(
            ports(&[named("admin", 80, 0), named("http", 81, 0)]),
            [Some(10_002), Some(10_001)]
        );
        assert_eq!(ports(&[named("web", 80, 0)]), [Some(10_001)]);
        assert_eq!(
            ports(&[named("web", 80, 0), named("http", 90, 0)]),
            [None, Some(10_001)]
        );

        let mut of_other_service = named("http", 80, 0);
        of_other_service.binding.service = "other".into();
        assert_eq!(ports(&[of_other_service]), [None]);
    }

    #[test]
    fn every_port_is_a_candidate() {
        assert_eq!(
            candidate_ports(&route()).collect::<BTreeSet<_>>(),
            PORTS.collect()
        );
    }

    #[test]
    fn a_route_is_retired_once_and_only_when_its_port_is_unused() {
        let retired = Route {
            retired: Some(Timestamp::UNIX_EPOCH),
            ..named("old", 82, 10_003)
        };
        let existing = vec![
            named("http", 80, 10_001),
            named("admin", 81, 10_002),
            retired,
        ];
        assert_eq!(
            routes_to_retire(existing, &[named("web", 80, 10_001)]),
            [named("admin", 81, 10_002)]
        );
    }

    #[test]
    fn a_port_is_freed_only_after_its_whole_quarantine() {
        let since = Timestamp::UNIX_EPOCH;
        let second = Duration::from_secs(1);
        let retired = Route {
            retired: Some(since),
            ..route()
        };
        let owner = CachedOwner {
            exists: true,
            has_slices: true,
        };
        assert_eq!(
            reclaim(&retired, owner, since + QUARANTINE - second),
            Reclaim::Wait(second)
        );
        assert_eq!(
            reclaim(&retired, owner, since + QUARANTINE),
            Reclaim::Delete
        );
    }

    #[test]
    fn a_route_is_in_use_until_its_owner_and_all_slices_have_gone() {
        for (exists, has_slices, step) in [
            (true, true, Reclaim::Keep),
            (true, false, Reclaim::Keep),
            (false, true, Reclaim::Keep),
            (false, false, Reclaim::Retire),
        ] {
            let owner = CachedOwner { exists, has_slices };
            assert_eq!(reclaim(&route(), owner, Timestamp::UNIX_EPOCH), step);
        }
    }

    #[test]
    fn the_routes_of_a_deleted_workload_keep_its_pod_template() {
        let mut objects = Objects {
            workload: None,
            ..objects()
        };
        let template = Some(Destination::new(route().selector, None));
        objects.routes[0].template.clone_from(&template);
        let input = RouteInput {
            meta: &Meta::default(),
            spec: &spec(json!({})),
            objects: &objects,
            service: objects.service.as_ref().unwrap(),
            selector: &route().selector,
            private_ip: None,
            route_by_header: false,
        };
        assert_eq!(wanted_routes(&input)[0].template, template);
    }
}
