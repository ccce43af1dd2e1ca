//! The resolver: the proxy that takes a sleeping service's requests and holds them.
//!
//! ```text
//! listeners -> admission -> relay -> backend (queue, pick a pod) -> pod
//!                                       ^ ready endpoints, and pods that the prober finds sooner
//! ```
//!
//! The resolver learns its ports from routes and its pods from EndpointSlices. [`reporter`] tells
//! the controller which services have requests.

mod admission;
mod affinity;
mod backend;
mod buffer_charge;
pub mod limits;
mod listeners;
mod listening;
mod metrics;
mod prober;
mod quota;
mod refusal;
mod relay;
mod reporter;
mod service_state;
mod shared;
mod socket;
mod table;
#[cfg(test)]
mod tests;
mod waiting_page;

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use quintet::{app::App, cache::Cache, children::Ownership, meta::kinds};
use tokio::sync::watch;

use self::{
    admission::updater::SnapshotUpdater, limits::Limits, listeners::Listeners, reporter::Reporter,
    shared::Shared, table::BackendTable,
};
use crate::{
    api::names::NAME,
    model::{endpoints::Slice, lease::Author, route::Route},
};

/// How one resolver process is set up.
pub struct Config {
    pub author: Author,
    pub pod_ips: Vec<IpAddr>,
    /// The address on which the services' ports are opened. `None` means all addresses.
    pub listen_ip: Option<IpAddr>,
    /// The header that names the Service on the shared port. `None` leaves that port closed.
    pub route_header: Option<http::HeaderName>,
    pub limits: Limits,
}

/// Starts the resolver's caches, and has `app` run the proxy until it has drained.
pub fn start(app: &mut App, config: Config) {
    let of_routes = Route::ownership(&app.instance).selector();
    let routes = app.cache(app.watch_own(kinds::CONFIG_MAP).labelled(of_routes));
    let of_controller = Ownership::by_owner_reference(NAME).selector();
    let slices: Cache<Slice> = app.cache(app.watch(kinds::ENDPOINT_SLICE).labelled(of_controller));
    app.check_rbac(&app.watch_own(kinds::LEASE), &["create", "patch"]);

    let shared = Shared::new(config.limits, app.shutdown.clone());
    let updater = SnapshotUpdater::new(app, shared.admission.snapshot.clone(), routes.clone());
    let table = BackendTable::new(shared.clone());
    let ports = watch::Sender::new(None);
    let has_reported = Arc::new(AtomicBool::new(false));
    let reporter = Reporter {
        cluster: app.cluster.unfenced(),
        author: config.author,
        table: table.clone(),
        ports: ports.subscribe(),
        report_due: shared.report_due.clone(),
        has_reported: has_reported.clone(),
    };
    let listeners = Listeners {
        shared: shared.clone(),
        table,
        cluster: app.cluster.clone(),
        scope: app.scope.clone(),
        routes,
        slices: slices.clone(),
        address: config.listen_ip,
        route_header: config.route_header,
        ports,
    };
    app.unready_while(move || {
        if has_reported.load(Ordering::Relaxed) {
            None
        } else {
            Some("has not reported yet".into())
        }
    });
    app.serve(async move {
        tokio::select! {
            () = shared.drain(routing_check(slices, config.pod_ips)) => {}
            () = listeners.run() => {}
            () = updater.run() => {}
            () = reporter.run() => {}
        }
        Ok(())
    });
}

/// Returns a function that tells whether any slice sends new clients to `pod_ips`. While the slices
/// cannot be read, the function repeats its last answer.
fn routing_check(slices: Cache<Slice>, pod_ips: Vec<IpAddr>) -> impl Fn() -> bool {
    let is_routed = AtomicBool::new(true);
    move || {
        if let Ok(slices) = slices.list(None) {
            let mut ready = slices.iter().flat_map(|(_, slice)| &slice.ready);
            let has_this_pod = ready.any(|endpoint| pod_ips.contains(&endpoint.address));
            is_routed.store(has_this_pod, Ordering::Relaxed);
        }
        is_routed.load(Ordering::Relaxed)
    }
}
