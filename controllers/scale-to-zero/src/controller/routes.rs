//! Writes routes, and thereby hands out resolver ports.

use jiff::Timestamp;
use quintet::{
    meta::{Owner, json},
    outcome::{Error, Next, Result},
};

use crate::{
    api::Reason,
    model::route::{PORTS, Route},
    plan::routes::{candidate_ports, previous_port, routes_to_retire},
    watches::RouteCache,
};

/// Gives each `wanted` route the port that it has or last had, or else a free port. Retires the
/// other routes of `owner`.
pub async fn assign(cache: &RouteCache, owner: &Owner, wanted: &[Route]) -> Result<Vec<Route>> {
    let existing = cache.with_retired(owner)?;
    let mut assigned = Vec::new();
    for route in wanted {
        let resolver_port = match previous_port(route, wanted, &existing) {
            Some(port) => port,
            None => free_port(cache, route)?,
        };
        let route = Route {
            resolver_port,
            ..route.clone()
        };
        // If another reconcile has just taken the port, the retry sees that and picks the next.
        write(cache, owner, &route).await.map_err(|error| Error {
            next: Next::Retry,
            ..error
        })?;
        assigned.push(route);
    }
    for mut route in routes_to_retire(existing, &assigned) {
        route.retired = Some(Timestamp::now());
        write(cache, owner, &route).await?;
    }
    Ok(assigned)
}

fn free_port(cache: &RouteCache, route: &Route) -> Result<u16> {
    for port in candidate_ports(route) {
        if cache.is_free(port)? {
            return Ok(port);
        }
    }
    Err(Error::wait(
        Reason::NoFreePort,
        format!("all {} resolver ports are in use", PORTS.len()),
    ))
}

async fn write(cache: &RouteCache, owner: &Owner, route: &Route) -> Result<()> {
    cache
        .config_maps
        .apply(
            owner,
            cache.key(route.resolver_port),
            json::encode(&route.config_map())?,
        )
        .await?;
    Ok(())
}
